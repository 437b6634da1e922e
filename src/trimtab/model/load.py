"""How full nodes are. Always derived from a snapshot, never stored."""

from collections.abc import Mapping

from trimtab.model.snapshot import Mode, Snapshot


def totals(snapshot: Snapshot, mode: Mode, resource: str) -> dict[str, float | None]:
    """Each node's sum of one resource; None where any part of it is unknown."""
    sums = {node.name: node.overhead.get(resource, 0.0) if mode == "used" else 0.0 for node in snapshot.nodes}
    for workload in snapshot.workloads:
        so_far, amount = sums[workload.node], workload.amounts(mode).get(resource, 0.0)
        sums[workload.node] = None if so_far is None or amount is None else so_far + amount
    return sums


def loads(snapshot: Snapshot, mode: Mode, resource: str) -> dict[str, float | None]:
    """Percent of capacity, for each node that has the resource."""
    sums = totals(snapshot, mode, resource)
    return {
        node.name: None if (total := sums[node.name]) is None else 100 * total / node.capacity[resource]
        for node in snapshot.nodes
        if node.capacity.get(resource)
    }


def unmeasured_nodes(snapshot: Snapshot) -> set[str]:
    """Nodes with an unknown amount. They take no arrivals and are left out of spread."""
    names = {node.name for node in snapshot.nodes if None in node.overhead.values()}
    return names | {
        workload.node
        for workload in snapshot.workloads
        if None in workload.used.values() or None in workload.assigned.values()
    }


def compared_loads(snapshot: Snapshot, mode: Mode, resource: str) -> dict[str, float]:
    """The loads that count towards spread."""
    unmeasured = unmeasured_nodes(snapshot)
    return {
        name: load
        for name, load in loads(snapshot, mode, resource).items()
        if load is not None and snapshot.node_by_name[name].state == "online" and name not in unmeasured
    }


def spread(compared: Mapping[str, float]) -> float:
    """Points between the highest and the lowest load."""
    return max(compared.values(), default=0.0) - min(compared.values(), default=0.0)
