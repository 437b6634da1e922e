"""Who may act on a cluster now. One-off commands go before the daemon, and one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from trimtab.cluster.lease import LIFETIME, Lease
from trimtab.cluster.state import Lock, seat_of
from trimtab.execution.errors import Busy
from trimtab.execution.events import Listener, Notice
from trimtab.execution.platform import LeavesMarks, Platform
from trimtab.execution.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import Transient, TrimtabError
from trimtab.model.wording import duration_text

DAEMON_PATIENCE = 900  # it gives way at once, unless a group is half moved
PAUSE = 0.5


class Periodic:
    """Runs a chore now and then. If it fails, the next time will do."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._due = clock.monotonic() + seconds

    def __call__(self, chore: Callable[[], object]) -> None:
        if self._clock.monotonic() >= self._due:
            with suppress(TrimtabError):
                chore()
            self._due = self._clock.monotonic() + self._seconds


class CommandTurn:
    def __init__(self, platform: Platform, directory: Path, clock: Clock, emit: Listener, stop: Stop) -> None:
        self._platform, self._directory = platform, directory
        self._clock, self._emit, self._stop = clock, emit, stop
        seat = cache(partial(seat_of, directory))
        self._lease, self._daemons = (
            Lease(platform, "command", clock, seat),
            Lease(platform, "daemon", clock, seat),
        )
        self._is_everywhere = False
        self._pace = Periodic(clock, seconds=5)

    @contextmanager
    def here(self) -> Iterator[None]:
        cluster = self._platform.cluster_id()
        command, turn = Lock(self._directory, cluster, "command"), Lock(self._directory, cluster, "turn")
        try:
            if not command.take():
                raise Busy(_in_the_way(command.holder))
            if isinstance(self._platform, LeavesMarks):
                self._lease.inherit()
            self._wait_for(lambda: None if turn.take() else _daemon(turn.holder), DAEMON_PATIENCE)
            yield
        finally:
            self._lease.release()
            turn.release()
            command.release()

    @contextmanager
    def everywhere(self) -> Iterator[None]:
        if self._is_everywhere:
            yield
            return
        try:
            self._wait_for(self._other_command, LIFETIME + 10)  # long enough for a dead one's claim to lapse
            if lack := self._lease.not_permitted:
                self._emit(Notice(text=f"a daemon on another machine cannot be asked to give way: {lack}"))
            self._wait_for(lambda: self._other_command() or self._acting_daemon(), DAEMON_PATIENCE)
            self._is_everywhere = True
            yield
        finally:
            self._is_everywhere = False
            self._lease.release()

    def pulse(self) -> None:
        if self._is_everywhere:
            self._pace(partial(self._lease.hold, acting=True))

    def confirm(self) -> None:
        if rival := self._lease.hold(acting=True):
            raise Busy(_in_the_way(f"on {rival.holder}"))
        if daemon := self._acting_daemon():  # it got in while our claim had lapsed, or could not be written
            raise Transient(f"{daemon} is moving workloads")

    def _other_command(self) -> str | None:
        rival = self._lease.hold(acting=True)
        return f"another trimtab (on {rival.holder})" if rival else None

    def _acting_daemon(self) -> str | None:
        rival = self._daemons.rival()
        return _daemon(f"on {rival.holder}") if rival and rival.acting else None

    def _wait_for(self, obstacle: Callable[[], str | None], seconds: float) -> None:
        began, told = self._clock.monotonic(), False
        while True:
            try:
                found = obstacle()
            except Transient as error:
                found = f"the cluster ({error})"
            if not found:
                return
            waited = self._clock.monotonic() - began
            if waited >= seconds or self._stop.requested:
                raise Busy(f"waited {duration_text(waited)} for {found}; nothing was changed")
            if not told:
                self._emit(Notice(text=f"waiting for {found}"))
                told = True
            self._clock.sleep(PAUSE)


def _daemon(holder: str) -> str:
    return f"the daemon ({holder})"


def _in_the_way(holder: str) -> str:
    return f"another trimtab ({holder}) is acting on this cluster; wait for it to end, or stop it"
