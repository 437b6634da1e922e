"""How much the hosts gain if a node of the inner cluster is removed, with its guest."""

from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads, spread
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.layers.losses import guests_by_node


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
