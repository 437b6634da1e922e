"""The one judge of whether a step is safe. Planning and execution both ask it."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.placement import Barred, Held, NodeIs
from trimtab.model.snapshot import Mode, Node, Rule, Snapshot, Workload
from trimtab.planning.ceilings import is_uncommitted
from trimtab.planning.relations import Relation
from trimtab.planning.rules import (
    SLACK,
    breach,
    demand,
    is_drained,
    named,
    percent_of,
    relaxation,
    state_of,
    unmet_pin,
    why_fixed,
)


@dataclass(frozen=True, slots=True)
class Shortage:
    """How much of a resource is missing on a node."""

    mode: Mode
    resource: str
    amount: float

    def on(self, *nodes: str) -> Cause:
        return Cause(
            Barred.NO_ROOM, resource=self.resource, mode=self.mode, short_by=self.amount, nodes=nodes
        )


def room_needed(by_node: Mapping[str, Sequence[Shortage]]) -> Cause:
    """Nodes that lack about the same are named together."""
    alike = defaultdict(list)
    for node, shortages in by_node.items():
        alike[tuple((one.mode, one.resource, f"{one.amount:.3g}") for one in shortages)].append(node)
    return Cause.all(*(one.on(*nodes) for nodes in alike.values() for one in by_node[nodes[0]]))


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a move may not begin."""

    kind: Literal["gone", "moving", "immovable", "state", "pin", "limit", "ceiling", "rule"]
    reason: Reason
    shortage: Shortage | None = None
    rule: Rule | None = None


class Placement:
    """Where workloads are while moves begin and end. A moving workload holds room on both of its nodes."""

    def __init__(self, snapshot: Snapshot, making_room: Container[str] = ()) -> None:
        """Those `making_room` for a drain may fill a node as far as the drain itself."""
        self.snapshot, self._making_room = snapshot, making_room
        self._unmeasured = snapshot.unmeasured
        self._node = {workload.id: workload.node for workload in snapshot.workloads}
        self._arriving: dict[str, str] = {}
        self._holders: dict[str, dict[str, Workload]] = {node.name: {} for node in snapshot.nodes}
        self._totals: dict[str, dict[tuple[Mode, str], float]] = defaultdict(dict)
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for workload in snapshot.workloads:
            self._holders[workload.node][workload.id] = workload
            if workload.moving_to is not None and workload.moving_to != workload.node:
                self.begin(workload.id, workload.moving_to)
        for rule in snapshot.rules:
            for member in rule.members:
                self._rules[member].append(rule)

    def node_of(self, workload_id: str) -> str:
        return self._node[workload_id]

    def bound_for(self, workload_id: str) -> str:
        """Where it will be once the moves under way have ended."""
        return self._arriving.get(workload_id) or self._node[workload_id]

    def residents(self, node: str) -> list[Workload]:
        """All that hold room there, arrivals included."""
        return list(self._holders[node].values())

    def rules_of(self, workload_id: str) -> list[Rule]:
        return self._rules.get(workload_id, [])

    def total(self, node: str, mode: Mode, resource: str) -> float:
        """The known part of what is held on a node."""
        totals = self._totals[node]
        if (mode, resource) not in totals:
            overhead = self.snapshot.node_by_name[node].known_overhead(mode, resource)
            demands = (demand(workload, mode, resource) or 0.0 for workload in self._holders[node].values())
            totals[mode, resource] = overhead + sum(demands)
        return totals[mode, resource]

    def overruns(self, node: str) -> Iterator[Shortage]:
        """The limits that a node is over."""
        for mode, resource, limit in self._limits(node):
            if (total := self.total(node, mode, resource)) > limit * SLACK:
                yield Shortage(mode, resource, total - limit)

    def lacks_room(self, arrivals: Collection[Workload], node: str) -> bool:
        """For all of these at once."""
        return any(
            (amount := sum(demand(workload, mode, resource) or 0.0 for workload in arrivals))
            and self.total(node, mode, resource) + amount > limit * SLACK
            for mode, resource, limit in self._limits(node)
        )

    def begin(self, workload_id: str, target: str) -> None:
        if workload_id in self._arriving:
            self.abort(workload_id)
        if target != self._node[workload_id]:
            self._arriving[workload_id] = target
            self._book(workload_id, target, +1)

    def finish(self, workload_id: str) -> None:
        if workload_id in self._arriving:
            self._book(workload_id, self._node[workload_id], -1)
            self._node[workload_id] = self._arriving.pop(workload_id)

    def put(self, targets: Mapping[str, str]) -> None:
        """Begin and finish these moves, safe or not."""
        for workload_id, target in targets.items():
            self.begin(workload_id, target)
            self.finish(workload_id)

    def abort(self, workload_id: str) -> None:
        if workload_id in self._arriving:
            self._book(workload_id, self._arriving.pop(workload_id), -1)

    def refusal(self, workload_id: str, target: str) -> Refusal | None:
        """Why this move may not begin now. Whom it would leave behind is for `group_refusal`."""
        workload = self.snapshot.workload_by_id.get(workload_id)
        if workload is None:
            return Refusal("gone", Cause(Held.WORKLOAD_GONE))
        if workload_id in self._arriving:
            return Refusal("moving", Cause(Held.ALREADY_MOVING, target=self._arriving[workload_id]))
        # Judged by where it set out, so that a drain may take it through a third node.
        if reason := why_fixed(workload, self.snapshot.node_by_name[workload.node]):
            return Refusal("immovable", reason)
        if target == self._node[workload_id]:
            return Refusal("state", Cause(Held.ALREADY_THERE, node=target))
        return next(self.objections(workload, target), None)

    def objections(self, workload: Workload, target: str) -> Iterator[Refusal]:
        """Everything that speaks against its arrival on a node, whether or not it may leave its own."""
        node = self.snapshot.node_by_name.get(target)
        if node is None:
            yield Refusal("state", Cause(NodeIs.NO_SUCH_NODE, node=target))
        elif node.state != "online":
            yield Refusal("state", state_of(node))
        elif target in self._unmeasured:
            yield Refusal("state", Cause(NodeIs.LOAD_UNKNOWN, nodes=[target]))
        else:
            if pin := unmet_pin(self.snapshot, workload, target, strict=True):
                yield Refusal(
                    "pin", Cause(Barred.PIN_FORBIDS, pin.reason, nodes=[target], remedies=relaxation(pin))
                )
            yield from self._partners_in_the_way(workload, target)
            yield from self._relations_in_the_way(workload, target)
            lacks = list(self._lack_of_room(workload, target))
            yield from lacks or self._ceilings_in_the_way(workload, node)

    def group_refusal(self, moves: Mapping[str, str]) -> Refusal | None:
        """Why these moves may not begin as one."""
        begun = []
        try:
            for workload_id, target in moves.items():
                if refusal := self.refusal(workload_id, target):
                    return refusal
                self.begin(workload_id, target)
                begun.append(workload_id)
            return self._split(moves)
        finally:
            for workload_id in begun:
                self.abort(workload_id)

    def _split(self, moves: Mapping[str, str]) -> Refusal | None:
        def without_these(member: str) -> str:
            return self._node[member] if member in moves else self.bound_for(member)

        rules = {id(rule): rule for member in moves for rule in self.rules_of(member)}
        for rule in rules.values():
            if rule.kind == "apart" or not rule.strict:
                continue
            if breach(self.snapshot, rule, self.bound_for) > breach(self.snapshot, rule, without_these):
                others = named(self.snapshot, (member for member in rule.members if member not in moves))
                if rule.kind == "spread" or not others:
                    reason = Cause(Barred.SKEW_KEEPS, rule=rule.name, remedies=relaxation(rule))
                else:
                    reason = Cause(
                        Barred.AFFINITY, rule=rule.name, workloads=others, remedies=relaxation(rule)
                    )
                return Refusal("rule", reason, rule=rule)
        return None

    def _partners_in_the_way(self, workload: Workload, target: str) -> Iterator[Refusal]:
        nodes = self.snapshot.node_by_name
        for rule in self.rules_of(workload.id):
            if rule.kind != "apart" or rule.others or not rule.strict:
                continue
            domain = nodes[target].domain(rule.topology)
            if domain == nodes[self._node[workload.id]].domain(rule.topology):
                continue
            there = [
                member
                for member in rule.workloads
                if domain == nodes[self._node[member]].domain(rule.topology)
                or domain == nodes[self.bound_for(member)].domain(rule.topology)
            ]
            if len(there) >= rule.max_per_domain:
                reason = Cause(
                    Barred.ANTI_AFFINITY,
                    rule=rule.name,
                    workloads=named(self.snapshot, there),
                    nodes=[target] if domain == target else None,
                    domain=None if domain == target else domain,
                    remedies=relaxation(rule),
                )
                yield Refusal("rule", reason, rule=rule)

    def _relations_in_the_way(self, workload: Workload, target: str) -> Iterator[Refusal]:
        for rule in self.rules_of(workload.id):
            if rule.is_plain or not rule.strict:
                continue
            reason = Relation(self.snapshot, rule, self.bound_for).objection(workload.id, target)
            if rule.kind == "apart":  # one that is leaving is still there
                reason = reason or Relation(self.snapshot, rule, self.node_of).objection(workload.id, target)
            # Each move changes the emptiest count, so two at once could not be judged apart.
            if rule.kind == "spread" and any(key in self._arriving for key in rule.workloads):
                reason = reason or Cause(Barred.SKEW_IN_TURN, rule=rule.name, remedies=relaxation(rule))
            if reason:
                yield Refusal("rule", reason, rule=rule)

    def _lack_of_room(self, workload: Workload, target: str) -> Iterator[Refusal]:
        for mode, resource, limit in self._limits(target):
            amount = demand(workload, mode, resource)
            if amount is None:
                yield Refusal("limit", Cause(Barred.NEED_UNKNOWN, resource=resource, node=target))
            elif amount and (total := self.total(target, mode, resource) + amount) > limit * SLACK:
                shortage = Shortage(mode, resource, total - limit)
                yield Refusal("limit", shortage.on(target), shortage)

    def _ceilings_in_the_way(self, workload: Workload, target: Node) -> Iterator[Refusal]:
        if not target.ceilings:
            return
        is_needed = is_drained(self.snapshot, workload) or workload.id in self._making_room
        ceilings = target.ceilings.drain if is_needed else target.ceilings.optional
        if ceilings == target.ceilings.optional:  # also for a drain that has no more licence
            yield from self._overcommitment(workload, target.name, target.ceilings.overcommitted_above)
        for resource, most in ceilings.items():
            amount = demand(workload, "used", resource)
            if amount and (total := self.total(target.name, "used", resource) + amount) > most * SLACK:
                load, ceiling = (percent_of(target, resource, each) for each in (total, most))
                shortage = Shortage("used", resource, total - most)
                reason = (
                    shortage.on(target.name)
                    if load is None
                    else Cause(
                        Barred.ABOVE_CEILING, resource=resource, node=target.name, load=load, ceiling=ceiling
                    )
                )
                yield Refusal("ceiling", reason, shortage)

    def _overcommitment(self, workload: Workload, target: str, most: float | None) -> Iterator[Refusal]:
        if most is None or not (given := demand(workload, "assigned", "memory")):
            return
        total = self.total(target, "assigned", "memory") + given
        if total > most * SLACK and self._is_uncommitted:
            reason = Cause(Barred.OVERCOMMITS, node=target, short_by=total - most)
            yield Refusal("ceiling", reason, Shortage("assigned", "memory", total - most))

    @cached_property
    def _is_uncommitted(self) -> bool:
        return is_uncommitted(self.snapshot)

    def _limits(self, node: str) -> Iterator[tuple[Mode, str, float]]:
        for mode, limits in self.snapshot.node_by_name[node].limits.items():
            for resource, limit in limits.items():
                yield mode, resource, limit

    def _book(self, workload_id: str, node: str, sign: int) -> None:
        workload = self.snapshot.workload_by_id[workload_id]
        if sign > 0:
            self._holders[node][workload_id] = workload
        else:
            del self._holders[node][workload_id]
        totals = self._totals[node]
        for mode, resource in totals:
            totals[mode, resource] += sign * (demand(workload, mode, resource) or 0.0)
