"""Asks a run to stop."""


class Stop:
    """`request` only counts, so a signal handler or another thread may call it.

    After one request nothing new starts, except the rest of a `together` group that is half moved.
    After a second, not even that.
    """

    def __init__(self) -> None:
        self._requests = 0

    def request(self) -> None:
        self._requests += 1

    @property
    def requested(self) -> bool:
        return self._requests > 0

    @property
    def insisted(self) -> bool:
        return self._requests > 1
