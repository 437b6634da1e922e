"""What rules, pins and a workload's own state permit. Every part of the planner asks here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from trimtab.model.cause import Cause, Named, Reason, Remedy
from trimtab.model.kinds.placement import Barred, Held, NodeIs
from trimtab.model.snapshot import Mode, Node, Pin, Rule, Snapshot, Workload
from trimtab.planning.relations import Relation

Dimension = tuple[Mode, str]

MOST_NODES = 5  # in a cause that many workloads may have, or a plan would grow as nodes times workloads
SLACK = 1 + 1e-10  # sums of floats differ with their order


def limited_dimensions(snapshot: Snapshot) -> list[Dimension]:
    limited = ((mode, name) for node in snapshot.nodes for mode in node.limits for name in node.limits[mode])
    return list(dict.fromkeys(limited))


def members_by_domain(snapshot: Snapshot, rule: Rule, node_of: Callable[[str], str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for member in rule.workloads:
        found[snapshot.node_by_name[node_of(member)].domain(rule.topology)].append(member)
    return found


def breach(snapshot: Snapshot, rule: Rule, node_of: Callable[[str], str]) -> int:
    """How badly a rule is broken; 0 if it holds."""
    if not rule.is_plain:
        return Relation(snapshot, rule, node_of).breach()
    counts = [len(members) for members in members_by_domain(snapshot, rule, node_of).values()]
    if rule.kind == "together":
        return max(len(counts) - 1, 0)
    surpluses = [max(count - rule.max_per_domain, 0) for count in counts]
    # Counting pairs makes an even spread the best state of a group that is too large to be apart.
    return sum(surpluses) if rule.strict else sum(surplus * (surplus + 1) // 2 for surplus in surpluses)


def pins_of(workload: Workload) -> Iterator[Pin]:
    """Its pins, then `allowed_nodes` as a pin that knows no better reason."""
    yield from workload.pins
    if workload.allowed_nodes is not None:
        nodes = workload.allowed_nodes
        reason = (
            Cause(Barred.PINNED, nodes=nodes[:MOST_NODES], nodes_count=len(nodes))
            if nodes
            else Cause(Barred.ALLOWED_NOWHERE)
        )
        yield Pin(nodes=nodes, reason=reason)


def unmet_pin(snapshot: Snapshot, workload: Workload, node: str, *, strict: bool) -> Pin | None:
    pins = (pin for pin in pins_of(workload) if pin.strict == strict)
    return next((pin for pin in pins if node not in snapshot.nodes_of(pin)), None)


def why_fixed(workload: Workload, source: Node) -> Reason | None:
    """Why it may not leave the node at all."""
    if workload.moving_to is not None:
        return Cause(Held.ALREADY_MOVING, target=workload.moving_to)
    if source.state == "offline":
        return state_of(source)
    if not workload.movable:
        return workload.reason or Cause(Held.NOT_MOVABLE)
    if source.state == "maintenance":
        return None
    if workload.drain_only:
        return workload.reason or Cause(Held.DRAIN_ONLY)
    if None in workload.used.values() or None in workload.assigned.values():
        return Cause(Held.USE_UNKNOWN)
    return None


def why_held(snapshot: Snapshot, workload: Workload) -> Reason | None:
    """Why the planner does not consider moving it."""
    source = snapshot.node_by_name[workload.node]
    unmeasured = source.name in snapshot.unmeasured and source.state != "maintenance"
    return why_fixed(workload, source) or (
        Cause(NodeIs.LOAD_UNKNOWN, nodes=[source.name]) if unmeasured else None
    )


def is_drained(snapshot: Snapshot, workload: Workload) -> bool:
    return snapshot.node_by_name[workload.node].state == "maintenance"


def demand(workload: Workload, mode: Mode, resource: str) -> float | None:
    """The room it needs. Where its use is unknown, that is all that it was assigned."""
    amount = workload.amounts(mode).get(resource, 0.0)
    return workload.assigned.get(resource) if amount is None else amount


def state_of(node: Node) -> Cause:
    if node.state == "maintenance":
        return Cause(NodeIs.IN_MAINTENANCE, node.reason, node=node.name)
    return Cause(NodeIs.NODE_STATE, node.reason, node=node.name, state=node.state)


def percent_of(node: Node, resource: str, amount: float) -> float | None:
    capacity = node.capacity.get(resource)
    return round(100 * amount / capacity, 2) if capacity else None


def named(snapshot: Snapshot, keys: Iterable[str]) -> list[Named]:
    return [snapshot.workload_by_id[key].named for key in keys]


def relaxation(constraint: Rule | Pin) -> list[Remedy]:
    """The remedy that makes a hard constraint soft, if there is one."""
    may_relax = constraint.relaxable if isinstance(constraint, Rule) else bool(constraint.name)
    return [Remedy("search.relax", constraint.name)] if may_relax and constraint.strict else []
