"""The one way to wait: poll, less and less often, until a bound or a stop."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from trimtab.execution.events import Listener, Notice
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import TrimtabError

SHORTEST_PAUSE = 0.02
LONGEST_PAUSE = 3
STOP_CHECK = 0.25  # a signal does not end a sleep, so sleeps are short
WORTH_TELLING = 3  # seconds; a shorter wait is no news


def pause_after(waited: float, shortest: float = SHORTEST_PAUSE, longest: float = LONGEST_PAUSE) -> float:
    """What is quick is seen to end quickly, and what is slow is not asked about all the time."""
    return min(max(waited / 3, shortest), longest)


def sleep_until(moment: float, clock: Clock, stop: Stop, pulse: Callable[[], None]) -> None:
    """Or until a further request to stop."""
    asked = (stop.requested, stop.insisted)
    while (left := moment - clock.monotonic()) > 0:
        clock.sleep(min(max(left, 0.001), STOP_CHECK))
        pulse()
        if asked != (stop.requested, stop.insisted):
            return


@dataclass(slots=True)
class Poll:
    """A loop that yields the seconds waited: at once, and then after each pause.

        for _ in (poll := context.poll(60)):
            if is_done():
                return
            poll.notice(cause)
        # The time ran out, or a stop was requested.

    The loop's body may change `seconds`.
    """

    clock: Clock
    stop: Stop
    seconds: float = math.inf
    shortest: float = 0.3  # of its pauses
    longest: float = LONGEST_PAUSE
    stops_when: Literal["requested", "for_good", "insisted"] = "requested"
    pulse: Callable[[], None] = lambda: None
    emit: Listener = lambda event: None
    _news: dict[Hashable, tuple[Cause, float]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[float]:
        began, told = self.clock.monotonic(), set[Hashable]()
        while True:
            self._news.clear()
            yield self.clock.monotonic() - began
            now, deadline = self.clock.monotonic(), began + self.seconds
            if now >= deadline or getattr(self.stop, self.stops_when):
                return
            for about, (text, after) in self._news.items():
                if about not in told and now - began >= after:
                    told.add(about)
                    self.emit(Notice(text=text))
            pause = pause_after(now - began, self.shortest, self.longest)
            sleep_until(min(now + pause, deadline), self.clock, self.stop, self.pulse)

    def notice(self, text: Cause, *, about: Hashable = None, after: float = 0) -> None:
        """Says it if the wait goes on and has lasted `after` seconds, and only once for each `about`."""
        self._news[about] = text, after


class Periodic:
    """Runs a chore now and then. If it fails, the next time will do."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._due = clock.monotonic() + seconds

    def __call__(self, chore: Callable[[], object]) -> None:
        if self._clock.monotonic() >= self._due:
            with suppress(TrimtabError):
                chore()
            self._due = self._clock.monotonic() + self._seconds
