"""Do the workloads of some nodes fit on the others? What has to be placed, and where each may go."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from trimtab.model.cause import Cause, Named, Reason
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.placement import Barred
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.planning.groups import linked
from trimtab.planning.node_arrays import NumberedNodes
from trimtab.planning.relations import Relation
from trimtab.planning.rules import MOST_NODES, SLACK, demand, pins_of
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints, sums_by

Failure = tuple[str, ...]  # nodes that fail at once, in the snapshot's order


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


@dataclass(frozen=True, slots=True)
class NodeFilter:
    """Keeps a unit to some nodes."""

    nodes: Flags
    reason: Reason
    lasting: bool = False  # wherever the other workloads are


@dataclass(frozen=True, slots=True)
class UnitRule:
    """A rule among the units that restart: they share one domain or, with `slots`, take no more than that."""

    rule: Rule
    domain: Ints  # per node
    heads: Counter[int]  # per unit
    slots: Ints | None = None  # per domain


class PackingProblem:
    """A unit is a running workload of a failed node, or several that must restart on one node."""

    def __init__(self, room: Room, failure: Failure) -> None:
        self.room, self.failure = room, failure
        self.targets: Flags = room.open & ~room.among(failure)
        rows = [row for name in failure for row in room.running_on.get(name, ())]
        lost = [room.snapshot.workloads[row] for row in rows]
        rules = {id(rule): rule for each in lost for rule in room.strict_rules.get(each.id, ())}.values()
        self._unit_of = self._numbered(lost, [rule for rule in rules if self._bundles(rule)])

        units = [self._unit_of[each.id] for each in lost]
        self.members: list[list[Workload]] = [[] for _ in range(max(units, default=-1) + 1)]
        self.need: Floats = sums_by(ints(units), room.need[rows], len(self.members))
        self.ties: dict[int, list[NodeFilter]] = defaultdict(list)
        self.groups: list[UnitRule] = []
        for unit, workload in zip(units, lost, strict=True):
            self.members[unit].append(workload)
            for pin in pins_of(workload):
                if pin.strict:
                    self.ties[unit].append(NodeFilter(room.among(pin.nodes), pin.reason, lasting=True))
        for index, column in np.argwhere(room.unknown[rows]).tolist():
            reason = Cause(Barred.NEED_UNKNOWN, resource=room.dimensions[column][1])
            self.ties[units[index]].append(NodeFilter(np.isinf(room.limit[:, column]), reason))
        for rule in rules:
            if not rule.is_plain:
                self._relate(rule)
            elif not self._bundles(rule):
                self._add(rule)

    def allowed(self, unit: int) -> Flags:
        """Where it may go, room aside."""
        nodes = self.targets
        for tie in self.ties.get(unit, ()):
            nodes = nodes & tie.nodes
        return nodes

    def candidates(self) -> Flags:
        """By unit and node: where it could go if it were the only one."""
        fits = (self.need[:, None] <= self.room.free).all(axis=2) & self.targets
        for unit in self.ties:
            fits[unit] &= self.allowed(unit)
        return np.asarray(fits)

    def destinations(self, where: Ints) -> dict[str, str]:
        """By workload, for the units that have a node."""
        nodes, placed = self.room.snapshot.nodes, zip(self.members, where.tolist(), strict=True)
        return {member.id: nodes[node].name for members, node in placed if node >= 0 for member in members}

    def named(self, units: list[int]) -> list[Named]:
        return [each.named for unit in units for each in self.members[unit]]

    @staticmethod
    def _numbered(lost: list[Workload], bundling: list[Rule]) -> dict[str, int]:
        bundles = [[each.id] for each in lost]
        if bundling:
            keys = {each.id for each in lost}
            bundles = linked(bundles + [[key for key in rule.workloads if key in keys] for rule in bundling])
        return {key: unit for unit, bundle in enumerate(bundles) for key in bundle}

    def _bundles(self, rule: Rule) -> bool:
        return rule.binds_to_one_node and not self._survivors(rule)

    def _survivors(self, rule: Rule) -> list[Workload]:
        snapshot = self.room.snapshot
        return [
            member
            for member in map(snapshot.workload_by_id.__getitem__, rule.members)
            if member.node not in self.failure and snapshot.node_by_name[member.node].state != "offline"
        ]

    def _relate(self, rule: Rule) -> None:
        snapshot, domain = self.room.snapshot, self.room.domains(rule.topology)
        lost = [key for key in rule.members if key in self._unit_of]
        left = rule.without(set(rule.members) - {each.id for each in self._survivors(rule)} - set(lost))
        heads = Counter(self._unit_of[key] for key in lost)
        both_sides = bool(set(lost) & set(rule.workloads)) and bool(set(lost) & set(rule.others))
        if rule.kind == "spread":
            self.groups.append(UnitRule(rule, domain, heads, self._spread_slots(left, lost)))
        elif rule.kind == "near" and both_sides and set(left.others) <= set(lost):
            self.groups.append(UnitRule(rule, domain, heads))
        else:
            if rule.kind == "apart" and both_sides:
                self.groups.append(UnitRule(rule, domain, heads, np.ones_like(domain)))
            for key in lost:
                alone = left.without(set(lost) - {key})
                barrier = Relation(snapshot, alone, self._node_of).barrier(key)
                nodes = np.array([not barrier(node.name) for node in snapshot.nodes])
                self.ties[self._unit_of[key]].append(
                    NodeFilter(nodes, Cause(Failover.RULE_CONFINES, rule=rule.name))
                )

    def _spread_slots(self, rule: Rule, lost: list[str]) -> Ints:
        """A domain that has a target is taken to fill up as far as an even spread would fill it."""
        nodes, domain = self.room.snapshot.nodes, self.room.domains(rule.topology)
        relation = Relation(self.room.snapshot, rule, self._node_of)
        counts = relation.counts(set(rule.workloads) - set(lost))
        reachable = {
            node.domain(rule.topology) for node, target in zip(nodes, self.targets, strict=True) if target
        }
        even = len(rule.workloads) // max(len(counts), 1)
        filled = Counter(
            {name: max(count, even) if name in reachable else count for name, count in counts.items()}
        )
        most, slots = relation.least(filled) + rule.max_skew, np.full_like(domain, len(lost))
        for number, node in zip(domain, nodes, strict=True):
            if (name := node.domain(rule.topology)) in counts:
                slots[number] = max(most - counts[name], 0)
        return slots

    def _node_of(self, workload_id: str) -> str:
        return self.room.snapshot.workload_by_id[workload_id].node

    def _add(self, rule: Rule) -> None:
        domain, survivors = self.room.domains(rule.topology), self._survivors(rule)
        heads = Counter(self._unit_of[key] for key in rule.workloads if key in self._unit_of)
        taken = np.bincount(
            domain[[self.room.number[each.node] for each in survivors]], minlength=len(domain)
        )
        nodes = list(dict.fromkeys(each.node for each in survivors))
        reason = Cause(
            Barred.ANTI_AFFINITY if rule.kind == "apart" else Barred.AFFINITY,
            rule=rule.name,
            workloads=(each.named for each in survivors),
            nodes=nodes[:MOST_NODES],
            nodes_count=len(nodes),
        )
        if rule.kind == "apart":
            slots = np.maximum(rule.max_per_domain - taken, 0)
            self.groups.append(UnitRule(rule, domain, heads, slots))
            for unit, count in heads.items():
                why = (
                    reason
                    if count <= rule.max_per_domain
                    else Cause(Failover.APART_AND_TOGETHER, rule=rule.name)
                )
                self.ties[unit].append(NodeFilter(slots[domain] >= count, why))
        elif survivors:
            for unit in heads:
                self.ties[unit].append(NodeFilter(taken[domain] > 0, reason))
        else:
            self.groups.append(UnitRule(rule, domain, heads))
