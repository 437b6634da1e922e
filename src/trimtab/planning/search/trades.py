"""One sweep: each pair of nodes pools a few promising units, and finds the best of all trades among them."""

from functools import cache
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.planning.search.arrays import Flags, Floats, Ints, rows_of, starts_of
from trimtab.planning.search.state import Walk

NATIVES, RESTLESS = 12, 5  # on offer from each side
MOST_DRAWS = 8  # for one urgent unit or node
HOMESICK = 0.6  # how often a unit that has left asks for its home
TARGETS = 4  # nodes that are drawn for a unit, of which it asks the most promising
POOL = 8
CELLS_AT_ONCE = 2**16  # keeps the table of charges in the processor's cache
PAIRS = 48  # in a sweep of a small cluster; fewer would take nearly as long
POOL_NOISE = 0.2
MOST_PRESSURE, BOLD_SHARE = 0.1, 0.05
TROUBLED_PROMISE = 3  # in typical moves: enough for a place in the pool
LEAST_GAIN = 1e-4  # so that rounding never passes for a reason to move


class NodePairs:
    """A unit is restless if it has left home or has a duty to meet; the others are natives at rest."""

    def __init__(self, walk: Walk, rng: np.random.Generator) -> None:
        self._walk, self._rng = walk, rng
        problem = walk.terms.problem
        natives = rng.permutation(np.flatnonzero(walk.terms.free))
        self._natives = np.append(natives[problem.home[natives].argsort(kind="stable")], 0)
        self._native_starts = starts_of(problem.home[natives], len(problem.open))
        self._traders = np.flatnonzero(problem.open | (np.diff(self._native_starts) > 0))

    def draw(self, troubled: Flags, count: int, urgent_only: bool) -> tuple[Ints, Ints, Flags]:
        """The pairs; then by pair, side and place a unit, and whether it is really on offer."""
        walk, rng = self._walk, self._rng
        restless = troubled | (walk.where != walk.terms.problem.home)
        listed = rng.permutation(restless.nonzero()[0])
        listed = listed[walk.where[listed].argsort(kind="stable")]
        pairs, asking = self._pairs(listed, troubled[listed], count, urgent_only)
        starts = starts_of(walk.where[listed], len(walk.excess))
        offsets = rng.integers(len(walk.where), size=(len(pairs), 2))
        natives, at_home = _run(self._natives, self._native_starts, pairs, offsets, NATIVES)
        offsets[:, 0] = np.where(asking < 0, offsets[:, 0], asking - starts[pairs[:, 0]])
        others, there = _run(np.append(listed, 0), starts, pairs, offsets, RESTLESS)
        offered = np.concatenate((at_home & ~restless[natives], there), axis=2)
        return pairs, np.concatenate((natives, others), axis=2), offered

    def _pairs(self, listed: Ints, troubled: Flags, count: int, urgent_only: bool) -> tuple[Ints, Ints]:
        """With each pair, the place in `listed` of the unit that asked for it, or -1."""
        walk, problem = self._walk, self._walk.terms.problem
        pressed = np.asarray(walk.past.any(axis=1))
        here, home = walk.where[listed], problem.home[listed]
        urgent, troubles = (pressed[here] | pressed[home]).nonzero()[0], troubled.nonzero()[0]
        share = 0 if urgent_only else 1 / 2
        asking = np.concatenate(
            (
                self._some(np.arange(len(listed)), count * share),
                self._some(urgent, min(count / 4, len(urgent) * MOST_DRAWS)),
                self._some(troubles, min(count / 4, len(troubles) * MOST_DRAWS)),
            )
        )
        wanted = self._wanted_nodes(listed[asking])
        sources = pressed.nonzero()[0]
        sources = self._some(sources, min(count / 4, len(sources) * MOST_DRAWS))
        first = np.concatenate((here[asking], sources))
        second = np.concatenate((wanted, self._some(self._traders, len(sources))))
        keep = first != second[: len(first)]
        return np.stack((first[keep], second[keep]), axis=1), np.append(asking, np.full(len(sources), -1))[
            keep
        ]

    def _wanted_nodes(self, units: Ints) -> Ints:
        """Home, a node that it is confined to, that of a partner, or one with room."""
        walk, problem, rng = self._walk, self._walk.terms.problem, self._rng
        home, dice = problem.home[units], rng.random(len(units))
        roving = (dice > HOMESICK) | (home == walk.where[units]) | problem.draining[home]
        wanted = np.where(roving, self._targets(units), home)
        for sets in (problem.allowed, problem.preferred):
            if len(sets.confined) and (confined := roving & sets.has_set[units] & (dice < 0.9)).any():
                wanted[confined] = sets.draw(units[confined], rng)
        if (bound := problem.rules.bound[units] & (rng.random(len(units)) < 0.5)).any():
            wanted[bound] = walk.where[problem.rules.draw_partner(units[bound], rng)]
        return wanted

    def _targets(self, units: Ints) -> Ints:
        """For each unit, the one of a few nodes whose walls would charge it least."""
        walk = self._walk
        nodes = self._some(self._traders, len(units) * TARGETS).reshape(len(units), TARGETS)
        excess = rows_of(walk.excess, nodes)
        added = np.maximum(excess + rows_of(walk.terms.use, units)[:, None], 0) - np.maximum(excess, 0)
        charge = (added * rows_of(walk.terms.weight, nodes)).sum(axis=2)
        best: Ints = nodes[np.arange(len(units)), charge.argmin(axis=1)]
        return best

    def _some(self, choices: Ints, count: float) -> Ints:
        draws = self._rng.random(ceil(count) if len(choices) else 0)
        return choices.take((draws * len(choices)).astype(np.intp))


def _run(units: Ints, starts: Ints, nodes: Ints, offsets: Ints, length: int) -> tuple[Ints, Flags]:
    """Of each node's units, a run that begins at its offset and wraps round."""
    first, places = starts[nodes][..., None], np.arange(length)
    counts = starts[nodes + 1][..., None] - first
    return units[first + (offsets[..., None] + places) % np.maximum(counts, 1)], places < counts


def best_trades(
    walk: Walk, pairs: Ints, units: Ints, side: Ints, change: Floats, *, precise: bool
) -> tuple[Ints, Floats]:
    """For each pair, the best subset as bits, and what it gains. `change` is each unit's own part."""
    dtype = np.dtype(np.float64 if precise else np.float32)
    possible = change < np.inf
    lines = _lines(walk, pairs, units, (2 * side - 1) * possible).astype(dtype)
    own = np.where(possible, change, 1).astype(dtype)
    subsets, squared = _subsets(POOL, dtype), len(lines) - 2 * walk.terms.squared
    step = max(CELLS_AT_ONCE // (max(len(lines), 1) << POOL), 1)
    total = own @ subsets[:POOL]
    for start in range(0, len(pairs) if len(lines) else 0, step):
        charges = (lines[:, start : start + step].reshape(-1, POOL + 1) @ subsets).reshape(len(lines), -1)
        # Against an array this is several times quicker than against the number 0.
        np.maximum(
            charges,
            _zeros(step * len(lines) << POOL, dtype)[: charges.size].reshape(charges.shape),
            out=charges,
        )
        charges[squared:] **= 2
        total[start : start + step] += charges.sum(axis=0).reshape(-1, 1 << POOL)
    best = total.argmin(axis=1)
    return best, (total[:, 0] - total[np.arange(len(best)), best]).astype(float)


def disjoint(pairs: Ints, gains: Floats) -> Flags:
    """The trades to make: the greatest gains first, and no node in two of them."""
    order = (-gains).argsort(kind="stable")[: np.count_nonzero(gains)]
    made = np.zeros(len(pairs), dtype=bool)
    busy: set[int] = set()
    for index, pair in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if busy.isdisjoint(pair):
            busy.update(pair)
            made[index] = True
    return made


def _lines(walk: Walk, pairs: Ints, units: Ints, direction: Ints) -> Floats:
    """By wall and side, then by pair: what each unit adds to the weighted excess, and that excess now."""
    terms = walk.terms
    walls = terms.use.shape[1]
    inflow = outflow = terms.use_on(units, pairs[:, :1]).transpose(2, 0, 1) * direction
    if terms.growth is not None:
        outflow = terms.use_on(units, pairs[:, 1:]).transpose(2, 0, 1) * direction
    weight = rows_of(terms.weight, pairs).T
    weight[walls - terms.squared :] **= 0.5
    lines = np.empty((walls, 2, len(pairs), POOL + 1))
    lines[:, 0, :, :POOL], lines[:, 1, :, :POOL] = inflow, -outflow
    lines[..., POOL] = rows_of(walk.excess, pairs).T
    lines *= weight[..., None]
    return lines.reshape(2 * walls, len(pairs), POOL + 1)


@cache
def _subsets(pool: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One column for each subset, and a last row of ones."""
    return np.vstack((np.arange(1 << pool) >> np.arange(pool)[:, None] & 1, np.ones(1 << pool))).astype(dtype)


@cache
def _zeros(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.zeros(count, dtype)


def pairs_per_sweep(nodes: int) -> int:
    return max(min(PAIRS, nodes * nodes), nodes // 2)


class Exchange:
    """Sweeps of moves and swaps between pairs of nodes."""

    def __init__(self, walk: Walk, rng: np.random.Generator) -> None:
        self._walk, self._rng = walk, rng
        self._pairing = NodePairs(walk, rng)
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
        places = np.flatnonzero(rules.has_rule[units] & (change < np.inf))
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
