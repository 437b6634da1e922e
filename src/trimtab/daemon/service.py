"""The loop and the reload of every long-running service: the daemon, the scaler and the drop-ins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from trimtab.daemon.reporter import Reporter
from trimtab.execution.errors import reason_of
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.kinds.daemon import DaemonState

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ServiceLoop:
    """Works and sleeps until it is stopped, and gives a sign of life every `step` seconds in between."""

    clock: Clock
    stop: Stop
    reporter: Reporter
    chores: Callable[[], None]  # done with each sign of life
    is_called: Callable[[], bool]  # whether there is work that should not wait
    step: float  # a signal does not end a sleep

    def run(self, tick: Callable[[], float]) -> None:
        """`tick` returns the seconds until the next."""
        while not self.stop.for_good:
            self.sleep(tick(), until_called=True)

    def sleep(self, seconds: float, *, until_called: bool = False) -> None:
        left, end = seconds, self.clock.monotonic() + seconds
        while left > 0 and not self.stop.for_good:
            self.attend()
            if until_called and self.is_called():
                return
            self.clock.sleep(min(max(end - self.clock.monotonic(), 0.001), self.step))
            left = end - self.clock.monotonic()

    def attend(self) -> None:
        self.reporter.update(alive_at=self.clock.time())
        self.chores()


class Reloader(Generic[T]):
    """Reads the settings again on request, and keeps the old ones if the new ones are unusable."""

    def __init__(
        self,
        load: Callable[[], T],
        reporter: Reporter,
        on_refusal: Callable[[Reason], None],
        discard: Callable[[T], None] = lambda loaded: None,
    ) -> None:
        self._load, self._reporter, self._discard = load, reporter, discard
        self._on_refusal, self._is_requested = on_refusal, False
        self._next: T | None = None

    @property
    def has_news(self) -> bool:
        return self._next is not None

    def request(self) -> None:
        """Safe in a signal handler."""
        self._is_requested = True

    def read_if_requested(self) -> None:
        if not self._is_requested:
            return
        self._is_requested = False
        try:
            loaded = self._load()
        except Exception as error:  # noqa: BLE001 (no file may end the service)
            self._refuse(error)
            return
        self.close()
        self._next = loaded

    def take(self, check: Callable[[T], None] = lambda loaded: None) -> T | None:
        """What was read, unless `check` raises. It is then the caller's to close."""
        loaded, self._next = self._next, None
        if loaded is None:
            return None
        try:
            check(loaded)
        except Exception as error:  # noqa: BLE001 (no file may end the service)
            self._discard(loaded)
            self._refuse(error)
            return None
        return loaded

    def close(self) -> None:
        if self._next is not None:
            self._discard(self._next)

    def _refuse(self, error: Exception) -> None:
        self._reporter.refuse_reload(reason_of(error))
        self._on_refusal(Cause(DaemonState.NOT_RELOADED, reason_of(error)))
