"""Reads the settings again. Until they have proved usable, the old ones stay."""

from collections.abc import Callable

from trimtab.control.daemon.reporting import Reporter
from trimtab.control.daemon.station import Station
from trimtab.control.daemon.wording import error_text


class Reloader:
    """`request` is safe in a signal handler."""

    def __init__(self, open_station: Callable[[], Station], reporter: Reporter) -> None:
        self._open_station, self._reporter = open_station, reporter
        self._is_requested = False
        self._next: Station | None = None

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

    def take(self) -> Station | None:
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
