"""What one stage of the search minimises, and the placement as that stage changes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trimtab.planning.search.arrays import Flags, Floats, Ints, rows_of, sums_by
from trimtab.planning.search.duties import Shortfall, misfit, rule_aims, rule_prices
from trimtab.planning.search.problem import Problem

FAR = 1e12  # stands in for an infinite bound, in sums that must stay finite
HAIR = 1e-11  # of a bound, for rounding; less than the slack that moves are judged with
LEAST_COST = 1e-3  # a move that costs nothing still needs a reason


@dataclass(frozen=True)
class Wall:
    """A bound on each node's load in one dimension. Passing it costs `weight` for each unit of size."""

    dimension: int
    bound: Floats
    weight: ArrayLike
    hard: ArrayLike = True  # no result may pass it, so its weight rises until none does
    upper: bool = True


class Terms:
    """Prices are in typical moves. A lower wall is kept as an upper wall on the negated load."""

    def __init__(
        self,
        problem: Problem,
        walls: Sequence[Wall],
        allowed: Shortfall,
        *,
        duties_priced: bool = False,
        squared: int = 0,
    ) -> None:
        """Nothing may end up worse than `allowed`. The last `squared` walls charge by the square."""
        self.problem, self.allowed, self.duties_priced, self.squared = (
            problem,
            allowed,
            duties_priced,
            squared,
        )
        nodes = len(problem.open)
        self._dimensions = [wall.dimension for wall in walls]
        self._signs = np.array([1.0 if wall.upper else -1.0 for wall in walls])
        self.use: Floats = problem.size[:, self._dimensions] * self._signs
        self.growth = None if problem.growth is None else problem.growth[:, self._dimensions] * self._signs
        self.room: Floats = np.zeros((nodes, len(walls)))
        self.weight: Floats = np.zeros_like(self.room)
        self.hard: Flags = np.zeros(self.room.shape, dtype=bool)
        for index, wall in enumerate(walls):
            self.weight[:, index], self.hard[:, index] = wall.weight, wall.hard
        self.set_bounds(0, np.array([wall.bound for wall in walls]).reshape(len(walls), nodes).T)
        self.guide: Floats = np.zeros_like(self.room)  # what it is worth to take load off
        self.cost: Floats = np.maximum(problem.cost / problem.typical_cost, LEAST_COST)
        self.free: Flags = problem.movable
        self.rule_weight: Floats = np.ones(problem.rules.count)
        self.rule_price: Floats = rule_prices(problem) * duties_priced
        self.rule_aim: Floats = rule_aims(problem)
        # A node that stays over a limit can take nothing that adds to it, in any order of moves.
        self._stays_over: Flags | None = allowed.overrun > 0 if allowed.overrun.any() else None
        self._any_misfit = bool(
            problem.draining.any() or len(problem.allowed.confined) or len(problem.preferred.confined)
        )

    def set_bounds(self, first: int, bounds: Floats) -> None:
        walls = slice(first, first + bounds.shape[1])
        room = (bounds - self.problem.overhead[:, self._dimensions[walls]]) * self._signs[walls]
        self.room[:, walls] = np.minimum(room + HAIR * (np.abs(room) + 1), FAR)

    def use_on(self, units: Ints, nodes: Ints) -> Floats:
        """What each unit holds on its node, by wall."""
        use = rows_of(self.use, units)
        if self.growth is not None:
            use += rows_of(self.growth, units) * (nodes != self.problem.home[units])[..., None]
        return use

    def price(self, units: Ints, nodes: Ints) -> Floats:
        """Of each unit ending up on its node; infinite where it may not."""
        problem = self.problem
        away = nodes != problem.home[units]
        price: Floats = self.cost[units] * away
        barred = ~problem.open[nodes]
        if self._stays_over is not None:
            barred |= (self._stays_over[nodes] & (problem.size[units] > 0)).any(axis=-1)
        if len(problem.allowed.confined):
            barred |= ~problem.allowed.admits(units, nodes)
        barred &= away
        if self._any_misfit:
            undone = misfit(problem, units, nodes)
            barred |= undone > self.allowed.misfit[units]
            price += undone * self.duties_priced
        price[barred] = np.inf
        return price

    def rule_charges(self, rules: Ints | slice, breach: Floats) -> Floats:
        """Breaches have a fraction under a half, which only points the way."""
        hard = self.rule_weight[rules] * 2 * np.maximum(breach - self.allowed.breach[rules] - 0.5, 0)
        # Past what is allowed only the weight counts, so that a duty can push a rule's other members aside.
        priced = np.minimum(breach, self.allowed.breach[rules] + self.problem.rules.together[rules] / 2)
        charges: Floats = hard + self.rule_price[rules] * np.maximum(priced - self.rule_aim[rules], 0)
        return charges


class Walk:
    """The placement that annealing is at, with the sums that make a step cheap to judge."""

    def __init__(self, terms: Terms, start: Ints) -> None:
        self.terms = terms
        self.where: Ints = start.copy()
        self.price: Floats = terms.price(np.arange(len(start)), start)
        self.census = terms.problem.rules.census(start)
        self._held = sums_by(start, terms.use_on(np.arange(len(start)), start), len(terms.room))
        self.look()

    def look(self) -> None:
        """Call after the terms' bounds have changed."""
        terms = self.terms
        self.excess: Floats = self._held - terms.room
        self.past: Flags = self.excess > 0
        self.violated: Flags = self.census.breach >= terms.allowed.breach + 1

    def move(self, units: Ints, targets: Ints, prices: Floats) -> None:
        terms, rules, sources = self.terms, self.terms.problem.rules, self.where[units]
        np.subtract.at(self._held, sources, terms.use_on(units, sources))
        np.add.at(self._held, targets, terms.use_on(units, targets))
        self.where[units], self.price[units] = targets, prices
        if rules.count and rules.has_rule[units].any():
            self.census = rules.census(self.where)

    def is_valid(self) -> bool:
        return not ((self.past & self.terms.hard).any() or self.violated.any())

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
        """The units that could move, and that violate a rule or have a duty to meet."""
        terms, rules = self.terms, self.terms.problem.rules
        if terms.duties_priced:
            unsettled = self.violated | (self.census.breach >= terms.rule_aim + 1)
            troubled: Flags = self.price > terms.cost
        else:
            unsettled, troubled = self.violated, np.zeros(len(self.where), dtype=bool)
        troubled[rules.unit[unsettled[rules.rule]]] = True
        return troubled & terms.free
