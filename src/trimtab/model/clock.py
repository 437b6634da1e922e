"""Time as a dependency. The `time` module itself is the real clock."""

from typing import Protocol

HOUR = 3600
DAY = 24 * HOUR
MOST_DOUBLINGS = 30


class Clock(Protocol):
    """Tells the time, and waits."""

    def time(self) -> float:
        """Seconds since the epoch, for what is stored or shown."""

    def monotonic(self) -> float:
        """For deadlines."""

    def sleep(self, seconds: float, /) -> None: ...


def backoff(first: float, failures: int, longest: float) -> float:
    """The seconds to wait after so many failures in a row: `first`, doubled with each further one."""
    return min(first * 2.0 ** min(failures - 1, MOST_DOUBLINGS), longest)
