"""What the inner cluster would lose with each host."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.planning.quorum import quorums_of, votes_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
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
