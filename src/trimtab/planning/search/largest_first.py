"""Where all moves cost the same, only their number counts, and the largest units do the most."""

import numpy as np

from trimtab.planning.search.arrays import Ints, starts_of
from trimtab.planning.search.band import is_solution
from trimtab.planning.search.duties import Shortfall
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.terms import Terms


def largest_first(problem: Problem, start: Ints, allowed: Shortfall) -> Ints | None:
    """Moves from the fullest node to the emptiest until they are level. None if that does not get there."""
    if len(problem.width) != 1:
        return None
    terms, where, load = Terms(problem, [], allowed), start.copy(), problem.load(start)
    size, capacity = problem.size[:, 0], problem.capacity[:, 0]
    compared = np.flatnonzero(capacity > 0)
    free = np.flatnonzero(problem.movable & ~problem.rules.seated & (start == problem.home) & (size > 0))
    free = free[np.lexsort((-size[free], start[free]))]
    starts = starts_of(start[free], len(capacity))
    while np.ptp(shares := load[compared, 0] / capacity[compared]) > problem.width[0]:
        source, target = compared[shares.argmax()], compared[shares.argmin()]
        units = free[starts[source] : starts[source + 1]]
        narrows = size[units] < np.ptp(shares) * capacity[[source, target]].min()
        fits = (load[target] + problem.size[units] <= problem.limit[target]).all(axis=1)
        permitted = terms.price(units, np.full_like(units, target)) < np.inf
        if not len(units := units[narrows & fits & permitted & (where[units] == source)]):
            return None
        where[units[0]] = target
        load[source] -= problem.size[units[0]]
        load[target] += problem.size[units[0]]
    return where if is_solution(problem, where, allowed) else None
