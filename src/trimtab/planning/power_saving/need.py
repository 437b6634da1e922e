"""Whether some hosts are enough: for the expected load, for quorum, and for N+1. Judged by sums."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.power_saving import Needed
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.quorum import votes_of

RESOURCES = ("memory", "cpu")


@dataclass(frozen=True, slots=True)
class Demand:
    """What all workloads together use, by resource."""

    totals: Mapping[str, float]
    noise: Mapping[str, float] = field(default_factory=dict)  # its standard deviation, as a share of it

    def with_headroom(self, resource: str, hosts: int) -> float:
        """One standard deviation of a host's load, which swings more than the total as it has fewer parts."""
        return self.totals.get(resource, 0) * (1 + self.noise.get(resource, 0) * math.sqrt(hosts))


@dataclass(frozen=True, slots=True, kw_only=True)
class Bar:
    """What the hosts that are on must meet."""

    load: float  # percent that they may reach
    after_failure: float = 100  # the same for memory, once `failover` of them have failed
    failover: int = 0
    min_hosts: int = 1


def shortfall(snapshot: Snapshot, hosts: Collection[str], demand: Demand, bar: Bar) -> Cause | None:
    """Why these hosts are not enough. Any that are off now are taken to be woken."""
    return next(_shortfalls(snapshot, hosts, demand, bar), None)


def mean_load(nodes: Collection[Node], resource: str, total: float) -> float:
    """Percent. A resource that none of them has is no concern."""
    capacity = sum(node.capacity.get(resource, 0) for node in nodes)
    overhead = sum(node.known_overhead("used", resource) for node in nodes)
    return 100 * (total + overhead) / capacity if capacity else 0


def highest_load(nodes: Collection[Node], demand: Demand) -> tuple[str, float]:
    """The resource that is shortest on these hosts, and its percentage with headroom."""
    loads = {name: mean_load(nodes, name, demand.with_headroom(name, len(nodes))) for name in RESOURCES}
    resource = max(loads, key=loads.__getitem__)
    return resource, round(loads[resource], 1)


def bearable(nodes: Collection[Node], expected: Demand, now: Demand, line: float) -> Demand:
    """Moves cannot prepare for more than the hosts hold, and planning for that would find none that fit."""
    totals = {}
    for name in RESOURCES:
        room = sum(
            node.capacity.get(name, 0) * line / 100 - node.known_overhead("used", name) for node in nodes
        )
        totals[name] = max(min(expected.with_headroom(name, len(nodes)), room), now.totals.get(name, 0))
    return Demand(totals)


def with_awake(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    """The cluster once these hosts, which may be asleep or just waking, are in service."""
    woken = {node.name for node in snapshot.nodes if node.state != "online" and node.name in names}
    nodes = (replace(one, state="online", reason="") if one.name in woken else one for one in snapshot.nodes)
    quorums = snapshot.quorums and tuple(
        replace(one, down=tuple(name for name in one.down if name not in woken)) for one in snapshot.quorums
    )
    return replace(snapshot, nodes=tuple(nodes), quorums=quorums)


def _shortfalls(snapshot: Snapshot, hosts: Collection[str], demand: Demand, bar: Bar) -> Iterator[Cause]:
    nodes = [snapshot.node_by_name[name] for name in hosts]
    going = [node.name for node in snapshot.nodes if node.state == "online" and node.name not in hosts]
    for votes in votes_of(with_awake(snapshot, hosts)):
        staying = sorted((name for name in votes.up if name not in going), key=lambda name: -votes.up[name])
        tally = votes.without([*going, *staying[: bar.failover]])
        if tally.left < tally.needed:
            yield Cause(
                Needed.FOR_QUORUM, needed=tally.needed, total=tally.total, failover=bar.failover or None
            )
    if len(nodes) < bar.min_hosts:
        yield Cause(Needed.FOR_MIN_HOSTS, hosts=bar.min_hosts)
    resource, load = highest_load(nodes, demand)
    if load > bar.load:
        yield Cause(Needed.FOR_LOAD, resource=resource, hosts=len(nodes), load=load, line=bar.load)
    survivors = sorted(nodes, key=lambda node: -node.capacity.get("memory", 0))[bar.failover :]
    memory = mean_load(survivors, "memory", demand.totals.get("memory", 0))
    if bar.failover and (not survivors or memory > bar.after_failure):
        yield Cause(Needed.FOR_FAILOVER, hosts=len(nodes), failover=bar.failover)
