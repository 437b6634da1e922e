"""The range of load that every node must end up in. Only its width is given; it drifts to where it fits."""

import numpy as np

from trimtab.planning.search.arrays import Floats, Ints
from trimtab.planning.search.duties import Shortfall
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.state import Terms, Walk, Wall

DRIFT = 0.02  # of the way to where the weights would balance, in each sweep


class Band:
    """The range of loads that every node is to end in."""

    def __init__(self, problem: Problem, start: Ints, foot: Floats, width: Floats) -> None:
        """A node that `start` leaves over a limit may stay that far over it."""
        self._capacity, self._foot, self._width = problem.capacity, foot.copy(), width
        self._limit = np.maximum(problem.limit, problem.load(start))
        self._left_out = np.where(problem.capacity > 0, 0, np.inf)

    @classmethod
    def around(cls, problem: Problem, where: Ints) -> "Band":
        """Keeps what is balanced in this placement so, and what is not from getting worse."""
        low, high = problem.extremes(problem.load(where))
        width = np.maximum(high - low, problem.width)
        return cls(problem, where, (low + high - width) / 2, width)

    def walls(self) -> list[Wall]:
        """The lower walls, then the upper walls with the limits worked into them, then the other limits."""
        count = len(self._foot)
        bounds = np.hstack((self._bounds(), self._limit[:, count:]))
        return [
            Wall(index if index < count else index - count, bound, 1, upper=index >= count)
            for index, bound in enumerate(bounds.T)
        ]

    def drift(self, walk: Walk) -> None:
        """The walk's terms must begin with this band's walls."""
        count, terms = len(self._foot), walk.terms
        weight = terms.weight[:, : 2 * count]
        push = (weight * np.maximum(walk.excess[:, : 2 * count], 0)).sum(axis=0)
        inertia = ((weight[:, :count] + weight[:, count:]) * self._capacity).sum(axis=0)
        self._foot += DRIFT * (push[count:] - push[:count]) / inertia
        terms.set_bounds(0, self._bounds())

    def _bounds(self) -> Floats:
        top = (self._foot + self._width) * self._capacity + self._left_out
        bottom = self._foot * self._capacity - self._left_out
        return np.hstack((bottom, np.minimum(top, self._limit[:, : len(self._foot)])))


def is_solution(problem: Problem, where: Ints, allowed: Shortfall) -> bool:
    """For a placement that was not found by a walk: it is balanced, and violates no more than allowed."""
    walk = Walk(Terms(problem, Band.around(problem, where).walls(), allowed), where)
    return walk.is_valid() and bool(problem.is_balanced(where).all())
