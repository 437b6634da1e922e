"""The host that a new guest goes to, as the cluster is now."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from trimtab.model.cause import Reason
from trimtab.model.goal import Goal
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.failover.headroom import Baseline
from trimtab.planning.new_guest.arrival import NOWHERE, Arrival, Newcomer
from trimtab.planning.new_guest.reservations import NewGuest, with_guest
from trimtab.planning.new_guest.spread import group_tag
from trimtab.planning.power_saving.need import RESOURCES, with_awake
from trimtab.planning.rules.node_affinity import unmet_pin


@dataclass(frozen=True, kw_only=True)
class HostChoice:
    """One new guest and the hosts. Unlike `best-node`, it keeps the ceilings, and lets soft rules yield."""

    snapshot: Snapshot  # in which the other new guests count in full
    goal: Goal
    guest: NewGuest
    closed: Mapping[str, Reason]  # the hosts that may not have it, however much room they have

    @cached_property
    def newcomer(self) -> Newcomer:
        return self.guest.newcomer_in(self.snapshot)

    @cached_property
    def arrival(self) -> Arrival:
        return Arrival(self.snapshot, self.newcomer, soft_rules=False)

    @cached_property
    def baseline(self) -> Baseline | None:
        return Baseline(self.snapshot, self.goal.failover) if self.goal.failover else None

    @cached_property
    def best(self) -> str | None:
        """Where nobody has asked for N+1, it is kept if some host allows that."""
        fitting = (host for host, refusal in self.judged() if not refusal)
        if self.baseline:
            return next(fitting, None)
        if len(hosts := list(fitting)) > 1:
            baseline = Baseline(self.snapshot, 1)
            for host in hosts[: baseline.affordable]:
                if not baseline.loss_in(with_guest(self.snapshot, self.guest, host)):
                    return host
        return next(iter(hosts), None)

    @cached_property
    def ranked(self) -> list[Node]:
        """Soft rules and preferences first, then the fewest of the group's workers, then the lowest load."""
        snapshot, guest, tag = self.snapshot, self.newcomer.on(NOWHERE), group_tag(self.guest.group)
        workers = Counter(
            one.moving_to or one.node for one in snapshot.workloads if one.running and tag in (one.tags or ())
        )
        wanted = Arrival(snapshot, self.newcomer)

        def rank(node: Node) -> tuple[bool, bool, int, float, str]:
            is_unwanted = unmet_pin(snapshot, guest, node.name, strict=False) is not None
            load = wanted.load(node, self.goal) or 0
            return wanted.violates_rules(node), is_unwanted, workers[node.name], load, node.name

        return sorted(snapshot.nodes, key=rank)

    def judged(self) -> Iterator[tuple[str, Reason | None]]:
        """Each host with its refusal, best first."""
        hosts = ((node.name, self._but_for_headroom(node)) for node in self.ranked)
        arrived_on = partial(with_guest, self.snapshot, self.guest)
        return self.baseline.judged(hosts, arrived_on) if self.baseline else hosts

    def refusal(self, host: str, moves: Mapping[str, str] | None = None) -> Reason | None:
        """Once these moves are made. They too must leave N+1 as it is now."""
        after = replace(self, snapshot=self.snapshot.with_placement(moves)) if moves else self
        if refusal := after._but_for_headroom(after.snapshot.node_by_name[host]):
            return refusal
        return self.baseline.loss_in(with_guest(after.snapshot, self.guest, host)) if self.baseline else None

    def once_awake(self, hosts: list[str]) -> "HostChoice":
        """A host that is off tells only its size. Otherwise it is taken to be like one that is on."""
        snapshot = self.snapshot
        measured = (n for n in snapshot.nodes if n.state == "online" and n.name not in snapshot.unmeasured)
        if (like := next(measured, None)) is None:
            return self
        nodes = (_modelled_on(like, node) if node.name in hosts else node for node in snapshot.nodes)
        return replace(self, snapshot=with_awake(replace(snapshot, nodes=tuple(nodes)), hosts))

    def _but_for_headroom(self, node: Node) -> Reason | None:
        closed = self.closed.get(node.name) if node.state == "online" else None
        return closed or self.arrival.refusal(node)


def _modelled_on(like: Node, node: Node) -> Node:
    known = [name for name in RESOURCES if like.capacity.get(name)]
    scale = {name: (node.capacity.get(name) or like.capacity[name]) / like.capacity[name] for name in known}

    def scaled(amounts: Mapping[str, float]) -> dict[str, float]:
        return {name: amount * scale.get(name, 1) for name, amount in amounts.items()}

    ceilings = like.ceilings and replace(
        like.ceilings,
        optional=scaled(like.ceilings.optional),
        drain=scaled(like.ceilings.drain),
        overcommitted_above=(mark := like.ceilings.overcommitted_above) and mark * scale.get("memory", 1),
    )
    return replace(
        node,
        capacity=scaled(like.capacity),
        overhead=like.overhead,
        limits={mode: scaled(limits) for mode, limits in like.limits.items()},
        ceilings=ceilings,
    )
