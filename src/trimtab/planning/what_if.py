"""A cluster as it would be with some nodes failed and others added."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from trimtab.compat.proxlb.tags import PIN
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Caveat, Held
from trimtab.model.selectors import POOL
from trimtab.model.snapshot import Node, Pin, Quorum, Snapshot, Workload
from trimtab.planning.request import PlanRequest
from trimtab.planning.scope import find_node
from trimtab.planning.user_rules.apply import with_user_rules, without_user_rules

MOST_NAMED = 20  # of the workloads that cannot restart, those that are given with their reason


@dataclass(frozen=True, slots=True, kw_only=True)
class NewNode:
    """A node that a what-if adds."""

    name: str
    like: str | None = None  # otherwise a typical node
    capacity: Mapping[str, float] = field(default_factory=dict)  # where it differs


def with_nodes(snapshot: Snapshot, added: Sequence[NewNode]) -> Snapshot:
    """A new node is an empty copy of its model, and has all that the model has.

    So it joins the model's node sets and strict pins. Rules select it by its own name and its labels.
    """
    if added and (rules := snapshot.user_rules) is not None:
        return with_user_rules(with_nodes(without_user_rules(snapshot), added), rules)
    for new in added:
        if any(new.name.casefold() == name.casefold() for name in snapshot.node_by_name):
            raise InputError(f"there is already a node '{new.name}'")
        model = find_node(snapshot, new.like) if new.like else _typical(snapshot)
        node = _copy(model, new)
        sizes = (
            Cause(Caveat.NODE_SIZED, resource=name, capacity=size) for name, size in new.capacity.items()
        )
        note = Cause(Caveat.NODE_ADDED, *sizes, node=new.name, model=model.name)
        joining = _NewNodeAccess(model.name, new.name)
        snapshot = replace(
            snapshot,
            nodes=(*snapshot.nodes, node),
            workloads=tuple(map(joining.workload, snapshot.workloads)),
            node_sets={name: joining.nodes(nodes) for name, nodes in snapshot.node_sets.items()},
            quorums=snapshot.quorums and tuple(_with_voter(each, snapshot, new) for each in snapshot.quorums),
            warnings=(*snapshot.warnings, note),
        )
    return snapshot


def with_failures(snapshot: Snapshot, written: Collection[str]) -> Snapshot:
    """With these nodes failed, and their workloads yet to restart."""
    failed = dict.fromkeys(find_node(snapshot, name).name for name in written)
    if not failed:
        return snapshot
    from trimtab.planning.failover.failure import as_drain  # loads numpy, which only a failure needs

    lost = [each for each in snapshot.workloads if (each.moving_to or each.node) in failed]
    notes = _failure_notes(snapshot, failed, lost)
    return replace(as_drain(snapshot, failed), warnings=(*snapshot.warnings, *notes))


def after_restarts(snapshot: Snapshot) -> Snapshot:
    """Once the workloads of failed nodes have restarted, and no other has moved. Warnings name those left."""
    failed = tuple(node.name for node in snapshot.nodes if node.failed)
    if not failed:
        return snapshot
    from trimtab.planning import planner  # loads numpy, which only planning needs
    from trimtab.planning.failover.failure import restart_targets, why_not_restarted

    holds = tuple(
        Hold(workload=each.id, reason=Cause(Held.NOT_ON_FAILED_NODE))
        for each in snapshot.workloads
        if each.node not in failed
    )
    goal = Goal(balance=(), repair_rules=False, repair_pins=False, holds=holds)
    # The planner knows what is preferred and what balances, but not what a restart may do.
    proposal = planner.plan(snapshot, PlanRequest(goal, layers="one")).destinations
    after = snapshot.with_placement(restart_targets(snapshot, failed, proposal))
    notes = (
        Cause(Failover.CANNOT_RESTART, why if index < MOST_NAMED else None, workloads=[workload.named])
        for index, (workload, why) in enumerate(why_not_restarted(after, failed))
    )
    return replace(after, warnings=(*snapshot.warnings, *notes))


def _failure_notes(snapshot: Snapshot, failed: Collection[str], lost: Sequence[Workload]) -> Iterator[Cause]:
    from trimtab.planning.failover.check import known_votes, restart_doubts

    stopped = sum(not each.running for each in lost)
    yield Cause(Caveat.NODES_FAIL, nodes=failed, stopped=stopped or None, platform=snapshot.platform or None)
    for votes in known_votes(snapshot):
        if cause := votes.loss_with(failed):
            yield Cause.all(cause, Cause(Failover.NEEDS_QUORUM))
    yield from restart_doubts(lost)


def _with_voter(quorum: Quorum, snapshot: Snapshot, new: NewNode) -> Quorum:
    """Where every node votes, a new one does too."""
    all_vote = snapshot.node_by_name.keys() <= set(quorum.nodes)
    return replace(quorum, nodes=(*quorum.nodes, new.name)) if all_vote else quorum


def _typical(snapshot: Snapshot) -> Node:
    """The one with the median memory, of the healthy nodes if there are any."""
    healthy = [
        node for node in snapshot.nodes if node.state == "online" and node.name not in snapshot.unmeasured
    ]
    nodes = sorted(healthy or snapshot.nodes, key=lambda node: node.capacity.get("memory", 0))
    if not nodes:
        raise InputError("there is no node for a new one to be like")
    return nodes[(len(nodes) - 1) // 2]


def _copy(model: Node, new: NewNode) -> Node:
    """Limits and ceilings keep their ratio to capacity."""
    scale = {name: size / old for name, size in new.capacity.items() if (old := model.capacity.get(name))}

    def scaled(bounds: Mapping[str, float]) -> dict[str, float]:
        return {name: most * scale.get(name, 1) for name, most in bounds.items()}

    ceilings = model.ceilings
    if ceilings:
        mark = ceilings.overcommitted_above
        ceilings = replace(
            ceilings,
            optional=scaled(ceilings.optional),
            drain=scaled(ceilings.drain),
            overcommitted_above=mark and mark * scale.get("memory", 1),
        )
    return Node(
        name=new.name,
        capacity={**model.capacity, **new.capacity},
        overhead={name: amount or 0.0 for name, amount in model.overhead.items()},
        limits={mode: scaled(limits) for mode, limits in model.limits.items()},
        ceilings=ceilings,
        labels={key: new.name if value == model.name else value for key, value in model.labels.items()},
    )


@dataclass(frozen=True, slots=True)
class _NewNodeAccess:
    model: str
    name: str

    def nodes(self, nodes: tuple[str, ...]) -> tuple[str, ...]:
        return (*nodes, self.name) if self.model in nodes else nodes

    def workload(self, workload: Workload) -> Workload:
        if not workload.pins:
            return workload
        allowed, strict = workload.allowed_nodes, [pin for pin in workload.pins if pin.strict]
        if allowed is not None and strict and not any(map(_lists_names, strict)):
            allowed = self.nodes(allowed)  # it sums up the pins
        return replace(workload, pins=tuple(map(self._pin, workload.pins)), allowed_nodes=allowed)

    def _pin(self, pin: Pin) -> Pin:
        if isinstance(pin.nodes, str) or not pin.strict or _lists_names(pin):
            return pin
        return replace(pin, nodes=self.nodes(pin.nodes))


def _lists_names(pin: Pin) -> bool:
    """As that of a tag or a pool does, in a snapshot of release 0.1.0."""
    return pin.name.startswith((PIN, POOL))
