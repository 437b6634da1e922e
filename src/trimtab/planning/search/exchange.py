"""One sweep: each pair of nodes pools a few promising units, and finds the best of all trades among them."""

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints, rows_of
from trimtab.planning.search.pairing import Pairing
from trimtab.planning.search.trades import POOL, best_trades, disjoint
from trimtab.planning.search.walk import Walk

PAIRS = 48  # in a sweep of a small cluster; fewer would take nearly as long
POOL_NOISE = 0.6
MOST_PRESSURE, BOLD_SHARE = 0.25, 0.05
TROUBLED_PROMISE = 3  # in typical moves: enough for a place in the pool
LEAST_GAIN = 1e-4  # so that rounding never passes for a reason to move


def pairs_per_sweep(nodes: int) -> int:
    return max(min(PAIRS, nodes * nodes), nodes // 2)


class Exchange:
    def __init__(self, walk: Walk, rng: np.random.Generator) -> None:
        self._walk, self._rng = walk, rng
        self._pairing = Pairing(walk, rng)
        self._pairs = pairs_per_sweep(len(walk.excess))
        self._noise: Floats = np.zeros(0)

    def sweep(self, temperature: float, *, urgent_only: bool = False) -> None:
        walk = self._walk
        if not len(walk.where):  # nodes can be uneven with no workload at all
            return
        troubled = walk.troubled()
        pairs, units, offered = self._pairing.draw(troubled, self._pairs, urgent_only)
        if not len(pairs):
            return
        units, side, prices = self._pooled(pairs, units, offered, troubled)
        targets = np.where(side, pairs[:, :1], pairs[:, 1:])
        change = prices - walk.price[units]
        self._charge_rules(units, targets, change)
        change += self._rng.logistic(0, temperature, change.shape) if temperature else LEAST_GAIN
        precise = walk.terms.duties_priced or not temperature
        subsets, gains = best_trades(walk, pairs, units, side, change, precise=precise)
        chosen = (subsets * disjoint(pairs, gains))[:, None] >> np.arange(POOL) & (change < np.inf) > 0
        walk.move(units[chosen], targets[chosen], prices[chosen])

    def _pooled(self, pairs: Ints, units: Ints, offered: Flags, troubled: Flags) -> tuple[Ints, Ints, Floats]:
        """The most promising units on offer, the side that each is on, and its price on the other side."""
        walk, terms = self._walk, self._walk.terms
        width = units.shape[2]
        prices = np.where(offered, terms.price(units, pairs[:, ::-1, None].repeat(width, axis=2)), np.inf)
        # Mostly the cheap units are wanted, but a wall that will not yield must meet the dear ones too.
        most = np.where(self._rng.random((len(pairs), 1, 1)) < BOLD_SHARE, np.inf, MOST_PRESSURE)
        pressure = rows_of(terms.guide, pairs) + np.minimum(rows_of(terms.weight * walk.past, pairs), most)
        relief = rows_of(terms.use, units) @ (pressure - pressure[:, ::-1])[..., None]
        promise = walk.price[units] - prices + relief[..., 0]
        promise[troubled[units] & (prices < np.inf) & (promise < TROUBLED_PROMISE)] = TROUBLED_PROMISE
        noisy = (promise.ravel() + self._pool_noise(promise.size)).reshape(len(pairs), -1)
        best = noisy.argpartition(-POOL, axis=1)[:, -POOL:]
        flat = best + 2 * width * np.arange(len(pairs))[:, None]
        return units.take(flat), best // width, prices.take(flat)

    def _pool_noise(self, count: int) -> Floats:
        """Drawing it afresh each time would be a large part of a sweep."""
        if len(self._noise) < 2 * count:
            self._noise = self._rng.gumbel(0, POOL_NOISE, 4 * count)
        start = self._rng.integers(len(self._noise) - count)
        return self._noise[start : start + count]

    def _charge_rules(self, units: Ints, targets: Ints, change: Floats) -> None:
        """A rule's change is known for one move alone, so each pool keeps one of its members."""
        walk, rules = self._walk, self._walk.terms.problem.rules
        if not rules.count:
            return
        places = np.flatnonzero(rules.seated[units] & (change < np.inf))
        if not len(places):
            return
        self._rng.shuffle(places)
        position, rule, step = rules.changes(walk.census, units.take(places), targets.take(places))
        breach, places = walk.census.breach[rule], places[position]
        charge = walk.terms.rule_charges(rule, breach + step) - walk.terms.rule_charges(rule, breach)
        keys = places // POOL * rules.count + rule
        order = keys.argsort(kind="stable")
        charge[order[1:][keys[order[1:]] == keys[order[:-1]]]] = np.inf
        np.add.at(change.reshape(-1), places, charge)
