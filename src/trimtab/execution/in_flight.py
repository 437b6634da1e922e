"""Requests moves and follows each to its end, with the journal always a step ahead."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from trimtab.execution.context import PATIENCE, Context
from trimtab.execution.errors import JournalError
from trimtab.execution.events import Advanced, Ended, Started
from trimtab.execution.journal import Batch
from trimtab.execution.poll import pause_after
from trimtab.execution.report import MoveState, Outcome, move_text
from trimtab.model.errors import PlatformError, Refused, Transient
from trimtab.model.plan import Move
from trimtab.model.platform import Blame, Disruption, Progress
from trimtab.model.wording import duration_text


@dataclass(slots=True)
class InFlightMove:
    row: int
    move: Move
    requested_at: float  # by the wall clock; the other moments are monotonic
    began: float
    handle: str | None = None
    next_look: float = 0
    stage: str = ""
    silent_since: float | None = None
    given_up: str = ""  # why the run no longer waits for it


class InFlight:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._flying: dict[int, InFlightMove] = {}
        self._ended: list[Outcome] = []
        self.journal_error: JournalError | None = None  # once set, the caller starts nothing more

    @property
    def moves(self) -> list[Move]:
        return [flight.move for flight in self._flying.values()]

    @property
    def awaited(self) -> bool:
        """An overdue move keeps its slot and its room, but does not keep the run alive."""
        return any(not flight.given_up for flight in self._flying.values())

    @property
    def next_looks(self) -> list[float]:
        return [flight.next_look for flight in self._flying.values()]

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
            self._outcome(flight, "running", None, flight.given_up or flight.stage)
            for flight in self._flying.values()
        )
        return [*self._ended, *running]

    def adopt(self) -> None:
        clock = self._context.clock
        for entry in self._context.journal.running():
            began = clock.monotonic() - max(clock.time() - entry.requested_at, 0)
            self._flying[entry.id] = InFlightMove(
                entry.id, entry.move, entry.requested_at, began, entry.handle
            )
            self._context.emit(Started(move=entry.move, adopted=True))

    def launch(self, move: Move, batch: Batch | None) -> Outcome | None:
        """Returns an outcome if the move ended at once."""
        flight = self._intend(move, batch)
        try:
            flight.handle = handle = self._context.platform.start(flight.move)
        except Refused as error:
            return self._end(flight, "refused", None, str(error))
        except Transient as error:
            return self._end(flight, "unsent", None, str(error))
        except PlatformError as error:
            flight.stage = str(error)  # it may have begun: the next look, without a handle, will tell
        else:
            self._record(lambda: self._context.journal.attach(flight.row, handle))
        flight.next_look = self._context.clock.monotonic() + pause_after(0)
        self._context.emit(Started(move=flight.move))
        return None

    def found_made(self, move: Move, batch: Batch | None) -> None:
        self._end(self._intend(move, batch), "arrived", move.target, "it was there already")

    def report(self, outcome: Outcome) -> Outcome:
        self._ended.append(outcome)
        self._context.emit(Ended(outcome=outcome))
        return outcome

    def poll(self) -> list[Outcome]:
        """Look at each move whose time has come, and return those that ended."""
        now = self._context.clock.monotonic()
        due = [flight for flight in self._flying.values() if flight.next_look <= now]
        return [outcome for flight in due if (outcome := self._look(flight))]

    def _intend(self, move: Move, batch: Batch | None) -> InFlightMove:
        context = self._context
        move, now = replace(move, platform=context.platform.name), context.clock.time()
        row = context.journal.intend(move, batch, now)
        self._flying[row] = InFlightMove(row, move, now, context.clock.monotonic())
        return self._flying[row]

    def _look(self, flight: InFlightMove) -> Outcome | None:
        try:
            progress = self._context.platform.progress(flight.move, flight.handle, flight.requested_at)
        except PlatformError as error:
            outcome = self._bear_silence(flight, error)
        else:
            flight.silent_since = None
            outcome = self._follow(flight, progress)
        flight.next_look = self._context.clock.monotonic() + pause_after(self._age(flight))
        return outcome

    def _follow(self, flight: InFlightMove, progress: Progress) -> Outcome | None:
        if progress.state == "absent":
            return self._end(flight, "unsent", None, progress.detail or "the request left no trace")
        if progress.state == "arrived" and progress.node not in (None, flight.move.target):
            return self._end_astray(flight, progress.node)
        if progress.state == "arrived":
            return self._end(flight, "arrived", flight.move.target, progress.detail)
        if progress.state == "failed":
            return self._end(
                flight, "failed", progress.node, progress.detail, progress.blame, progress.disruption
            )
        if progress.detail not in ("", flight.stage):
            flight.stage = progress.detail
            self._context.emit(Advanced(move=flight.move, detail=progress.detail))
        if self._is_overdue(flight):
            self._give_up(flight, f"is overdue after {duration_text(self._age(flight))}")
        return None

    def _end_astray(self, flight: InFlightMove, node: str | None) -> Outcome:
        """Where the platform has the last word on the place, any other node will do for a drain."""
        move = flight.move
        will_do = move.owner and move.purpose == "drain" and node != move.source
        detail = f"it ended up on {node}"
        if will_do:
            return self._end(flight, "arrived", node, detail)
        return self._end(
            flight, "failed", node, detail, None, "restarted" if move.owner or move.downtime else None
        )

    def _bear_silence(self, flight: InFlightMove, error: PlatformError) -> Outcome | None:
        now = self._context.clock.monotonic()
        if flight.silent_since is None:
            flight.silent_since = now
        if now - flight.silent_since < PATIENCE:
            return None
        if self._is_overdue(flight) and (outcome := self._settle_by_place(flight, error)):
            return outcome
        self._give_up(flight, f"cannot be followed: {error}")
        return None

    def _settle_by_place(self, flight: InFlightMove, error: PlatformError) -> Outcome | None:
        """A task that is lost for good, with its node for example, must not hold a slot for ever."""
        move = flight.move
        try:
            workload = self._context.platform.observe([move.workload]).workload_by_id.get(move.workload)
        except PlatformError:
            return None
        if workload and workload.moving_to:
            return None
        node = workload.node if workload else None
        state: MoveState = "arrived" if node == move.target else "failed"
        is_restarted = state == "failed" and move.downtime and move.action == "migrate"  # as far as is known
        detail = f"its task can no longer be read: {error}"
        return self._end(flight, state, node, detail, None, "restarted" if is_restarted else None)

    def _give_up(self, flight: InFlightMove, why: str) -> None:
        if not flight.given_up:
            self._context.notice(
                f"the move of {move_text(flight.move)} {why}; it keeps its slot and its room", flight.move
            )
        flight.given_up = why

    def _end(
        self,
        flight: InFlightMove,
        state: MoveState,
        node: str | None,
        detail: str,
        blame: Blame | None = None,
        disruption: Disruption | None = None,
    ) -> Outcome:
        outcome = replace(self._outcome(flight, state, node, detail), blame=blame, disruption=disruption)
        del self._flying[flight.row]
        self._record(lambda: self._context.journal.close(flight.row, outcome, self._context.clock.time()))
        return self.report(outcome)

    def _record(self, write: Callable[[], None]) -> None:
        """The intent is on disk, so the next run can find out again what this failed to note."""
        try:
            write()
        except JournalError as error:
            self.journal_error = error

    def _outcome(self, flight: InFlightMove, state: MoveState, node: str | None, detail: str) -> Outcome:
        seconds = round(self._age(flight), 3)
        return Outcome(move=flight.move, state=state, node=node, detail=detail, seconds=seconds)

    def _age(self, flight: InFlightMove) -> float:
        return self._context.clock.monotonic() - flight.began

    def _is_overdue(self, flight: InFlightMove) -> bool:
        return self._age(flight) > flight.move.cost + self._context.settings.moves.timeout
