"""Where a placement exists but its moves have no order, tries sequences of safe steps, the cheapest first."""

import heapq
from collections.abc import Iterator, Sequence

from trimtab.planning.ordering import Schedule, Step
from trimtab.planning.placement import Placement
from trimtab.planning.search.duties import shortfall_price
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.problem import Problem

MOST_UNITS = 8
MOST_STEPS = 12_000  # that are judged, safe or not

Path = tuple[tuple[int, str], ...]  # steps: the index of a unit, and its target


def break_deadlock(
    problem: Problem, stuck: Sequence[Step], most_undone: float, effort: Effort
) -> Schedule | None:
    """The cheapest found that leaves less undone than that. Balance is left to the round after it."""
    snapshot, units = problem.snapshot, _units_involved(problem, stuck)
    placement, known = Placement(snapshot), snapshot.workload_by_id
    nodes = [node.name for node, is_open in zip(snapshot.nodes, problem.open, strict=True) if is_open]
    homes = [known[unit[0]].node for unit in units]
    queue: list[tuple[float, int, Path, tuple[str, ...]]] = [(0, 0, (), tuple(homes))]
    seen: set[tuple[str, ...]] = set()
    states = MOST_STEPS // max(len(units) * len(nodes), 1)
    while queue and len(seen) < states:
        cost, _, path, state = heapq.heappop(queue)
        if state in seen:
            continue
        if not effort.seconds():
            effort.hurried = True
            break
        seen.add(state)
        places = {key: node for unit, node in zip(units, state, strict=True) for key in unit}
        if shortfall_price(problem, problem.placed(places)) < most_undone:
            return Schedule([[step] for step in _steps(units, path)])
        placement.put(places)
        for index, unit in enumerate(units):
            if known[unit[0]].owner and state[index] != homes[index]:  # its first move has replaced it
                continue
            dearer = cost + sum(known[key].cost for key in unit)
            for node in nodes:
                later = (*state[:index], node, *state[index + 1 :])
                if later not in seen and not placement.group_refusal(dict.fromkeys(unit, node)):
                    heapq.heappush(queue, (dearer, len(path) + 1, (*path, (index, node)), later))
    return None


def _units_involved(problem: Problem, stuck: Sequence[Step]) -> list[list[str]]:
    """The units of those that are stuck, of their partners in rules, and of the cheapest in their way."""
    snapshot = problem.snapshot
    unit_of = dict(zip(snapshot.workload_by_id, problem.unit_of.tolist(), strict=True))
    targets = {key: node for step in stuck for key, node in step.targets.items()}
    rules = (rule for rule in snapshot.rules if not targets.keys().isdisjoint(rule.members))
    in_the_way = sorted(snapshot.workloads, key=lambda each: (each.node not in targets.values(), each.cost))
    keys = (*targets, *(key for rule in rules for key in rule.members), *(each.id for each in in_the_way))
    units = [unit for unit in dict.fromkeys(map(unit_of.__getitem__, keys)) if problem.movable[unit]]
    return [[key for key, its in unit_of.items() if its == unit] for unit in units[:MOST_UNITS]]


def _steps(units: Sequence[Sequence[str]], path: Path) -> Iterator[Step]:
    for position, (index, node) in enumerate(path, 1):
        moves_again = any(index == later for later, _ in path[position:])
        yield Step(dict.fromkeys(units[index], node), detour=moves_again)
