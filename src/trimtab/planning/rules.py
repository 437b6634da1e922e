"""What rules, pins and a workload's own state permit. Every part of the planner asks here."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from trimtab.model.snapshot import Mode, Node, Pin, Rule, Snapshot, Workload
from trimtab.model.wording import amount_text, listed, number_text
from trimtab.planning.relations import Relation

Dimension = tuple[Mode, str]

ONLY_DRAINS = "a drain moves only what it needs to"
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
        reason = f"it is pinned to {listed(nodes, 'or')}" if nodes else "it is allowed on no node"
        yield Pin(nodes=nodes, reason=reason)


def unmet_pin(snapshot: Snapshot, workload: Workload, node: str, *, strict: bool) -> Pin | None:
    pins = (pin for pin in pins_of(workload) if pin.strict == strict)
    return next((pin for pin in pins if node not in snapshot.nodes_of(pin)), None)


def why_fixed(workload: Workload, source: Node) -> str | None:
    """Why it may not leave the node at all."""
    if workload.moving_to is not None:
        return f"it is already moving to {workload.moving_to}"
    if source.state == "offline":
        return state_text(source)
    if not workload.movable:
        return workload.reason or "it is marked as not movable"
    if source.state == "maintenance":
        return None
    if workload.drain_only:
        return workload.reason or "only a drain moves it"
    if None in workload.used.values() or None in workload.assigned.values():
        return "its use is unknown, so only a drain moves it"
    return None


def is_drained(snapshot: Snapshot, workload: Workload) -> bool:
    return snapshot.node_by_name[workload.node].state == "maintenance"


def demand(workload: Workload, mode: Mode, resource: str) -> float | None:
    """The room it needs. Where its use is unknown, that is all that it was assigned."""
    amount = workload.amounts(mode).get(resource, 0.0)
    return workload.assigned.get(resource) if amount is None else amount


def state_text(node: Node) -> str:
    state = "in maintenance" if node.state == "maintenance" else node.state
    return f"{node.name} is {state}" + (f" ({node.reason})" if node.reason else "")


def share_text(node: Node, resource: str, amount: float) -> str:
    capacity = node.capacity.get(resource)
    return f"{number_text(100 * amount / capacity)}%" if capacity else amount_text(resource, amount)


def relax_hint(restriction: Rule | Pin) -> str:
    can_bend = restriction.relaxable if isinstance(restriction, Rule) else bool(restriction.name)
    return f" (--relax {restriction.name} would let it bend)" if can_bend and restriction.strict else ""
