"""The daemon's care of the inner cluster. Its trouble never keeps the hosts from theirs."""

from collections.abc import Callable

from trimtab.config.settings import Settings
from trimtab.control.daemon.cycle import Cycle
from trimtab.control.daemon.keeper import Keeper
from trimtab.control.daemon.leadership import Leadership
from trimtab.control.daemon.reporting import Reporter
from trimtab.control.events import Listener
from trimtab.control.layers.hosts import HostsOperator
from trimtab.control.platform import HasInner, Platform
from trimtab.control.report import Report
from trimtab.control.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, TrimtabError
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot


class InnerKeeper:
    """Whoever leads the hosts takes the inner cluster's lead for each cycle, so others on it are heeded."""

    def __init__(
        self,
        platform: Platform,
        settings: Settings,
        clock: Clock,
        listener: Listener,
        stop: Stop,
        of_hosts: Leadership,
    ) -> None:
        assert isinstance(platform, HasInner)
        inside, pulse = settings.for_inner(), of_hosts.pulse
        self._name = platform.inner.name
        self._leadership = Leadership([platform.inner], inside, clock, stop, pulse)
        self.hosts = HostsOperator(
            platform,
            settings,
            clock,
            listener=listener,
            stop=stop,
            turn=of_hosts,
            inner_turn=self._leadership,
        )
        self.keeper = Keeper(platform.inner, self.hosts.inner, inside, clock)

    def note(self, hosts: Snapshot, *, after_gap: bool) -> None:
        """Each look at the hosts is one at the inner cluster too."""
        if after_gap or not hosts.inner:
            self.keeper.watch.forget()
        if hosts.inner:
            self.keeper.watch.note(hosts.inner)

    def is_pressed(self, hosts: Snapshot) -> bool:
        try:
            return hosts.inner is not None and self.keeper.is_pressed(hosts.inner)
        except PlatformError:
            return False

    def cycle(self, hosts: Snapshot, act: Callable[[Keeper, Snapshot], Cycle], reporter: Reporter) -> Cycle:
        """`hosts` is the look that the hosts' own cycle began with."""
        if hosts.inner_unread:
            return self._failed(hosts.inner_unread)
        try:
            stale = None
            if self.keeper.acts:
                self._leadership.require()
                self.keeper.tidy()
                stale = self.hosts.label_nodes()
            snapshot = self.keeper.look()
            reporter.warn([*snapshot.warnings, *self._leadership.warnings, *filter(None, [stale])], "inner")
            return act(self.keeper, snapshot)
        except TrimtabError as error:
            return self._failed(str(error))
        finally:
            self._leadership.resign()

    def _failed(self, cause: str) -> Cycle:
        nothing = Snapshot(platform=self._name, nodes=())
        return Cycle(snapshot=nothing, plan=Plan(waves=()), report=Report(verdict=cause, ok=False))
