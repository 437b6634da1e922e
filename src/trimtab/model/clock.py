"""Time as a dependency. The `time` module itself is the real clock."""

from typing import Protocol

HOUR = 3600
DAY = 24 * HOUR


class Clock(Protocol):
    def time(self) -> float:
        """Seconds since the epoch, for what is stored or shown."""

    def monotonic(self) -> float:
        """For deadlines."""

    def sleep(self, seconds: float, /) -> None: ...
