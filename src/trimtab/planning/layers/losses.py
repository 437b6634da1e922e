"""What the inner cluster would lose with each host, and what the hosts gain without each inner node."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads, spread
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.planning.quorum import quorums_of, votes_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    """What the inner cluster would lose with one host."""

    nodes: tuple[str, ...]  # of the inner cluster
    quorum: bool  # too few voters would be left
    services: tuple[str, ...]  # that have several replicas, all of them here
    lone_replicas: tuple[str, ...]


def guests_by_node(hosts: Snapshot, inner: Snapshot) -> dict[str, Workload]:
    """For the nodes that are matched."""
    known = hosts.workload_by_id
    return {
        node.name: known[node.machine.guest]
        for node in inner.nodes
        if node.machine and node.machine.guest and node.machine.guest in known
    }


def nodes_up(hosts: Snapshot, inner: Snapshot) -> set[str]:
    """A node passes for ready for a while after its guest has stopped."""
    stopped = {name for name, guest in guests_by_node(hosts, inner).items() if not guest.running}
    return {node.name for node in inner.nodes if not node.machine or node.machine.ready} - stopped


def services(hosts: Snapshot, inner: Snapshot) -> Mapping[str, list[Workload]]:
    """By owner, the replicas on nodes that are up."""
    found, up = defaultdict(list), nodes_up(hosts, inner)
    for workload in inner.workloads:
        if workload.owner and not workload.finite and workload.node in up:
            found[workload.owner].append(workload)
    return dict(sorted(found.items()))


def with_role(inner: Snapshot, role: str) -> list[Node]:
    return [node for node in inner.nodes if node.machine and role in node.machine.roles]


def as_it_runs(hosts: Snapshot, inner: Snapshot, stopped: Collection[str] = ()) -> Snapshot:
    """The inner cluster, with those nodes counted as down whose guests are, and these `stopped` ones."""
    down = {*stopped, *(inner.node_by_name.keys() - nodes_up(hosts, inner))}
    quorums = (replace(each, down=tuple(down.union(each.down))) for each in quorums_of(inner))
    daemon_sets = (replace(each, down=tuple(down.union(each.down))) for each in inner.daemon_sets or ())
    return replace(inner, quorums=tuple(quorums), daemon_sets=tuple(daemon_sets))


def losses(hosts: Snapshot, inner: Snapshot) -> dict[str, Loss]:
    """By host. A node whose host is not known is lost with none."""
    host_of = {name: guest.node for name, guest in guests_by_node(hosts, inner).items()}
    whole: dict[tuple[str | None, bool], list[str]] = defaultdict(list)
    for owner, replicas in services(hosts, inner).items():
        if len(places := {host_of.get(replica.node) for replica in replicas}) == 1:
            whole[places.pop(), len(replicas) > 1].append(owner)
    found, quorums = {}, votes_of(as_it_runs(hosts, inner))
    for host in hosts.node_by_name:
        nodes = tuple(name for name, place in host_of.items() if place == host)
        found[host] = Loss(
            nodes=nodes,
            quorum=any(votes.is_lost_with(nodes) for votes in quorums),
            services=tuple(whole[host, True]),
            lone_replicas=tuple(whole[host, False]),
        )
    return found


def relief_by_node(hosts: Snapshot, goal: Goal) -> dict[str, float]:
    """Ranks from 0 to below 1, the most helpful highest. Whole points count, so that cost decides a near tie.

    First come those on a host that must be emptied, then those that leave the least spread, then those on
    the fullest host.
    """
    if hosts.inner is None:
        return {}
    loads = {name: compared_loads(hosts, goal.mode, name) for name in goal.balance or ("memory",)}

    def gain(guest: Workload | None) -> tuple[bool, int, int]:
        spreads, fullest = [], 0.0
        for resource, by_host in loads.items():
            if guest and guest.node in by_host:
                size = hosts.node_by_name[guest.node].capacity[resource]
                freed = 100 * (guest.amounts(goal.mode).get(resource) or 0) / size
                fullest = max(fullest, by_host[guest.node])
                by_host = {**by_host, guest.node: by_host[guest.node] - freed}
            spreads.append(spread(by_host))
        must_go = guest is not None and hosts.node_by_name[guest.node].state == "maintenance"
        return must_go, -round(max(spreads)), round(fullest)

    guests = guests_by_node(hosts, hosts.inner)
    gains = {node: gain(guests.get(node)) for node in hosts.inner.node_by_name}
    ranks = {value: rank for rank, value in enumerate(sorted(set(gains.values())))}
    return {node: ranks[value] / len(ranks) for node, value in gains.items()}
