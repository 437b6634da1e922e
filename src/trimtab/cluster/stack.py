"""Hosts and the cluster in their guests, acted on as one: guests first, then what runs in them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from trimtab.cluster.cluster import Cluster, refused_by_gate, require_moves_enabled
from trimtab.cluster.shutdowns import HostShutdowns
from trimtab.config.settings import Settings
from trimtab.execution.context import Turn
from trimtab.execution.events import Listener
from trimtab.execution.platform import HasInner, NamesHosts, Platform
from trimtab.execution.report import Outcome, Proposal, Report, Undrained, move_text
from trimtab.execution.stop import Stop
from trimtab.execution.summary import drained_nodes, staying
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, PlatformError, TrimtabError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.names import match_node
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.layers.join import joined, without_inner
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.layers.plan import Layers, rules_for_either
from trimtab.planning.layers.shutdowns import why_keep_running, with_shutdowns
from trimtab.planning.removal import causes_against
from trimtab.planning.scope import scoped

T = TypeVar("T")


def merged(hosts: Report, platform: str, inner: Report) -> Report:
    return Report(
        verdict=f"{hosts.verdict}; {platform}: {inner.verdict}",
        ok=hosts.ok and inner.ok,
        moves=hosts.moves + inner.moves,
        not_started=hosts.not_started + inner.not_started,
        unresolved=hosts.unresolved + inner.unresolved,
        causes=(*(hosts.causes or ()), *(inner.causes or ())) or None,
        warnings=tuple(dict.fromkeys(hosts.warnings + inner.warnings)),
    )


def excusing(hosts: Report, down: Collection[str]) -> Report:
    """A guest that the drain has shut down may stay on its host."""
    left = tuple(one for one in hosts.unresolved if not (one.purpose == "drain" and one.workload in down))
    if len(left) == len(hosts.unresolved):
        return hosts
    harmed = any(one.harmed_on_arrival for one in hosts.moves)
    unfinished = hosts.not_started or hosts.running or any(one.purpose == "drain" for one in left)
    return replace(hosts, ok=not (harmed or unfinished or hosts.causes), unresolved=left)


def with_shutdowns_told(report: Report, outcomes: Sequence[Outcome], down: Sequence[Workload]) -> Report:
    clauses = [
        f"{move_text(one.move)} {'is not confirmed' if one.state == 'running' else one.trouble}"
        for one in outcomes
        if one.state != "arrived"
    ]
    ok = report.ok and not clauses
    if down:
        clauses.append(f"shut down until undrain: {listed(guest.label for guest in down)}")
    return replace(
        report, verdict="; ".join([report.verdict, *clauses]), ok=ok, moves=(*report.moves, *outcomes)
    )


class HostsOperator(Cluster):
    """It moves guests only. What is cheaper to repair inside, it leaves to `inner`."""

    def __init__(
        self,
        platform: Platform,
        settings: Settings,
        clock: Clock,
        *,
        listener: Listener = lambda event: None,
        stop: Stop | None = None,
        turn: Turn | None = None,
        inner_turn: Turn | None = None,
    ) -> None:
        assert isinstance(platform, HasInner)
        stop, inside = stop or Stop(), settings.for_inner()
        super().__init__(platform, settings, clock, listener=listener, stop=stop, turn=turn, join=self._over)
        self.inner = Cluster(
            platform.inner, inside, clock, listener=listener, stop=stop, turn=inner_turn, join=self._under
        )
        self._inner_platform = platform.inner
        self._hosts_alone = Cluster(platform, settings, clock)
        self._inner_alone = Cluster(platform.inner, inside, clock)
        self._layers = Layers(super().plan_on, self.inner.plan_on, settings.layers.balance_pods)
        self._hosts_seen: Snapshot | None = None
        self._unread: str | None = None  # why the last look lacked the inner cluster

    def observe(self, asked_to_drain: Collection[str] = ()) -> Snapshot:
        """Whoever asks for the drain of a host has asked for that of the nodes on it."""
        snapshot = super().observe(asked_to_drain)
        if not (asked_to_drain and snapshot.inner and self.inner.journal.failed_with_downtime()):
            return snapshot
        hosts = {match_node(written, snapshot.node_by_name) for written in asked_to_drain}
        nodes = [
            name for name, guest in guests_by_node(snapshot, snapshot.inner).items() if guest.node in hosts
        ]
        return replace(snapshot, inner=self.inner.observe([*asked_to_drain, *nodes]))

    def plan_on(self, snapshot: Snapshot, goal: Goal) -> Plan:
        if not rules_for_either(snapshot):
            return super().plan_on(snapshot, goal)
        return replace(self._layers.plan(snapshot, goal), inner=None)

    def find_drained(self, written: str) -> tuple[str, bool]:
        if self._is_inner_node(written):
            return self.inner.find_drained(written)
        host, in_service = super().find_drained(written)
        stranded = self._stranded(host)
        to_undo = stranded.nodes_drained() or stranded.guests_down(self._hosts_alone.observe())
        return host, in_service and not to_undo

    def drained(self, nodes: Collection[str]) -> list[str]:
        return super().drained(nodes) or self.inner.drained(nodes)

    def undrain(self, node: str) -> Undrained:
        if self._is_inner_node(node):
            return self.inner.undrain(node)
        require_moves_enabled(self._context.settings)
        ended, done, troubles = self._undoing(super().find_drained(node)[0], super().undrain)
        return replace(
            ended,
            verdict="; ".join([ended.verdict, *done, *troubles]),
            still_in_maintenance=ended.still_in_maintenance or next(iter(troubles), None),
        )

    def lift(self, node: str) -> None:
        if troubles := self._undoing(node, super().lift)[2]:
            raise PlatformError("; ".join(troubles))

    def label_nodes(self) -> str | None:
        """If the settings ask for it. Returns a warning if the labels may be out of date."""
        if not (self._context.settings.layers.label_nodes and isinstance(self._inner_platform, NamesHosts)):
            return None
        try:
            snapshot = joined(self._hosts_alone.observe(), self._inner_alone.observe())
            guests = guests_by_node(snapshot, snapshot.inner) if snapshot.inner else {}
            self._inner_platform.name_hosts({node: guest.node for node, guest in guests.items()})
        except PlatformError as error:
            return f"the labels that name the nodes' hosts may be out of date: {error}"
        return None

    def _undoing(self, host: str, end: Callable[[str], T]) -> tuple[T, list[str], list[str]]:
        """Also what was done, and what went wrong. Guests start first: the inner cluster may need them."""
        with self.acting():
            stranded = self._stranded(host)
            done, troubles = self._start_again(stranded)
            ended = end(host)
            for name in stranded.nodes_drained():
                try:
                    with suppress(InputError):  # it has left the cluster
                        done.append(self.inner.undrain(name).verdict)
                    stranded.drains.mark_drain(name, "ended")
                except TrimtabError as error:
                    troubles.append(f"{name} is still drained, until undrain is given again: {error}")
            if warning := self.label_nodes():
                self._context.notice(warning)
        return ended, done, troubles

    def _start_again(self, stranded: HostShutdowns) -> tuple[list[str], list[str]]:
        if not (guests := stranded.guests_down(self._hosts_alone.observe())):
            return [], []
        with self._turn.everywhere():
            ends = [(guest, stranded.start(guest)) for guest in guests]
        started = {guest.id: guest.label for guest, end in ends if end.state == "arrived"}
        troubles = [f"{move_text(end.move)} {end.trouble}" for guest, end in ends if guest.id not in started]
        kubernetes = self._context.settings.kubernetes
        late = stranded.not_back(started, kubernetes.moving.ready_timeout if kubernetes else 0)
        troubles += [f"the node in {started[key]} is not ready yet" for key in late]
        return [f"{label} is running again" for label in started.values()], troubles

    def _stranded(self, host: str) -> HostShutdowns:
        return HostShutdowns(self._context, self, host)

    def _is_inner_node(self, written: str) -> bool:
        if match_node(written, {*self._hosts_alone.observe().node_by_name, *self.journal.drains()}):
            return False
        return match_node(written, self._inner_alone.observe().node_by_name) is not None

    def _over(self, hosts: Snapshot, is_last_check: bool) -> Snapshot:
        """No inferred rule is strict, so the check before a move has no use for them."""
        self._hosts_seen = hosts = self._holding_what_is_down(hosts)
        if is_last_check:
            return hosts
        try:
            inner, self._unread = self._inner_alone.observe(), None
        except PlatformError as error:
            self._unread = f"{self._inner_platform.name} cannot be read: {error}"
            return without_inner(hosts, self._unread)
        return joined(hosts, inner)

    def _holding_what_is_down(self, hosts: Snapshot) -> Snapshot:
        """Stopped, such a guest could move, but no room would be kept for its start."""
        closed = (self._stranded(host.name) for host in hosts.nodes if host.state == "maintenance")
        down = {guest.id for one in closed for guest in one.guests_down(hosts) if not guest.running}
        holds = tuple(Hold(workload=key, reason="the drain has shut it down, until undrain") for key in down)
        return scoped(hosts, Goal(holds=holds))

    def _under(self, inner: Snapshot, is_last_check: bool) -> Snapshot:
        if not (is_last_check and self._hosts_seen):
            self._hosts_seen = self._hosts_alone.observe()
        return joined(self._hosts_seen, inner).inner or inner


def operator_for(
    platform: Platform,
    settings: Settings,
    clock: Clock,
    *,
    listener: Listener = lambda event: None,
    stop: Stop | None = None,
) -> Cluster:
    kind = LayeredOperator if isinstance(platform, HasInner) else Cluster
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
            if any(not means_not_empty(cause) for cause in report.causes or ()):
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
        return str(Cause.all(*causes, most=3))
    expected = {*(entry.workload for entry in plan.undrained), *(plan.shutdowns or ())}
    left = [w.label for w in staying(snapshot, drained_nodes(snapshot, plan.goal)) if w.id not in expected]
    return f"{listed(left)} should have left first" if left else None


def _of_hosts(plan: Plan) -> Plan:
    return replace(plan, inner=None, shutdowns=None)


def _not_begun(plan: Plan, cause: str) -> Report:
    return Report(verdict=f"{cause}; no move made", ok=False, not_started=tuple(plan.moves))
