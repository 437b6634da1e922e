"""What each workload needs and what each node has left, worked out once for all failures."""

from collections import defaultdict

import numpy as np

from trimtab.model.snapshot import Mode, Pin, Rule, Snapshot
from trimtab.planning.rules import SLACK, demand
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints, sums_by


class Room:
    """Columns are the limited resources. Moves under way count as ended."""

    def __init__(self, snapshot: Snapshot) -> None:
        if moving := {each.id: each.moving_to for each in snapshot.workloads if each.moving_to}:
            snapshot = snapshot.with_placement(moving)
        nodes, workloads = snapshot.nodes, snapshot.workloads
        self.snapshot = snapshot
        self.number = {node.name: index for index, node in enumerate(nodes)}
        self.dimensions: list[tuple[Mode, str]] = list(
            dict.fromkeys(
                (mode, name) for node in nodes for mode in node.limits for name in node.limits[mode]
            )
        )
        self.open: Flags = np.array(
            [node.state == "online" and node.name not in snapshot.unmeasured for node in nodes], dtype=bool
        )
        self.unmeasured = [
            node.name for node in nodes if node.state == "online" and node.name in snapshot.unmeasured
        ]

        needs = self._table(
            [[demand(each, *key) for each in workloads] for key in self.dimensions], workloads
        )
        self.unknown: Flags = np.isnan(needs)
        self.need: Floats = np.nan_to_num(needs)
        self.limit = self._table(
            [
                [node.limits.get(mode, {}).get(name, np.inf) for node in nodes]
                for mode, name in self.dimensions
            ],
            nodes,
        )
        overhead = self._table(
            [
                [(mode == "used" and node.overhead.get(name)) or 0 for node in nodes]
                for mode, name in self.dimensions
            ],
            nodes,
        )
        held = sums_by(ints([self.number[each.node] for each in workloads]), self.need, len(nodes))
        self.when_empty: Floats = np.maximum(self.limit * SLACK - overhead, 0)
        self.free: Floats = np.maximum(self.when_empty - held, 0)
        totals = self.need.sum(axis=0)
        self.scale: Floats = np.where(totals > 0, totals / max(len(workloads), 1), 1)
        self.held_when_stopped: Flags = (
            self.need[[not each.running or bool(each.node_bound) for each in workloads]].sum(axis=0) > 0
        )

        self.running_on: dict[str, list[int]] = defaultdict(list)
        for index, workload in enumerate(workloads):
            if workload.running and not workload.node_bound:
                self.running_on[workload.node].append(index)
        self.strict_rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in snapshot.rules:
            for member in rule.members if rule.strict else ():
                self.strict_rules[member].append(rule)
        self._domains: dict[str | None, Ints] = {}
        self._node_sets: dict[str, Flags] = {}

    def domains(self, topology: str | None) -> Ints:
        """A number for each node's domain, below the count of nodes."""
        if topology not in self._domains:
            names = [node.domain(topology) for node in self.snapshot.nodes]
            self._domains[topology] = np.unique(names, return_inverse=True)[1]
        return self._domains[topology]

    def admitted(self, pin: Pin) -> Flags:
        if not isinstance(pin.nodes, str):
            return self.among(pin.nodes)
        if pin.nodes not in self._node_sets:
            self._node_sets[pin.nodes] = self.among(self.snapshot.nodes_of(pin))
        return self._node_sets[pin.nodes]

    def among(self, names: tuple[str, ...]) -> Flags:
        flags = np.zeros(len(self.number), dtype=bool)
        flags[[self.number[name] for name in names if name in self.number]] = True
        return flags

    def names(self, nodes: Flags) -> list[str]:
        return [self.snapshot.nodes[index].name for index in np.flatnonzero(nodes).tolist()]

    def _table(self, columns: object, rows: tuple[object, ...]) -> Floats:
        return np.array(columns, dtype=float).reshape(len(self.dimensions), len(rows)).T.copy()
