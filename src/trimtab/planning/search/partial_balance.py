"""Improves the balance without reaching a band: as far as each move earns its cost, or for free."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trimtab.planning.search.annealing import Annealing
from trimtab.planning.search.arrays import Floats, Ints
from trimtab.planning.search.band import Band, is_solution
from trimtab.planning.search.duties import shortfall_of
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.problem import Problem
from trimtab.planning.search.state import LEAST_COST, Terms, Wall

# A move of typical cost is worth making if it brings a third of a typical unit into the band.
WORTH = 3.0
# Searching a little past that leaves nothing marginal for the next plan to find.
SEARCHED_WORTH = 1.5 * WORTH
RETARGET_WEIGHT = 0.1  # too little to keep a move that is not needed


def ease(problem: Problem, start: Ints, effort: Effort) -> Ints:
    """The band goes round the mean load, or round that of the nodes that turn out not to be stuck."""
    mean = problem.mean_shares(problem.load(start))
    origins = (start, *_with_giant_moved(problem, start, mean))
    tries = (_towards(problem, origin, mean, effort) for origin in origins)
    first = min(tries, key=lambda where: burden(problem, where))
    others = (_towards(problem, start, centre, effort) for centre in _other_centres(problem, first))
    return min((start, first, *others), key=lambda where: burden(problem, where))


def burden(problem: Problem, where: Ints) -> float:
    """The cost of the moves, and the worth of the load that lies outside even the best band."""
    load, worth = problem.load(where), WORTH / _typical_sizes(problem)
    outside = sum(
        worth[index] * _outside(load[:, index], capacity, problem.width[index])
        for index, capacity in enumerate(problem.capacity.T)
    )
    moves = np.maximum(problem.cost[where != problem.home] / problem.typical_cost, LEAST_COST)
    return float(outside + moves.sum())


def retarget(problem: Problem, where: Ints, effort: Effort) -> Ints:
    """The same units move, to the nodes that leave the cluster most balanced."""
    moved = where != problem.home
    if not moved.any():
        return where
    walls = Band.around(problem, where).walls()
    for index, capacity in enumerate(problem.capacity.T):
        weight = RETARGET_WEIGHT / np.where(capacity > 0, capacity, np.inf)
        walls.append(Wall(index, np.zeros(len(capacity)), weight, hard=False))
    terms = Terms(problem, walls, shortfall_of(problem, where), squared=len(problem.width))
    terms.free = moved
    search = Annealing(terms, where, effort)
    search.descend(int(np.clip(20 * moved.sum() / len(problem.open), 30, 300)), 0.5, patience=10)
    return where if search.best is None else search.best


def _towards(problem: Problem, start: Ints, centre: Floats, effort: Effort) -> Ints:
    walls = Band.around(problem, start).walls()
    worth = SEARCHED_WORTH / _typical_sizes(problem)
    for index in np.flatnonzero(~problem.is_balanced(start)).tolist():
        capacity, half = problem.capacity[:, index], problem.width[index] / 2
        left_out = np.where(capacity > 0, 0, np.inf)
        top, bottom = (
            (centre[index] + half) * capacity + left_out,
            (centre[index] - half) * capacity - left_out,
        )
        walls += [
            Wall(index, top, worth[index], hard=False),
            Wall(index, bottom, worth[index], False, upper=False),
        ]
    terms = Terms(problem, walls, shortfall_of(problem, start))
    terms.weight[terms.hard] = 2 * worth.max()
    search = Annealing(terms, start, effort)
    size = int(problem.movable.sum())
    search.descend(min(size, 100) + 10, 0.4, patience=3)
    search.roam(min(size, 100) + 1, 0.3, least_weight=1)
    search.descend(min(size, 100) + 10, 0.2, patience=min(size // 4, 10) + 2)
    return start if search.best is None else search.best


def _with_giant_moved(problem: Problem, start: Ints, mean: Floats) -> Iterator[Ints]:
    """A unit that alone is above the band belongs on a larger node, which pays only once others leave it."""
    allowed, load = shortfall_of(problem, start), problem.load(start)
    widest = np.maximum(problem.spread(start), problem.width)
    for index in np.flatnonzero(~problem.is_balanced(start)).tolist():
        capacity = problem.capacity[:, index]
        shares = problem.size[:, index] * problem.can_leave / np.where(capacity > 0, capacity, np.inf)[start]
        if shares.max(initial=0) <= mean[index] + problem.width[index]:
            continue
        giant = int(shares.argmax())
        fits = ~problem.over(load + problem.arrival_size[giant]).any(axis=1)
        nodes = np.flatnonzero(fits & (capacity > capacity[start[giant]]))
        nodes = nodes[Terms(problem, [], allowed).price(np.full_like(nodes, giant), nodes) < np.inf]
        if len(nodes):
            where = start.copy()
            where[giant] = nodes[np.lexsort((load[nodes, index], -capacity[nodes]))[0]]
            if is_solution(replace(problem, width=widest), where, allowed):
                yield where


def _other_centres(problem: Problem, where: Ints) -> Iterator[Floats]:
    everyone, load = problem.capacity > 0, problem.load(where)
    mean = problem.mean_shares(load)
    gap = load[:, : len(mean)] / np.where(everyone, problem.capacity, np.inf) - mean
    high, low = gap > problem.width / 2, gap < -problem.width / 2
    tried = [mean]
    for stuck in (high, low):
        counted = everyone & ~stuck
        centre = problem.mean_shares(load, counted | ~counted.any(axis=0))
        if all((np.abs(centre - other) > problem.width / 10 + 1e-3).any() for other in tried):
            tried.append(centre)
            yield centre


def _typical_sizes(problem: Problem) -> Floats:
    sizes = (size[problem.movable & (size > 0)] for size in problem.size.T[: len(problem.width)])
    return np.array([np.median(size) if len(size) else 1 for size in sizes])


def _outside(load: Floats, capacity: Floats, width: float) -> float:
    load, capacity = load[capacity > 0], capacity[capacity > 0]
    # The best foot is the weighted median of the feet at which a node meets either edge.
    feet = np.concatenate((load / capacity, load / capacity - width))
    order = feet.argsort()
    weights = np.tile(capacity, 2)[order].cumsum()
    above = load - feet[order[weights.searchsorted(weights[-1] / 2)]] * capacity
    return float(np.maximum(np.maximum(-above, above - width * capacity), 0).sum())
