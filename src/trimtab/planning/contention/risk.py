"""The overloaded minutes that a placement is expected to bring, and the moves that are worth their price."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimtab.model.clock import DAY
from trimtab.planning.contention.history import Scenarios, Uses
from trimtab.planning.search.arrays import Flags, Floats, Ints

PRESENT_MINUTES = 120  # for which the load of the last minute is expected to last
FUTURE_MINUTES = 100  # that the past stands for
RECENT = 900  # of a scenario's weight
BLUR = 0.02  # of capacity: the future is never quite the past
DEPTH = 2  # an overload counts once, and this much more for each whole node that is missing
PRICE = 6  # of a move, in overloaded minutes, besides the time that it takes
MOST_CANDIDATES = 16  # of one node's units, in one step
MOST_TARGETS = 32
LONGEST_RELIEF = 20  # moves that are judged as a whole


@dataclass(frozen=True, slots=True)
class Shift:
    """A move of one unit, by number, with the overloaded minutes that it is expected to save."""

    unit: int
    source: int
    target: int
    saved: float
    resource: int  # in which its source gains most


# Whether the last of these may follow the others.
Permit = Callable[[Sequence[Shift]], bool]


def price_of(seconds: float) -> float:
    """In overloaded minutes. A move burdens both of its nodes while it lasts."""
    return PRICE + 2 * seconds / 60


class Risk:
    """The loads of nodes in each scenario. A unit is a workload, or a group that moves as one."""

    def __init__(
        self, scenarios: Scenarios, home: Ints, capacity: Floats, overhead: Floats, line: float
    ) -> None:
        """`capacity` and `overhead` are nodes by resources. A capacity is infinite where there is none."""
        self.use, self.home, self.line = scenarios.use, home.copy(), np.float32(line / 100)
        self._scale = (1 / capacity).astype(np.float32)[:, :, None]
        totals = np.array([self.use[home == node].sum(axis=0) for node in range(len(capacity))])
        self.load: Uses = (totals + overhead.astype(np.float32)[:, :, None]) * self._scale
        self._polls = int((scenarios.lengths == 0).sum())
        weights = np.where(scenarios.lengths, scenarios.lengths, 300 / self._polls) / (scenarios.ages + RECENT)
        self._weights = (FUTURE_MINUTES * weights / weights.sum()).astype(np.float32)
        self.minutes = self.minutes_at(self.load)

    def minutes_at(self, load: Uses) -> Uses:
        """The expected overloaded minutes of loads whose last two axes are resources and scenarios."""
        present = (load[..., : self._polls] > self.line).mean(axis=-1, dtype=np.float32)
        minutes: Uses = (PRESENT_MINUTES * present + self._future(load)).sum(axis=-1)
        return minutes

    def eased_by(self, units: Ints, node: int) -> Uses:
        """Units by resources. One that takes away a part of a present overload is credited with that part."""
        load, shares = self.load[node], self.share(units, node)
        excess = load[:, : self._polls] - self.line
        parts = np.minimum(shares[..., : self._polls] / np.where(excess > 0, excess, np.inf), 1)
        eased: Uses = PRESENT_MINUTES * parts.mean(axis=-1) + self._future(load) - self._future(load - shares)
        return eased

    def _future(self, load: Uses) -> Uses:
        above = load - self.line
        harm = 0.5 + 0.5 * np.tanh(above * (0.5 / BLUR)) + DEPTH * np.maximum(above, 0)
        minutes: Uses = harm @ self._weights
        return minutes

    def share(self, units: Ints | int, nodes: Ints | int) -> Uses:
        share: Uses = self.use[units] * self._scale[nodes]
        return share

    def move(self, unit: int, target: int) -> None:
        for node, sign in ((int(self.home[unit]), -1), (target, 1)):
            self.load[node] += sign * self.share(unit, node)
            self.minutes[node] = self.minutes_at(self.load[node])
        self.home[unit] = target


class Search:
    """Greedy: off the node most at risk, the move that saves most, for as long as one is worth its price."""

    def __init__(self, risk: Risk, prices: Floats, is_open: Flags, permit: Permit) -> None:
        """The price of a unit that may not move is infinite. Only open nodes take arrivals."""
        self._risk, self._prices, self._open, self._permit = risk, prices, np.flatnonzero(is_open), permit
        self._shifts: list[Shift] = []

    def run(self) -> list[Shift]:
        """A round that finds nothing is exactly the search that the next plan would make."""
        minutes, found = self._risk.minutes, True
        while found:
            found = False
            for node in np.argsort(-minutes, kind="stable").tolist():
                while minutes[node] > PRICE and self._relieve(node):
                    found = True
        return self._shifts

    def _relieve(self, node: int) -> bool:
        """One move or, off an overloaded node, the fewest that are worth their price together."""
        risk, kept, before, spent = self._risk, len(self._shifts), self._risk.minutes.sum(), 0.0
        for _ in range(LONGEST_RELIEF):
            shift = next((one for one in self._options(node) if self._permit([*self._shifts, one])), None)
            if shift is None:
                break
            self._shifts.append(shift)
            risk.move(shift.unit, shift.target)
            spent += self._prices[shift.unit]
            if (saved := float(before - risk.minutes.sum())) > spent:
                made = self._shifts[kept:]
                scale = saved / sum(one.saved for one in made)
                self._shifts[kept:] = (replace(one, saved=one.saved * scale) for one in made)
                return True
        while len(self._shifts) > kept:
            shift = self._shifts.pop()
            risk.move(shift.unit, shift.source)
        return False

    def _options(self, node: int) -> Iterator[Shift]:
        """Those that promise more than their price, the best first. None overloads its target."""
        risk = self._risk
        units = np.flatnonzero((risk.home == node) & np.isfinite(self._prices))
        eased, prices = risk.eased_by(units, node), self._prices[units]
        relief = eased.sum(axis=1)
        rows = np.argsort(prices - relief, kind="stable")[: (relief > prices).sum()]
        nodes = self._open[self._open != node]
        nodes = nodes[np.argsort(risk.minutes[nodes], kind="stable")]
        for some in _batches(rows, MOST_CANDIDATES):
            for targets in _batches(nodes, MOST_TARGETS):
                after = risk.load[targets] + risk.share(units[some, None], targets)
                saved = relief[some, None] - (risk.minutes_at(after) - risk.minutes[targets])
                gains = saved - prices[some, None]
                fits = (after[..., 0] <= risk.line).all(axis=-1) & (gains > 0)
                for row, column in np.argwhere(fits)[np.argsort(-gains[fits], kind="stable")].tolist():
                    unit, resource = int(units[some[row]]), int(eased[some[row]].argmax())
                    yield Shift(unit, node, int(targets[column]), float(saved[row, column]), resource)


def _batches(numbers: Ints, size: int) -> Iterator[Ints]:
    return (numbers[first : first + size] for first in range(0, len(numbers), size))
