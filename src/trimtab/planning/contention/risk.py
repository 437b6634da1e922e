"""The overloaded minutes that a placement is expected to bring, and the moves that are worth their price."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.model.clock import DAY
from trimtab.planning.contention.history import Scenarios, Uses
from trimtab.planning.search.arrays import Flags, Floats, Ints

PRESENT_MINUTES = 60  # for which the load of the last minute is expected to last
FUTURE_MINUTES = 216  # that the past stands for
HALF_LIFE = 1.2 * DAY  # of a scenario's weight
BLUR = 0.03  # of capacity: the future is never quite the past
PRESENT_BLUR = 0.03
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
        is_present = scenarios.lengths == 0
        past = scenarios.lengths * 0.5 ** (scenarios.ages / HALF_LIFE)
        present = is_present / is_present.sum()
        future = past / past.sum() if past.any() else present
        self._weights = (PRESENT_MINUTES * present + FUTURE_MINUTES * future).astype(np.float32)
        self._sharpness = (0.5 / np.where(is_present, PRESENT_BLUR, BLUR)).astype(np.float32)
        self.minutes = self.minutes_at(self.load)

    def minutes_at(self, load: Uses) -> Uses:
        """The expected overloaded minutes of loads whose last two axes are resources and scenarios."""
        minutes: Uses = self.by_resource(load).sum(axis=-1)
        return minutes

    def by_resource(self, load: Uses) -> Uses:
        above = load - self.line
        harm: Uses = 0.5 + 0.5 * np.tanh(above * self._sharpness) + DEPTH * np.maximum(above, 0)
        minutes: Uses = harm @ self._weights
        return minutes

    def is_overloaded(self, node: int) -> bool:
        return bool((self.load[node, :, 0] > self.line).any())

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
        risk, kept, gain = self._risk, len(self._shifts), 0.0
        for _ in range(LONGEST_RELIEF):
            options = self._options(node, at_a_loss=risk.is_overloaded(node))
            shift = next((one for one in options if self._permit([*self._shifts, one])), None)
            if shift is None:
                break
            self._shifts.append(shift)
            risk.move(shift.unit, shift.target)
            gain += shift.saved - self._prices[shift.unit]
            if gain > 0:
                return True
            if gain + risk.minutes[node] < PRICE:
                break
        while len(self._shifts) > kept:
            shift = self._shifts.pop()
            risk.move(shift.unit, shift.source)
        return False

    def _options(self, node: int, *, at_a_loss: bool) -> Iterator[Shift]:
        """The best first. None overloads its target."""
        risk = self._risk
        units = np.flatnonzero((risk.home == node) & np.isfinite(self._prices))
        eased = risk.by_resource(risk.load[node]) - risk.by_resource(
            risk.load[node] - risk.share(units, node)
        )
        relief = eased.sum(axis=1)
        least = self._prices[units] * (0.01 if at_a_loss else 1)
        rows = np.flatnonzero(relief > least)
        rows = rows[np.argsort(self._prices[units[rows]] - relief[rows], kind="stable")]
        nodes = self._open[self._open != node]
        nodes = nodes[np.argsort(risk.minutes[nodes], kind="stable")]
        for some in _batches(rows, MOST_CANDIDATES):
            for targets in _batches(nodes, MOST_TARGETS):
                after = risk.load[targets] + risk.share(units[some, None], targets)
                saved = relief[some, None] - (risk.minutes_at(after) - risk.minutes[targets])
                fits = (after[..., 0] <= risk.line).all(axis=-1) & (saved > least[some, None])
                gains = (saved - self._prices[units[some], None])[fits]
                for row, column in np.argwhere(fits)[np.argsort(-gains, kind="stable")].tolist():
                    unit, resource = int(units[some[row]]), int(eased[some[row]].argmax())
                    yield Shift(unit, node, int(targets[column]), float(saved[row, column]), resource)


def _batches(numbers: Ints, size: int) -> Iterator[Ints]:
    return (numbers[first : first + size] for first in range(0, len(numbers), size))
