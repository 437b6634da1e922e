"""The cluster inside the guests, and that of the disks, each as if it were all that the daemon watched."""

from dataclasses import replace
from typing import Literal

from trimtab.daemon.status import Status
from trimtab.model.snapshot import Snapshot

Layer = Literal["workloads", "inner", "storage"]


def layer_of(status: Status, seen: Snapshot, layer: Layer) -> tuple[Status, Snapshot] | None:
    """Disks are read only for a cycle, so they are as its plan saw them."""
    if layer == "workloads":
        return status, seen
    pending = status.pending_plans.get(layer)
    snapshot = seen.inner if layer == "inner" else pending.draft.snapshot if pending else None
    if snapshot is None:
        return None
    goal = pending.draft.goal if pending else replace(status.goal, balance=(), drain=())
    return replace(status, goal=goal, mode=goal.mode), snapshot
