"""Passive rules and pins call for no move. They bind optional moves, and yield to those that must be made."""

from dataclasses import replace

from trimtab.model.load import totals
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.rules.capacity import SLACK
from trimtab.planning.rules.kinds import constraint_of
from trimtab.planning.rules.node_affinity import unmet_pin


def must_move(snapshot: Snapshot) -> set[str]:
    """The workloads that a drain, a limit, or a hard rule or pin may drive off their node."""
    pressed = {
        node.name
        for node in snapshot.nodes
        if node.state == "maintenance"
        or any(
            (totals(snapshot, mode, resource)[node.name] or 0) > limit * SLACK
            for mode, limits in node.limits.items()
            for resource, limit in limits.items()
        )
    }
    hard = (constraint_of(snapshot, rule) for rule in snapshot.rules if rule.strict and not rule.passive)
    return {
        one.id
        for one in snapshot.workloads
        if one.node in pressed or unmet_pin(snapshot, one, one.node, strict=True)
    }.union(*(each.rule.members for each in hard if each.breach(each.home)))


def binding_drains(snapshot: Snapshot) -> Snapshot:
    """For a drain that only saves, which is as optional as balancing."""

    def bound(workload: Workload) -> Workload:
        if not any(pin.passive for pin in workload.pins):
            return workload
        return replace(
            workload, pins=tuple(replace(pin, strict=True) if pin.passive else pin for pin in workload.pins)
        )

    rules = tuple(replace(rule, strict=True) if rule.passive else rule for rule in snapshot.rules)
    return replace(snapshot, rules=rules, workloads=tuple(map(bound, snapshot.workloads)))


def without_yielding(snapshot: Snapshot) -> Snapshot | None:
    """Without the passive rules and pins that yield to a drain. None if it has none."""
    rules = tuple(rule for rule in snapshot.rules if rule.strict or not rule.passive)
    workloads = tuple(
        replace(one, pins=tuple(pin for pin in one.pins if pin.strict or not pin.passive))
        if one.pins
        else one
        for one in snapshot.workloads
    )
    is_same = (rules, workloads) == (snapshot.rules, snapshot.workloads)
    return None if is_same else replace(snapshot, rules=rules, workloads=workloads)
