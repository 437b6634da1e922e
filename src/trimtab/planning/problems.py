"""What is wrong with a cluster as it stands, measured against a goal."""

from collections.abc import Iterator

from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads, spread
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.model.wording import amount_text, listed, number_text
from trimtab.planning.placement import Placement, Shortage
from trimtab.planning.rules import breach, members_by_domain, unmet_pin

SPREAD_SLACK = 1e-7  # points


def open_problems(snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
    """Most urgent first. Each reason states the problem; the planner adds why it stays."""
    return list(problems_of(Placement(snapshot), goal))


def problems_of(placement: Placement, goal: Goal) -> Iterator[Unresolved]:
    """`placement` must be that of its snapshot, with no move finished since."""
    snapshot = placement.snapshot
    for node in snapshot.nodes:
        if node.state == "maintenance":
            reason = f"it is on {node.name}, which is in maintenance"
            for workload in placement.residents(node.name):
                yield Unresolved(workload=workload.id, node=node.name, reason=reason, purpose="drain")
    for node in snapshot.nodes:
        if node.state in ("online", "cordoned"):
            for overrun in placement.overruns(node.name):
                yield Unresolved(node=node.name, reason=overrun_text(node.name, overrun), purpose="relieve")
    for rule in snapshot.rules:
        if breach(snapshot, rule, placement.node_of):
            yield Unresolved(rule=rule.name, reason=breach_text(placement, rule), purpose="repair")
    yield from (
        Unresolved(workload=workload.id, node=workload.node, reason=text, purpose="repair")
        for workload in snapshot.workloads
        if (workload.pins or workload.allowed_nodes is not None)
        and (text := _misplacement(snapshot, workload))
    )
    for resource in goal.balance:
        if text := imbalance_text(snapshot, goal, resource):
            yield Unresolved(reason=text, purpose="balance")


def overrun_text(node: str, overrun: Shortage) -> str:
    amount = amount_text(overrun.resource, overrun.amount)
    return f"{node} is {amount} over its limit of {overrun.mode} {overrun.resource}"


def breach_text(placement: Placement, rule: Rule) -> str:
    snapshot = placement.snapshot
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


def _misplacement(snapshot: Snapshot, workload: Workload) -> str | None:
    if snapshot.node_by_name[workload.node].state == "maintenance":
        return None
    if pin := unmet_pin(snapshot, workload, workload.node, strict=True):
        return f"it does not belong on {workload.node}: {pin.reason}"
    if pin := unmet_pin(snapshot, workload, workload.node, strict=False):
        return f"{workload.node} is not one of its preferred nodes: {pin.reason}"
    return None
