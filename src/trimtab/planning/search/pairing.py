"""Draws the pairs of nodes that may trade in one sweep, and the units that each side might offer."""

from math import ceil

import numpy as np

from trimtab.planning.search.arrays import Flags, Ints, starts_of
from trimtab.planning.search.walk import Walk

NATIVES, RESTLESS = 12, 5  # on offer from each side
MOST_DRAWS = 8  # for one urgent unit or node
HOMESICK = 0.6  # how often a unit that has left asks for its home


class Pairing:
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
        wanted = self._wishes(listed[asking])
        sources = pressed.nonzero()[0]
        sources = self._some(sources, min(count / 4, len(sources) * MOST_DRAWS))
        first = np.concatenate((here[asking], sources))
        second = np.concatenate((wanted, self._some(self._traders, len(sources))))
        keep = first != second[: len(first)]
        return np.stack((first[keep], second[keep]), axis=1), np.append(asking, np.full(len(sources), -1))[
            keep
        ]

    def _wishes(self, units: Ints) -> Ints:
        """Home, a node that it is tied to, that of a partner, or any."""
        walk, problem, rng = self._walk, self._walk.terms.problem, self._rng
        home, dice = problem.home[units], rng.random(len(units))
        roving = (dice > HOMESICK) | (home == walk.where[units]) | problem.draining[home]
        wanted = np.where(roving, self._some(self._traders, len(units)), home)
        for sets in (problem.allowed, problem.preferred):
            if len(sets.tied) and (tied := roving & sets.ties[units] & (dice < 0.9)).any():
                wanted[tied] = sets.draw(units[tied], rng)
        if (bound := problem.rules.bound[units] & (rng.random(len(units)) < 0.5)).any():
            wanted[bound] = walk.where[problem.rules.draw_partner(units[bound], rng)]
        return wanted

    def _some(self, choices: Ints, count: float) -> Ints:
        draws = self._rng.random(ceil(count) if len(choices) else 0)
        return choices.take((draws * len(choices)).astype(np.intp))


def _run(units: Ints, starts: Ints, nodes: Ints, offsets: Ints, length: int) -> tuple[Ints, Flags]:
    """Of each node's units, a run that begins at its offset and wraps round."""
    first, places = starts[nodes][..., None], np.arange(length)
    counts = starts[nodes + 1][..., None] - first
    return units[first + (offsets[..., None] + places) % np.maximum(counts, 1)], places < counts
