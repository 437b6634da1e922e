"""The end of the planner's pipeline: one search, written out as a draft."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Caveat
from trimtab.model.load import spreads
from trimtab.model.plan import CutShort, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import closest
from trimtab.planning.budget import best_within_budget, fits
from trimtab.planning.ceilings import with_ceilings_as_limits
from trimtab.planning.explain.moves import waves_of
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.explain.temporary import closed_for_now, why_closed
from trimtab.planning.explain.unresolved import leftovers
from trimtab.planning.failover.explain import missing_headroom, nodes_losing_headroom, with_headroom_as_cause
from trimtab.planning.failover.headroom import Failures, failures_of
from trimtab.planning.failover.keep_headroom import SearchOutcome, SearchPoint, keep_headroom
from trimtab.planning.fill import with_fill_and_prefer
from trimtab.planning.ordering import Schedule, order
from trimtab.planning.packing.problem import Failure, Room
from trimtab.planning.removal import causes_against
from trimtab.planning.request import PlanDraft, PlanRequest
from trimtab.planning.rules.mobility import is_drained, state_of
from trimtab.planning.rules.passive import without_yielding
from trimtab.planning.scope import apply_goal, find_node, with_held, without_bottomless_nodes
from trimtab.planning.search.effort import Effort
from trimtab.planning.solver import ANY_TOLERANCE, SolverResult, solve


def draft_plan(observed: Snapshot, request: PlanRequest) -> PlanDraft:
    goal, effort = request.goal, Effort(request.goal.seed, request.time_left)
    observed = without_bottomless_nodes(observed, goal)
    snapshot = with_fill_and_prefer(
        apply_goal(observed, goal), goal
    )  # drains, holds, `fill` and `prefer` become constraints
    failures = failures_of(observed, goal.failover) if goal.failover else Failures([])
    search = partial(_search, observed, failures.tried, effort, request.destinations)
    is_drain = goal.only_drains and request.destinations is None
    found = _for_drain(snapshot, goal, search) if is_drain else search(snapshot, goal)
    schedule, cut_short = _within_budget(snapshot, goal, found, effort)

    after, cost, bound = (
        snapshot.with_placement(schedule.destinations),
        schedule.cost(snapshot),
        found.kept.solved.lower_bound,
    )
    left = [
        *_out_of_reach(after, goal),
        *leftovers(after, goal, never_balanced=found.kept.solved.never_balanced, cut_short=cut_short),
    ]
    closed = closed_for_now(snapshot)
    unresolved = [
        *with_headroom_as_cause(left, after, goal, found.kept.above_balance),
        *missing_headroom(found.kept.lacks, why_cut_short(goal, cut_short), why_closed(closed)),
    ]
    lost = (Cause(Failover.HEADROOM_GIVEN_UP, nodes=found.given_up),) if found.given_up else ()
    return PlanDraft(
        goal=goal,
        waves=waves_of(snapshot, goal, schedule, found.kept.reasons),
        unresolved=tuple(sorted(unresolved, key=lambda entry: entry.purpose == "balance")),
        causes=causes_against(observed, goal, schedule.destinations),
        warnings=(*snapshot.warnings, *_warnings(snapshot, goal), *filter(None, [failures.selection]), *lost),
        spread_before=spreads(snapshot, goal.mode, goal.balance),
        spread_after=spreads(after, goal.mode, goal.balance),
        cost=round(cost, 6),
        floor=None if bound is None else round(bound if left else min(bound, cost), 6),
        cut_short=cut_short,
        judged=goal.balance,
        closed=tuple(node.name for node in closed),
        notes=lost,
    )


@dataclass(frozen=True)
class _Found:
    """The moves of one search, with what it was given."""

    snapshot: Snapshot
    goal: Goal
    kept: SearchOutcome
    given_up: Sequence[str] = ()  # the nodes that lose their failover headroom

    @property
    def harm(self) -> tuple[int, int]:
        moved = self.kept.solved.schedule.destinations
        drained = (each for each in self.snapshot.workloads if is_drained(self.snapshot, each))
        return sum(each.movable and each.id not in moved for each in drained), len(self.given_up)


def _search(
    observed: Snapshot,
    failures: list[Failure],
    effort: Effort,
    destinations: Mapping[str, str] | None,
    snapshot: Snapshot,
    goal: Goal,
) -> _Found:
    """With failover headroom, if the goal asks for it. `snapshot` is `observed`, scoped to the goal."""
    given = None if destinations is None else SolverResult(order(snapshot, destinations, detours=False))
    if not goal.failover:
        return _Found(snapshot, goal, SearchOutcome(given or solve(snapshot, goal, effort), {}, {}, []))
    is_bound = goal.drain or goal.holds or goal.relax or goal.prefer or goal.fill is not None
    real = apply_goal(observed, Goal(drain=goal.drain)) if is_bound else snapshot
    start = SearchPoint(snapshot, real, goal, failures, effort)
    if given:
        end = start.after(given)
        kept = SearchOutcome(end.reached_by, end.headroom.lacks, {}, [])
    else:
        kept = keep_headroom(start)
    return _Found(
        snapshot,
        goal,
        kept,
        nodes_losing_headroom(observed, kept.solved.schedule.destinations, kept.lacks, effort),
    )


def _for_drain(snapshot: Snapshot, goal: Goal, search: Callable[[Snapshot, Goal], _Found]) -> _Found:
    """Those who must leave land where they balance the cluster. Others move only if the drain needs that."""
    goal = replace(goal, tolerance=ANY_TOLERANCE)
    others = {each.id for each in snapshot.workloads if not is_drained(snapshot, each)}
    alone = search(with_held(snapshot, others), goal)
    if not any(alone.harm) or _lacks_room_in_sum(snapshot):
        return alone
    goal = replace(goal, repair_rules=False, repair_pins=False)
    best = min(alone, search(snapshot, goal), key=lambda found: found.harm)
    if best.harm[0] and (freer := without_yielding(snapshot)):  # the last way to make room
        return min(best, search(freer, goal), key=lambda found: found.harm[0])
    return best


def _lacks_room_in_sum(snapshot: Snapshot) -> bool:
    """Then no move of others could complete the drain."""
    room = Room(with_ceilings_as_limits(snapshot, "drain"))
    leaving = [each.movable and is_drained(room.snapshot, each) for each in room.snapshot.workloads]
    return bool((room.need[leaving].sum(axis=0) > room.free[room.open].sum(axis=0)).any())


def _within_budget(
    snapshot: Snapshot, goal: Goal, found: _Found, effort: Effort
) -> tuple[Schedule, CutShort]:
    solved = found.kept.solved
    if not fits(snapshot, goal, solved.schedule.steps):
        return best_within_budget(found.snapshot, found.goal, solved, effort), "budget"
    return solved.schedule, "budget" if solved.over_budget else "deadline" if effort.hurried else None


def _warnings(snapshot: Snapshot, goal: Goal) -> Iterator[Cause]:
    unmeasured = snapshot.unmeasured
    if names := [node.name for node in snapshot.nodes if node.state == "online" and node.name in unmeasured]:
        yield Cause(Caveat.NODES_UNMEASURED, nodes=names)
    labels = {key for node in snapshot.nodes for key in node.labels}
    for rule in snapshot.rules:
        if rule.topology is not None and rule.topology not in labels:
            yield Cause(
                Caveat.TOPOLOGY_MISSING,
                rule=rule.name,
                label=rule.topology,
                closest=closest(rule.topology, labels),
            )
    if goal.failover and (
        bound := [each.named for each in snapshot.workloads if each.running and each.node_bound]
    ):
        yield Cause(Failover.NO_HEADROOM_KEPT, workloads=bound)


def _out_of_reach(snapshot: Snapshot, goal: Goal) -> Iterator[Unresolved]:
    """A drain that was asked for is not done just because its node is offline."""
    asked = (find_node(snapshot, name) for name in goal.drain)
    offline = {node.name: state_of(node) for node in asked if node.is_off}
    for each in snapshot.workloads if offline else ():
        if reason := offline.get(each.node):
            yield Unresolved(workload=each.id, node=each.node, reason=reason, purpose="drain", proven=True)
