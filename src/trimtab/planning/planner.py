"""The one planner: balancing, draining, repairing and bringing back all come through `make_plan`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from trimtab.model.goal import Goal
from trimtab.model.load import spreads
from trimtab.model.plan import CutShort, Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed, suggestion
from trimtab.planning.budget import best_within_budget, fits
from trimtab.planning.describing import described
from trimtab.planning.failover.failures import failures_of
from trimtab.planning.failover.keeping import Kept, keep_headroom
from trimtab.planning.failover.stage import Stage
from trimtab.planning.failover.telling import given_up, missing, yielded
from trimtab.planning.gate import plan_behind_gate
from trimtab.planning.leftovers import leftovers
from trimtab.planning.parts import plan_one_part_each
from trimtab.planning.pressure.relieving import plan_by_pressure
from trimtab.planning.returning import still_away, way_back
from trimtab.planning.rules import state_text
from trimtab.planning.scope import check_resources, find_node, scoped, without_bottomless_nodes
from trimtab.planning.search.effort import Effort, TimeLeft
from trimtab.planning.solving import Solved, solve
from trimtab.planning.vacating.consolidating import plan_consolidation
from trimtab.planning.vacating.steering import steered, unless_it_harms
from trimtab.planning.verdict import verdict_of


def make_plan(snapshot: Snapshot, goal: Goal, time_left: TimeLeft | None = None) -> Plan:
    """The same snapshot and goal give the same plan, unless `time_left`, in seconds, runs short."""
    check_resources(snapshot, goal)
    plan_for = partial(make_plan, snapshot, time_left=time_left)
    if goal.consolidate:
        return plan_consolidation(snapshot, goal, plan_for)
    if goal.threshold is not None:
        return plan_behind_gate(snapshot, goal, plan_for)
    if goal.pressure is not None:
        return plan_by_pressure(snapshot, goal, plan_for)
    plan_for = partial(_plan, snapshot, time_left=time_left)
    return unless_it_harms(goal, plan_for) if goal.prefer else plan_one_part_each(snapshot, goal, plan_for)


def _plan(snapshot: Snapshot, goal: Goal, time_left: TimeLeft | None) -> Plan:
    snapshot, effort = without_bottomless_nodes(snapshot, goal), Effort(goal.seed, time_left)
    if goal.failover:
        return _plan_with_headroom(snapshot, goal, effort)
    snapshot = steered(scoped(snapshot, goal), goal)
    solved = Solved(way_back(snapshot, goal)) if goal.bring_back else solve(snapshot, goal, effort)
    plan, _ = _written(snapshot, goal, solved, effort, {})
    return replace(plan, verdict=verdict_of(plan, snapshot))


def _plan_with_headroom(observed: Snapshot, goal: Goal, effort: Effort) -> Plan:
    snapshot, failures = steered(scoped(observed, goal), goal), failures_of(observed, goal.failover)
    is_bound = goal.holds or goal.relax or goal.prefer or goal.fill is not None
    real = scoped(observed, Goal(drain=goal.drain)) if is_bound else snapshot
    start = Stage(snapshot, real, goal, failures.tried, effort)
    if goal.bring_back:
        back = start.after(Solved(way_back(snapshot, goal)))
        kept = Kept(back.reached_by, back.headroom.lacks, {}, [])
    else:
        kept = keep_headroom(start)
    plan, after = _written(snapshot, goal, kept.solved, effort, kept.reasons)
    unresolved = [
        *yielded(list(plan.unresolved), after, goal, kept.above_balance),
        *missing(kept.lacks, plan.cut_short),
    ]
    warnings = [*plan.warnings, *filter(None, [failures.selection])]
    if lost := given_up(observed, plan.destinations, kept.lacks, effort):
        warnings.append(f"this gives up failover headroom: afterwards {listed(lost)} cannot safely fail")
    unresolved.sort(key=lambda entry: entry.purpose == "balance")
    plan = replace(plan, unresolved=tuple(unresolved), warnings=tuple(warnings))
    return replace(plan, verdict=verdict_of(plan, snapshot, lost))


def _written(
    snapshot: Snapshot, goal: Goal, solved: Solved, effort: Effort, for_headroom: Mapping[str, str]
) -> tuple[Plan, Snapshot]:
    """The plan without its verdict, and the cluster after it."""
    schedule = solved.schedule
    cut_short: CutShort = "deadline" if effort.hurried else None
    if not fits(snapshot, goal, schedule.steps):
        schedule, cut_short = best_within_budget(snapshot, goal, schedule, effort), "budget"
    elif solved.over_budget:
        cut_short = "budget"
    after = snapshot.with_placement(schedule.destinations)
    if goal.bring_back:
        unresolved = list(still_away(after, goal))
    else:
        unresolved = [
            *_out_of_reach(after, goal),
            *leftovers(after, goal, never_level=solved.never_level, cut_short=cut_short),
        ]
    cost = schedule.cost(snapshot)
    plan = Plan(
        goal=goal,
        waves=described(snapshot, goal, schedule, for_headroom),
        unresolved=tuple(unresolved),
        warnings=(*snapshot.warnings, *_warnings(snapshot, goal)),
        spread_before=spreads(snapshot, goal.mode, goal.balance),
        spread_after=spreads(after, goal.mode, goal.balance),
        cost=round(cost, 6),
        floor=None
        if solved.floor is None
        else round(solved.floor if unresolved else min(solved.floor, cost), 6),
        cut_short=cut_short,
    )
    return plan, after


def _warnings(snapshot: Snapshot, goal: Goal) -> Iterator[str]:
    unmeasured = snapshot.unmeasured
    if names := [node.name for node in snapshot.nodes if node.state == "online" and node.name in unmeasured]:
        yield f"the load on {listed(names)} is unknown, so nothing moves there or from there"
    labels = {key for node in snapshot.nodes for key in node.labels}
    for rule in snapshot.rules:
        if rule.topology is not None and rule.topology not in labels:
            hint = suggestion(rule.topology, labels)
            yield f"rule {rule.name} holds per node, as none has the label '{rule.topology}'{hint}"
    if goal.failover and (
        bound := [each.label for each in snapshot.workloads if each.running and each.node_bound]
    ):
        yield f"no failover headroom is kept for {listed(bound, most=3)}, which could not restart elsewhere"


def _out_of_reach(snapshot: Snapshot, goal: Goal) -> Iterator[Unresolved]:
    """A drain that was asked for is not done just because its node is offline."""
    asked = (find_node(snapshot, name) for name in goal.drain)
    offline = {node.name: state_text(node) for node in asked if node.state == "offline"}
    for each in snapshot.workloads if offline else ():
        if reason := offline.get(each.node):
            yield Unresolved(workload=each.id, node=each.node, reason=reason, purpose="drain", proven=True)
