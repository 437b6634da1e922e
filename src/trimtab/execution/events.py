"""Live progress, as values. Whoever listens decides how to show them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from trimtab.execution.report import Outcome
from trimtab.model.cause import Cause, Reason
from trimtab.model.plan import Move, Plan


@dataclass(frozen=True, slots=True, kw_only=True)
class Started:
    """A move was requested, or is followed."""

    event: Literal["started"] = "started"
    move: Move
    adopted: bool = False  # an earlier run requested it


@dataclass(frozen=True, slots=True, kw_only=True)
class Advanced:
    """A running move reached another stage."""

    event: Literal["advanced"] = "advanced"
    move: Move
    detail: Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class Ended:
    """A move ended. No `Started` comes before one that was refused, stale or already made."""

    event: Literal["ended"] = "ended"
    outcome: Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Replanned:
    """This plan takes the place of every move not yet started."""

    event: Literal["replanned"] = "replanned"
    plan: Plan
    reason: Cause


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """Something to know now: a move is overdue, the cluster does not answer, a stop has to wait."""

    event: Literal["notice"] = "notice"
    text: Cause
    overdue: Move | None = None  # the move that is no longer waited for


Event = Started | Advanced | Ended | Replanned | Notice
Listener = Callable[[Event], None]
