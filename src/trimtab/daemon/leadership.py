"""The daemon's turn: one daemon leads, and gives way to any one-off command."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

from trimtab.cluster.election import Periodic
from trimtab.cluster.lease import Lease
from trimtab.cluster.state import Lock, seat_of, state_directory
from trimtab.config.settings import Settings
from trimtab.execution.errors import Busy
from trimtab.execution.platform import HasMaster, Platform
from trimtab.execution.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.names import match_node

RIVALS_CHECK = 3  # seconds, while moves run


class NotMaster(Busy):
    """Under `daemon.master_only` that is the usual state of all machines but one."""


class Leadership:
    """The first platform keeps the leases. A command on any of them goes first."""

    def __init__(
        self,
        platforms: Sequence[Platform],
        settings: Settings,
        clock: Clock,
        stop: Stop,
        pulse: Callable[[], None],
    ) -> None:
        self._platform = platform = platforms[0]
        self._stop, self._pulse, self._master_only = stop, pulse, settings.daemon.master_only
        directory = state_directory(settings)
        seat, clusters = (
            cache(partial(seat_of, directory)),
            cache(lambda: [one.cluster_id() for one in platforms]),
        )
        self._locks = cache(lambda role: [Lock(directory, cluster, role) for cluster in clusters()])
        self._lease = Lease(platform, "daemon", clock, seat)
        self._commands = Lease(platform, "command", clock, seat)
        self._pace = Periodic(clock, RIVALS_CHECK)
        self._leads_here = self._acting = False

    @property
    def warnings(self) -> list[str]:
        if not self._lease.not_permitted or self._master_only:
            return []
        return [
            f"no lease can be kept in the cluster, as {self._lease.not_permitted}. Daemons on other machines "
            "will not see this one: run only one, or set daemon.master_only"
        ]

    def require(self) -> None:
        """Take the lead or keep it. Raises Busy if this instance may not act now."""
        if self._master_only and (why := why_not_master(self._platform)):
            self.resign()
            raise NotMaster(why)
        lock = self._locks("daemon")[0]
        self._leads_here = lock.take()
        if not self._leads_here:
            raise Busy(f"another daemon ({lock.holder}) leads")
        if why := self._other_daemon() or self._command():
            raise Busy(why)

    def resign(self) -> None:
        if self._leads_here:
            self._lease.release()
            self._locks("daemon")[0].release()
            self._leads_here = False

    @contextmanager
    def here(self) -> Iterator[None]:
        with ExitStack() as stack:
            for turn in self._locks("turn"):
                if not turn.take():
                    raise Busy(_command_text(turn.holder))
                stack.callback(turn.release)
            yield

    @contextmanager
    def everywhere(self) -> Iterator[None]:
        """Each side writes its own claim before it reads the other's, so at least one sees the other."""
        self._acting = True
        try:
            if why := self._other_daemon() or self._command():
                raise Busy(why)
            yield
        finally:
            self._acting = False
            with suppress(PlatformError):
                self._other_daemon()

    def pulse(self) -> None:
        self._pace(self.confirm)
        self._pulse()

    def confirm(self) -> None:
        if why := self._other_daemon():
            self._stop.interrupt(why)
            raise Busy(why)  # not even a half-moved group goes on
        if why := self._command():
            self._stop.interrupt(why)

    def _other_daemon(self) -> str | None:
        rival = self._lease.hold(acting=self._acting)
        return f"another daemon (on {rival.holder}) leads" if rival else None

    def _command(self) -> str | None:
        for lock in self._locks("command"):
            if lock.is_held():
                return _command_text(lock.holder)
        rival = self._commands.rival()
        return _command_text(f"on {rival.holder}") if rival else None


def why_not_master(platform: Platform) -> str | None:
    master = platform.master_node() if isinstance(platform, HasMaster) else None
    if master is None:
        return "daemon.master_only is set, and the cluster has no HA master; set up HA, or turn that off"
    host = socket.gethostname()
    if match_node(host, [master]):
        return None
    return f"daemon.master_only is set, and the HA master is {master}, not {host}"


def _command_text(holder: str) -> str:
    return f"a one-off command ({holder}) is acting"
