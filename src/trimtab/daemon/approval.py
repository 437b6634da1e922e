"""Decides whether a cycle's plan may go ahead, and keeps on show those that may not."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.cluster.state import state_directory
from trimtab.config.settings import Settings
from trimtab.daemon.pause import PAUSED, Pause
from trimtab.daemon.pending_plans import Draft, PendingPlan, ReturnOffer, State, Subject, same_moves
from trimtab.daemon.reconciler import Reconciler
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.summary import withheld
from trimtab.model.cause import Cause
from trimtab.model.clock import DAY, Clock
from trimtab.model.kinds.daemon import RequestResult, Withheld

READING_TIME = 600  # seconds for which a sound plan is not replaced, and for which a preview lasts
REJECTION_LASTS = 3600


class Approval:
    """Lets a plan go ahead, or keeps it pending: while paused, observing, or waiting for a person.

    For the loop's thread alone. Others read what it puts in the status.
    """

    def __init__(self, settings: Settings, clock: Clock, reporter: Reporter) -> None:
        self._clock, self._reporter = clock, reporter
        self.pause = Pause(state_directory(settings))
        self._rejected: dict[Subject, tuple[float, Collection[str]]] = {}  # until when, and what was urgent
        self.use(settings)

    @property
    def pending_plans(self) -> dict[Subject, PendingPlan]:
        return dict(self._reporter.status.pending_plans)

    def use(self, settings: Settings) -> None:
        """Plans made under other settings are withdrawn."""
        self.pause.move_to(directory := state_directory(settings))
        self._asks = settings.daemon.ask_first
        self._reporter.update(asks=self._asks, goal=settings.goal(), state_dir=directory, pending_plans={})
        self.refresh()

    def refresh(self) -> None:
        self._reporter.update(paused_at=self.pause.since)
        for pending in self.pending_plans.values():
            if pending.subject in ("drain", "return") and self._age(pending) > READING_TIME:
                self.withdraw(pending.subject)
        if returns := self._reporter.status.returns:
            now = self._clock.time()
            self._reporter.update(returns=tuple(one for one in returns if abs(now - one.made_at) < DAY))

    def gate(self, subject: Subject, reconciler: Reconciler, draft: Draft) -> Cause | None:
        others = self._reporter.status.by_contention - {subject}
        self._reporter.update(
            by_contention=others | {subject} if reconciler.monitor.by_contention else others
        )
        state, last = self._state(subject, reconciler, draft), self.pending_plans.get(subject)
        is_asked = last and last.state == state == "waiting" and not _is_more_urgent(draft, last)
        if last and last.state == state and same_moves(last.draft.plan, draft.plan):
            pending = self.show(replace(last, draft=draft, checked_at=self._clock.time()))
        elif last and is_asked and self._age(last) < READING_TIME and not reconciler.why_stale(last.draft):
            pending = self.show(replace(last, checked_at=self._clock.time()))
        else:
            pending = self.add(subject, state, draft)
        if state == "waiting":
            return withheld(Cause(Withheld.AWAITING_APPROVAL), pending.draft.plan)
        if state == "rejected":
            left = round(self._rejected[subject][0] - self._clock.monotonic())
            return withheld(Cause(Withheld.REJECTED_LATELY, seconds=left), draft.plan)
        return withheld(PAUSED, draft.plan) if state == "paused" else None

    def add(self, subject: Subject, state: State, draft: Draft) -> PendingPlan:
        now = self._clock.time()
        return self.show(PendingPlan(subject=subject, state=state, draft=draft, made_at=now, checked_at=now))

    def offer_return(self, node: str, draft: Draft | None) -> PendingPlan | None:
        """Without a draft, nothing is left to return."""
        returns = [one for one in self._reporter.status.returns if one.node != node]
        if draft:
            returns.append(ReturnOffer(node, tuple(draft.plan.goal.bring_back), self._clock.time()))
        self._reporter.update(returns=tuple(returns))
        return self.add("return", "waiting", draft) if draft else None

    def show(self, pending: PendingPlan) -> PendingPlan:
        self._reporter.update(pending_plans={**self.pending_plans, pending.subject: pending})
        return pending

    def withdraw(self, *subjects: Subject) -> None:
        self._reporter.update(
            pending_plans={key: one for key, one in self.pending_plans.items() if key not in subjects}
        )

    def withdraw_running(self) -> None:
        self.withdraw(*(one.subject for one in self.pending_plans.values() if one.state == "running"))

    def reject(self, pending: PendingPlan) -> Cause:
        if pending.subject in ("drain", "return"):
            self.withdraw(pending.subject)
            return Cause(RequestResult.PREVIEW_DISCARDED)
        self._rejected[pending.subject] = (
            self._clock.monotonic() + REJECTION_LASTS,
            pending.draft.bounds.urgent,
        )
        self.show(replace(pending, state="rejected"))
        return Cause(RequestResult.PLAN_REJECTED, seconds=REJECTION_LASTS)

    def forget_rejections(self) -> None:
        self._rejected.clear()

    def _state(self, subject: Subject, reconciler: Reconciler, draft: Draft) -> State:
        if not (draft.plan.moves or draft.plan.switch_off):
            return "idle"
        if not reconciler.acts:
            return "observed"
        if self.pause.holds:
            return "paused"
        if not self._asks:
            return "running"
        until, urgent = self._rejected.get(subject, (self._clock.monotonic(), ()))
        is_rejected = self._clock.monotonic() < until and set(draft.bounds.urgent) <= set(urgent)
        return "rejected" if is_rejected else "waiting"

    def _age(self, pending: PendingPlan) -> float:
        return abs(self._clock.time() - pending.made_at)


def _is_more_urgent(draft: Draft, last: PendingPlan) -> bool:
    return not set(draft.bounds.urgent) <= set(last.draft.bounds.urgent)
