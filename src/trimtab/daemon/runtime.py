"""All that one reading of the settings sets up. A reload makes a new one, once it has proved usable."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress

from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.daemon.leadership import Leadership
from trimtab.daemon.reconciler import InnerReconciler, Reconciler
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.summary import error_text
from trimtab.execution.events import Listener
from trimtab.execution.platform import HasInner, Platform
from trimtab.execution.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Transient

# The platform of the workloads and then, if it is balanced, that of the storage; each with its own settings.
Connect = Callable[[Settings], Iterable[tuple[Platform, Settings]]]


class Runtime:
    def __init__(
        self,
        settings: Settings,
        connect: Connect,
        clock: Clock,
        listener: Listener,
        stop: Stop,
        pulse: Callable[[], None],
    ) -> None:
        self.settings = settings
        with ExitStack() as stack:
            parts = []
            for platform, its_settings in connect(settings):
                if isinstance(platform, AbstractContextManager):
                    stack.enter_context(platform)
                parts.append((platform, its_settings))
            self.leadership = Leadership([platform for platform, _ in parts], settings, clock, stop, pulse)
            stack.callback(self.leadership.resign)
            self.keepers = []
            self.inner: InnerReconciler | None = None
            for platform, its_settings in parts:
                operator = Cluster(
                    platform, its_settings, clock, listener=listener, stop=stop, turn=self.leadership
                )
                if isinstance(platform, HasInner):
                    self.inner = InnerReconciler(
                        platform, its_settings, clock, listener, stop, self.leadership
                    )
                    operator = self.inner.hosts
                self.keepers.append(Reconciler(platform, operator, its_settings, clock))
            self.close = stack.pop_all().close

    def check(self) -> None:
        """An outage tells nothing of the settings, and must not undo a change such as `observe_only`."""
        with suppress(Transient):
            self.workloads.check()

    def flying(self) -> set[str]:
        found = set[str]().union(*(keeper.flying() for keeper in self.keepers))
        with suppress(PlatformError):  # an inner cluster that has never answered has no move of ours
            found |= self.inner.keeper.flying() if self.inner else set()
        return found

    @property
    def workloads(self) -> Reconciler:
        return self.keepers[0]

    @property
    def storage(self) -> Reconciler | None:
        return self.keepers[1] if len(self.keepers) > 1 else None


class Reloader:
    """`request` is safe in a signal handler."""

    def __init__(self, open_station: Callable[[], Runtime], reporter: Reporter) -> None:
        self._open_station, self._reporter = open_station, reporter
        self._is_requested = False
        self._next: Runtime | None = None

    @property
    def has_news(self) -> bool:
        return self._next is not None

    def request(self) -> None:
        self._is_requested = True

    def read_if_requested(self) -> None:
        if not self._is_requested:
            return
        self._is_requested = False
        try:
            station = self._open_station()
        except Exception as error:  # noqa: BLE001 (no file may end the daemon)
            self._reporter.refuse_reload(error_text(error))
            return
        self.close()
        self._next = station

    def take(self) -> Runtime | None:
        """The new station, unless the cluster shows its settings to be wrong. The caller closes it."""
        station, self._next = self._next, None
        if station is None:
            return None
        try:
            station.check()
        except Exception as error:  # noqa: BLE001 (no file may end the daemon)
            station.close()
            self._reporter.refuse_reload(error_text(error))
            return None
        return station

    def close(self) -> None:
        if self._next:
            self._next.close()
