"""Takes new workloads away from a full cluster until it absorbs every failure.

Taking one away never hurts a restart, so a failure that has been absorbed stays so.
"""

from collections.abc import Sequence

import numpy as np

from trimtab.planning.capacity.space import Space
from trimtab.planning.packing.packer import Greedy, Packer
from trimtab.planning.packing.problem import Failure, PackingProblem
from trimtab.planning.packing.proofs import Obstacle
from trimtab.planning.search.arrays import Ints, sums_by
from trimtab.planning.search.effort import Effort

MOST_UNITS, MOST_UNITS_IN_ALL = 300, 100_000  # more new workloads are counted into slots, not packed
THOROUGH_WORK = 30_000  # nodes, in all the packings of one pass that go beyond a greedy one
SURE_PAIRS = 150  # of a unit and a node: whether a larger exact search finds a way depends on their order
PASSES_WORK = 4_000  # failures, in all passes


class Reserve:
    """The count of new workloads on each node, as the failures wear it down."""

    def __init__(self, space: Space, failures: Sequence[Failure], counts: Ints) -> None:
        self._space, self._failures = space, failures
        self._most_units = min(MOST_UNITS, MOST_UNITS_IN_ALL // max(len(failures), 1))
        self._set(counts)

    def make(self) -> tuple[Failure, Obstacle] | None:
        """Returns a failure that is too much even without new workloads, if there is one.

        The first pass takes the hardest first. `check` packs by heuristics, which more room can mislead, and
        on a budget for all failures. So further passes go in its order, until one changes nothing.
        """
        order: Sequence[Failure] = self._space.hardest_first(self._failures)
        for _ in range(max(PASSES_WORK // max(len(self._failures), 1), 1)):
            before = self.counts
            self._packer, self._work_left = Packer(Effort(0, None)), THOROUGH_WORK
            for failure in order:
                if obstacle := self._absorb(failure):
                    return failure, obstacle
            if self.counts is before and order is self._failures:
                break
            order = self._failures
        return None

    def _set(self, counts: Ints) -> None:
        self.counts, self._room = counts, self._space.filled(counts)

    def _absorb(self, failure: Failure) -> Obstacle | None:
        margin = 1
        while not self._would_pass_check(failure):
            if isinstance(kept := self._kept_through(failure), Obstacle):
                return kept
            if kept.sum() == self.counts.sum():  # there is a way, but `check` needs more room to find it
                if margin > 2 * self._space.most.max() or not kept.any():
                    break
                kept, margin = self._less(kept, margin, failure), 2 * margin
            self._set(kept)
        return None

    def _would_pass_check(self, failure: Failure) -> bool:
        space, problem = self._space, self._space.problem(failure, self._room)
        count = int(self.counts[self._room.among(failure)].sum())
        if count <= self._most_units:
            space.add_units(problem, count)
            count = 0
        where = (greedy := Greedy(problem)).pack()
        if where is None and len(problem.need) * problem.targets.sum() <= SURE_PAIRS:
            where = None if isinstance(found := self._packer.fit(problem), Obstacle) else found
        elif where is None and self._work_left > 0:
            self._work_left -= len(self.counts)
            where = greedy.repack()
        return where is not None and (not count or count <= _slots_left(space, problem, where).sum())

    def _kept_through(self, failure: Failure) -> Ints | Obstacle:
        """The most that can stay if the workloads of today are to restart."""
        problem = self._space.problem(failure)
        packer = _SparingSlots(problem, self._space, self.counts)
        ways = [
            where for fewest in (True, False) if (where := packer.place(fewest_evicted=fewest)) is not None
        ]
        if not ways:
            if isinstance(found := Packer(Effort(0, None)).fit(problem), Obstacle):
                return found
            ways = [found]

        def kept_by(where: Ints) -> Ints:
            slots = _slots_left(self._space, problem, where)
            kept = np.where(problem.targets, np.minimum(self.counts, slots), self.counts)
            return self._less(kept, int(kept.sum() - slots.sum()), failure)

        return max(map(kept_by, ways), key=np.sum)

    def _less(self, counts: Ints, fewer: int, failure: Failure) -> Ints:
        """First from the failed nodes, whose room serves every other failure. Then from the emptiest."""
        order = np.lexsort((counts - self._space.most, ~self._room.among(failure)))
        before = counts[order].cumsum() - counts[order]
        counts = counts.copy()
        counts[order] -= np.clip(fewer - before, 0, counts[order])
        return counts


def _slots_left(space: Space, problem: PackingProblem, where: Ints) -> Ints:
    free = problem.room.free
    return space.slots(free - sums_by(where, problem.need, len(free)), problem.targets)


class _SparingSlots(Greedy):
    """Restarts the workloads of today in the gaps that are too small for a new one, or that are kept free."""

    def __init__(self, problem: PackingProblem, space: Space, counts: Ints) -> None:
        super().__init__(problem)
        self._space, self._counts = space, counts

    def place(self, *, fewest_evicted: bool) -> Ints | None:
        """Each unit evicts the fewest new workloads or, without `fewest_evicted`, costs the fewest slots."""
        problem, space = self._problem, self._space
        free, where = problem.room.free.copy(), np.full(len(problem.need), -1)
        slots = space.slots(free, problem.targets)
        for unit in self._order:
            left = free - problem.need[unit]
            nodes = np.flatnonzero(self._open_to(unit, where) & (left >= 0).all(axis=1))
            if not len(nodes):
                return None
            after = space.slots(left, problem.targets)
            lost, evicted = slots - after, np.maximum(np.minimum(self._counts, slots) - after, 0)
            for cost in (
                *((evicted, lost) if fewest_evicted else (lost, evicted)),
                self._counts - slots,
                -slots,
            ):
                nodes = nodes[cost[nodes] == cost[nodes].min()]
            where[unit] = node = nodes[0]
            free[node], slots[node] = left[node], after[node]
        return where
