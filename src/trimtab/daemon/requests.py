"""What people ask of a running daemon: any thread may submit a request, and only the loop handles it."""

import logging
import secrets
import threading
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.daemon.approval import Approval
from trimtab.daemon.cycle import Cycle
from trimtab.daemon.pause import PAUSED
from trimtab.daemon.pending_plans import Draft, PendingPlan, Subject
from trimtab.daemon.reconciler import Reconciler
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.runtime import Runtime
from trimtab.execution.errors import Busy, CausedError, reason_of
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, Refused, TrimtabError
from trimtab.model.kinds.daemon import Interruption, RequestResult
from trimtab.model.kinds.run import RunSummary
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.planning.scope import apply_goal, find_node

Kind = Literal["approve", "reject", "plan", "preview", "return", "undrain", "pause", "resume"]
State = Literal["waiting", "running", "done", "failed"]

MOST_WAITING, MOST_KEPT = 20, 100
NEEDS_CLUSTER: tuple[Kind, ...] = ("approve", "plan", "preview", "return", "undrain")
NOT_ACTING = Cause(RequestResult.NOT_ACTING)


class RequestRefused(CausedError, InputError):
    """A request cannot be carried out as the daemon stands."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DaemonRequest:
    """One thing that a person has asked of the daemon, and what came of it."""

    id: str
    kind: Kind
    subject: str = ""  # a plan's id, or a node
    given_at: float
    state: State = "waiting"
    verdict: Reason = ""
    plan: str | None = None  # the id of the plan that it gave rise to


class RequestQueue:
    """The requests that wait, and the latest that have ended. Safe from several threads."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._requests: dict[str, DaemonRequest] = {}  # oldest first

    def submit(self, kind: Kind, subject: str = "") -> DaemonRequest:
        """The same request twice in a row is one request, and a pause always finds room."""
        with self._lock:
            waiting = [one for one in self._requests.values() if one.state == "waiting"]
            if waiting and (waiting[-1].kind, waiting[-1].subject) == (kind, subject):
                return waiting[-1]
            if len(waiting) >= MOST_WAITING and kind != "pause":
                raise Busy(f"{MOST_WAITING} orders are waiting already")
            request = DaemonRequest(
                id=secrets.token_hex(6), kind=kind, subject=subject, given_at=self._clock.time()
            )
            self._requests[request.id] = request
            ended = [one.id for one in self._requests.values() if one.state in ("done", "failed")]
            for key in ended[:-MOST_KEPT]:
                del self._requests[key]
            return request

    def all(self) -> list[DaemonRequest]:
        with self._lock:
            return list(self._requests.values())

    def waiting(self, *kinds: Kind) -> list[DaemonRequest]:
        return [one for one in self.all() if one.state == "waiting" and (not kinds or one.kind in kinds)]

    def mark(
        self, request: DaemonRequest, state: State, verdict: Reason = "", plan: str | None = None
    ) -> None:
        with self._lock:
            self._requests[request.id] = replace(request, state=state, verdict=verdict, plan=plan)


class RequestHandler:
    """Carries requests out, in the loop's thread and under the daemon's lock."""

    def __init__(
        self, requests: RequestQueue, approval: Approval, reporter: Reporter, stop: Stop, clock: Clock
    ) -> None:
        self._requests, self._approval, self._reporter = requests, approval, reporter
        self._stop, self._clock = stop, clock
        self.wants_cycle = False  # the loop resets it

    def handle_immediate(self) -> None:
        """Those that need no cluster. Also called while moves run, which some requests cut short."""
        for request in self._requests.waiting("pause", "resume", "reject"):
            try:
                self._end(request, self._without_cluster(request))
            except TrimtabError as error:
                self._end(request, reason_of(error), ok=False)
        self._approval.refresh()
        running = [one.draft.plan for one in self._approval.pending_plans.values() if one.state == "running"]
        if running and self._reporter.status.paused_at is not None:
            self._stop.interrupt(PAUSED)
        for request in self._requests.waiting("undrain"):
            drained = {move.source for plan in running for move in plan.moves if move.purpose == "drain"}
            if node := match_node(request.subject, drained):
                self._stop.interrupt(Cause(Interruption.UNDRAIN_REQUESTED, node=node))

    def handle_next(self, runtime: Runtime) -> bool:
        """One of the other requests, straight after a poll. False if there is none."""
        self.handle_immediate()
        request = next(iter(self._requests.waiting(*NEEDS_CLUSTER)), None)
        if request is None:
            return False
        self._requests.mark(request, "running")
        act = {
            "approve": self._approve,
            "preview": self._preview,
            "return": self._preview_return,
            "undrain": self._undrain,
        }
        try:
            act.get(request.kind, self._plan_again)(request, runtime)
        except Exception as error:
            self._end(request, reason_of(error), ok=False)
            if not isinstance(
                error, InputError | Refused
            ):  # the daemon's trouble, and not just the request's
                raise
        return True

    def cycle(
        self, subject: Subject, reconciler: Reconciler, snapshot: Snapshot, *, balancing: bool
    ) -> Cycle:
        def gate(draft: Draft) -> Cause | None:
            self.handle_immediate()  # a pause may have come while it planned
            return self._approval.gate(subject, reconciler, draft)

        try:
            return reconciler.cycle(snapshot, balancing=balancing, gate=gate)
        finally:
            self._approval.withdraw_running()

    def refuse_all(self, cause: Reason) -> None:
        """A request must not lie in wait, to take effect when nobody expects it any more."""
        self.handle_immediate()
        for request in self._requests.waiting(*NEEDS_CLUSTER):
            self._end(request, Cause(RunSummary.NOTHING_CHANGED, cause), ok=False)

    def _without_cluster(self, request: DaemonRequest) -> Cause:
        if request.kind == "reject":
            return self._approval.reject(self._waiting_plan(request))
        self.wants_cycle = True
        if request.kind == "resume":
            self._approval.pause.end()
            return Cause(RequestResult.RESUMED)
        if self._reporter.status.role == "observing":
            raise RequestRefused(NOT_ACTING)
        unsaved = self._approval.pause.begin(self._clock.time())
        elsewhere = (
            Cause(RequestResult.LEADER_NOT_PAUSED) if self._reporter.status.role == "standby" else None
        )
        return Cause.all(Cause(RequestResult.NOW_PAUSED), unsaved, elsewhere)

    def _plan_again(self, request: DaemonRequest, runtime: Runtime) -> None:
        self._approval.forget_rejections()
        self.wants_cycle = True
        self._end(request, Cause(RequestResult.CYCLE_DUE))

    def _preview(self, request: DaemonRequest, runtime: Runtime) -> None:
        reconciler = runtime.workloads
        draft = reconciler.draft_drain(request.subject)
        pending = self._approval.add("drain", "waiting" if reconciler.acts else "observed", draft)
        self._end(request, Cause(RequestResult.PREVIEWED, nodes=draft.plan.goal.drain), plan=pending.id)

    def _preview_return(self, request: DaemonRequest, runtime: Runtime) -> None:
        if not runtime.workloads.acts:
            raise RequestRefused(NOT_ACTING)
        node, draft = request.subject, runtime.workloads.draft_return(request.subject)
        if draft and find_node(apply_goal(draft.snapshot, draft.goal), node).state != "online":
            raise RequestRefused(Cause(RequestResult.RETURN_NEEDS_NODE, node=node))
        if draft and not draft.plan.moves:
            why = Cause.all(*(one.reason for one in draft.plan.unresolved), most=2)
            raise RequestRefused(Cause.all(draft.plan.verdict, why))
        if pending := self._approval.offer_return(node, draft):
            self._end(request, Cause(RequestResult.RETURN_PREVIEWED, node=node), plan=pending.id)
        else:
            self._end(request, Cause(RequestResult.NOTHING_TO_RETURN, node=node))

    def _approve(self, request: DaemonRequest, runtime: Runtime) -> None:
        if self._approval.pause.holds:
            raise RequestRefused(Cause(RequestResult.RESUME_FIRST))
        pending = self._waiting_plan(request)
        reconciler = (pending.subject == "storage" and runtime.storage) or runtime.workloads
        if pending.subject == "inner" and runtime.inner:
            reconciler = runtime.inner.reconciler
        if reconciler is not runtime.workloads:
            reconciler.poll()
        self.wants_cycle = True
        if stale := reconciler.why_stale(pending.draft):
            self._approval.withdraw(pending.subject)
            refusal = Cause.all(stale, Cause(RunSummary.NO_MOVE_MADE))
            self._end(request, refusal, ok=False, plan=self._preview_again(pending, runtime))
            return
        self.handle_immediate()  # reading the cluster took time
        if self._approval.pause.holds or self._approval.pending_plans.get(pending.subject) is not pending:
            raise RequestRefused(Cause(RequestResult.OVERTAKEN))
        self._reporter.tell(
            logging.INFO,
            "order",
            Cause(RequestResult.PLAN_APPROVED, plan=pending.id),
            order="approve",
            ok=True,
        )
        if reconciler is runtime.workloads:  # the others did not count on these moves
            self._approval.withdraw("workloads", "drain", "return")
        self._approval.show(replace(pending, state="running"))
        try:
            cycle = reconciler.carry_out_approved(pending.draft, is_drain=pending.subject == "drain")
        finally:
            self._approval.withdraw_running()
        self._reporter.conclude_cycle(cycle)
        verdict = Cause.all(cycle.verdict, *cycle.report.warnings)
        self._requests.mark(request, "done" if cycle.ok else "failed", verdict)

    def _preview_again(self, pending: PendingPlan, runtime: Runtime) -> str | None:
        if pending.subject != "drain":
            return None
        draft = runtime.workloads.draft_drain(pending.draft.plan.goal.drain[0])
        return self._approval.add("drain", "waiting", draft).id

    def _undrain(self, request: DaemonRequest, runtime: Runtime) -> None:
        if not runtime.workloads.acts:
            raise RequestRefused(NOT_ACTING)
        ended, draft = runtime.workloads.undrain(request.subject)
        self._approval.withdraw("workloads", "drain", "return")
        self.wants_cycle = True
        pending = self._approval.offer_return(ended.node, draft)
        self._end(
            request, ended.verdict, ok=not ended.still_in_maintenance, plan=pending.id if pending else None
        )

    def _waiting_plan(self, request: DaemonRequest) -> PendingPlan:
        for pending in self._approval.pending_plans.values():
            if pending.id == request.subject and pending.takes(request.kind):
                return pending
        raise RequestRefused(Cause(RequestResult.NO_LONGER_WAITING))

    def _end(
        self, request: DaemonRequest, verdict: Reason, *, ok: bool = True, plan: str | None = None
    ) -> None:
        self._reporter.update(paused_at=self._approval.pause.since)
        self._requests.mark(request, "done" if ok else "failed", verdict, plan)
        level, alert = logging.INFO if ok else logging.WARNING, ok and request.kind in ("pause", "resume")
        self._reporter.tell(level, "order", verdict, alert=alert, order=request.kind, ok=ok)
