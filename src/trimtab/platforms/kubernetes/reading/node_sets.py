"""Pins that share their lists of nodes, so that a snapshot grows with pods plus nodes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from trimtab.model.snapshot import Pin
from trimtab.platforms.kubernetes.reading.values import Node

Names = frozenset[str]


class NodeSets:
    def __init__(self, nodes: Mapping[str, Node], targets: Collection[str]) -> None:
        self.all: Names = frozenset(nodes)
        self.named: dict[str, tuple[str, ...]] = {}
        self._nodes = nodes
        self._targets = frozenset(targets)
        self._names: dict[Names, str] = {}
        self._pins: dict[tuple[Names, str, str | None], tuple[Pin, ...]] = {}
        self._labelled: dict[str, Names] = {}
        self._domains: dict[str, dict[str, Names]] = {}

    def where(self, holds: Callable[[Node], bool]) -> Names:
        return frozenset(name for name, node in self._nodes.items() if holds(node))

    def domains(self, topology: str) -> Mapping[str, Names]:
        """By the label's value. A node without the label is in none."""
        if topology not in self._domains:
            found = defaultdict(set)
            for name, node in self._nodes.items():
                if topology in node.labels:
                    found[node.labels[topology]].add(name)
            self._domains[topology] = {value: frozenset(names) for value, names in found.items()}
        return self._domains[topology]

    def labelled(self, topology: str) -> Names:
        if topology not in self._labelled:
            self._labelled[topology] = self.where(lambda node: topology in node.labels)
        return self._labelled[topology]

    def around(self, nodes: Iterable[str], topology: str) -> Names:
        """All that share a domain with one of these."""
        domains = self.domains(topology)
        values = {self._nodes[name].labels.get(topology) for name in nodes}
        return frozenset().union(*(domains[value] for value in values if value is not None))

    def name(self, nodes: Names) -> str:
        if nodes not in self._names:
            name = self._names[nodes] = f"nodes-{len(self._names) + 1}"
            self.named[name] = tuple(sorted(nodes))
        return self._names[nodes]

    def pins(self, allowed: Names, reason: str, staying_on: str | None = None) -> tuple[Pin, ...]:
        """None if it would bar nothing. With `staying_on` it bars arrivals only, and asks for no repair."""
        key = (allowed, reason, None if staying_on in allowed else staying_on)
        if key not in self._pins:
            nodes = allowed | {key[2]} if key[2] else allowed
            self._pins[key] = () if self._targets <= nodes else (Pin(nodes=self.name(nodes), reason=reason),)
        return self._pins[key]
