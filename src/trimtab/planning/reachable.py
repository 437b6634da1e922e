"""Finds a placement whose moves also have a safe order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from trimtab.model.goal import Goal, Hold
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceilings import (
    above_ceiling,
    closed_to_arrivals,
)
from trimtab.planning.ordering import Schedule, Step, order
from trimtab.planning.rules import is_drained
from trimtab.planning.scope import scoped
from trimtab.planning.search.choosing import Choice, choose
from trimtab.planning.search.duties import STRICT, undone
from trimtab.planning.search.easing import burden
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.fulfilling import fulfil
from trimtab.planning.search.problem import Problem, build_problem
from trimtab.planning.untangling import untangled
from trimtab.planning.vacating.steering import head_start

MOST_ATTEMPTS = 8
ATTEMPTS_TO_AVOID_DETOURS = 3


@dataclass(frozen=True)
class Solved:
    schedule: Schedule
    floor: float | None = None
    never_level: bool = False
    over_budget: bool = False
    complete: bool = False  # every goal is reached


def reachable(snapshot: Snapshot, bounded: Snapshot, goal: Goal, effort: Effort) -> Solved:
    """Searches in `bounded`, which has the ceilings as limits, and orders the moves in `snapshot`.

    Where the moves have no order, or need a detour, one of them is barred and the search runs again.
    """
    effort.restart()
    problem, first = _search(bounded, goal, effort)
    wanted = problem.destinations(first.where)
    schedule = order(snapshot, wanted)
    if schedule.is_direct:
        return _solved(problem, first, first, schedule)
    judge = build_problem(bounded, goal, split_loose_groups=True)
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
            closed_to_arrivals(scoped(bounded, Goal(holds=holds)), closed), goal, effort
        )
        schedule = order(snapshot, problem.destinations(choice.where))
        tried.append((schedule, choice))
    schedule, choice = min(tried, key=lambda each: _rank(judge, each[0]))
    left = undone(judge, judge.placed(schedule.destinations)) - STRICT / 2
    if stuck and undone(judge, judge.placed(wanted)) < left:
        schedule = untangled(judge, stuck, left, effort) or schedule
    reached_choice = replace(choice, where=judge.placed(schedule.destinations))
    return _solved(judge, first, reached_choice, Schedule(schedule.waves))


def _search(snapshot: Snapshot, goal: Goal, effort: Effort) -> tuple[Problem, Choice]:
    problem = build_problem(snapshot, goal)
    dutiful = fulfil(problem, effort, head_start(problem))
    has_loose_groups = any(rule.kind == "together" and not rule.strict for rule in snapshot.rules)
    if has_loose_groups and undone(problem, dutiful) >= STRICT:
        split = build_problem(snapshot, goal, split_loose_groups=True)
        other = fulfil(split, effort)
        if undone(split, other) < undone(problem, dutiful) - STRICT / 2:
            problem, dutiful = split, other
    return problem, choose(problem, dutiful, effort)


def _solved(problem: Problem, unbarred: Choice, choice: Choice, schedule: Schedule) -> Solved:
    complete = undone(problem, choice.where) == 0 and bool(problem.is_level(choice.where).all())
    return Solved(schedule, unbarred.floor, unbarred.never_level, choice.over_budget, complete)


def _full_targets(snapshot: Snapshot, wanted: Mapping[str, str], schedule: Schedule) -> set[str]:
    """The search may swap on a node that stays above its ceiling, but no order of moves can."""
    above = {name for name, _ in above_ceiling(snapshot.with_placement(wanted))}
    return above & {target for step in schedule.stuck for target in step.targets.values()}


def _bars(
    snapshot: Snapshot, schedule: Schedule, choice: Choice, problem: Problem, *, wholly: bool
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
    unlevel = int((~judge.is_level(where)).sum())
    return round(undone(judge, where)), unlevel, burden(judge, where) + detours
