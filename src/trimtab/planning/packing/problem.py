"""Do the workloads of some nodes fit on the others? What has to be placed, and where each may go."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress

import numpy as np

from trimtab.model.cause import Cause, Named, Reason
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.planning.node_arrays import NumberedNodes
from trimtab.planning.rules.capacity import SLACK, demand
from trimtab.planning.rules.constraint import Confinement, Displacement, DomainSlots, survivors_of
from trimtab.planning.rules.groups import move_groups
from trimtab.planning.rules.growth import USED_MEMORY, have_moved, linear_growth, margin
from trimtab.planning.rules.kinds import binds_to_one_node, constraint_of
from trimtab.planning.rules.mobility import restarts_elsewhere
from trimtab.planning.rules.node_affinity import pins_of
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
        self.arrived: dict[str, list[Workload]] = defaultdict(list)
        for each in have_moved(workloads) if snapshot.has_growth else ():
            self.arrived[each.node].append(each)
        self.free: Floats = np.maximum(self.when_empty - held, 0)
        totals = self.need.sum(axis=0)
        self.scale: Floats = np.where(totals > 0, totals / max(len(workloads), 1), 1)
        self.held_when_stopped: Flags = (
            self.need[[not restarts_elsewhere(each) for each in workloads]].sum(axis=0) > 0
        )

        self.running_on: dict[str, list[int]] = defaultdict(list)
        for index, workload in enumerate(workloads):
            if restarts_elsewhere(workload):
                self.running_on[workload.node].append(index)
        self.strict_rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in snapshot.rules:
            for member in rule.members if rule.strict else ():
                self.strict_rules[member].append(rule)

    def less_memory(self, amounts: Mapping[str, float]) -> "Room":
        """With so much less free on these nodes."""
        room, column = copy(self), self.dimensions.index(USED_MEMORY)
        room.free = self.free.copy()
        for name, amount in amounts.items():
            room.free[self.number[name], column] = max(room.free[self.number[name], column] - amount, 0)
        return room

    def load_to_leave(self) -> Floats:
        """By node: what would need room elsewhere if it went."""
        load = np.zeros_like(self.free)
        for name, rows in self.running_on.items():
            load[self.number[name]] = self.need[rows].sum(axis=0)
        return load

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

    def __init__(self, room: Room, failure: Failure, *, at_worst: bool = True) -> None:
        """Arrivals grow by the most that they can or, without `at_worst`, by what is likely."""
        self.room, self.failure = room, failure
        self.targets: Flags = room.open & ~room.among(failure)
        rows = [row for name in failure for row in room.running_on.get(name, ())]
        lost = [room.snapshot.workloads[row] for row in rows]
        rules = {id(rule): rule for each in lost for rule in room.strict_rules.get(each.id, ())}.values()
        survivors = {id(rule): survivors_of(room.snapshot, rule, failure) for rule in rules}
        bundling = {id(rule): rule for rule in rules if binds_to_one_node(rule) and not survivors[id(rule)]}
        self._unit_of = {each.id: unit for unit, each in enumerate(lost)}
        if bundling:
            homes = {each.id: each.node for each in lost}
            bundles = move_groups(room.snapshot, bundling.values(), homes, singles=homes)
            self._unit_of = {key: unit for unit, bundle in enumerate(bundles) for key in bundle}

        units = [self._unit_of[each.id] for each in lost]
        self.members: list[list[Workload]] = [[] for _ in range(max(units, default=-1) + 1)]
        needs = room.need[rows]
        if room.snapshot.has_growth and USED_MEMORY in room.dimensions:
            extra = (
                self._keep_room_to_grow(lost)
                if at_worst
                else [one.likely_growth(*USED_MEMORY) for one in lost]
            )
            needs[:, room.dimensions.index(USED_MEMORY)] += extra
        self.need: Floats = sums_by(ints(units), needs, len(self.members))
        self.filters: dict[int, list[NodeFilter]] = defaultdict(list)
        self.groups: list[UnitRule] = []
        for unit, workload in zip(units, lost, strict=True):
            self.members[unit].append(workload)
            for pin in pins_of(workload):
                if pin.strict:
                    self.filters[unit].append(NodeFilter(room.among(pin.nodes), pin.reason, lasting=True))
        for index, column in np.argwhere(room.unknown[rows]).tolist():
            reason = Cause(Barred.NEED_UNKNOWN, resource=room.dimensions[column][1])
            self.filters[units[index]].append(NodeFilter(np.isinf(room.limit[:, column]), reason))
        for rule in rules:
            if id(rule) not in bundling:
                self._add(rule, survivors[id(rule)])

    def allowed(self, unit: int) -> Flags:
        """Where it may go, room aside."""
        nodes = self.targets
        for node_filter in self.filters.get(unit, ()):
            nodes = nodes & node_filter.nodes
        return nodes

    def candidates(self) -> Flags:
        """By unit and node: where it could go if it were the only one."""
        fits = (self.need[:, None] <= self.room.free).all(axis=2) & self.targets
        for unit in self.filters:
            fits[unit] &= self.allowed(unit)
        return np.asarray(fits)

    def destinations(self, where: Ints) -> dict[str, str]:
        """By workload, for the units that have a node."""
        nodes, placed = self.room.snapshot.nodes, zip(self.members, where.tolist(), strict=True)
        return {member.id: nodes[node].name for members, node in placed if node >= 0 for member in members}

    def named(self, units: list[int]) -> list[Named]:
        return [each.named for unit in units for each in self.members[unit]]

    def _keep_room_to_grow(self, lost: Sequence[Workload]) -> list[float]:
        """Returns the part that each workload takes along."""
        room = self.room.less_memory({name: margin(each) for name, each in self.room.arrived.items()})
        free = room.free[self.targets, room.dimensions.index(USED_MEMORY)].tolist()
        bound = linear_growth(
            lost, self.failure, dict(zip(room.names(self.targets), free, strict=True)), room.arrived
        )
        self.room = room.less_memory(bound.reserve)
        return [bound.extra.get(each.id, 0) for each in lost]

    def _add(self, rule: Rule, survivors: Sequence[Workload]) -> None:
        room, domain = self.room, self.room.domains(rule.topology)
        lost = {key: self._unit_of[key] for key in rule.members if key in self._unit_of}
        members = Displacement(lost, survivors, compress(room.snapshot.nodes, self.targets))
        for term in constraint_of(room.snapshot, rule).packing_terms(members):
            if isinstance(term, Confinement):
                self.filters[term.unit].append(
                    NodeFilter(room.in_domains(rule.topology, term.domains), term.reason)
                )
            elif isinstance(term, DomainSlots):
                numbers, slots = room.domain_numbers(rule.topology), np.full_like(domain, term.usual)
                slots[[numbers[name] for name in term.by_domain]] = [*term.by_domain.values()]
                self.groups.append(UnitRule(rule, domain, term.heads, slots))
            else:
                self.groups.append(UnitRule(rule, domain, members.heads))
