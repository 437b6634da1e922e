"""Finds the drains, limits, constraints and spreads that a placement leaves unmet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Wrong
from trimtab.model.load import compared_loads, spread
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Node, Pin, Rule, Snapshot, Workload
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import Shortage, over_limit
from trimtab.planning.rules.kinds import breach, constraint_of
from trimtab.planning.rules.mobility import why_leaving
from trimtab.planning.rules.node_affinity import misplacement, unmet_pin
from trimtab.planning.user_rules.reserved import uneven_sets


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem, with the thing that it is about."""

    entry: Unresolved
    subject: Node | Shortage | Rule | Pin | str  # to be emptied, relieved, repaired, met or balanced


def findings(placement: Placement, goal: Goal) -> Iterator[Finding]:
    """`placement` must be that of its snapshot, with no move finished since."""
    snapshot = placement.snapshot
    for node in snapshot.nodes:
        if node.state == "maintenance":
            reason = why_leaving(node)
            for workload in placement.residents(node.name):
                entry = Unresolved(workload=workload.id, node=node.name, reason=reason, purpose="drain")
                yield Finding(entry, node)
    for node in snapshot.nodes:
        for overrun in placement.overruns(node.name) if node.state in ("online", "cordoned") else ():
            reason = over_limit(node.name, overrun)
            yield Finding(Unresolved(node=node.name, reason=reason, purpose="relieve"), overrun)
    for rule in snapshot.rules:
        if not rule.passive and breach(snapshot, rule, placement.node_of):
            reason = violation(placement, rule)
            yield Finding(Unresolved(rule=rule.name, reason=reason, purpose="repair"), rule)
    for workload in snapshot.workloads:
        if workload.pins or workload.allowed_nodes is not None:
            yield from _pin_findings(snapshot, workload)
    for resource in goal.balance:
        if uneven := imbalance(snapshot, goal, resource):
            yield Finding(Unresolved(reason=uneven, purpose="balance"), resource)


def without_heaps(entries: Sequence[Unresolved], snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
    """Nobody has asked for the rules that part heaped replicas, so a drain does not list them as violated."""
    heaps = {rule.name for rule in snapshot.rules if rule.inferred == "owner"} if goal.only_drains else ()
    return [one for one in entries if one.rule not in heaps]


def violation(placement: Placement, rule: Rule) -> Cause:
    how = constraint_of(placement.snapshot, rule).violation(placement.node_of)
    return Cause(Wrong.RULE_VIOLATED, how, rule=rule.name)


def imbalance(snapshot: Snapshot, goal: Goal, resource: str) -> Cause | None:
    loads = compared_loads(snapshot, goal.mode, resource)
    if not uneven_sets(snapshot, goal, resource):
        return None
    high, low = max(loads, key=loads.__getitem__), min(loads, key=loads.__getitem__)
    return Cause(
        Wrong.IMBALANCE,
        resource=resource,
        spread=round(spread(loads), 6),
        tolerance=goal.tolerance,
        fullest=high,
        highest=round(loads[high], 2),
        emptiest=low,
        lowest=round(loads[low], 2),
    )


def _pin_findings(snapshot: Snapshot, workload: Workload) -> Iterator[Finding]:
    node = workload.node
    if snapshot.node_by_name[node].state == "maintenance":
        return
    if pin := unmet_pin(snapshot, workload, node, strict=True) or unmet_pin(
        snapshot, workload, node, strict=False
    ):
        entry = Unresolved(workload=workload.id, node=node, reason=misplacement(pin, node), purpose="repair")
        yield Finding(entry, pin)
