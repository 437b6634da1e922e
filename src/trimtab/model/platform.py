"""What a platform reports besides its snapshot: a move's progress, a node's boot, its bounds and its past."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from trimtab.model.cause import Reason

Blame = Literal[
    "workload",  # it would have failed on the way to any node
    "node",  # the one that it was to arrive on
]
Disruption = Literal[
    "restarted",  # it was stopped or evicted, and runs again
    "down",  # and does not
    "removed",  # and its owner wants no replacement
]
Samples = Sequence[tuple[float, float]]  # seconds since the epoch, and a value


@dataclass(frozen=True, slots=True)
class Progress:
    """`arrived` and `failed` are final, and are given only once the workload's place has been read again.

    `absent` answers a look without a handle: the request left no trace, so it never took effect.
    `left` is final too: the workload has gone as a drain wanted, though not to a target.
    """

    state: Literal["running", "arrived", "left", "failed", "absent"]
    node: str | None = None  # where the workload is; None if it is gone or not known
    detail: Reason = ""  # the stage, or what went wrong
    blame: Blame | None = None  # for a failure, where the evidence shows it
    disruption: Disruption | None = None  # what a failure did to the workload


Downtime = Literal["orderly", "crash", "unknown"]  # unknown also before a node's first start


@dataclass(frozen=True, slots=True)
class Restart:
    """A node's last start, and what had ended its run before."""

    at: float
    after: Downtime


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestedMove:
    """A move that somebody has asked the platform for, unlike those that it makes by itself."""

    workload: str
    source: str
    at: float
    by_person: bool  # its login shows that. Otherwise it may be trimtab's too


@dataclass(frozen=True, slots=True, kw_only=True)
class Boot:
    """A platform gives an id or an uptime. With neither, only the moment is known."""

    at: float  # just before the node was asked, by our clock
    id: str | None = None
    uptime: float | None = None

    @property
    def is_blank(self) -> bool:
        return self.id is None and self.uptime is None

    def is_after(self, earlier: "Boot") -> bool:
        """Whether this proves a restart since `earlier` was read."""
        if self.id and earlier.id:
            return self.id != earlier.id
        # Without a restart, the uptime would be the sum of these two.
        return self.uptime is not None and self.uptime < max(earlier.uptime or 0, self.at - earlier.at)


@dataclass(frozen=True, slots=True, kw_only=True)
class WakeProbe:
    """What the means of waking a node says of itself."""

    identity: str  # changes with the method, address, system or MAC, and gives none of them away
    is_on: bool | None  # a host has power while it boots and while it shuts down, too

    @classmethod
    def of(cls, method: str, *target: object, is_on: bool | None) -> Self:
        digest = hashlib.sha256(repr(target).encode()).hexdigest()
        return cls(identity=f"{method}-{digest[:16]}", is_on=is_on)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunLimits:
    """The bounds that a platform asks of a run, where moves replace workloads."""

    most_moves: int  # unless the goal has a budget; what must leave a node comes on top
    drain_seconds: float
    measuring_seconds: float  # the longest wait for figures that show the last moves
    rest_after_miss: float
