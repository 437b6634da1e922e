"""What the daemon tells the outside of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from trimtab.control.report import Outcome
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
    recent: tuple[Outcome, ...] = ()  # newest first
    cycles: Mapping[Result, int] = field(default_factory=dict)
    moves: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by purpose and state

    def health(self, now: float) -> Literal["ok", "failing", "stalled"]:
        if now - self.alive_at > STALLED_AFTER:
            return "stalled"
        return "failing" if self.trouble else "ok"
