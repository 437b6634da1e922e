"""A snapshot's nodes by number, with what follows for each of them as arrays."""

from functools import lru_cache

import numpy as np

from trimtab.model.snapshot import Snapshot
from trimtab.planning.rules import Dimension, limited_dimensions
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints

MOST_KEPT = 1_024  # answers of each kind


class NumberedNodes:
    """Answers are kept and shared, so nobody may write into them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.number = {node.name: index for index, node in enumerate(snapshot.nodes)}
        self.dimensions = limited_dimensions(snapshot)
        self.among = lru_cache(MOST_KEPT)(self._among)
        self.domains = lru_cache(MOST_KEPT)(self._domains)
        self.limit_on = lru_cache(MOST_KEPT)(self._limit_on)

    def overhead(self, dimension: Dimension) -> Floats:
        return np.array([node.known_overhead(*dimension) for node in self.snapshot.nodes], dtype=float)

    def _among(self, nodes: tuple[str, ...] | str) -> Flags:
        among = np.zeros(len(self.number), dtype=bool)
        among[[self.number[name] for name in self.snapshot.node_set(nodes) if name in self.number]] = True
        return among

    def _domains(self, topology: str | None) -> Ints:
        """A domain goes by the number of its first node."""
        first: dict[str, int] = {}
        nodes = enumerate(self.snapshot.nodes)
        return ints([first.setdefault(node.domain(topology), index) for index, node in nodes])

    def _limit_on(self, dimension: Dimension) -> Floats:
        mode, resource = dimension
        return np.array(
            [node.limits.get(mode, {}).get(resource, np.inf) for node in self.snapshot.nodes], float
        )
