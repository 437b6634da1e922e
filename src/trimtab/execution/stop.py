"""Asks a run to stop."""

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.run import RunEnd

ON_REQUEST = Cause(RunEnd.STOPPED_ON_REQUEST)


class Stop:
    """The requests for a run to stop.

    `request` only counts, so a signal handler or another thread may call it.

    After one request nothing new starts, except the rest of a `together` group that is half moved.
    After a second, not even that.
    """

    def __init__(self) -> None:
        self._requests = 0
        self._has_hung_up = False
        self._interruption: Reason | None = None

    def request(self) -> None:
        self._requests += 1

    def hang_up(self) -> None:
        """As a first request, and never a second: a terminal that closes sends SIGHUP more than once."""
        self._has_hung_up = True

    def interrupt(self, reason: Reason) -> None:
        """As one request, but only until `resume`."""
        self._interruption = self._interruption or reason

    def resume(self) -> None:
        self._interruption = None

    @property
    def requested(self) -> bool:
        return self.for_good or self._interruption is not None

    @property
    def for_good(self) -> bool:
        return self._requests > 0 or self._has_hung_up

    @property
    def insisted(self) -> bool:
        return self._requests > 1

    @property
    def reason(self) -> Cause:
        return ON_REQUEST if self.for_good else Cause(RunEnd.INTERRUPTED, self._interruption)
