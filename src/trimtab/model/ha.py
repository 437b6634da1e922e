"""What a snapshot knows of a high-availability manager, which places some workloads by itself."""

from dataclasses import dataclass
from typing import Literal

HaMaintenanceBy = Literal[
    "trimtab",
    "manual",  # a person
    "intended",  # trimtab has recorded that it enters or leaves it, and HA has no request for it now
]


@dataclass(frozen=True, slots=True, kw_only=True)
class HaManager:
    """How HA chooses a node, and whether trimtab can ask it for a node's maintenance."""

    nodes: tuple[str, ...]  # those that it places workloads on now
    scheduler: Literal["basic", "static", "dynamic"] = "basic"  # by count, assigned size or use
    counts_all: bool = False  # also the workloads that it does not manage
    has_command: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class HaTerms:
    """How HA treats one workload that it manages."""

    started: bool = True  # it moves no other by itself
    priorities: tuple[tuple[str, ...], ...] | None = None  # the permitted nodes, the preferred ones first
    failback: bool = True  # it is kept on the most preferred nodes that are available
    due: bool | None = None  # HA is about to move it
