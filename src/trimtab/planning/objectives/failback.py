"""Brings workloads back after a drain: only those asked for, and only as far as that is safe."""

from collections.abc import Iterator

from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ordering import Schedule, order
from trimtab.planning.placement import Placement


def way_back(snapshot: Snapshot, goal: Goal) -> Schedule:
    wanted = {key: node for key, node in goal.bring_back.items() if key in snapshot.workload_by_id}
    return order(snapshot, wanted, detours=False)


def still_away(after: Snapshot, goal: Goal) -> Iterator[Unresolved]:
    placement = Placement(after)
    for key, node in goal.bring_back.items():
        if key in after.workload_by_id and placement.node_of(key) != node:
            refusal = placement.group_refusal({key: node})
            cause = refusal.reason if refusal else "the budget is spent"
            yield Unresolved(workload=key, node=node, reason=f"it cannot return: {cause}", purpose="return")
