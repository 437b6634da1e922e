"""How full nodes are. Always derived from a snapshot, never stored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from trimtab.model.snapshot import Mode, Snapshot

SPREAD_SLACK = 1e-7  # points, for rounding


def totals(snapshot: Snapshot, mode: Mode, resource: str) -> Mapping[str, float | None]:
    """Each node's sum of one resource; None where any part of it is unknown."""
    if (mode, resource) not in snapshot.known_totals:
        sums = {
            node.name: node.overhead.get(resource, 0.0) if mode == "used" else 0.0 for node in snapshot.nodes
        }
        for workload in snapshot.workloads:
            so_far, amount = sums[workload.node], workload.amounts(mode).get(resource, 0.0)
            sums[workload.node] = None if so_far is None or amount is None else so_far + amount
        snapshot.known_totals[mode, resource] = sums
    return snapshot.known_totals[mode, resource]


def loads(snapshot: Snapshot, mode: Mode, resource: str) -> dict[str, float | None]:
    """Percent of capacity, for each node that has the resource."""
    sums = totals(snapshot, mode, resource)
    return {
        node.name: None if (total := sums[node.name]) is None else 100 * total / node.capacity[resource]
        for node in snapshot.nodes
        if node.capacity.get(resource)
    }


def unmeasured_nodes(snapshot: Snapshot, mode: Mode) -> list[str]:
    """The online ones that spread leaves out, also where a drain goes by estimates."""
    return [
        node.name
        for node in snapshot.nodes
        if node.state == "online"
        if (node.name in snapshot.unmeasured if node.estimate is None else mode == "used")
    ]


def compared_loads(snapshot: Snapshot, mode: Mode, resource: str) -> dict[str, float]:
    """The loads that count towards spread."""
    left_out = {*unmeasured_nodes(snapshot, mode), *(node.name for node in snapshot.nodes if node.avoided)}
    return {
        name: load
        for name, load in loads(snapshot, mode, resource).items()
        if load is not None and snapshot.node_by_name[name].state == "online" and name not in left_out
    }


def known_spread(snapshot: Snapshot, mode: Mode, resource: str) -> float | None:
    """None where a lack of measurements leaves no two nodes to compare."""
    compared = compared_loads(snapshot, mode, resource)
    return None if len(compared) < 2 and unmeasured_nodes(snapshot, mode) else spread(compared)


def spreads(snapshot: Snapshot, mode: Mode, resources: Iterable[str]) -> dict[str, float]:
    """Without those that are unknown."""
    found = {name: known_spread(snapshot, mode, name) for name in resources}
    return {name: round(points, 6) for name, points in found.items() if points is not None}


def spread(compared: Mapping[str, float]) -> float:
    """Points between the highest and the lowest load."""
    return max(compared.values(), default=0.0) - min(compared.values(), default=0.0)


def emptying_costs(snapshot: Snapshot) -> Mapping[str, float]:
    """By node, with 0 for any other name. No plan empties it for less."""
    costs: dict[str, float] = defaultdict(float)
    for workload in snapshot.workloads:
        costs[workload.node] += workload.cost
    return costs
