"""A snapshot's nodes by number, with what follows for each of them as arrays."""

from functools import lru_cache

import numpy as np

from trimtab.model.snapshot import Snapshot
from trimtab.planning.rules.capacity import Dimension, limited_dimensions
from trimtab.planning.rules.constraint import Domains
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
        self.domain_numbers = lru_cache(MOST_KEPT)(self._domain_numbers)
        self.limit_on = lru_cache(MOST_KEPT)(self._limit_on)

    def overhead(self, dimension: Dimension) -> Floats:
        return np.array([node.known_overhead(*dimension) for node in self.snapshot.nodes], dtype=float)

    def in_domains(self, topology: str | None, domains: Domains) -> Flags:
        numbers, is_open = self.domain_numbers(topology), np.full(len(self.number), not domains.only)
        is_open[[numbers[name] for name in domains.listed]] = domains.only
        return is_open[self.domains(topology)]

    def _among(self, nodes: tuple[str, ...] | str) -> Flags:
        among = np.zeros(len(self.number), dtype=bool)
        among[[self.number[name] for name in self.snapshot.node_set(nodes) if name in self.number]] = True
        return among

    def _domains(self, topology: str | None) -> Ints:
        numbers = self.domain_numbers(topology)
        return ints([numbers[node.domain(topology)] for node in self.snapshot.nodes])

    def _domain_numbers(self, topology: str | None) -> dict[str, int]:
        """A domain goes by the number of its first node."""
        return {node.domain(topology): index for index, node in reversed([*enumerate(self.snapshot.nodes)])}

    def _limit_on(self, dimension: Dimension) -> Floats:
        mode, resource = dimension
        return np.array(
            [node.limits.get(mode, {}).get(resource, np.inf) for node in self.snapshot.nodes], float
        )
