"""The cluster after a plan as arrays over its nodes, so that no explanation loops over them."""

from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from trimtab.model.snapshot import Node, Rule, Workload
from trimtab.model.wording import listed
from trimtab.planning.nodes import NumberedNodes
from trimtab.planning.placement import Placement
from trimtab.planning.rules import Dimension, demand, unmet_pin, why_fixed
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints

MARGIN = 1 + 1e-8  # of a limit: no proof rests on rounding


class Ground(NumberedNodes):
    """No move may be under way. An unknown amount counts as nothing, so that no proof rests on it."""

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement.snapshot)
        self.placement, nodes = placement, self.snapshot.nodes
        self.online, self.cordoned, self.draining = (
            np.array([node.state == state for node in nodes], dtype=bool)
            for state in ("online", "cordoned", "maintenance")
        )
        self._any_drain = bool(self.draining.any())
        self._heads: dict[int, Ints] = {}
        self.total = cache(self._total)
        self.fixed_total = cache(self._fixed_total)

    def names(self, nodes: Flags, most: int = 4) -> str:
        """`a, b or c`, without a list of thousands to cut short."""
        numbers = np.flatnonzero(nodes)
        first = [self.snapshot.nodes[number].name for number in numbers[:most]]
        if len(numbers) > most:
            first[-1] = f"{len(numbers) - most + 1:,} more"
        return listed(first, "or")

    def home(self, workload: Workload) -> Flags:
        home = np.zeros(len(self.online), dtype=bool)
        home[self.number[workload.node]] = True
        return home

    def why_fixed(self, workload: Workload) -> str | None:
        """Why every plan leaves it where it is. One that only a drain moves may have come by this plan."""
        source = self.snapshot.node_by_name[workload.node]
        reason = why_fixed(workload, source)
        return None if reason and self._any_drain and self._may_have_come(workload, source) else reason

    def reach(self, workload: Workload) -> Flags:
        """Where the states of nodes let any plan leave it. Another might not have taken it off a cordon."""
        source = self.snapshot.node_by_name[workload.node]
        reach: Flags = self.online | self.home(workload)
        return reach | self.cordoned if self._may_have_come(workload, source) else reach

    def heads(self, rule: Rule) -> Ints:
        """Its members in each domain."""
        if id(rule) not in self._heads:
            homes = [self.number[self.placement.node_of(member)] for member in rule.workloads]
            self._heads[id(rule)] = self.domains(rule.topology)[ints(homes)]
        return np.bincount(self._heads[id(rule)], minlength=len(self.online))

    def holds(self, rule: Rule) -> bool:
        heads = self.heads(rule)
        return bool(
            np.count_nonzero(heads) < 2 if rule.kind == "together" else heads.max() <= rule.max_per_domain
        )

    def ceiling(self, dimension: Dimension) -> Floats:
        """The most that each node may hold: its limit, or what it holds already."""
        return np.maximum(self.limit_on(dimension), self.total(dimension)) * MARGIN

    def sizes(self, workloads: Iterable[Workload], dimension: Dimension) -> Floats:
        """What these hold on each node."""
        sums = np.zeros(len(self.online))
        for workload in workloads:
            sums[self.number[workload.node]] += size_of(workload, dimension)
        return sums

    def room_for(self, workloads: Iterable[Workload], dimension: Dimension) -> Floats:
        """What each node has for these, once all others that can move have left."""
        own = self.sizes(filter(self.why_fixed, workloads), dimension)
        return self.ceiling(dimension) - self.fixed_total(dimension) + own

    @cached_property
    def fixed(self) -> list[Workload]:
        return list(filter(self.why_fixed, self.snapshot.workloads))

    def _may_have_come(self, workload: Workload, source: Node) -> bool:
        return (
            workload.movable
            and source.state == "online"
            and not unmet_pin(self.snapshot, workload, source.name, strict=True)
        )

    def _total(self, dimension: Dimension) -> Floats:
        return np.array([self.placement.total(name, *dimension) for name in self.number], dtype=float)

    def _fixed_total(self, dimension: Dimension) -> Floats:
        return self.sizes(self.fixed, dimension) + self.overhead(dimension)


def size_of(workload: Workload, dimension: Dimension) -> float:
    return demand(workload, *dimension) or 0.0
