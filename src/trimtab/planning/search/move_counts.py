"""A lower bound from counting. A node enters the band by whole departures and arrivals; a move is one each.

So a move's cost can be shared between its two ends in any proportion, and each node then finds its own
cheapest way into the band. The sum over the nodes is a bound for every such sharing.
"""

from dataclasses import dataclass

import numpy as np

from trimtab.planning.search.arrays import Flags, Floats, Ints, starts_of, sums_by
from trimtab.planning.search.band_positions import Region
from trimtab.planning.search.problem import Problem

ARRIVAL_SHARES = np.linspace(0, 1, 11)  # of a typical move's cost
MOST_NAMED = 3  # sets of up to so many departures are told apart by their largest
NAMED_UP_TO = 5_000  # units
ROUNDING = 1e-6  # of a typical unit, always in a plan's favour


@dataclass(frozen=True)
class Departures:
    """Each entry stands for some sets of units that could leave one node. Every such set has an entry."""

    node: Ints
    count: Ints
    cost: Floats  # at least
    least: Floats  # the load that leaves, in the dimension that is counted
    most: Floats  # by dimension


class MoveCounts:
    """For one balanced dimension. `limit` has the dimensions in which no plan may pass it."""

    def __init__(self, problem: Problem, index: int, may: Flags, must: Flags, limit: Floats) -> None:
        nodes, home, size = len(problem.open), problem.home, problem.size[:, : limit.shape[1]]
        load = problem.load(home)[:, : limit.shape[1]] - sums_by(home[must], size[must], nodes)
        free = may & ~must
        leaving = _departures(home[free], problem.cost[free], size[free], index, nodes)
        room = (limit - load)[leaving.node] + leaving.most + ROUNDING
        arriving = problem.arrival_size[may]
        fitting = [
            _largest_within(arriving[:, at], arriving[:, index], each) for at, each in enumerate(room.T)
        ]

        self._largest = np.min(fitting, axis=0)
        self._sizes = np.sort(np.append(arriving[:, index], 0))
        self._capacity, self._width = problem.capacity[leaving.node, index], problem.width[index]
        self._lightest = load[leaving.node, index] - leaving.most[:, index]
        self._heaviest = load[leaving.node, index] - leaving.least
        self._starts = starts_of(leaving.node, nodes)[:-1]
        self._cost = np.where((room >= 0).all(axis=1), leaving.cost, np.inf)
        self._count = leaving.count
        self._prices = ARRIVAL_SHARES * problem.typical_cost
        self._forced = problem.cost[must].sum() - self._prices * must.sum()
        self.work = len(self._cost) * len(self._prices)

    def bound(self, region: Region) -> float:
        ((low, high),) = region
        top = np.where(self._capacity > 0, (high + self._width) * self._capacity, np.inf)
        room = top - self._lightest + ROUNDING
        lack = low * self._capacity - self._heaviest - ROUNDING
        short = np.flatnonzero(lack > 0)
        in_band = self._sizes[self._sizes.searchsorted(room[short], side="right") - 1]
        largest = np.minimum(self._largest[short], in_band)
        arrivals, cost = np.zeros(len(room)), np.where(room >= 0, self._cost, np.inf)
        arrivals[short] = np.ceil(lack[short] / np.where(largest > 0, largest, np.inf))
        cost[short[largest == 0]] = np.inf
        shared = cost + self._prices[:, None] * (arrivals - self._count)
        return float((np.minimum.reduceat(shared, self._starts, axis=1).sum(axis=1) + self._forced).max())


def _largest_within(needs: Floats, sizes: Floats, room: Floats) -> Floats:
    """For each room, the largest size among the units whose need fits it; 0 if none does."""
    order = needs.argsort()
    largest: Floats = np.maximum.accumulate(np.append(0, sizes[order]))
    return largest[needs[order].searchsorted(room, side="right")]


def _departures(home: Ints, cost: Floats, size: Floats, index: int, nodes: int) -> Departures:
    """Few departures go by their largest unit, so one that overshoots is seen. More go by their number."""
    starts = starts_of(home, nodes)

    def running(amounts: Floats) -> Floats:
        """Sums along each node's units, the least first."""
        return np.append(0, amounts[np.lexsort((amounts, home))].cumsum())

    ranked = np.lexsort((size[:, index], home))
    rank = np.arange(len(home)) - starts[home[ranked]]  # how many on its node are smaller
    named = MOST_NAMED if len(home) <= NAMED_UP_TO else 0
    places, others = np.nonzero(rank[:, None] >= np.arange(named))
    many = np.flatnonzero(rank >= named)

    # An entry is its largest unit, if that is named, and a number of others.
    unnamed = np.zeros(nodes + len(many), dtype=np.intp)
    node = np.concatenate((home[ranked[places]], np.arange(nodes), home[ranked[many]]))
    others = np.concatenate((others, unnamed[:nodes], rank[many] + 1))
    is_named = np.arange(len(node)) < len(places)
    largest = np.append(ranked[places], unnamed - 1)
    own_cost, own_size = np.append(cost, 0)[largest], np.vstack((size, np.zeros(size.shape[1])))[largest]
    first, end = starts[node], starts[node + 1]
    below = np.append(places, end[len(places) :])

    costs, sizes = running(cost), [running(column) for column in size.T]
    least = own_size[:, index] + sizes[index][first + others] - sizes[index][first]
    ends = [below if at == index else end for at in range(len(sizes))]
    most = own_size + np.array([sums[at] - sums[at - others] for sums, at in zip(sizes, ends, strict=True)]).T
    at_least = own_cost + costs[first + others] - costs[first]
    order = node.argsort(kind="stable")
    return Departures(node[order], (others + is_named)[order], at_least[order], least[order], most[order])
