"""Runs sweeps while the noise falls, and lets each hard wall and rule find the weight that makes it hold."""

from collections.abc import Callable

import numpy as np

from trimtab.planning.search.arrays import Floats, Ints
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.state import Terms, Walk
from trimtab.planning.search.trades import Exchange

Factors = tuple[float, float]  # on a weight, while its wall or rule is violated and while it holds

HOT, COLD = 0.1, 0.01  # the noise on a move's price, in typical moves
WALL_FACTORS: Factors = (1.04, 0.99)
RULE_FACTORS: Factors = (1.2, 0.995)
STIFFENING = 40  # of the least weight, over a whole run, so that little is left to settle
HEAVIEST = 1e15
FIRST_RISE, HASTE, STEEPEST_RISE = 1.1, 1.025, 3.0  # while settling, weights rise faster and faster
SETTLING_SWEEPS = (80, 400)  # at least and at most
HOPELESS = 300  # sweeps in a row with one node far past a wall, whose weight by then outdoes any cost


class Annealing:
    """Keeps the best valid placement that it has met, and stops once that is good `enough`."""

    def __init__(
        self,
        terms: Terms,
        start: Ints,
        effort: Effort,
        enough: Callable[[Ints], bool] = lambda _: False,
        after_sweep: Callable[[Walk], None] = lambda _: None,
    ) -> None:
        self._terms, self._effort, self._enough, self._after_sweep = terms, effort, enough, after_sweep
        self.best: Ints | None = None
        self.satisfied = False
        self._best_energy = np.inf
        self._go_to(start)

    def roam(self, sweeps: int, share: float, least_weight: Floats | float) -> None:
        """Passes through invalid placements while the noise falls, then settles on a valid one if it can."""
        stranded = np.zeros(len(self._terms.room), dtype=np.intp)
        for done in self._effort.progress(sweeps, share * 0.75):
            if self.satisfied:
                return
            self._sweep(HOT * (COLD / HOT) ** done)
            self._reweigh(WALL_FACTORS, RULE_FACTORS, least_weight * STIFFENING**done)
            if self.best is None and (stranded := (stranded + 1) * self._walk.far_past()).max() >= HOPELESS:
                sweeps = 0  # the shortest settling is its last chance
                break
        rise = FIRST_RISE
        for _ in self._effort.progress(int(np.clip(sweeps, *SETTLING_SWEEPS)), share, evenly=False):
            if self.satisfied or self._walk.is_valid():
                return
            self._reweigh((rise, 1), (rise, 1), least_weight)
            rise = min(rise * HASTE, STEEPEST_RISE)
            self._sweep(COLD, urgent_only=True)

    def descend(self, sweeps: int, share: float, patience: int) -> None:
        """Makes only valid trades that improve on the best placement, until they dry up."""
        if self.best is None or self.satisfied:
            return
        terms = self._terms
        weights = terms.weight, terms.rule_weight
        terms.weight = np.where(terms.hard, HEAVIEST, terms.weight)
        terms.rule_weight = np.full_like(terms.rule_weight, HEAVIEST)
        self._go_to(self.best)
        idle = 0
        for _ in self._effort.progress(sweeps, share, evenly=False):
            if idle > patience or self.satisfied:
                break
            self._exchange.sweep(0)
            self._walk.look()
            idle = 0 if self._note() else idle + 1
            if not self._walk.is_valid():  # trades of different pairs can clash in one rule
                self._go_to(self.best)
        terms.weight, terms.rule_weight = weights

    def _go_to(self, where: Ints) -> None:
        self._walk = Walk(self._terms, where)
        self._exchange = Exchange(self._walk, self._effort.rng)
        self._note()

    def _sweep(self, temperature: float, *, urgent_only: bool = False) -> None:
        self._exchange.sweep(temperature, urgent_only=urgent_only)
        self._after_sweep(self._walk)
        self._walk.look()
        self._note()

    def _note(self) -> bool:
        # With many undrained workloads in it, the energy is too large for a fixed margin to show.
        to_beat = self._best_energy * (1 - 1e-14) - 1e-6
        if not self._walk.is_valid() or (energy := self._walk.energy()) > to_beat:
            return False
        self.best, self._best_energy = self._walk.where.copy(), energy
        self.satisfied = self._enough(self.best)
        return True

    def _reweigh(self, walls: Factors, rules: Factors, least_weight: Floats | float) -> None:
        terms, walk = self._terms, self._walk
        weight = np.maximum(terms.weight * np.where(walk.past, *walls), least_weight)
        np.minimum(weight, HEAVIEST, out=terms.weight, where=terms.hard)
        weight = np.maximum(terms.rule_weight * np.where(walk.violated, *rules), 1)
        terms.rule_weight = np.minimum(weight, HEAVIEST)
