"""Simulated events, run in order whenever somebody looks at the clock."""

import heapq
import itertools
import math
from collections.abc import Callable

from trimtab.model.clock import Clock

# Keeps a whole number of periods from being rounded down to the one before.
ROUNDING = 1e-9


class Timeline:
    """Times are seconds since the simulator started."""

    def __init__(self, clock: Clock, speed: float) -> None:
        self.speed = speed
        self.now = 0.0
        self.started_at = clock.time()
        self._clock = clock
        self._origin = clock.monotonic()
        self._horizon = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    @property
    def epoch(self) -> float:
        return self.started_at + self.now

    @property
    def quiet_until(self) -> float:
        """Nothing can change before this, so an idle periodic job may skip ahead."""
        return min(self._horizon, self._events[0][0]) if self._events else self._horizon

    def at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._order), event))

    def after(self, seconds: float, event: Callable[[], None]) -> None:
        """The delay is shortened by the speed."""
        self.at(self.now + seconds / self.speed, event)

    def beat(self, seconds: float, time: float, later: int = 0) -> float:
        """When something that recurs every `seconds`, shortened by the speed, was last due by `time`."""
        period = seconds / self.speed
        return (math.floor(time / period + ROUNDING * max(1, time / period / 1e6)) + later) * period

    def advance(self) -> None:
        self._horizon = max(self.now, self._clock.monotonic() - self._origin)
        while self._events and self._events[0][0] <= self._horizon:
            time, _, event = heapq.heappop(self._events)
            self.now = max(self.now, time)
            event()
        self.now = self._horizon
