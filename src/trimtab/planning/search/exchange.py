"""One sweep: each pair of nodes pools a few promising units, and makes the best of all trades among them."""

from functools import cache

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints
from trimtab.planning.search.pairing import Pairing
from trimtab.planning.search.walk import Walk

PAIRS = 48  # in a sweep of a small cluster; fewer would take nearly as long
POOL = 8
POOL_NOISE = 0.6
MOST_PRESSURE, BOLD_SHARE = 1.0, 0.1
CELLS_AT_ONCE = 2**17  # keeps the table of trades in the processor's cache
TROUBLED_PROMISE = 3  # in typical moves: enough for a place in the pool
LEAST_GAIN = 1e-4  # so that rounding never passes for a reason to move


def pairs_per_sweep(nodes: int) -> int:
    return max(min(PAIRS, nodes * nodes), nodes // 2)


class Exchange:
    def __init__(self, walk: Walk, rng: np.random.Generator) -> None:
        self._walk, self._rng = walk, rng
        self._pairing = Pairing(walk, rng)
        self._pairs = pairs_per_sweep(len(walk.excess))

    def sweep(self, temperature: float, *, urgent_only: bool = False) -> None:
        walk = self._walk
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
        subsets, gains = self._best_trades(pairs, units, side, change, precise)
        chosen = (subsets * _disjoint(pairs, gains))[:, None] >> np.arange(POOL) & (change < np.inf) > 0
        walk.move(units[chosen], targets[chosen], prices[chosen])

    def _pooled(self, pairs: Ints, units: Ints, present: Flags, troubled: Flags) -> tuple[Ints, Ints, Floats]:
        """The most promising candidates, the side that each is on, and its price on the other side."""
        walk, terms = self._walk, self._walk.terms
        prices = terms.price(units, pairs[:, ::-1, None].repeat(units.shape[2], axis=2))
        prices[~present] = np.inf
        # Mostly the cheap units are wanted, but a wall that will not yield must meet the dear ones too.
        most = np.where(self._rng.random((len(pairs), 1, 1)) < BOLD_SHARE, np.inf, MOST_PRESSURE)
        pressure = terms.guide[pairs] + np.minimum(terms.weight[pairs], most) * walk.past[pairs]
        relief = terms.use[units] @ (pressure - pressure[:, ::-1])[..., None]
        promise = walk.price[units] - prices + relief[..., 0]
        np.maximum(promise, TROUBLED_PROMISE, out=promise, where=troubled[units] & (prices < np.inf))
        promise -= POOL_NOISE * np.log(self._rng.standard_exponential(promise.shape) + 1e-300)
        width = units.shape[2]
        best = promise.reshape(len(pairs), -1).argpartition(-POOL, axis=1)[:, -POOL:]
        flat = best + 2 * width * np.arange(len(pairs))[:, None]
        return units.ravel()[flat], best // width, prices.ravel()[flat]

    def _charge_rules(self, units: Ints, targets: Ints, change: Floats) -> None:
        """A rule's change is known for one move alone, so each pool keeps one of its members."""
        walk, rules = self._walk, self._walk.terms.problem.rules
        if not rules.count:
            return
        places = np.flatnonzero(rules.seated[units] & (change < np.inf))
        if not len(places):
            return
        places = self._rng.permutation(places)
        position, rule, step = rules.changes(walk.census, units.ravel()[places], targets.ravel()[places])
        breach, places = walk.census.breach[rule], places[position]
        charge = walk.terms.rule_charges(rule, breach + step) - walk.terms.rule_charges(rule, breach)
        keys = places // POOL * rules.count + rule
        order = keys.argsort(kind="stable")
        charge[order[1:][keys[order[1:]] == keys[order[:-1]]]] = np.inf
        np.add.at(change.reshape(-1), places, charge)

    def _best_trades(
        self, pairs: Ints, units: Ints, side: Ints, change: Floats, precise: bool
    ) -> tuple[Ints, Floats]:
        """Every subset of each pool is tried: the walls are linear in it until they are cut off at zero."""
        walk, terms, pool = self._walk, self._walk.terms, POOL
        possible, dtype = change < np.inf, np.float64 if precise else np.float32
        walls = terms.use.shape[1]
        plain = walls - terms.squared
        inflow = (terms.use[units] * ((2 * side - 1) * possible)[..., None]).transpose(0, 2, 1)
        lines = np.empty((len(pairs), walls, 2, pool + 1))
        lines[:, :, 0, :pool], lines[:, :, 1, :pool] = inflow, -inflow
        lines[..., pool] = walk.excess[pairs].transpose(0, 2, 1)
        weight = terms.weight[pairs].transpose(0, 2, 1)
        if terms.squared:
            weight[:, plain:] **= 0.5
        table = (lines * weight[..., None]).astype(dtype).reshape(len(pairs), 2 * walls, pool + 1)
        linear = np.where(possible, change, 1).astype(dtype)
        subsets = _subsets(pool, dtype)
        best, gains = np.empty(len(pairs), dtype=np.intp), np.empty(len(pairs))
        step = max(CELLS_AT_ONCE // ((2 * walls + 1) << pool), 1)
        for start in range(0, len(pairs), step):
            part = table[start : start + step]
            charges = (part.reshape(-1, pool + 1) @ subsets).reshape(len(part), 2 * walls, 1 << pool)
            np.maximum(charges, 0, out=charges)
            if terms.squared:
                charges[:, 2 * plain :] **= 2
            total = charges.sum(axis=1) + linear[start : start + step] @ subsets[:pool]
            best[start : start + step] = total.argmin(axis=1)
            gains[start : start + step] = total[:, 0] - total.min(axis=1)
        return best, gains


def _disjoint(pairs: Ints, gains: Floats) -> Flags:
    """The trades to make: the greatest gains first, and no node in two of them."""
    order = (-gains).argsort(kind="stable")[: np.count_nonzero(gains)]
    made = np.zeros(len(pairs), dtype=bool)
    busy: set[int] = set()
    for index, pair in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if busy.isdisjoint(pair):
            busy.update(pair)
            made[index] = True
    return made


@cache
def _subsets(pool: int, dtype: type[np.float32] | type[np.float64]) -> np.ndarray:
    """One column for each subset, and a last row of ones."""
    return np.vstack((np.arange(1 << pool) >> np.arange(pool)[:, None] & 1, np.ones(1 << pool))).astype(dtype)
