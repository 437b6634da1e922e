"""One failure as a packing problem: what has to restart, and where each may go."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from trimtab.model.snapshot import Rule, Workload
from trimtab.model.wording import listed
from trimtab.planning.failover.room import Room
from trimtab.planning.groups import linked
from trimtab.planning.rules import pins_of
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints, sums_by

Failure = tuple[str, ...]  # nodes that fail at once, in the snapshot's order


@dataclass(frozen=True, slots=True)
class Tie:
    """Keeps a unit to some nodes."""

    nodes: Flags
    reason: str
    lasting: bool = False  # wherever the other workloads are


@dataclass(frozen=True, slots=True)
class Group:
    """A rule among the units that restart: they share one domain or, with `slots`, take no more than that."""

    rule: Rule
    domain: Ints  # per node
    heads: Counter[int]  # per unit
    slots: Ints | None = None  # per domain


class Outage:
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
        self.ties: dict[int, list[Tie]] = defaultdict(list)
        self.groups: list[Group] = []
        for unit, workload in zip(units, lost, strict=True):
            self.members[unit].append(workload)
            for pin in pins_of(workload):
                if pin.strict:
                    self.ties[unit].append(Tie(room.admitted(pin), pin.reason, lasting=True))
        for index, column in np.argwhere(room.unknown[rows]).tolist():
            reason = f"its need of {room.dimensions[column][1]} is unknown"
            self.ties[units[index]].append(Tie(np.isinf(room.limit[:, column]), reason))
        for rule in rules:
            if not self._bundles(rule):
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

    def labels(self, units: list[int]) -> str:
        return listed((each.label for unit in units for each in self.members[unit]), most=4)

    @staticmethod
    def _numbered(lost: list[Workload], bundling: list[Rule]) -> dict[str, int]:
        bundles = [[each.id] for each in lost]
        if bundling:
            keys = {each.id for each in lost}
            bundles = linked(bundles + [[key for key in rule.workloads if key in keys] for rule in bundling])
        return {key: unit for unit, bundle in enumerate(bundles) for key in bundle}

    def _bundles(self, rule: Rule) -> bool:
        return rule.kind == "together" and rule.topology is None and not self._survivors(rule)

    def _survivors(self, rule: Rule) -> list[Workload]:
        snapshot = self.room.snapshot
        return [
            member
            for member in map(snapshot.workload_by_id.__getitem__, rule.workloads)
            if member.node not in self.failure and snapshot.node_by_name[member.node].state != "offline"
        ]

    def _add(self, rule: Rule) -> None:
        domain, survivors = self.room.domains(rule.topology), self._survivors(rule)
        heads = Counter(self._unit_of[key] for key in rule.workloads if key in self._unit_of)
        taken = np.bincount(
            domain[[self.room.number[each.node] for each in survivors]], minlength=len(domain)
        )
        others = listed((f"{each.label} on {each.node}" for each in survivors), most=3)
        if rule.kind == "apart":
            slots = np.maximum(rule.max_per_domain - taken, 0)
            self.groups.append(Group(rule, domain, heads, slots))
            for unit, count in heads.items():
                partners = others if count <= rule.max_per_domain else "those that it must be together with"
                reason = f"rule {rule.name} keeps it apart from {partners}"
                self.ties[unit].append(Tie(slots[domain] >= count, reason))
        elif survivors:
            for unit in heads:
                self.ties[unit].append(Tie(taken[domain] > 0, f"rule {rule.name} keeps it with {others}"))
        else:
            self.groups.append(Group(rule, domain, heads))
