"""Which nodes each unit is tied to, without a units-by-nodes matrix."""

from collections.abc import Mapping

import numpy as np

from trimtab.planning.search.arrays import Flags, Ints, ints, look_up, starts_of


class NodeSets:
    """Units with equal sets share one. A unit without a set may be anywhere."""

    def __init__(self, sets: Mapping[int, frozenset[int]], units: int, nodes: int) -> None:
        numbers = {members: number for number, members in enumerate(dict.fromkeys(sets.values()))}
        self._nodes = nodes
        self._set_of = np.full(units, -1)
        self._set_of[ints(list(sets))] = [numbers[members] for members in sets.values()]
        keys = ints(
            [number * nodes + node for members, number in numbers.items() for node in sorted(members)]
        )
        self._starts = starts_of(keys // nodes, len(numbers))
        self._keys = np.append(keys, len(numbers) * nodes)  # never empty
        self.ties: Flags = self._set_of >= 0
        self.tied: Ints = np.flatnonzero(self.ties)

    def admits(self, units: Ints, nodes: Ints) -> Flags:
        sets = self._set_of[units]
        admitted: Flags = sets < 0
        tied = ~admitted
        admitted[tied] = look_up(self._keys, sets[tied] * self._nodes + nodes[tied])[1]
        return admitted

    def has_another(self, home: Ints, usable: Flags) -> Flags:
        """Whether each unit's set holds a usable node other than its home."""
        members = self._keys[:-1]
        counts = np.bincount(members // self._nodes, usable[members % self._nodes], len(self._starts) - 1)
        choices = np.append(counts, usable.sum())[self._set_of]
        more: Flags = choices > (usable[home] & self.admits(np.arange(len(home)), home))
        return more

    def draw(self, tied: Ints, rng: np.random.Generator) -> Ints:
        """A random node from each unit's set; any node where the set is empty."""
        start, end = self._starts[self._set_of[tied]], self._starts[self._set_of[tied] + 1]
        keys: Ints = self._keys[start + (rng.random(len(tied)) * (end - start)).astype(np.intp)]
        return keys % self._nodes
