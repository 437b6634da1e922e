"""Waits until a cluster has been without trouble for some time in a row."""

import math
from collections.abc import Callable, Collection

from trimtab.execution.context import Context
from trimtab.execution.errors import reason_of
from trimtab.execution.poll import WORTH_TELLING
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.run import RunNotice

LONGEST_PAUSE = 10  # each poll reads the whole cluster


def await_steady(
    context: Context, troubles: Callable[[], Collection[Cause]], *, settle: float, seconds: float
) -> Reason | None:
    """Until there are none for `settle` seconds in a row. Otherwise returns the last."""
    well_since: float | None = None
    shortest = min(max(settle / 4, 0.3), LONGEST_PAUSE / 2)
    for _ in (poll := context.poll(shortest=shortest, longest=LONGEST_PAUSE)):
        try:
            trouble: Reason = Cause.all(*troubles(), most=4)
        except PlatformError as error:  # the hosts that we ask may be the ones that restart
            trouble = reason_of(error)
        now = context.clock.monotonic()
        well_since = None if trouble else now if well_since is None else well_since
        if well_since is not None and now - well_since >= settle:
            return None
        poll.seconds = seconds if trouble else math.inf  # nodes that are back in time may settle beyond it
        if trouble:
            poll.notice(Cause(RunNotice.WAITING, trouble), about=trouble, after=WORTH_TELLING)
    return trouble or Cause(RunNotice.WAIT_CUT_SHORT)
