"""Lets the planner work on expected use, while limits go on applying to what is used now."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads
from trimtab.model.resources import DerivedResource
from trimtab.model.snapshot import Snapshot

T = TypeVar("T")


def cautious_forecast(
    present: Snapshot, expected: Snapshot, resources: Collection[str], above: float
) -> Snapshot:
    """`expected`, except on nodes that are fuller than that now, and fuller than `above` percent."""
    if expected is present:
        return present
    kept: dict[str, list[str]] = {}
    for resource in resources:
        later = compared_loads(expected, "used", resource)
        for name, load in compared_loads(present, "used", resource).items():
            if load > max(later[name], above):
                kept.setdefault(name, []).append(resource)
    workloads = (
        replace(later, used={**later.used, **{name: now.used.get(name, 0) for name in kept[now.node]}})
        if now.node in kept
        else later
        for now, later in zip(present.workloads, expected.workloads, strict=True)
    )
    return replace(expected, workloads=tuple(workloads))


def with_expected_use(present: Snapshot, expected: Snapshot, goal: Goal) -> tuple[Snapshot, Goal]:
    """Expected use becomes resources of their own, which reasons then name, and the goal balances those."""
    if expected is present:
        return present, goal
    names = {resource: DerivedResource("expected", resource) for resource in goal.balance}
    return with_copies(present, expected, names), replace(goal, balance=tuple(names.values()))


def with_copies(snapshot: Snapshot, source: Snapshot, names: Mapping[str, str]) -> Snapshot:
    """Adds some resources of `source`, a snapshot of the same workloads, under other names."""

    def copied(amounts: Mapping[str, T]) -> dict[str, T]:
        return {new: amounts[old] for old, new in names.items() if old in amounts}

    nodes = (
        replace(
            node,
            capacity={**node.capacity, **copied(node.capacity)},
            overhead={**node.overhead, **copied(node.overhead)},
        )
        for node in snapshot.nodes
    )
    workloads = (
        # Where use is unknown, what is assigned stands in for it.
        replace(
            one, used={**one.used, **copied(other.used)}, assigned={**one.assigned, **copied(one.assigned)}
        )
        for one, other in zip(snapshot.workloads, source.workloads, strict=True)
    )
    return replace(snapshot, nodes=tuple(nodes), workloads=tuple(workloads))
