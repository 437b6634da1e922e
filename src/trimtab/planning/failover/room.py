"""What each workload needs and what each node has left, worked out once for all failures."""

from collections import defaultdict

import numpy as np

from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.nodes import NumberedNodes
from trimtab.planning.rules import SLACK, demand
from trimtab.planning.search.arrays import Flags, Floats, ints, sums_by


class Room(NumberedNodes):
    """Columns are the limited resources. Moves under way count as ended."""

    def __init__(self, snapshot: Snapshot) -> None:
        snapshot = snapshot.once_arrived()
        super().__init__(snapshot)
        nodes, workloads = snapshot.nodes, snapshot.workloads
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
        self.limit = self._table([*map(self.limit_on, self.dimensions)], nodes)
        overhead = self._table([*map(self.overhead, self.dimensions)], nodes)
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

    def names(self, nodes: Flags) -> list[str]:
        return [self.snapshot.nodes[index].name for index in np.flatnonzero(nodes).tolist()]

    def _table(self, columns: object, rows: tuple[object, ...]) -> Floats:
        return np.array(columns, dtype=float).reshape(len(self.dimensions), len(rows)).T.copy()
