"""The one way to a plan, for live and saved clusters alike."""

from dataclasses import fields, replace
from functools import partial

from trimtab.model.cause import on_platform
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.draft import draft_plan
from trimtab.planning.explain.summary import verdict_of
from trimtab.planning.layers.plan import across_layers
from trimtab.planning.objectives.choice import objective_of
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import check_resources
from trimtab.planning.stages.brake import heed_brake
from trimtab.planning.stages.eviction import evict_without_target
from trimtab.planning.stages.ha_maintenance import use_ha_maintenance
from trimtab.planning.stages.last_room import use_last_room
from trimtab.planning.stages.one_disk import one_disk_per_guest
from trimtab.planning.stages.prefer import prefer_if_harmless
from trimtab.planning.stages.replacement import default_budget, hold_cooldowns, hold_unsteerable
from trimtab.planning.stages.reserved import balance_each_set
from trimtab.planning.stages.reunion import reunite_groups
from trimtab.planning.stages.threshold import above_threshold
from trimtab.planning.stages.trigger import heed_triggers
from trimtab.planning.unmet_goals import without_heaps


def plan(snapshot: Snapshot, request: PlanRequest) -> Plan:
    """The same snapshot and request give the same plan, unless the time runs short."""
    return across_layers(snapshot, request, _plan_layer)


def _plan_layer(snapshot: Snapshot, request: PlanRequest) -> Plan:
    """Each stage calls those below it, once or several times, and hands one draft back up."""
    check_resources(snapshot, request.goal)
    objective = request.objective or objective_of(request.goal)
    pipeline = [
        use_ha_maintenance,  # HA moves the guests that it keeps on a node, to targets of its own
        heed_brake,  # keeps off the nodes on which moves have failed
        use_last_room,  # a drain that a person asks for fills a node to the brim rather than fail
        evict_without_target,  # for a drain that a person asks for, what cannot move is evicted all the same
        # These three settle what is to be balanced, and how closely.
        *([above_threshold, heed_triggers, balance_each_set] if objective.heeds_threshold else []),
        objective.propose,  # balance, pressure, consolidation, failback or overloaded nodes
        hold_cooldowns,  # these three apply where a move replaces a workload, as on Kubernetes
        hold_unsteerable,
        default_budget,
        reunite_groups,  # first mends what our own moves left split
        prefer_if_harmless,  # a roll fills the nodes that it has finished
        one_disk_per_guest,
    ]
    solve: Solver = draft_plan  # the search, with fill, failover headroom and the budget
    for stage in reversed(pipeline):
        solve = partial(stage, solve=solve)
    return _with_verdict(solve(snapshot, request), snapshot)


def _with_verdict(draft: PlanDraft, snapshot: Snapshot) -> Plan:
    draft = replace(draft, unresolved=tuple(without_heaps(draft.unresolved, snapshot, draft.goal)))
    unresolved = (replace(one, reason=on_platform(one.reason, snapshot.platform)) for one in draft.unresolved)
    return replace(
        Plan(**{field.name: getattr(draft, field.name) for field in fields(Plan)}),
        verdict=verdict_of(draft, snapshot, draft.judged, draft.notes, draft.closed),
        unresolved=tuple(unresolved),
    )
