"""Balances one resource by moving the largest workload that helps from the fullest node to the emptiest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trimtab.planning.search.arrays import Floats, Ints, starts_of
from trimtab.planning.search.band import is_solution
from trimtab.planning.search.duties import Shortfall
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.state import Terms

MOST_TARGETS = 8


class GreedyPath:
    """The moves do not depend on the tolerance, so one path serves every tolerance that is tried."""

    def __init__(self, problem: Problem, start: Ints, allowed: Shortfall) -> None:
        self._problem, self._start, self._allowed = problem, start, allowed
        self._moves: list[tuple[int, int]] = []  # unit and target
        self._spreads: list[float] = []  # before each move, and after the last
        self._walk = self._steps()

    def until(self, width: Floats) -> Ints | None:
        """The first placement on it that is balanced within that. None if there is none."""
        if len(width) != 1:
            return None
        count = next((count for count, spread in enumerate(self._spreads) if spread <= width[0]), None)
        if count is None:
            if not any(spread <= width[0] for spread in self._walk):
                return None
            count = len(self._spreads) - 1
        where = self._start.copy()
        for unit, target in self._moves[:count]:
            where[unit] = target
        return where if is_solution(replace(self._problem, width=width), where, self._allowed) else None

    def _steps(self) -> Iterator[float]:
        problem, start = self._problem, self._start
        terms, where, load = Terms(problem, [], self._allowed), start.copy(), problem.load(start)
        size, capacity = problem.size[:, 0], problem.capacity[:, 0]
        compared = np.flatnonzero(capacity > 0)
        rules = problem.rules
        free = np.flatnonzero(problem.movable & ~rules.has_active_rule & (start == problem.home) & (size > 0))
        free = free[np.lexsort((-size[free], start[free]))]
        starts = starts_of(start[free], len(capacity))
        while True:
            self._spreads.append(np.ptp(shares := load[compared, 0] / capacity[compared]))
            yield self._spreads[-1]
            source, census = compared[shares.argmax()], rules.census(where) if rules.count else None
            residents = free[starts[source] : starts[source + 1]]
            residents = residents[where[residents] == source]
            # A rule may keep them all off the emptiest node, as that of their zone does.
            for place in shares.argsort(kind="stable")[: MOST_TARGETS if census else 1]:
                target, gap = compared[place], shares.max() - shares[place]
                narrows = problem.arrival_size[residents, 0] < gap * capacity[[source, target]].min()
                fits = (load[target] + problem.arrival_size[residents] <= problem.limit[target]).all(axis=1)
                permitted = terms.price(residents, targets := np.full_like(residents, target)) < np.inf
                if census:
                    position, _, change = rules.changes(census, residents, targets)
                    permitted[position[change > 0]] = False
                if len(units := residents[narrows & fits & permitted]):
                    break
            else:
                return
            where[units[0]] = target
            load[source] -= problem.size[units[0]]
            load[target] += problem.arrival_size[units[0]]
            self._moves.append((units[0], target))
