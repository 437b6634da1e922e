"""What the daemon tells the outside of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trimtab.control.daemon.offers import Offer, Subject
from trimtab.control.daemon.trend import Point
from trimtab.model.goal import Goal
from trimtab.model.plan import Move
from trimtab.model.snapshot import Mode, Snapshot

Role = Literal["starting", "leading", "observing", "standby"]
Result = Literal["ok", "incomplete", "standby", "error"]

STALLED_AFTER = 600  # seconds; reading and planning a large cluster give no sign of life


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """Replaced as a whole, so that another thread can read it. Times are seconds since the epoch."""

    alive_at: float
    role: Role = "starting"
    trouble: str = ""  # why the daemon cannot do its work now
    verdict: str = ""
    verdict_at: float | None = None
    snapshot: Snapshot | None = None
    mode: Mode = "used"
    flying: tuple[Move, ...] = ()
    stages: Mapping[str, tuple[float, str]] = field(default_factory=dict)  # of those: since when, and where
    landed: Mapping[str, str] = field(default_factory=dict)  # where moves have put workloads since the look
    looked_at: float | None = None
    trend: tuple[Point, ...] = ()
    goal: Goal = field(default_factory=Goal)
    state_dir: Path | None = None
    asks: bool = False
    paused_at: float | None = None
    offers: Mapping[Subject, Offer] = field(default_factory=dict)
    cycles: Mapping[Result, int] = field(default_factory=dict)
    moves: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by purpose and state

    def health(self, now: float) -> Literal["ok", "failing", "stalled"]:
        if now - self.alive_at > STALLED_AFTER:
            return "stalled"
        return "failing" if self.trouble else "ok"
