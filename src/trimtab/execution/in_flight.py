"""Requests moves and follows each to its end, with the journal always a step ahead."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from trimtab.execution.context import PATIENCE, Context
from trimtab.execution.errors import JournalError, reason_of
from trimtab.execution.events import Advanced, Ended, Started
from trimtab.execution.journal import Batch
from trimtab.execution.poll import pause_after
from trimtab.execution.report import MoveState, Outcome
from trimtab.model.cause import Cause, Reason, is_kind, parts_of
from trimtab.model.errors import PlatformError, PutOff, Refused, Transient
from trimtab.model.kinds.aftermath import Aftermath
from trimtab.model.kinds.platforms import TaskStage
from trimtab.model.kinds.run import MoveDetail
from trimtab.model.plan import Move
from trimtab.model.platform import Blame, Disruption, Progress
from trimtab.model.transfer import Transfer


@dataclass(slots=True)
class InFlightMove:
    """One move that was requested, and is polled until it ends."""

    row: int
    move: Move
    requested_at: float  # by the wall clock; the other moments are monotonic
    began: float
    handle: str | None = None
    next_poll: float = 0
    stage: Reason = ""
    silent_since: float | None = None
    given_up: Cause | None = None  # why the run no longer waits for it
    transfer: Transfer | None = None  # unless its end may be seen late, which would falsify its time


def _without_next_steps(detail: Reason) -> Reason:
    """The journal is quoted for days, when a lock may be long gone."""
    facts = [one for one in parts_of(detail) if not is_kind(one, *Aftermath)]
    return detail if len(facts) == len(parts_of(detail)) else Cause.all(*facts)


class InFlight:
    """The moves of one run: those that are running, and the outcomes of the others."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._tracked: dict[int, InFlightMove] = {}
        self._ended: list[Outcome] = []
        self.journal_error: JournalError | None = None  # once set, the caller starts nothing more

    @property
    def moves(self) -> list[Move]:
        return [tracked.move for tracked in self._tracked.values()]

    @property
    def awaited(self) -> bool:
        """An overdue move keeps its slot and its room, but does not keep the run alive."""
        return any(not tracked.given_up for tracked in self._tracked.values())

    @property
    def next_polls(self) -> list[float]:
        return [tracked.next_poll for tracked in self._tracked.values()]

    @property
    def proven(self) -> set[str]:
        """The nodes that have taken a workload in this run."""
        return {outcome.destination for outcome in self._ended if outcome.state == "arrived"}

    @property
    def harm(self) -> Outcome | None:
        """The first."""
        return next((outcome for outcome in self._ended if outcome.did_harm), None)

    def outcomes(self) -> list[Outcome]:
        running = (
            self._outcome(tracked, "running", None, tracked.given_up or tracked.stage)
            for tracked in self._tracked.values()
        )
        return [*self._ended, *running]

    def adopt(self) -> None:
        clock = self._context.clock
        for entry in self._context.journal.running():
            began = clock.monotonic() - max(clock.time() - entry.requested_at, 0)
            self._tracked[entry.id] = InFlightMove(
                entry.id, entry.move, entry.requested_at, began, entry.handle
            )
            self._context.emit(Started(move=entry.move, adopted=True))

    def launch(
        self, move: Move, batch: Batch | None, transfer: Transfer | None = None, *, since: float | None = None
    ) -> Outcome | None:
        """Returns an outcome if the move ended at once. Raises PutOff if it is to be requested again.

        `since` is the earliest moment at which the platform may have begun it by itself.
        """
        tracked = self._intend(move, batch, since)
        tracked.transfer = transfer
        try:
            tracked.handle = handle = self._context.platform.start(tracked.move)
        except PutOff:
            del self._tracked[tracked.row]
            self._record(lambda: self._context.journal.withdraw(tracked.row))
            raise
        except Refused as error:
            return self._end(tracked, "refused", None, reason_of(error))
        except Transient as error:
            return self._end(tracked, "unsent", None, reason_of(error))
        except PlatformError as error:
            tracked.stage = reason_of(error)  # it may have begun: the next poll, without a handle, will tell
        else:
            self._record(lambda: self._context.journal.attach(tracked.row, handle))
        tracked.next_poll = self._context.clock.monotonic() + pause_after(0)
        self._context.emit(Started(move=tracked.move))
        return None

    def found_made(self, move: Move, batch: Batch | None) -> None:
        self._end(self._intend(move, batch), "arrived", move.target, Cause(MoveDetail.FOUND_THERE))

    def report(self, outcome: Outcome) -> Outcome:
        self._ended.append(outcome)
        self._context.emit(Ended(outcome=outcome))
        return outcome

    def poll(self) -> list[Outcome]:
        """Poll each move whose time has come, and return those that ended."""
        now = self._context.clock.monotonic()
        due = [tracked for tracked in self._tracked.values() if tracked.next_poll <= now]
        return [outcome for tracked in due if (outcome := self._poll_move(tracked))]

    def _intend(self, move: Move, batch: Batch | None, since: float | None = None) -> InFlightMove:
        context = self._context
        move, now = replace(move, platform=context.platform.name), since or context.clock.time()
        row = context.journal.intend(move, batch, now)
        self._tracked[row] = InFlightMove(row, move, now, context.clock.monotonic())
        return self._tracked[row]

    def _poll_move(self, tracked: InFlightMove) -> Outcome | None:
        try:
            progress = self._context.platform.progress(tracked.move, tracked.handle, tracked.requested_at)
        except PlatformError as error:
            outcome = self._bear_silence(tracked, error)
        else:
            tracked.silent_since = None
            outcome = self._follow(tracked, progress)
        tracked.next_poll = self._context.clock.monotonic() + pause_after(self._age(tracked))
        return outcome

    def _follow(self, tracked: InFlightMove, progress: Progress) -> Outcome | None:
        if progress.state == "absent":
            return self._end(tracked, "unsent", None, progress.detail or Cause(MoveDetail.LEFT_NO_TRACE))
        if progress.state == "left" or (progress.state == "arrived" and not tracked.move.target):
            return self._end(tracked, "arrived", progress.node, progress.detail)
        if progress.state == "arrived" and progress.node not in (None, tracked.move.target):
            return self._end_astray(tracked, progress.node)
        if progress.state == "arrived":
            return self._end(tracked, "arrived", tracked.move.target, progress.detail)
        if progress.state == "failed":
            return self._end(
                tracked, "failed", progress.node, progress.detail, progress.blame, progress.disruption
            )
        if progress.detail not in ("", tracked.stage):
            tracked.stage = progress.detail
            self._context.emit(Advanced(move=tracked.move, detail=progress.detail))
        if self._is_overdue(tracked):
            hangs = Cause(Aftermath.TASK_HANGS, estimate=tracked.move.cost, node=tracked.move.source)
            why = hangs if is_kind(progress.detail, TaskStage.MIGRATING) else progress.detail
            self._give_up(tracked, Cause(MoveDetail.OVERDUE, why, seconds=round(self._age(tracked))))
        return None

    def _end_astray(self, tracked: InFlightMove, node: str | None) -> Outcome:
        """Where the platform has the last word on the place, any other node will do for a drain."""
        move = tracked.move
        will_do = move.owner and move.purpose == "drain" and node != move.source
        detail = Cause(MoveDetail.ENDED_ELSEWHERE, node=node)
        if will_do:
            return self._end(tracked, "arrived", node, detail)
        return self._end(
            tracked, "failed", node, detail, None, "restarted" if move.owner or move.downtime else None
        )

    def _bear_silence(self, tracked: InFlightMove, error: PlatformError) -> Outcome | None:
        now = self._context.clock.monotonic()
        if tracked.silent_since is None:
            tracked.silent_since, tracked.transfer = now, None
        if now - tracked.silent_since < PATIENCE:
            return None
        if self._is_overdue(tracked) and (outcome := self._settle_by_place(tracked, error)):
            return outcome
        self._give_up(tracked, Cause(MoveDetail.NOT_FOLLOWED, reason_of(error)))
        return None

    def _settle_by_place(self, tracked: InFlightMove, error: PlatformError) -> Outcome | None:
        """A task that is lost for good, with its node for example, must not hold a slot for ever."""
        move = tracked.move
        try:
            workload = self._context.platform.observe([move.workload]).workload_by_id.get(move.workload)
        except PlatformError:
            return None
        if workload and workload.moving_to:
            return None
        node = workload.node if workload else None
        state: MoveState = "arrived" if node == move.target else "failed"
        is_restarted = state == "failed" and move.downtime and move.action == "migrate"  # as far as is known
        detail = Cause(MoveDetail.TASK_LOST, reason_of(error))
        return self._end(tracked, state, node, detail, None, "restarted" if is_restarted else None)

    def _give_up(self, tracked: InFlightMove, why: Cause) -> None:
        if not tracked.given_up:
            running = self._outcome(tracked, "running", None, why).cause
            self._context.notice(Cause.all(running, Cause(MoveDetail.KEEPS_ITS_SLOT)), tracked.move)
        tracked.given_up = why

    def _end(
        self,
        tracked: InFlightMove,
        state: MoveState,
        node: str | None,
        detail: Reason,
        blame: Blame | None = None,
        disruption: Disruption | None = None,
    ) -> Outcome:
        outcome = replace(self._outcome(tracked, state, node, detail), blame=blame, disruption=disruption)
        del self._tracked[tracked.row]
        timing = (tracked.transfer, self._age(tracked)) if tracked.transfer and state == "arrived" else None
        kept = replace(outcome, detail=_without_next_steps(detail))
        self._record(
            lambda: self._context.journal.close(tracked.row, kept, self._context.clock.time(), timing)
        )
        return self.report(outcome)

    def _record(self, write: Callable[[], None]) -> None:
        """The intent is on disk, so the next run can find out again what this failed to note."""
        try:
            write()
        except JournalError as error:
            self.journal_error = error

    def _outcome(self, tracked: InFlightMove, state: MoveState, node: str | None, detail: Reason) -> Outcome:
        seconds = round(self._age(tracked), 3)
        return Outcome(move=tracked.move, state=state, node=node, detail=detail, seconds=seconds)

    def _age(self, tracked: InFlightMove) -> float:
        return self._context.clock.monotonic() - tracked.began

    def _is_overdue(self, tracked: InFlightMove) -> bool:
        return self._age(tracked) > tracked.move.cost + self._context.settings.moves.timeout
