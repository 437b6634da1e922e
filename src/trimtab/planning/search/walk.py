"""A placement as the search changes it, with everything that follows from it."""

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints, sums_by
from trimtab.planning.search.terms import Terms


class Walk:
    def __init__(self, terms: Terms, start: Ints) -> None:
        self.terms = terms
        self.where: Ints = start.copy()
        self.price: Floats = terms.price(np.arange(len(start)), start)
        self.census = terms.problem.rules.census(start)
        self._held = sums_by(start, terms.use, len(terms.room))
        self.look()

    def look(self) -> None:
        """Call after the terms' bounds have changed."""
        terms = self.terms
        self.excess: Floats = self._held - terms.room
        self.past: Flags = self.excess > 0
        self.broken: Flags = self.census.breach >= terms.allowed.breach + 1

    def move(self, units: Ints, targets: Ints, prices: Floats) -> None:
        rules, use = self.terms.problem.rules, self.terms.use[units]
        np.subtract.at(self._held, self.where[units], use)
        np.add.at(self._held, targets, use)
        self.where[units], self.price[units] = targets, prices
        if rules.count and rules.seated[units].any():
            self.census = rules.census(self.where)

    def is_valid(self) -> bool:
        return not ((self.past & self.terms.hard).any() or self.broken.any())

    def far_past(self) -> Flags:
        """The nodes that are past a hard wall by more than a typical unit."""
        return np.asarray(((self.excess > 1) & self.terms.hard).any(axis=1))

    def energy(self) -> float:
        """What the stage minimises, of a valid placement."""
        terms = self.terms
        excess = np.maximum(self.excess, 0)
        excess[:, excess.shape[1] - terms.squared :] **= 2
        rules = terms.rule_charges(slice(None), np.floor(self.census.breach))
        return float(self.price.sum() + (excess * terms.weight).sum() + rules.sum())

    def troubled(self) -> Flags:
        """The units that could move, and that break a rule or have a duty to meet."""
        terms, rules = self.terms, self.terms.problem.rules
        if terms.duties_priced:
            unsettled = self.broken | (self.census.breach >= terms.rule_aim + 1)
            troubled: Flags = self.price > terms.cost
        else:
            unsettled, troubled = self.broken, np.zeros(len(self.where), dtype=bool)
        troubled[rules.unit[unsettled[rules.rule]]] = True
        return troubled & terms.free
