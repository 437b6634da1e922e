"""What is wrong with a cluster or with the daemon. docs/problems.md lists the kinds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from trimtab.model.cause import Cause, Named, Reason, is_kind
from trimtab.model.kinds.kubernetes import NoEviction
from trimtab.model.kinds.platforms import Marked
from trimtab.model.kinds.proxmox import StorageIs
from trimtab.model.snapshot import Node

Severity = Literal["critical", "warning", "info"]  # what is only "info" is shown, and wakes nobody
ProblemKind = Literal[  # among those of one severity, in the order in which they are told
    "daemon",
    "node-down",
    "power",
    "ceph",
    "overload",
    "move-stuck",
    "move-failed",
    "brake",
    "roll-stopped",
    "drain-stuck",
    "ha-maintenance",
    "noout",
    "rule-broken",
    "failover",
    "metrics-missing",
    "scaling-fails",
    "scaling-held",
    "approval",
    "draining",
    "imbalance",
]
Layer = Literal["workloads", "inner", "storage", "scaling"]
# A node's state as a person means it. The state "offline" also covers nodes that work.
Condition = Literal["online", "maintenance", "cordoned", "sleeping", "left-alone", "down"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    """One thing that is wrong. Its key stays the same while it lasts, whatever else changes."""

    key: str
    kind: ProblemKind
    severity: Severity
    layer: Layer = "workloads"
    nodes: tuple[str, ...] = ()
    workloads: tuple[Named, ...] = ()
    since: float | None = None  # seconds since the epoch, if known
    reason: Reason  # the trouble, and then its cause
    next_step: Reason = ""

    @property
    def is_trouble(self) -> bool:
        return self.severity != "info"

    @property
    def told(self) -> Reason:
        """The trouble, its cause and the next step."""
        return Cause.all(self.reason, self.next_step)


def worst_first(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    severities, kinds = get_args(Severity), get_args(ProblemKind)
    return tuple(sorted(problems, key=lambda one: (severities.index(one.severity), kinds.index(one.kind))))


def condition_of(node: Node) -> Condition:
    if node.failed:
        return "down"
    if node.state != "offline":
        return node.state
    if node.power and node.power.trouble:
        return "down"
    if node.in_maintenance:
        return "maintenance"
    works = node.drainable or (node.machine and node.machine.ready)
    is_not_ours = is_kind(
        node.reason, Marked.NODE_IGNORED, NoEviction.LABEL_NOT_MATCHED, StorageIs.STORAGE_IGNORED
    )
    return "left-alone" if works or is_not_ours else "down"
