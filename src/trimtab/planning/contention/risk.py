"""The overloaded minutes that a placement is expected to bring, and the price of a move in the same unit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from trimtab.planning.contention.history import Scenarios, Uses
from trimtab.planning.search.arrays import Floats, Flags, Ints

PRICE = 6  # minutes for any move, so that none is made to end a peak that lasts only about that long
PRESENT_MINUTES = 20  # for which a new overload is expected to go on, and as many more for each of
LATELY = 1200  # the samples of these last seconds that had it too
NEAR = 10  # minutes that are expected to be much like the last one
FUTURE_MINUTES = 100  # that are expected to be like the past. What comes later can be dealt with then
RECENT = 900  # seconds: a sample's weight is inverse to its age plus this
BLUR = 0.02  # of capacity: the future is never quite the past, so a load near the line counts in part
DEPTH = 1  # an overload counts once, and once more for each whole node that is missing


def price_of(seconds: float) -> float:
    """In overloaded minutes. A move burdens both of its nodes while it lasts."""
    return PRICE + 2 * seconds / 60


class Risk:
    """The loads of nodes in each scenario. A unit is a workload, or a group that moves as one."""

    def __init__(self, scenarios: Scenarios, home: Ints, capacity: Floats, overhead: Floats, line: float) -> None:
        """`capacity` and `overhead` are nodes by resources. A capacity is infinite where there is none."""
        self._use, self.home, self.line = scenarios.use, home.copy(), np.float32(line / 100 + 1e-6)
        self._scale = (1 / capacity).astype(np.float32)[:, :, None]
        totals = np.array([self._use[home == node].sum(axis=0) for node in range(len(capacity))])
        self.load: Uses = (totals + overhead.astype(np.float32)[:, :, None]) * self._scale
        self._polls = polls = int((scenarios.lengths == 0).sum())  # they come first
        self._lately = np.flatnonzero((scenarios.lengths > 0) & (scenarios.ages <= LATELY))
        weights = np.where(scenarios.lengths, scenarios.lengths, 300 / polls) / (scenarios.ages + RECENT)
        self._weights = (FUTURE_MINUTES * weights / weights.sum()).astype(np.float32)
        self._weights[:polls] += NEAR / polls
        self.minutes = self._minutes_at(self.load)

    def is_overloaded(self, node: int) -> bool:
        return bool((self.load[node, :, 0] > self.line).any())

    def share(self, units: Ints | int, nodes: Ints | int) -> Uses:
        share: Uses = self._use[units] * self._scale[nodes]
        return share

    def fits(self, units: Ints, nodes: Ints) -> Flags:
        """Pair by pair: whether the unit leaves the node without an overload now."""
        after = self.load[nodes, :, 0] + self._use[units, :, 0] * self._scale[nodes, :, 0]
        return np.asarray((after <= self.line).all(axis=1))

    def added_by(self, units: Ints, nodes: Ints) -> Uses:
        """Pair by pair: the minutes that the unit's arrival would bring."""
        return self._minutes_at(self.load[nodes] + self.share(units, nodes)) - self.minutes[nodes]

    def eased_by(self, units: Ints, node: int) -> Uses:
        """Units by resources. One that takes away a part of a present overload is credited with that part."""
        load, shares = self.load[node], self.share(units, node)
        excess = load[:, : self._polls] - self.line
        parts = np.minimum(shares[..., : self._polls] / np.where(excess > 0, excess, np.inf), 1)
        eased: Uses = self._outlook(load) * parts.mean(axis=-1) + self._future(load) - self._future(load - shares)
        return eased

    def move(self, unit: int, target: int) -> None:
        for node, sign in ((int(self.home[unit]), -1), (target, 1)):
            self.load[node] += sign * self.share(unit, node)
            self.minutes[node] = self._minutes_at(self.load[node])
        self.home[unit] = target

    @contextmanager
    def on_trial(self) -> Iterator[Callable[[], float]]:
        """Takes back the moves that are made within. Meanwhile, it tells what they have saved."""
        kept = self.home, self.load, self.minutes
        self.home, self.load, self.minutes = self.home.copy(), self.load.copy(), self.minutes.copy()
        yield lambda: float((kept[2] - self.minutes).sum())
        self.home, self.load, self.minutes = kept

    def _minutes_at(self, load: Uses) -> Uses:
        """The last two axes of `load` are resources and scenarios."""
        present = (load[..., : self._polls] > self.line).mean(axis=-1, dtype=np.float32)
        minutes: Uses = (self._outlook(load) * present + self._future(load)).sum(axis=-1)
        return minutes

    def _outlook(self, load: Uses) -> Uses:
        """The minutes that an overload is expected to go on for: the more, the longer it has lasted."""
        lasted: Uses = (load[..., self._lately] > self.line).sum(axis=-1, dtype=np.float32)
        return PRESENT_MINUTES * (1 + lasted)

    def _future(self, load: Uses) -> Uses:
        above = load - self.line
        harm = 0.5 + 0.5 * np.tanh(above * (0.5 / BLUR)) + DEPTH * np.maximum(above, 0)
        minutes: Uses = harm @ self._weights
        return minutes
