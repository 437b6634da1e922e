"""What is wrong with a cluster as it stands, measured against a goal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from trimtab.model.goal import Goal
from trimtab.model.load import SPREAD_SLACK, compared_loads, spread
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Node, Pin, Rule, Snapshot, Workload
from trimtab.model.wording import amount_text, listed, number_text
from trimtab.planning.objectives.threshold import gated
from trimtab.planning.placement import Placement, Shortage
from trimtab.planning.relations import Relation
from trimtab.planning.rules import breach, members_by_domain, unmet_pin, why_fixed
from trimtab.planning.stalls import NodePressure

FAILED = "it is assumed to have failed"  # the reason of a node that a what-if has failed


@dataclass(frozen=True, slots=True)
class Finding:
    entry: Unresolved
    subject: Node | Shortage | Rule | Pin | str  # to be emptied, relieved, repaired, met or levelled


def open_problems(snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
    """Most urgent first. Each reason states the problem; the planner adds why it stays."""
    goal = gated(snapshot, goal)
    by_load = replace(goal, balance=()) if goal.pressure else goal
    found = [finding.entry for finding in findings(Placement(snapshot), by_load)]
    return [*found, *NodePressure(snapshot, goal).problems()] if goal.pressure else found


def on_closed_node_text(node: str, *, failed: bool = False) -> str:
    return f"it is on {node}, which {'has failed' if failed else 'is in maintenance'}"


def findings(placement: Placement, goal: Goal) -> Iterator[Finding]:
    """`placement` must be that of its snapshot, with no move finished since."""
    snapshot = placement.snapshot
    for node in snapshot.nodes:
        if node.state == "maintenance":
            reason = on_closed_node_text(node.name, failed=has_failed(node))
            for workload in placement.residents(node.name):
                entry = Unresolved(workload=workload.id, node=node.name, reason=reason, purpose="drain")
                yield Finding(entry, node)
    for node in snapshot.nodes:
        for overrun in placement.overruns(node.name) if node.state in ("online", "cordoned") else ():
            reason = overrun_text(node.name, overrun)
            yield Finding(Unresolved(node=node.name, reason=reason, purpose="relieve"), overrun)
    for rule in snapshot.rules:
        if breach(snapshot, rule, placement.node_of):
            reason = breach_text(placement, rule)
            yield Finding(Unresolved(rule=rule.name, reason=reason, purpose="repair"), rule)
    for workload in snapshot.workloads:
        if workload.pins or workload.allowed_nodes is not None:
            yield from _misplacement(snapshot, workload)
    for resource in goal.balance:
        if text := imbalance_text(snapshot, goal, resource):
            yield Finding(Unresolved(reason=text, purpose="balance"), resource)


def has_failed(node: Node) -> bool:
    return node.reason == FAILED


def assumed_restarts(workloads: Iterable[Workload]) -> Iterator[str]:
    """A warning, if a failure would restart any of these that may not be moved."""
    if labels := [each.label for each in workloads if each.running and not (each.movable or each.node_bound)]:
        yield f"{listed(labels, most=3)} may not be moved, yet a restart elsewhere is taken to work"


def why_held(snapshot: Snapshot, workload: Workload) -> str | None:
    """Why the planner does not consider moving it."""
    source = snapshot.node_by_name[workload.node]
    unmeasured = source.name in snapshot.unmeasured and source.state != "maintenance"
    return why_fixed(workload, source) or (f"the load on {source.name} is unknown" if unmeasured else None)


def overrun_text(node: str, overrun: Shortage) -> str:
    amount = amount_text(overrun.resource, overrun.amount)
    return f"{node} is {amount} over its limit of {overrun.mode} {overrun.resource}"


def breach_text(placement: Placement, rule: Rule) -> str:
    snapshot = placement.snapshot
    if not rule.is_plain:
        return f"rule {rule.name} is broken: {Relation(snapshot, rule, placement.node_of).breach_text()}"
    domains = members_by_domain(snapshot, rule, placement.node_of)
    if rule.kind == "together":
        return f"rule {rule.name} is broken: its members are split over {listed(domains)}"
    crowds = (
        f"{listed(snapshot.workload_by_id[member].label for member in members)} share {domain}"
        for domain, members in domains.items()
        if len(members) > rule.max_per_domain
    )
    return f"rule {rule.name} is broken: {listed(crowds, most=3)}"


def imbalance_text(snapshot: Snapshot, goal: Goal, resource: str) -> str | None:
    loads = compared_loads(snapshot, goal.mode, resource)
    if spread(loads) <= goal.tolerance + SPREAD_SLACK:
        return None
    high, low = max(loads, key=loads.__getitem__), min(loads, key=loads.__getitem__)
    return (
        f"{resource} spread is {number_text(spread(loads), 2)} points ({high} {loads[high]:.0f}%, "
        f"{low} {loads[low]:.0f}%), above the tolerance of {number_text(goal.tolerance, 2)}"
    )


def _misplacement(snapshot: Snapshot, workload: Workload) -> Iterator[Finding]:
    node = workload.node
    if snapshot.node_by_name[node].state == "maintenance":
        return
    if pin := unmet_pin(snapshot, workload, node, strict=True):
        reason = f"it does not belong on {node}: {pin.reason}"
    elif pin := unmet_pin(snapshot, workload, node, strict=False):
        reason = f"{node} is not one of its preferred nodes: {pin.reason}"
    else:
        return
    yield Finding(Unresolved(workload=workload.id, node=node, reason=reason, purpose="repair"), pin)
