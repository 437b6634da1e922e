"""The one planner: balancing, draining, repairing and bringing back all come through `make_plan`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from trimtab.model.goal import Goal
from trimtab.model.load import spreads
from trimtab.model.plan import CutShort, Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed, suggestion
from trimtab.planning.budget import best_within_budget, fits
from trimtab.planning.ceilings import with_ceilings_as_limits
from trimtab.planning.disks import plan_one_part_each
from trimtab.planning.explain.moves import described
from trimtab.planning.explain.summary import verdict_of
from trimtab.planning.explain.unresolved import leftovers
from trimtab.planning.failover.explain import given_up, missing, yielded
from trimtab.planning.failover.headroom import Failures, failures_of
from trimtab.planning.failover.keep_headroom import Kept, Stage, keep_headroom
from trimtab.planning.fill import steered, unless_it_harms
from trimtab.planning.objectives.consolidate import plan_consolidation
from trimtab.planning.objectives.failback import still_away, way_back
from trimtab.planning.objectives.pressure import plan_by_pressure
from trimtab.planning.objectives.threshold import plan_behind_gate
from trimtab.planning.packing.problem import Failure, Room
from trimtab.planning.removal import causes_against
from trimtab.planning.rules import is_drained, state_text
from trimtab.planning.scope import (
    check_resources,
    find_node,
    scoped,
    with_held,
    without_bottomless_nodes,
)
from trimtab.planning.search.effort import Effort, TimeLeft
from trimtab.planning.solver import ANY_TOLERANCE, Solved, solve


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


def _plan(observed: Snapshot, goal: Goal, time_left: TimeLeft | None) -> Plan:
    observed, effort = without_bottomless_nodes(observed, goal), Effort(goal.seed, time_left)
    snapshot = steered(scoped(observed, goal), goal)
    failures = failures_of(observed, goal.failover) if goal.failover else Failures([])
    search = partial(_search, observed, failures.tried, effort)
    found = _for_drain(snapshot, goal, search) if goal.only_drains else search(snapshot, goal)
    plan, after = _written(snapshot, goal, found, effort)
    unresolved = [
        *yielded(list(plan.unresolved), after, goal, found.kept.above_balance),
        *missing(found.kept.lacks, plan.cut_short),
    ]
    unresolved.sort(key=lambda entry: entry.purpose == "balance")
    warnings = [*plan.warnings, *filter(None, [failures.selection])]
    if found.given_up:
        lost = listed(found.given_up)
        warnings.append(f"this gives up failover headroom: afterwards {lost} cannot safely fail")
    causes = causes_against(observed, goal, plan.destinations)
    plan = replace(plan, unresolved=tuple(unresolved), causes=causes, warnings=tuple(warnings))
    return replace(plan, verdict=verdict_of(plan, snapshot, found.given_up))


@dataclass(frozen=True)
class _Found:
    """The moves of one search, with what it was given."""

    snapshot: Snapshot
    goal: Goal
    kept: Kept
    given_up: Sequence[str] = ()  # the nodes that lose their failover headroom

    @property
    def harm(self) -> tuple[int, int]:
        moved = self.kept.solved.schedule.destinations
        drained = (each for each in self.snapshot.workloads if is_drained(self.snapshot, each))
        return sum(each.movable and each.id not in moved for each in drained), len(self.given_up)


def _search(
    observed: Snapshot, failures: list[Failure], effort: Effort, snapshot: Snapshot, goal: Goal
) -> _Found:
    """`snapshot` is `observed`, scoped to the goal."""
    back = Solved(way_back(snapshot, goal)) if goal.bring_back else None
    if not goal.failover:
        return _Found(snapshot, goal, Kept(back or solve(snapshot, goal, effort), {}, {}, []))
    is_bound = goal.drain or goal.holds or goal.relax or goal.prefer or goal.fill is not None
    real = scoped(observed, Goal(drain=goal.drain)) if is_bound else snapshot
    start = Stage(snapshot, real, goal, failures, effort)
    if back:
        returned = start.after(back)
        kept = Kept(returned.reached_by, returned.headroom.lacks, {}, [])
    else:
        kept = keep_headroom(start)
    return _Found(
        snapshot, goal, kept, given_up(observed, kept.solved.schedule.destinations, kept.lacks, effort)
    )


def _for_drain(snapshot: Snapshot, goal: Goal, search: Callable[[Snapshot, Goal], _Found]) -> _Found:
    """Those who must leave land where they level the cluster. Others move only if the drain needs that."""
    goal = replace(goal, tolerance=ANY_TOLERANCE)
    others = {each.id for each in snapshot.workloads if not is_drained(snapshot, each)}
    alone = search(with_held(snapshot, others), goal)
    if not any(alone.harm) or _lacks_room_in_sum(snapshot):
        return alone
    making_room = search(snapshot, replace(goal, repair_rules=False, repair_pins=False))
    return min(alone, making_room, key=lambda found: found.harm)


def _lacks_room_in_sum(snapshot: Snapshot) -> bool:
    """Then no move of others could complete the drain."""
    room = Room(with_ceilings_as_limits(snapshot, "drain"))
    leaving = [each.movable and is_drained(room.snapshot, each) for each in room.snapshot.workloads]
    return bool((room.need[leaving].sum(axis=0) > room.free[room.open].sum(axis=0)).any())


def _written(snapshot: Snapshot, goal: Goal, found: _Found, effort: Effort) -> tuple[Plan, Snapshot]:
    """The plan without its verdict, and the cluster after it."""
    solved, for_headroom = found.kept.solved, found.kept.reasons
    schedule = solved.schedule
    cut_short: CutShort = "deadline" if effort.hurried else None
    if not fits(snapshot, goal, schedule.steps):
        schedule, cut_short = best_within_budget(found.snapshot, found.goal, schedule, effort), "budget"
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
