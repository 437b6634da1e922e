"""The one judge of whether a step is safe. Planning and execution both ask it."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.planning import Held, NodeIs
from trimtab.model.snapshot import Pin, Rule, Snapshot, Workload
from trimtab.planning.rules.capacity import Occupancy, Shortage
from trimtab.planning.rules.kinds import constraint_of
from trimtab.planning.rules.mobility import is_drained, state_of, why_fixed
from trimtab.planning.rules.node_affinity import forbids, has_lapsed, pin_refusal
from trimtab.planning.rules.passive import must_move


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a move may not begin."""

    kind: Literal[
        "gone", "moving", "immovable", "state", "pin", "limit", "ceiling", "rule", "passive", "guess"
    ]
    reason: Reason
    shortage: Shortage | None = None
    rule: Rule | None = None


class Placement(Occupancy):
    """Where workloads are while moves begin and end. A moving workload holds room on both of its nodes."""

    def __init__(
        self, snapshot: Snapshot, making_room: Container[str] = (), by_hand: Container[str] = ()
    ) -> None:
        """Those `making_room` for a drain may fill a node as far as the drain itself.

        Nothing passive binds those whose move a person has written `by_hand`.
        """
        super().__init__(snapshot)
        self._making_room, self._by_hand = making_room, by_hand
        self._unmeasured = snapshot.unmeasured
        self._node = {workload.id: workload.node for workload in snapshot.workloads}
        self._arriving: dict[str, str] = {}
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

    def rules_of(self, workload_id: str) -> list[Rule]:
        return self._rules.get(workload_id, [])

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
            yield from self._hard_objections(workload, target)
            if limits := [Refusal("limit", *each) for each in self.limits_passed(workload, target)]:
                yield from limits
            elif node.ceilings:
                for_drain = is_drained(self.snapshot, workload) or workload.id in self._making_room
                for each in self.ceilings_passed(workload, node, for_drain=for_drain):
                    yield Refusal("ceiling", *each)
            if workload.id not in self._by_hand:
                yield from self._passive_objections(workload, target)

    def _hard_objections(self, workload: Workload, target: str) -> Iterator[Refusal]:
        if reason := pin_refusal(self.snapshot, workload, target):
            yield Refusal("pin", reason)
        for pin in workload.pins:
            if pin.guessed and pin.strict and target not in self.snapshot.nodes_of(pin):
                yield Refusal("guess", forbids(pin, target))
        for rule in self.rules_of(workload.id):
            if rule.strict and not rule.passive and (reason := self._arrival_refusal(rule, workload, target)):
                yield Refusal("rule", reason, rule=rule)

    def _passive_objections(self, workload: Workload, target: str) -> Iterator[Refusal]:
        snapshot = self.snapshot
        for pin in workload.pins:
            is_left = pin.passive and target not in snapshot.nodes_of(pin)
            if is_left and not has_lapsed(snapshot, workload, pin) and self.is_bound(workload, pin):
                yield Refusal("passive", forbids(pin, target))
        for rule in self.rules_of(workload.id):
            crowding = self._arrival_refusal(rule, workload, target) if rule.passive else None
            if crowding and self.is_bound(workload, rule):
                yield Refusal("passive", crowding, rule=rule)
                return  # that of its zone would only repeat that of its node

    def is_bound(self, workload: Workload, constraint: Rule | Pin) -> bool:
        """Whether no move of it may violate that."""
        is_needed = workload.id in self._must_move or workload.id in self._making_room
        return constraint.strict or (bool(constraint.passive) and not is_needed)

    @cached_property
    def _must_move(self) -> set[str]:
        return must_move(self.snapshot)

    def _arrival_refusal(self, rule: Rule, workload: Workload, target: str) -> Cause | None:
        constraint = constraint_of(self.snapshot, rule)
        return constraint.arrival_refusal(workload.id, target, self.node_of, self.bound_for)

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
            constraint = constraint_of(self.snapshot, rule)
            if rule.strict and (reason := constraint.departure_refusal(moves, without_these, self.bound_for)):
                return Refusal("rule", reason, rule=rule)
        return None
