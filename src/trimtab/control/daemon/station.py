"""All that one reading of the settings sets up. A reload makes a new one."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress

from trimtab.config.settings import Settings
from trimtab.control.daemon.inner import InnerKeeper
from trimtab.control.daemon.keeper import Keeper
from trimtab.control.daemon.leadership import Leadership
from trimtab.control.events import Listener
from trimtab.control.operator import Operator
from trimtab.control.platform import HasInner, Platform
from trimtab.control.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Transient

# The platform of the workloads and then, if it is balanced, that of the storage; each with its own settings.
Connect = Callable[[Settings], Iterable[tuple[Platform, Settings]]]


class Station:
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
            self.inner: InnerKeeper | None = None
            for platform, its_settings in parts:
                operator = Operator(
                    platform, its_settings, clock, listener=listener, stop=stop, turn=self.leadership
                )
                if isinstance(platform, HasInner):
                    self.inner = InnerKeeper(platform, its_settings, clock, listener, stop, self.leadership)
                    operator = self.inner.hosts
                self.keepers.append(Keeper(platform, operator, its_settings, clock))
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
    def workloads(self) -> Keeper:
        return self.keepers[0]

    @property
    def storage(self) -> Keeper | None:
        return self.keepers[1] if len(self.keepers) > 1 else None
