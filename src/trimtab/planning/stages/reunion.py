"""Reunites the groups that our own moves left split, before anything else is moved."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Hold
from trimtab.model.kinds.planning import Held, Summary
from trimtab.model.load import spreads
from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.placement import Placement
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.rules.kinds import breach, kind_of
from trimtab.planning.scope import apply_goal


def split_rules(snapshot: Snapshot, moved_ahead: Collection[str]) -> list[Rule]:
    """The hard affinity rules that these workloads have left violated."""
    if not moved_ahead:
        return []
    placement = Placement(snapshot)
    return [
        rule
        for rule in snapshot.rules
        if kind_of(rule).shares_domain
        and rule.strict
        and any(member in moved_ahead for member in rule.workloads)
        and breach(snapshot, rule, placement.bound_for)
    ]


def reunite_groups(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    goal = request.goal
    if not (
        snapshot.moved_ahead
        and (split := split_rules(before := apply_goal(snapshot, goal), snapshot.moved_ahead))
    ):
        return solve(snapshot, request)
    reunion = solve(snapshot, _only_for(split, snapshot, request))
    if not reunion.moves:
        return solve(snapshot, request)
    left = goal.less_spent([move.cost for move in reunion.moves])
    rest = solve(snapshot.with_placement(reunion.destinations), replace(request, goal=left))
    return replace(
        rest.with_notes(
            Cause(Summary.REUNITES, moves=len(reunion.moves), rules=(rule.name for rule in split))
        ),
        goal=goal,
        waves=reunion.waves + rest.waves,
        spread_before=spreads(before, goal.mode, goal.balance),
        cost=reunion.cost + rest.cost,
        floor=None,
    )


def _only_for(rules: Iterable[Rule], snapshot: Snapshot, request: PlanRequest) -> PlanRequest:
    """Holding all others lets these rules be repaired even where the goal repairs none."""
    members, reason = {member for rule in rules for member in rule.workloads}, Cause(Held.NOT_IN_SPLIT_GROUP)
    others = (Hold(workload=one.id, reason=reason) for one in snapshot.workloads if one.id not in members)
    request = request.with_goal(balance=(), repair_rules=True, beyond_drain=True, bring_back={})
    return replace(request.with_holds(others), destinations=None)
