"""What every part of a run works with, and how it waits."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from trimtab.config.settings import Settings
from trimtab.execution.events import Listener, Notice
from trimtab.execution.journal import Journal
from trimtab.execution.platform import Platform
from trimtab.execution.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import Transient, Uncertain
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import duration_text

T = TypeVar("T")
# Adds what another layer means for a snapshot. It is told whether the look is only to check some moves.
Join = Callable[[Snapshot, bool], Snapshot]

PATIENCE = 120  # seconds for which a cluster may fail to answer
SHORTEST_PAUSE = 0.02
LONGEST_PAUSE = 3
STOP_CHECK = 0.25  # a signal does not end a sleep, so sleeps are short


def pause_after(waited: float) -> float:
    """A quick move is seen to end quickly, and a long one is not asked about all the time."""
    return min(max(waited / 3, SHORTEST_PAUSE), LONGEST_PAUSE)


class Turn(Protocol):
    def here(self) -> AbstractContextManager[None]:
        """Among the processes that share the state directory. Raises Busy."""

    def everywhere(self) -> AbstractContextManager[None]:
        """Among all machines; only within `here`. Writes to the cluster, and raises Busy."""

    def pulse(self) -> None:
        """Called all the time while a run waits. Raises nothing."""

    def confirm(self) -> None:
        """Just before moves start. Raises Busy if the turn is lost, or Transient if that is unknown."""


@dataclass(frozen=True, slots=True)
class Context:
    platform: Platform
    settings: Settings
    clock: Clock
    journal: Journal
    emit: Listener
    stop: Stop
    turn: Turn
    join: Join | None = None

    def notice(self, text: str, overdue: Move | None = None) -> None:
        self.emit(Notice(text=text, overdue=overdue))

    def sleep_until(self, *moments: float) -> None:
        """Until the first of these moments, or a further request to stop."""
        asked = (self.stop.requested, self.stop.insisted)
        while (left := min(moments) - self.clock.monotonic()) > 0:
            self.clock.sleep(min(max(left, 0.001), STOP_CHECK))
            self.turn.pulse()
            if asked != (self.stop.requested, self.stop.insisted):
                return

    def patiently(self, call: Callable[[], T]) -> T:
        """Outlive a short outage. Only for calls that do no harm when repeated."""
        began, told = self.clock.monotonic(), False
        while True:
            try:
                return call()
            except (Transient, Uncertain) as error:
                now = self.clock.monotonic()
                if self.stop.requested or now - began >= PATIENCE:
                    raise
                if not told:
                    self.notice(f"{error}; trying again for up to {duration_text(PATIENCE)}")
                    told = True
                self.sleep_until(now + pause_after(now - began + 1))
