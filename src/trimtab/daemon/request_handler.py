"""Carries out orders, in the loop's thread and within the daemon's turn."""

import logging
from dataclasses import replace

from trimtab.daemon.approval import Approval
from trimtab.daemon.cycle import Cycle
from trimtab.daemon.pending_plans import Draft, PendingPlan, Subject
from trimtab.daemon.reconciler import Reconciler
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.requests import Kind, Request, RequestQueue
from trimtab.daemon.runtime import Runtime
from trimtab.daemon.summary import error_text
from trimtab.execution.stop import Stop
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, Refused, TrimtabError
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed

IN_TURN: tuple[Kind, ...] = ("approve", "plan", "preview", "undrain")
NOT_ACTING = "this daemon only observes: daemon.observe_only is set, or moves.enabled is off"


class RequestHandler:
    def __init__(
        self, orders: RequestQueue, consent: Approval, reporter: Reporter, stop: Stop, clock: Clock
    ) -> None:
        self._orders, self._consent, self._reporter = orders, consent, reporter
        self._stop, self._clock = stop, clock
        self.wants_cycle = False  # the loop resets it

    def at_once(self) -> None:
        """The orders that need no cluster. Also called while moves run, which some orders cut short."""
        for order in self._orders.waiting("pause", "resume", "reject"):
            try:
                self._end(order, self._without_cluster(order))
            except TrimtabError as error:
                self._end(order, error_text(error), ok=False)
        self._consent.refresh()
        running = [one.draft.plan for one in self._consent.offers.values() if one.state == "running"]
        if running and self._reporter.status.paused_at is not None:
            self._stop.interrupt("the daemon was paused")
        for order in self._orders.waiting("undrain"):
            drained = {move.source for plan in running for move in plan.moves if move.purpose == "drain"}
            if node := match_node(order.subject, drained):
                self._stop.interrupt(f"the drain of {node} is to end")

    def in_turn(self, station: Runtime) -> bool:
        """One of the other orders, straight after a look. False if there is none."""
        self.at_once()
        order = next(iter(self._orders.waiting(*IN_TURN)), None)
        if order is None:
            return False
        self._orders.mark(order, "running")
        act = {"approve": self._approve, "preview": self._preview, "undrain": self._undrain}
        try:
            act.get(order.kind, self._plan_again)(order, station)
        except Exception as error:
            self._end(order, error_text(error), ok=False)
            if not isinstance(error, InputError | Refused):  # the daemon's trouble, and not just the order's
                raise
        return True

    def cycle(self, subject: Subject, keeper: Reconciler, snapshot: Snapshot, *, balancing: bool) -> Cycle:
        def gate(draft: Draft) -> str | None:
            self.at_once()  # a pause may have come while it planned
            return self._consent.gate(subject, keeper, draft)

        try:
            return keeper.cycle(snapshot, balancing=balancing, gate=gate)
        finally:
            self._consent.withdraw_running()

    def refuse_all(self, cause: str) -> None:
        """An order must not lie in wait, to take effect when nobody expects it any more."""
        self.at_once()
        for order in self._orders.waiting(*IN_TURN):
            self._end(order, f"nothing was changed: {cause}", ok=False)

    def _without_cluster(self, order: Request) -> str:
        if order.kind == "reject":
            return self._consent.reject(self._waiting_offer(order))
        self.wants_cycle = True
        if order.kind == "resume":
            self._consent.pause.end()
            return "resumed"
        if self._reporter.status.role == "observing":
            raise InputError(NOT_ACTING)
        clauses = ["paused; moves in flight go on, and no other starts"]
        if unsaved := self._consent.pause.begin(self._clock.time()):
            clauses.append(f"a restart will end the pause: {unsaved}")
        if self._reporter.status.role == "standby":
            clauses.append("this daemon stands by, and a leader with another state directory is not paused")
        return "; ".join(clauses)

    def _plan_again(self, order: Request, station: Runtime) -> None:
        self._consent.forget_rejections()
        self.wants_cycle = True
        self._end(order, "a cycle is due now")

    def _preview(self, order: Request, station: Runtime) -> None:
        keeper = station.workloads
        draft = keeper.draft_drain(order.subject)
        offer = self._consent.offer("drain", "waiting" if keeper.acts else "observed", draft)
        self._end(order, f"previewed the drain of {listed(draft.plan.goal.drain)}", plan=offer.id)

    def _approve(self, order: Request, station: Runtime) -> None:
        if self._consent.pause.holds:
            raise InputError("the daemon is paused; resume it first")
        offer = self._waiting_offer(order)
        keeper = (offer.subject == "storage" and station.storage) or station.workloads
        if offer.subject == "inner" and station.inner:
            keeper = station.inner.keeper
        if keeper is not station.workloads:
            keeper.look()
        self.wants_cycle = True
        if stale := keeper.why_stale(offer.draft):
            self._consent.withdraw(offer.subject)
            self._end(order, f"{stale}; no move made", ok=False, plan=self._preview_again(offer, station))
            return
        self.at_once()  # reading the cluster took time
        if self._consent.pause.holds or self._consent.offers.get(offer.subject) is not offer:
            raise InputError("it was paused or rejected meanwhile; no move made")
        self._reporter.tell(logging.INFO, "order", f"plan {offer.id} is approved", order="approve", ok=True)
        if keeper is station.workloads:  # the others did not count on these moves
            self._consent.withdraw("workloads", "drain", "return")
        self._consent.show(replace(offer, state="running"))
        try:
            cycle = keeper.carry_out_approved(offer.draft, is_drain=offer.subject == "drain")
        finally:
            self._consent.withdraw_running()
        self._reporter.conclude_cycle(cycle)
        verdict = "; ".join((cycle.verdict, *cycle.report.warnings))
        self._orders.mark(order, "done" if cycle.ok else "failed", verdict)

    def _preview_again(self, offer: PendingPlan, station: Runtime) -> str | None:
        if offer.subject != "drain":
            return None
        draft = station.workloads.draft_drain(offer.draft.plan.goal.drain[0])
        return self._consent.offer("drain", "waiting", draft).id

    def _undrain(self, order: Request, station: Runtime) -> None:
        if not station.workloads.acts:
            raise InputError(NOT_ACTING)
        ended, draft = station.workloads.undrain(order.subject)
        self._consent.withdraw("workloads", "drain", "return")
        self.wants_cycle = True
        plan = self._consent.offer("return", "waiting", draft).id if draft else None
        self._end(order, ended.verdict, ok=not ended.still_in_maintenance, plan=plan)

    def _waiting_offer(self, order: Request) -> PendingPlan:
        for offer in self._consent.offers.values():
            if offer.id == order.subject and offer.takes(order.kind):
                return offer
        raise InputError("that plan is no longer waiting for approval; nothing was changed")

    def _end(self, order: Request, verdict: str, *, ok: bool = True, plan: str | None = None) -> None:
        self._reporter.update(paused_at=self._consent.pause.since)
        self._orders.mark(order, "done" if ok else "failed", verdict, plan)
        level, alert = logging.INFO if ok else logging.WARNING, ok and order.kind in ("pause", "resume")
        self._reporter.tell(level, "order", verdict, alert=alert, order=order.kind, ok=ok)
