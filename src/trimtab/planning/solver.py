"""Finds a placement whose moves have a safe order, in rounds, until planning again would find nothing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from trimtab.model.goal import Goal, Hold
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceilings import (
    Tier,
    all_as_drain,
    closed_to_arrivals,
    with_ceilings_as_limits,
    without_overcommit,
)
from trimtab.planning.deadlock import break_deadlock
from trimtab.planning.fill import head_start
from trimtab.planning.ordering import Schedule, Step, order
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import (
    above_ceiling,
    has_ceilings,
    is_uncommitted,
    may_fit_uncommitted,
    overcommitted_nodes,
)
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.rules.mobility import is_drained
from trimtab.planning.scope import apply_goal, with_held
from trimtab.planning.search.duties import DRAIN, HARD, shortfall_price
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.meet_duties import fulfil
from trimtab.planning.search.partial_balance import burden
from trimtab.planning.search.problem import Problem, build_problem
from trimtab.planning.search.stages import SearchResult, choose

MOST_ATTEMPTS = 8
ATTEMPTS_TO_AVOID_DETOURS = 3
MOST_ROUNDS = 8
ANY_TOLERANCE = 1e8
# Whether a node may be overcommitted, and how full it may get: what a drain tries, in turn.
CONCESSIONS: tuple[tuple[bool, Tier], ...] = (
    (False, "optional"),
    (False, "drain"),
    (True, "optional"),
    (True, "drain"),
)


@dataclass(frozen=True)
class SolverResult:
    """The safe moves that a search found, and what it proved on the way."""

    schedule: Schedule
    lower_bound: float | None = None
    never_balanced: bool = False
    over_budget: bool = False
    complete: bool = False  # every goal is reached


def search_and_order(snapshot: Snapshot, bounded: Snapshot, goal: Goal, effort: Effort) -> SolverResult:
    """Searches in `bounded`, which has the ceilings as limits, and orders the moves in `snapshot`.

    Where the moves have no order, or need a detour, one of them is barred and the search runs again.
    """
    effort.restart()
    problem, first = _search(bounded, goal, effort)
    wanted = problem.destinations(first.where)
    schedule = order(snapshot, wanted)
    if schedule.is_direct:
        return _result(problem, first, first, schedule)
    judge = build_problem(bounded, goal, split_soft_groups=True)
    tried, choice, stuck = [(Schedule(), first), (schedule, first)], first, schedule.stuck
    holds: tuple[Hold, ...] = ()
    closed: set[str] = set()
    for attempt in range(1, MOST_ATTEMPTS):
        reached = any(each.waves and not each.stuck for each, _ in tried)
        if schedule.is_direct or effort.hurried or (reached and attempt > ATTEMPTS_TO_AVOID_DETOURS):
            break
        if full := _full_targets(snapshot, problem.destinations(choice.where), schedule) - closed:
            closed |= full
        else:
            holds += _bars(snapshot, schedule, choice, problem, wholly=attempt >= MOST_ATTEMPTS - 3)
        problem, choice = _search(
            closed_to_arrivals(apply_goal(bounded, Goal(holds=holds)), closed), goal, effort
        )
        schedule = order(snapshot, problem.destinations(choice.where))
        tried.append((schedule, choice))
    schedule, choice = min(tried, key=lambda each: _rank(judge, each[0]))
    left = shortfall_price(judge, judge.placed(schedule.destinations)) - HARD / 2
    if stuck and shortfall_price(judge, judge.placed(wanted)) < left:
        schedule = break_deadlock(judge, stuck, left, effort) or schedule
    reached_choice = replace(choice, where=judge.placed(schedule.destinations))
    return _result(judge, first, reached_choice, Schedule(schedule.waves))


def _search(snapshot: Snapshot, goal: Goal, effort: Effort) -> tuple[Problem, SearchResult]:
    problem = build_problem(snapshot, goal)
    dutiful = fulfil(problem, effort, head_start(problem))
    has_soft_groups = any(kind_of(rule).shares_domain and not rule.strict for rule in snapshot.rules)
    if has_soft_groups and shortfall_price(problem, dutiful) >= HARD:
        split = build_problem(snapshot, goal, split_soft_groups=True)
        other = fulfil(split, effort)
        if shortfall_price(split, other) < shortfall_price(problem, dutiful) - HARD / 2:
            problem, dutiful = split, other
    return problem, choose(problem, dutiful, effort)


def _result(
    problem: Problem, unbarred: SearchResult, choice: SearchResult, schedule: Schedule
) -> SolverResult:
    complete = shortfall_price(problem, choice.where) == 0 and bool(problem.is_balanced(choice.where).all())
    return SolverResult(schedule, unbarred.lower_bound, unbarred.never_balanced, choice.over_budget, complete)


def _full_targets(snapshot: Snapshot, wanted: Mapping[str, str], schedule: Schedule) -> set[str]:
    """The search may swap on a node that stays above its ceiling, but no order of moves can."""
    above = {name for name, _ in above_ceiling(snapshot.with_placement(wanted))}
    return above & {target for step in schedule.stuck for target in step.targets.values()}


def _bars(
    snapshot: Snapshot, schedule: Schedule, choice: SearchResult, problem: Problem, *, wholly: bool
) -> tuple[Hold, ...]:
    """Against the dearest move that is in the way or, `wholly`, against any move of all that are."""
    known, destinations = snapshot.workload_by_id, problem.destinations(choice.where)

    def drains(step: Step) -> bool:
        return any(is_drained(snapshot, known[key]) for key in step.targets)

    steps = schedule.stuck or [step for step in schedule.steps if step.detour]
    optional = [step for step in steps if not drains(step)]
    if wholly and optional:
        return tuple(Hold(workload=key, reason="") for step in optional for key in step.targets)
    keys = sorted(
        (key for step in optional or steps for key in step.targets), key=lambda key: -known[key].cost
    )
    return tuple(Hold(workload=key, reason="", node=destinations[key]) for key in keys[: 1 + len(keys) // 4])


def _rank(judge: Problem, schedule: Schedule) -> tuple[float, int, float]:
    where = judge.placed(schedule.destinations)
    detours = (schedule.cost(judge.snapshot) - judge.cost_of(where)) / judge.typical_cost
    imbalances = int((~judge.is_balanced(where)).sum())
    return round(shortfall_price(judge, where)), imbalances, burden(judge, where) + detours


def solve(snapshot: Snapshot, goal: Goal, effort: Effort) -> SolverResult:
    """`snapshot` is scoped to the goal."""
    first = _round_under_ceilings(snapshot, goal, effort)
    result = _with_later_rounds(snapshot, goal, effort, first, ())
    replaced = {each.id for each in snapshot.workloads if each.owner}  # by a move, so they make only one
    moved = [key for step in result.schedule.steps for key in step.targets if key in replaced]
    if len(moved) > len(set(moved)):
        return _with_later_rounds(snapshot, goal, effort, first, replaced)
    return result


def _with_later_rounds(
    snapshot: Snapshot, goal: Goal, effort: Effort, first: SolverResult, only_once: Collection[str]
) -> SolverResult:
    latest = first
    waves, destinations = list(first.schedule.waves), first.schedule.destinations
    for _ in range(MOST_ROUNDS):
        if latest.complete or latest.over_budget or effort.hurried or not latest.schedule.waves:
            break
        # This is exactly the search that the user's next plan would run.
        placed = snapshot.with_placement(destinations)
        placed = with_held(placed, destinations.keys() & only_once) if only_once else placed
        latest = _round_under_ceilings(placed, goal, effort)
        waves += latest.schedule.waves
        destinations |= latest.schedule.destinations
    schedule = Schedule(waves)
    if len(waves) > len(first.schedule.waves) and not (merged := order(snapshot, destinations)).stuck:
        schedule = min(merged, schedule, key=lambda each: each.cost(snapshot))
    return replace(first, schedule=schedule, over_budget=latest.over_budget, complete=latest.complete)


def _round_under_ceilings(snapshot: Snapshot, goal: Goal, effort: Effort) -> SolverResult:
    """Only a drain may pass the ceilings for optional moves, so it has a round of its own."""
    if not has_ceilings(snapshot):
        return search_and_order(snapshot, snapshot, goal, effort)
    if leaving := {each.id for each in snapshot.workloads if each.movable and is_drained(snapshot, each)}:
        drained = _drain_round(snapshot, replace(goal, tolerance=ANY_TOLERANCE), effort)
        if drained.schedule.waves:
            return replace(drained, complete=False)
        snapshot = with_held(snapshot, leaving)  # they would find no more room under lower ceilings
    return _optional_round(snapshot, goal, effort)


def _optional_round(snapshot: Snapshot, goal: Goal, effort: Effort) -> SolverResult:
    """It overcommits a node only where some are already, and the goal is not reached as well without."""
    bounded = with_ceilings_as_limits(snapshot, "optional")
    if not may_fit_uncommitted(snapshot):
        return search_and_order(snapshot, bounded, goal, effort)
    careful = search_and_order(snapshot, without_overcommit(bounded), goal, effort)
    if careful.complete or is_uncommitted(snapshot):
        return careful
    free = search_and_order(snapshot, bounded, goal, effort)
    judge = build_problem(snapshot, goal, split_soft_groups=True)
    ours, theirs = (judge.placed(each.schedule.destinations) for each in (careful, free))
    return (
        careful
        if judge.is_balanced(ours).all() and shortfall_price(judge, ours) <= shortfall_price(judge, theirs)
        else free
    )


def _drain_round(snapshot: Snapshot, goal: Goal, effort: Effort) -> SolverResult:
    """Each workload goes above a ceiling, or overcommits a node, only if it fits nowhere without that."""
    lifted, bounded = all_as_drain(snapshot), with_ceilings_as_limits(snapshot, "drain")
    others = {each.id for each in snapshot.workloads if each.movable and not is_drained(snapshot, each)}
    judge = build_problem(snapshot, goal, split_soft_groups=True)

    def left_by(schedule: Schedule) -> float:
        return shortfall_price(judge, judge.placed(schedule.destinations))

    free = search_and_order(lifted, with_held(bounded, others), goal, effort)
    if others and left_by(free.schedule) >= DRAIN:
        # Only to make room: a repair has no part in the drain's licence.
        wider = search_and_order(
            lifted, bounded, replace(goal, repair_rules=False, repair_pins=False), effort
        )
        if left_by(wider.schedule) // DRAIN < left_by(free.schedule) // DRAIN:
            free = wider
    after = snapshot.with_placement(free.schedule.destinations)
    crowded = {name for name, _ in above_ceiling(after)} | overcommitted_nodes(after)
    if not crowded.isdisjoint(free.schedule.destinations.values()):
        stepwise = _least_crowding(snapshot, goal, effort)
        if left_by(stepwise) <= left_by(free.schedule):
            return replace(free, schedule=stepwise)
    return replace(free, schedule=_within_optional_ceilings(snapshot, free.schedule))


def _least_crowding(snapshot: Snapshot, goal: Goal, effort: Effort) -> Schedule:
    """Direct moves only. Each concession is made for those that the last one left behind."""
    waves: list[list[Step]] = []
    for may_overcommit, tier in CONCESSIONS:
        bounded = with_ceilings_as_limits(snapshot, tier)
        bounded = bounded if may_overcommit else without_overcommit(bounded)
        able = _with_room(bounded)
        if not able:
            continue
        others = snapshot.workload_by_id.keys() - able
        found = search_and_order(snapshot, with_held(bounded, others), goal, effort).schedule
        waves += found.waves
        snapshot = snapshot.with_placement(found.destinations)
    return Schedule(waves)


def _with_room(snapshot: Snapshot) -> set[str]:
    """The workloads of drained nodes for which some node has room."""
    placement, online = Placement(snapshot), [node.name for node in snapshot.nodes if node.state == "online"]
    return {
        each.id
        for each in snapshot.workloads
        if each.movable and is_drained(snapshot, each)
        if not all(placement.lacks_room([each], name) for name in online)
    }


def _within_optional_ceilings(snapshot: Snapshot, schedule: Schedule) -> Schedule:
    """The same moves in an order that keeps those ceilings or, if there is none, marked as the drain's."""
    if all(is_drained(snapshot, snapshot.workload_by_id[key]) for key in schedule.destinations):
        return schedule
    again = order(snapshot, schedule.destinations)
    if not again.stuck:
        return again
    return Schedule([[replace(step, for_drain=True) for step in wave] for wave in schedule.waves])
