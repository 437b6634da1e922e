"""Leader election: who may change a cluster now.

Each role has one leader: among the processes of a machine by a lock file, and among machines by a lease in
the cluster. A one-off command goes before the daemon, which gives way. The scaler leads apart from both, and
counts as a command while it drains.
"""

import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from trimtab.cluster.lease import LIFETIME, Lease, Role, process_name
from trimtab.cluster.state import Lock, LockName, machine_id, state_directory
from trimtab.cluster.state_key import StateKey
from trimtab.config.settings import Settings
from trimtab.execution.context import Context
from trimtab.execution.errors import Busy, CausedError, reason_of
from trimtab.execution.events import Listener, Notice
from trimtab.execution.platform import HasInner, HasMaster, LeavesMarks, Platform
from trimtab.execution.poll import Periodic, Poll
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Remedy
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Transient
from trimtab.model.kinds.run import Leader, RunNotice
from trimtab.model.names import match_node

ACTING: LockName = "turn"  # the lock of whoever moves workloads, in any role
DAEMON_PATIENCE = 900  # it gives way at once, unless a group is half moved
PAUSE = 0.5
RIVALS_CHECK = 3  # seconds, while moves run


class NotMaster(Busy):
    """Under `daemon.master_only`, another machine is to lead. That is the usual state of all but one."""


class DaemonActing(CausedError, Transient):
    """The daemon has got in before a command, and will give way."""


class Rival(NamedTuple):
    """Whoever is in the way: a process of this machine, or the holder of a lease."""

    process: int | None = None
    role: str = ""  # of that process
    holder: str | None = None

    @property
    def name(self) -> str:
        """As a claim names its holder."""
        return process_name(self.process) if self.holder is None else self.holder


class Election:
    """The locks and the lease of one role. Each question returns whoever is in the way, or None."""

    def __init__(self, role: Role, directory: Path, clock: Clock, suffix: Callable[[], str] = str) -> None:
        """`suffix` is that of the cluster's `StateKey`."""
        self._role, self._directory, self._clock, self._suffix = role, directory, clock, suffix
        self._locks: dict[str, Lock] = {}  # those that we hold, by cluster
        self._lease: Lease | None = None

    @property
    def not_permitted(self) -> str:
        """Why this login can only respect the leases of others."""
        return self._lease.not_permitted if self._lease else ""

    def take_lock(self, cluster: str, holder: Role | None = None) -> Rival | None:
        lock = self._locks.get(cluster) or Lock(self._directory, cluster, self._role)
        if not lock.take(holder or self._role):
            return Rival(*lock.holder)
        self._locks[cluster] = lock
        return None

    def take_lease(self, platform: Platform, *, acting: bool = True) -> Rival | None:
        """Or renew it."""
        rival = self.lease(platform).hold(acting=acting)
        return Rival(holder=rival.holder) if rival else None

    def holder(self, platform: Platform, clusters: Sequence[str]) -> Rival | None:
        """By a lock on any of `clusters`, or else by the lease."""
        for cluster in clusters:
            if (lock := Lock(self._directory, cluster, self._role)).is_held():
                return Rival(*lock.holder)
        return self.lease_holder(platform)

    def lease_holder(self, platform: Platform, *, only_acting: bool = False) -> Rival | None:
        rival = self.lease(platform).rival()
        return Rival(holder=rival.holder) if rival and (rival.acting or not only_acting) else None

    def lease(self, platform: Platform) -> Lease:
        """It stays on the platform that it was first asked for with."""
        if self._lease is None:
            # Processes that do not share their locks must not take each other's claims for their own.
            machine = cache(lambda: machine_id(self._directory) + self._suffix())
            self._lease = Lease(platform, self._role, self._clock, machine)
        return self._lease

    def resign(self) -> None:
        if self._lease and self._locks:  # without a lock, this machine's claim is another process's
            self._lease.release()
        while self._locks:
            self._locks.popitem()[1].release()


def leader(context: Context, role: Role) -> Rival | None:
    """Whoever has the role now, on any machine."""
    directory = state_directory(context.settings)
    election = Election(role, directory, context.clock, StateKey(context.platform, directory).suffix)
    return election.holder(context.platform, [context.journal.cluster_id])


class CommandRole:
    """A one-off command: it waits for the daemon to give way, and never acts beside another command."""

    def __init__(
        self, platform: Platform, key: StateKey, clock: Clock, emit: Listener, stop: Stop, role: Role
    ) -> None:
        """`role` is whom it acts for: a person's command, or the scaler."""
        self._platform, self._key, self._role = platform, key, role
        self._poll = partial(Poll, clock, stop, shortest=PAUSE, longest=PAUSE, emit=emit)
        self._emit = emit
        self._ours, self._daemons = (
            Election("command", key.directory, clock, key.suffix),
            Election("daemon", key.directory, clock, key.suffix),
        )
        self._is_leased = False
        self._now_and_then = Periodic(clock, seconds=5)

    @contextmanager
    def locked(self) -> Iterator[None]:
        cluster = self._key.claim()
        if news := self._key.news:
            self._key.news = None
            self._emit(Notice(text=news))
        if rival := self._ours.take_lock(cluster, self._role):
            raise Busy(Cause(Leader.CLUSTER_TAKEN, _other_command(rival)))
        acting = Lock(self._key.directory, cluster, ACTING)
        try:
            if isinstance(self._platform, LeavesMarks):
                self._ours.lease(self._platform).inherit()
            self._wait_for(partial(self._take, acting), DAEMON_PATIENCE)
            yield
        finally:
            acting.release()
            self._ours.resign()

    @contextmanager
    def leased(self) -> Iterator[None]:
        if self._is_leased:
            yield
            return
        try:
            self._wait_for(self._other_command, LIFETIME + 10)  # long enough for a dead one's claim to lapse
            if lack := self._ours.not_permitted:
                self._emit(Notice(text=Cause(Leader.NO_COMMAND_LEASE, lack)))
            self._wait_for(lambda: self._other_command() or self._acting_daemon(), DAEMON_PATIENCE)
            self._is_leased = True
            yield
        finally:
            self._is_leased = False
            self._ours.lease(self._platform).release()

    def pulse(self) -> None:
        if self._is_leased:
            self._now_and_then(self._other_command)

    def confirm(self) -> None:
        if rival := self._ours.take_lease(self._platform):
            raise Busy(Cause(Leader.CLUSTER_TAKEN, _other_command(rival)))
        if daemon := self._acting_daemon():  # it got in while our claim had lapsed, or could not be written
            raise DaemonActing(daemon)

    def _take(self, acting: Lock) -> Cause | None:
        if acting.take(self._role):
            return None
        if self._role == "scaling":  # that is routine, and no warning
            return Cause(Leader.OWN_MOVES_FIRST)
        return Cause(Leader.DAEMON_ACTS, process=acting.holder.process)

    def _other_command(self) -> Cause | None:
        rival = self._ours.take_lease(self._platform)
        return _other_command(rival) if rival else None

    def _acting_daemon(self) -> Cause | None:
        rival = self._daemons.lease_holder(self._platform, only_acting=True)
        return Cause(Leader.DAEMON_ACTS, holder=rival.holder) if rival else None

    def _wait_for(self, obstacle: Callable[[], Cause | None], seconds: float) -> None:
        began = (poll := self._poll(seconds)).clock.monotonic()
        for _ in poll:
            try:
                found = obstacle()
            except Transient as error:
                found = Cause(Leader.LEASE_UNREAD, reason_of(error))
            if not found:
                return
            poll.notice(Cause(RunNotice.WAITING, found))
        raise Busy(Cause(Leader.WAITED_IN_VAIN, found, seconds=round(poll.clock.monotonic() - began)))


class DaemonRole:
    """The daemon: one leads, and gives way to a command on any of its platforms. The first has the leases."""

    def __init__(
        self,
        platforms: Sequence[Platform],
        settings: Settings,
        clock: Clock,
        stop: Stop,
        pulse: Callable[[], None],
    ) -> None:
        self._directory = directory = state_directory(settings)
        self._platform, self._keys = platforms[0], [StateKey(one, directory) for one in platforms]
        self._stop, self._pulse, self._master_only = stop, pulse, settings.daemon.master_only
        self._ours, self._commands = (
            Election("daemon", directory, clock, self._keys[0].suffix),
            Election("command", directory, clock, self._keys[0].suffix),
        )
        self._now_and_then = Periodic(clock, RIVALS_CHECK)
        self._is_acting = False

    @property
    def warnings(self) -> list[Cause]:
        news = [key.news for key in self._keys if key.news]
        if not self._ours.not_permitted or self._master_only:
            return news
        remedy = Remedy("daemon.master_only", True)
        return [*news, Cause(Leader.NO_DAEMON_LEASE, self._ours.not_permitted, remedies=[remedy])]

    def clusters(self) -> list[str]:
        """The state key of each platform."""
        return [key.claim() for key in self._keys]

    def lead(self) -> None:
        """Become the leader or stay it. Raises Busy if this instance may not act now."""
        if self._master_only:
            _require_master(self._platform, self.resign)
        if rival := self._ours.take_lock(self.clusters()[0]):
            raise Busy(_other_daemon(rival))
        if why := self._other_daemon() or self._command():
            raise Busy(why)

    def resign(self) -> None:
        self._ours.resign()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as held:
            for cluster in self.clusters():
                if not (acting := Lock(self._directory, cluster, ACTING)).take("daemon"):
                    raise Busy(_goes_first(Rival(*acting.holder)))
                held.callback(acting.release)
            yield

    @contextmanager
    def leased(self) -> Iterator[None]:
        """Each side writes its own claim before it reads the other's, so at least one sees the other."""
        self._is_acting = True
        try:
            if why := self._other_daemon() or self._command():
                raise Busy(why)
            yield
        finally:
            self._is_acting = False
            with suppress(PlatformError):
                self._other_daemon()

    def pulse(self) -> None:
        self._now_and_then(self.confirm)
        self._pulse()

    def confirm(self) -> None:
        if why := self._other_daemon():
            self._stop.interrupt(why)
            raise Busy(why)  # not even a half-moved group goes on
        if why := self._command():
            self._stop.interrupt(why)

    def _other_daemon(self) -> Cause | None:
        rival = self._ours.take_lease(self._platform, acting=self._is_acting)
        return _other_daemon(rival) if rival else None

    def _command(self) -> Cause | None:
        rival = self._commands.holder(self._platform, self.clusters())
        return _goes_first(rival) if rival else None


class ScalerRole:
    """The scaler: one leads, and gives way to nobody. It holds a platform open only while it needs one."""

    def __init__(
        self, directory: Path, clock: Clock, connect: Callable[[], AbstractContextManager[Platform]]
    ) -> None:
        self._connect, self._opened = connect, ExitStack()
        self._new_election = partial(Election, "scaling", directory, clock)
        self._ours = self._new_election()
        self._platform: Platform | None = None

    @property
    def warnings(self) -> list[Cause]:
        if not (lack := self._ours.not_permitted):
            return []
        return [Cause(Leader.NO_SCALER_LEASE, lack)]

    def lead_here(self, clusters: Iterable[str]) -> None:
        """Among the processes of this machine, under each of these keys. Raises Busy."""
        for cluster in clusters:
            if rival := self._ours.take_lock(cluster):
                raise Busy(_other_scaler(rival))

    def lead_everywhere(self, *, master_only: bool) -> None:
        """Among all machines; only after `lead_here`. Of two layers, the hosts have the HA master."""
        self._platform = self._platform or self._opened.enter_context(self._connect())
        if master_only:
            _require_master(self._platform, self.resign)
        if rival := self.renew():
            raise Busy(_other_scaler(rival))

    @property
    def scaled(self) -> Platform | None:
        """The cluster that has the lease, once that has been asked for."""
        return self._platform.inner if isinstance(self._platform, HasInner) else self._platform

    def renew(self) -> Rival | None:
        """Returns whoever has the lease instead."""
        return self._ours.take_lease(self.scaled) if self.scaled else None

    def resign(self) -> None:
        self._ours.resign()
        self._ours, self._platform = self._new_election(), None
        self._opened.close()


def _require_master(platform: Platform, resign: Callable[[], None]) -> None:
    master, host = platform.master_node() if isinstance(platform, HasMaster) else None, socket.gethostname()
    if master and match_node(host, [master]):
        return
    resign()
    if master is None:
        raise NotMaster(Cause(Leader.NO_HA_MASTER))
    raise NotMaster(Cause(Leader.NOT_HA_MASTER, master=master, host=host))


def _goes_first(rival: Rival) -> Cause:
    if rival.role == "scaling":
        return Cause(Leader.SCALER_ACTS)
    return Cause(Leader.COMMAND_ACTS, process=rival.process, holder=rival.holder)


def _other_command(rival: Rival) -> Cause:
    return Cause(Leader.OTHER_COMMAND, process=rival.process, holder=rival.holder)


def _other_daemon(rival: Rival) -> Cause:
    return Cause(Leader.OTHER_DAEMON, process=rival.process, holder=rival.holder)


def _other_scaler(rival: Rival) -> Cause:
    return Cause(Leader.OTHER_SCALER, process=rival.process, holder=rival.holder)
