"""The operator of one-off commands on two layers: guests first, then what runs in them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from trimtab.config.settings import Settings
from trimtab.control.events import Listener
from trimtab.control.layers.hosts import HostsOperator
from trimtab.control.layers.reports import excusing, merged, with_shutdowns_told
from trimtab.control.operator import Operator, refused_by_gate, require_moves_enabled
from trimtab.control.platform import HasInner, Platform
from trimtab.control.report import Outcome, Proposal, Report
from trimtab.control.stop import Stop
from trimtab.control.verdict import drained_nodes, staying
from trimtab.model.cause_text import causes_text
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.layers.shutdowns import why_keep_running, with_shutdowns
from trimtab.planning.removal import causes_against


def operator_for(
    platform: Platform,
    settings: Settings,
    clock: Clock,
    *,
    listener: Listener = lambda event: None,
    stop: Stop | None = None,
) -> Operator:
    kind = LayeredOperator if isinstance(platform, HasInner) else Operator
    return kind(platform, settings, clock, listener=listener, stop=stop)


def is_inside_only(plan: Plan) -> bool:
    """Whether its drain names no host, but only nodes of the inner cluster."""
    return bool(plan.inner and plan.inner.goal.drain and not plan.goal.drain)


class LayeredOperator(HostsOperator):
    def plan_on(self, snapshot: Snapshot, goal: Goal) -> Plan:
        settings, plan = self._context.settings, self._layers.plan(snapshot, goal)
        plan = with_shutdowns(snapshot, plan, asked=settings.layers.shut_down, own=settings.guests.own)
        down = [guest.id for guest in self._down(snapshot, plan)]
        return replace(plan, shutdowns=(*down, *(plan.shutdowns or ())) or None)

    def review(self, plan: Plan) -> Proposal:
        hosts = super().review(_of_hosts(plan))
        if not (plan.inner and plan.inner.moves):
            return hosts
        inner = self.inner.review(plan.inner)
        return Proposal(
            snapshot=replace(hosts.snapshot, inner=inner.snapshot), plan=replace(hosts.plan, inner=inner.plan)
        )

    def adopt(self) -> Report:
        report = super().adopt()
        with suppress(PlatformError):  # the next look says so
            if self.inner.journal.running():
                return merged(report, self._inner_platform.name, self.inner.adopt())
        return report

    def tidy(self) -> list[str]:
        removed = super().tidy()
        with suppress(PlatformError):
            removed += self.inner.tidy()
        return removed

    def await_measurements(self) -> str | None:
        with suppress(PlatformError):
            return self.inner.await_measurements()
        return None

    def why_not_begin(self, plan: Plan) -> Report | None:
        return (
            self.inner.why_not_begin(plan.inner)
            if plan.inner and is_inside_only(plan)
            else refused_by_gate(plan)
        )

    def apply(self, plan: Plan, *, replan: bool = True, converge: bool = False) -> Report:
        inner = plan.inner
        if inner and is_inside_only(plan):
            return self.inner.apply(inner, replan=replan, converge=converge)
        replan = replan and not plan.switch_off  # a new plan would be a drain's, and bend the inferred rules
        with self.acting():
            report = super().apply(_of_hosts(plan), replan=replan, converge=converge)
            if warning := self.label_nodes():
                report = replace(report, warnings=(*report.warnings, warning))
            if self._unread and not (inner or plan.goal.drain or plan.goal.bring_back):
                return replace(report, verdict=f"{report.verdict}; {self._unread}", ok=False)
            if inner is None:
                return report
            as_planned = not report.not_started and all(one.state == "arrived" for one in report.moves)
            carry_out = partial(self.inner.apply, replan=replan, converge=converge)
            if not inner.moves:  # nobody has agreed to any
                inside = Report(verdict=inner.verdict, ok=not inner.undrained, unresolved=inner.unresolved)
            elif as_planned:
                inside = self._inside(inner, lambda: carry_out(inner))
            elif replan:
                inside = self._inside(inner, lambda: carry_out(self.inner.plan(inner.goal).plan))
            else:
                inside = _not_begun(inner, "the guests are not where the plan wants them")
            return merged(report, self._inner_platform.name, inside)

    def drain(self, plan: Plan, *, replan: bool = True) -> Report:
        inner = plan.inner
        if inner and is_inside_only(plan):
            return self.inner.drain(inner, replan=replan)
        require_moves_enabled(self._context.settings)
        with self.acting(), self._turn.everywhere():
            report = super().drain(_of_hosts(plan), replan=replan)
            if any(not cause.means_not_empty for cause in report.causes or ()):
                return report  # nothing inside is disturbed for a host that may not go
            inside = inner and self._inside(inner, partial(self._drain_inside, plan, inner))
            outcomes: list[Outcome] = []
            try:
                if inside and inside.ok and (kept := self._shut_down(plan, outcomes)):
                    inside = replace(inside, verdict=f"{inside.verdict}; {listed(kept)}", ok=False)
                down = self._down(self._hosts_alone.observe(), plan)
            except TrimtabError as error:
                report, down = replace(report, verdict=f"{report.verdict}; stopped: {error}", ok=False), []
            report = excusing(report, {guest.id for guest in down})
            report = merged(report, self._inner_platform.name, inside) if inside else report
            return with_shutdowns_told(report, outcomes, down)

    def _down(self, snapshot: Snapshot, plan: Plan) -> list[Workload]:
        """The guests that a drain of the plan's hosts has shut down."""
        stranded = (self._stranded(host) for host in drained_nodes(snapshot, plan.goal))
        return [guest for one in stranded for guest in one.guests_down(snapshot) if not guest.running]

    def _inside(self, plan: Plan, act: Callable[[], Report]) -> Report:
        """Trouble inside must not hide what became of the guests."""
        if self._context.stop.requested:
            return _not_begun(plan, self._context.stop.reason)
        try:
            return act()
        except TrimtabError as error:
            return _not_begun(plan, str(error))

    def _drain_inside(self, plan: Plan, inner: Plan) -> Report:
        if refusal := self.inner.why_not_begin(inner):
            return refusal
        snapshot, alone = self.observe(), self._inner_alone.observe()
        guests, hosts = guests_by_node(snapshot, snapshot.inner or alone), drained_nodes(snapshot, plan.goal)
        if snapshot.inner_unread:
            return _not_begun(inner, snapshot.inner_unread)
        # A drain that somebody asked for by itself is not the host's to end.
        theirs = {node.name for node in alone.nodes if node.state == "maintenance"}
        theirs |= {
            node.name
            for node in alone.nodes
            if node.state == "offline" and self.inner.journal.drains().get(node.name, "ended") != "ended"
        }
        for name in inner.goal.drain:
            if name in guests and guests[name].node in hosts and name not in theirs:
                self._stranded(guests[name].node).drains.begin_drain(name)
        return self.inner.drain(inner)

    def _shut_down(self, plan: Plan, outcomes: list[Outcome]) -> list[str]:
        """One at a time, each after a fresh look. Returns why any was spared."""
        if not self._context.settings.layers.shut_down:
            return []
        kept = _barred(self.observe(), plan) if plan.undrained and not plan.shutdowns else []
        for key in plan.shutdowns or ():
            snapshot, stop = self.observe(), self._context.stop
            guest = snapshot.workload_by_id.get(key)
            if guest is None or not guest.running:
                continue
            hosts, down = drained_nodes(snapshot, plan.goal), [one.move.workload for one in outcomes]
            why = _why_in_vain(snapshot, plan) or why_keep_running(
                snapshot, key, hosts, down, plan.goal.relax
            )
            if why := stop.reason if stop.requested else why:
                kept.append(f"{guest.label} keeps running ({why})")
                continue
            outcomes.append(self._stranded(guest.node).shut_down(guest))
            if outcomes[-1].state != "arrived":
                break  # it may yet go down, and the next might then cost the quorum
        return kept


def _barred(snapshot: Snapshot, plan: Plan) -> list[str]:
    """Why the plan has left out the shutdown of a node's guest, where that is the guest's own doing."""
    guests = guests_by_node(snapshot, snapshot.inner).values() if snapshot.inner else ()
    stuck = {entry.workload for entry in plan.undrained}
    return [f"{g.label} keeps running ({g.no_shutdown})" for g in guests if g.id in stuck and g.no_shutdown]


def _why_in_vain(snapshot: Snapshot, plan: Plan) -> str | None:
    """No guest goes down for a drain that has failed anyway."""
    if causes := causes_against(snapshot, plan.goal, {}):
        return causes_text(causes)
    expected = {*(entry.workload for entry in plan.undrained), *(plan.shutdowns or ())}
    left = [w.label for w in staying(snapshot, drained_nodes(snapshot, plan.goal)) if w.id not in expected]
    return f"{listed(left)} should have left first" if left else None


def _of_hosts(plan: Plan) -> Plan:
    return replace(plan, inner=None, shutdowns=None)


def _not_begun(plan: Plan, cause: str) -> Report:
    return Report(verdict=f"{cause}; no move made", ok=False, not_started=tuple(plan.moves))
