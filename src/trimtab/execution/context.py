"""What every part of a run works with."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from trimtab.config.settings import Settings
from trimtab.execution.errors import reason_of
from trimtab.execution.events import Listener, Notice
from trimtab.execution.journal import Journal
from trimtab.execution.platform import Platform
from trimtab.execution.poll import Poll, sleep_until
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import Transient, Uncertain
from trimtab.model.kinds.run import RunNotice
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot

T = TypeVar("T")
# Adds what another layer means for a snapshot. It is told whether that is only to check some moves.
Join = Callable[[Snapshot, bool], Snapshot]

PATIENCE = 120  # seconds for which a cluster may fail to answer


class ClusterLock(Protocol):
    """The right to change a cluster. The roles in `cluster.election` provide it."""

    def locked(self) -> AbstractContextManager[None]:
        """Among the processes that share the state directory. Raises Busy."""

    def leased(self) -> AbstractContextManager[None]:
        """Among all machines; only within `locked`. Writes to the cluster, and raises Busy."""

    def pulse(self) -> None:
        """Called all the time while a run waits. Raises nothing."""

    def confirm(self) -> None:
        """Just before moves start. Raises Busy if the lease is lost, or Transient if that is unknown."""


@dataclass(frozen=True, slots=True)
class Context:
    """The platform, journal, lock, clock and listener of one cluster."""

    platform: Platform
    settings: Settings
    clock: Clock
    journal: Journal
    emit: Listener
    stop: Stop
    lock: ClusterLock
    join: Join | None = None

    def notice(self, text: Cause, overdue: Move | None = None) -> None:
        self.emit(Notice(text=text, overdue=overdue))

    def sleep_until(self, *moments: float) -> None:
        """Until the first of these moments, or a further request to stop."""
        sleep_until(min(moments), self.clock, self.stop, self.lock.pulse)

    def poll(self, seconds: float = math.inf, **pace: Any) -> Poll:
        """It keeps the lease alive meanwhile."""
        return Poll(self.clock, self.stop, seconds, pulse=self.lock.pulse, emit=self.emit, **pace)

    def retry(self, call: Callable[[], T]) -> T:
        """Outlive a short outage. Only for calls that do no harm when repeated."""
        for _ in (poll := self.poll(PATIENCE)):
            try:
                return call()
            except (Transient, Uncertain) as error:
                last = error
                poll.notice(Cause(RunNotice.RETRYING, reason_of(error), seconds=PATIENCE))
        raise last
