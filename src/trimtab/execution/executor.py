"""Works through one plan: observes, starts what is safe, and refills slots as they free."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from trimtab.execution.backup_waits import BackupWaits
from trimtab.execution.blocked import BlockedMoves
from trimtab.execution.brake import is_optional
from trimtab.execution.context import Context
from trimtab.execution.dispatch import (
    Dispatch,
    MoveGroup,
    Slots,
    as_booked,
    as_launched,
    behind_others,
    choose,
    next_in_line,
    steps_of,
)
from trimtab.execution.failures import RunFailures
from trimtab.execution.in_flight import InFlight
from trimtab.execution.report import Outcome
from trimtab.execution.summary import staying
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import backoff
from trimtab.model.errors import PutOff, TrimtabError
from trimtab.model.kinds.run import MoveDetail, RunNotice
from trimtab.model.plan import Move, Plan
from trimtab.model.platform import Blame
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.scope import apply_goal, asked_nodes

MOST_REQUESTS = 4  # for a move whose requests never take effect

Observe = Callable[[Collection[str]], Snapshot]


@dataclass(frozen=True, slots=True)
class Leftover:
    """What a plan left undone, and why."""

    not_started: tuple[Move, ...]
    failure: Outcome | None  # the first move that went wrong or stale
    error: TrimtabError | None  # why nothing more could be started
    outdated: bool = False  # it was broken off for a new plan


class Executor:
    """Makes the moves of one plan. With `failures` a new plan will follow; without, the first ends it."""

    def __init__(
        self,
        context: Context,
        in_flight: InFlight,
        observe: Observe,
        plan: Plan,
        failures: RunFailures | None,
        deadline: float = math.inf,
    ) -> None:
        self._deadline = deadline
        self._blocked = BlockedMoves(context, deadline)
        self._backups = BackupWaits(context)
        self._context = context
        self._in_flight = in_flight
        self._observe = observe
        self._goal = plan.goal
        self._failures = failures
        self._steps = steps_of(plan.waves)
        self._booked = {move.workload for move in plan.moves}
        self._known = self._booked | {entry.workload for entry in plan.undrained}
        self._has_newcomers = False  # on the nodes that a person wants drained
        self._dropped: list[Move] = []
        self._step_of: dict[str, MoveGroup] = {}  # for each workload that this plan has in flight
        self._restarting: dict[str, Workload] = {}  # as they were just before their moves
        self._unsent: Counter[str] = Counter()
        self._next_dispatch: float | None = 0  # None: not before a move ends
        self._first_failure: Outcome | None = None
        self._error: TrimtabError | None = None

    def run(self) -> Leftover:
        stop, told = self._context.stop, False
        while True:
            for outcome in self._in_flight.poll():
                self._learn(outcome)
            if self._context.clock.monotonic() >= self._deadline:
                self._name_blockers()
                break
            if any(moment <= self._context.clock.monotonic() for moment in self._retries):
                self._dispatch()
            waiting = bool(self._eligible())
            if (stop.requested and not waiting) or self._is_outdated:
                break
            retries = self._retries if waiting else []
            if not retries and not self._in_flight.awaited:
                break
            if stop.requested and not told:
                self._context.notice(Cause(RunNotice.FINISHING_GROUP))
                told = True
            self._context.sleep_until(*self._in_flight.next_polls, *retries, self._deadline)
        left = (*self._dropped, *(move for step in self._steps for move in step.waiting))
        error = self._error or self._in_flight.journal_error
        return Leftover(left, self._first_failure, error, self._is_outdated)

    @property
    def _is_outdated(self) -> bool:
        """An operator may hold its pod until the others have left, so they must not wait for it in turn."""
        is_stalled = self._failures and self._blocked.reasons and not self._in_flight.awaited
        return bool(self._goal.asked and is_stalled and (self._first_failure or self._has_newcomers))

    @property
    def _retries(self) -> list[float]:
        """When to dispatch next, unless a move ends before."""
        backups = self._backups.next_poll if self._backups.waiting and self._eligible() else None
        return [moment for moment in (self._next_dispatch, backups) if moment is not None]

    def _eligible(self) -> list[MoveGroup]:
        return [step for step in self._steps if step.waiting and self._may_go_on(step)]

    def _may_go_on(self, step: MoveGroup) -> bool:
        stop = self._context.stop
        if self._error or self._in_flight.journal_error or stop.insisted:
            return False
        return step.begun or not stop.requested

    def _dispatch(self) -> None:
        self._next_dispatch = None
        try:
            wanted = [move for step in self._eligible() for move in step.waiting]
            self._give_up(self._blocked.review(wanted, alone=not self._in_flight.awaited))
            afresh = next_in_line(self._eligible(), self._slots())
            while afresh or (wanted and self._backups.is_due):
                snapshot = as_launched(self._observe(afresh), self._restarting)
                snapshot = as_booked(apply_goal(snapshot, self._goal), self._booked)
                wanted = [move for step in self._eligible() for move in step.waiting]
                self._give_up(self._backups.review(snapshot, wanted), "workload")
                asked = asked_nodes(snapshot, self._goal)
                self._has_newcomers = any(one.id not in self._known for one in staying(snapshot, asked))
                choices = choose(snapshot, self._eligible(), self._slots())
                chosen = {workload for choice in choices for workload in choice.step.workloads}
                if chosen <= afresh:
                    self._act(choices, snapshot)
                    break
                afresh |= chosen  # a step had to wait, and others moved up
        except TrimtabError as error:
            self._error = error
        if self._next_dispatch is None:
            self._next_dispatch = self._blocked.next_poll

    def _name_blockers(self) -> None:
        """Also of the moves that never got a slot."""
        with suppress(TrimtabError):
            for move in (move for step in self._eligible() for move in step.waiting):
                self._blocked.is_blocked(move)
        self._give_up(self._blocked.last_reasons)

    def _give_up(self, reasons: dict[Move, Reason], blame: Blame | None = None) -> None:
        steps = {move: step for step in self._steps for move in step.waiting if move in reasons}
        for move, step in steps.items():
            step.waiting.remove(move)
        for move, step in steps.items():
            self._step_of[move.workload] = step
            self._learn(
                self._in_flight.report(Outcome(move=move, state="refused", detail=reasons[move], blame=blame))
            )

    def _slots(self) -> Slots:
        proven = self._in_flight.proven

        def trial(move: Move) -> str | None:
            """An eviction cannot be taken back, so one goes first to show that its target starts pods."""
            if not move.owner or move.target in proven or not is_optional(move, self._goal):
                return None
            # Where a person has named each move, different targets are tried side by side.
            return move.target if self._failures is None else "*"

        kept_back = self._backups.waiting.union(self._blocked.reasons)
        waiting = [move for step in self._steps for move in step.waiting]
        kept_back |= behind_others(waiting, self._in_flight.moves, kept_back)
        return Slots(self._context.settings.moves, self._in_flight.moves, kept_back, trial)

    def _act(self, choices: list[Dispatch], snapshot: Snapshot) -> None:
        for choice in choices:
            step, move = choice.step, choice.move
            if not self._may_go_on(step):
                continue
            if choice.kind == "made":
                self._in_flight.found_made(move, step.batch)
                step.waiting.remove(move)
                self._next_dispatch = 0
                continue
            # Asked of a stale move too: what bars it may be a budget that is about to recover.
            if self._blocked.is_blocked(move):
                self._next_dispatch = 0
                return  # the other choices counted on this move
            if choice.kind == "stale":
                ended: Outcome | None = self._in_flight.report(
                    Outcome(move=move, state="stale", detail=choice.reason)
                )
            else:
                try:
                    ended = self._launch(move, step, snapshot)
                except PutOff as answer:
                    self._blocked.put_off(move, answer.reason)
                    self._next_dispatch = 0
                    return
            step.waiting.remove(move)
            self._step_of[move.workload] = step
            if ended:
                self._learn(ended)
                return  # the other choices counted on this move

    def _launch(self, move: Move, step: MoveGroup, snapshot: Snapshot) -> Outcome | None:
        if move.outlook:  # it may have gone already
            return self._in_flight.launch(move, step.batch)
        workload = snapshot.workload_by_id[move.workload]
        self._backups.warn_of(snapshot, move)
        if move.downtime and not move.owner:
            self._restarting[move.workload] = workload
        return self._in_flight.launch(move, step.batch, workload.transfer)

    def _learn(self, outcome: Outcome) -> None:
        self._next_dispatch = self._next_dispatch or 0
        step = self._step_of.pop(outcome.move.workload, None)
        if outcome.state == "unsent":
            if step is None or self._ask_again(step, outcome.move):
                return
            detail = Cause(MoveDetail.REQUESTS_INEFFECTIVE, outcome.detail, count=MOST_REQUESTS)
            outcome = self._in_flight.report(Outcome(move=outcome.move, state="refused", detail=detail))
        if self._failures:
            self._failures.note(outcome, self._context.clock.monotonic())
        if outcome.state != "arrived":
            self._first_failure = self._first_failure or outcome
            self._drop_after(outcome.move, step)

    def _ask_again(self, step: MoveGroup, move: Move) -> bool:
        self._unsent[move.workload] += 1
        if self._unsent[move.workload] >= MOST_REQUESTS:
            return False
        self._next_dispatch = self._context.clock.monotonic() + backoff(
            1, self._unsent[move.workload], math.inf
        )
        if step not in self._steps:
            self._dropped.append(move)
            return True
        step.waiting.insert(0, move)
        if self._first_failure:
            self._drop_after(self._first_failure.move, None)
        return True

    def _drop_after(self, failure: Move, its_step: MoveGroup | None) -> None:
        """Keep what is needed whatever the next plan says: other half-moved groups, and a drain's moves."""
        astray, failures = {failure.workload}, self._failures
        doubted = failures.doubted() if failures else set()
        for step in list(self._steps):
            wanted = failures is not None and all(
                failures.still_wanted(move, doubted) for move in step.waiting
            )
            if step is its_step or astray & step.workloads or not (step.begun or wanted):
                astray |= step.workloads
                self._dropped += step.waiting
                self._steps.remove(step)
