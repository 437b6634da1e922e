"""Why nodes may not go, as data. docs/safety.md describes each kind."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "workloads",
    "hidden",
    "terminating",
    "quorum",
    "voter",
    "daemon-set",
    "headroom",
    "data",
    "kept",
    "unknown",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    """The votes of a quorum."""

    total: int
    needed: int
    left: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    kind: Kind
    nodes: tuple[str, ...]  # of those that were to go
    subjects: tuple[str, ...] = ()  # the workloads, volumes, absent voters, DaemonSet or failing nodes
    detail: str = ""  # what the platform or the failover check says of it
    votes: Tally | None = None
    relax: str | None = None  # the name by which a person can accept it

    @property
    def means_not_empty(self) -> bool:
        return self.kind in ("workloads", "hidden", "terminating")
