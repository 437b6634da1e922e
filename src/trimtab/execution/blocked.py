"""Keeps back the moves that the platform says must wait, and gives them up in the end."""

import math
from dataclasses import dataclass

from trimtab.execution.context import Context
from trimtab.execution.platform import Replaces
from trimtab.execution.poll import pause_after
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import Refused
from trimtab.model.kinds.run import MoveEvent
from trimtab.model.plan import Move

PATIENCE = 10  # seconds, from when none of our own moves can be the cause any more
WORTH_TELLING = 5


@dataclass(slots=True)
class Wait:
    """Why a move is blocked, and since when."""

    reason: Reason
    since: float
    alone_since: float
    told: bool = False


class BlockedMoves:
    """The moves that the platform says must wait. A drain's are not given up before `deadline`."""

    def __init__(self, context: Context, deadline: float) -> None:
        self._context, self._deadline = context, deadline
        self._waits: dict[Move, Wait] = {}
        self._put_off: dict[Move, Wait] = {}  # these go on across the requests that are turned down

    @property
    def reasons(self) -> dict[Move, Reason]:
        return {move: wait.reason for move, wait in self._waits.items()}

    @property
    def last_reasons(self) -> dict[Move, Reason]:
        """Also of the moves that are about to be requested again."""
        return {move: wait.reason for move, wait in (self._put_off | self._waits).items()}

    @property
    def next_poll(self) -> float | None:
        now = self._context.clock.monotonic()
        return min((now + pause_after(now - wait.since) for wait in self._waits.values()), default=None)

    def is_blocked(self, move: Move) -> bool:
        platform, reason = self._context.platform, None
        if isinstance(platform, Replaces):
            reason = self._context.retry(lambda: _ask(platform, move))
        if reason is None:
            self._waits.pop(move, None)
            return False
        self._wait(move, reason)
        return True

    def put_off(self, move: Move, reason: Reason) -> None:
        """Its request was turned down."""
        self._put_off[move] = self._wait(move, reason)

    def _wait(self, move: Move, reason: Reason) -> Wait:
        now = self._context.clock.monotonic()
        wait = self._waits.setdefault(move, self._put_off.get(move) or Wait(reason, now, now))
        wait.reason = reason
        if not wait.told and now - wait.since >= WORTH_TELLING:
            self._context.notice(move_waits(move, reason))
            wait.told = True
        return wait

    def review(self, wanted: list[Move], *, alone: bool) -> dict[Move, Reason]:
        """Ask again, and return those that are given up."""
        self._waits = {move: wait for move, wait in self._waits.items() if move in wanted}
        given_up = {}
        for move in [move for move in list(self._waits) if self.is_blocked(move)]:
            wait, now = self._waits[move], self._context.clock.monotonic()
            if not alone:
                wait.alone_since = now
            is_needed = move.purpose == "drain" and self._deadline < math.inf
            if not is_needed and now - wait.alone_since >= PATIENCE:
                given_up[move] = self._waits.pop(move).reason
        return given_up


def _ask(platform: Replaces, move: Move) -> Reason | None:
    try:
        return platform.why_blocked(move)
    except Refused:
        return None  # waiting will not help, and the request will be refused in the same words


def move_waits(move: Move, reason: Reason) -> Cause:
    return Cause(
        MoveEvent.MOVE_WAITS,
        reason,
        workload=move.named,
        source=move.source,
        target=move.target,
        platform=move.platform or None,
    )
