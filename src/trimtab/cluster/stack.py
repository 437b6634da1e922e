"""The clusters that one config names, acted on as one: hosts first, then what runs in their guests."""

from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Self, TypeVar

from trimtab.cluster.cluster import Cluster, requested_goal, require_moves_enabled
from trimtab.cluster.guest_shutdowns import await_lists, guests_down
from trimtab.cluster.host_drain import HostDrain
from trimtab.cluster.lease import Role
from trimtab.cluster.reservations import as_last_observed
from trimtab.config.settings import Settings
from trimtab.execution.context import ClusterLock
from trimtab.execution.errors import CausedError, reason_of
from trimtab.execution.events import Listener
from trimtab.execution.planning import propose
from trimtab.execution.platform import HasInner, NamesHosts, Platform
from trimtab.execution.report import Outcome, Proposal, Report, Undrained
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Named, Reason
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.kinds.run import HostDrainStep
from trimtab.model.names import match_node
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.layers.join import with_inner, without_inner
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.new_guest.reservations import with_room_kept
from trimtab.planning.new_guest.spread import with_workers_spread
from trimtab.planning.request import Objective
from trimtab.planning.scope import apply_goal

T = TypeVar("T")


class NotUndone(CausedError, PlatformError):
    """A guest or an inner node did not come back when the maintenance of its host ended."""


def is_inside_only(plan: Plan) -> bool:
    """Whether its drain names no host, but only nodes of the inner cluster."""
    return bool(plan.inner and plan.inner.goal.drain and not plan.goal.drain)


class Stack:
    """A cluster, with the cluster inside its guests and the one of its storages where there are such.

    Disks are planned apart: `storage` is only held here.
    """

    def __init__(self, outer: Cluster, inner: Cluster | None = None, storage: Cluster | None = None) -> None:
        self.outer, self.inner, self.storage = outer, inner, storage
        self.innermost, self.settings = inner or outer, outer.settings
        self._hosts_seen: Snapshot | None = None
        self._unread: Cause | None = None  # why the last snapshot lacked the inner cluster
        if inner:
            outer.join_with(partial(self._join_inner, inner))
            inner.join_with(self._join_hosts)
        elif not outer.context.join:  # the inner layer of another stack stays joined to its hosts
            outer.join_with(lambda hosts, is_last_check: self._with_records(hosts))

    @classmethod
    def open(
        cls,
        platform: Platform,
        settings: Settings,
        clock: Clock,
        *,
        listener: Listener = lambda event: None,
        stop: Stop | None = None,
        storage: tuple[Platform, Settings] | None = None,
        lock: ClusterLock | None = None,
        inner_lock: ClusterLock | None = None,
        role: Role = "command",
    ) -> Self:
        """Asks no cluster anything yet. Without locks it acts as a one-off command."""
        cluster = partial(Cluster, clock=clock, listener=listener, stop=stop or Stop(), role=role)
        inner = platform.inner if isinstance(platform, HasInner) else None
        return cls(
            cluster(platform, settings, lock=lock),
            cluster(inner, settings.for_inner(), lock=inner_lock) if inner else None,
            cluster(*storage, lock=lock) if storage else None,
        )

    def observe(self, asked_to_drain: Collection[str] = ()) -> Snapshot:
        """Whoever asks for the drain of a host has asked for that of the nodes on it."""
        snapshot, inner = self.outer.observe(asked_to_drain), self.inner
        if not (inner and asked_to_drain and snapshot.inner and inner.journal.failed_with_downtime()):
            return snapshot
        hosts = {match_node(written, snapshot.node_by_name) for written in asked_to_drain}
        nodes = [
            name for name, guest in guests_by_node(snapshot, snapshot.inner).items() if guest.node in hosts
        ]
        return replace(snapshot, inner=inner.observe([*asked_to_drain, *nodes]))

    def plan(self, goal: Goal | None = None) -> Proposal:
        goal, asked = requested_goal(self.settings, goal)
        snapshot = self.observe(asked)
        return Proposal(snapshot=snapshot, plan=self.plan_on(snapshot, goal))

    def plan_on(
        self, snapshot: Snapshot, goal: Goal, objective: Objective | None = None, *, outer_only: bool = False
    ) -> Plan:
        """With `outer_only` only guests move. What is cheaper to repair inside is left for a plan there."""
        if objective:
            return propose(self.outer.context, snapshot, goal, objective)
        return propose(self.outer.context, snapshot, goal, layers="outer" if outer_only else "both")

    def review(self, plan: Plan) -> Proposal:
        if not self.inner:
            return self.outer.review(plan)
        hosts = self.outer.review(_of_hosts(plan))
        if not (plan.inner and plan.inner.moves):
            return hosts
        inner = self.inner.review(plan.inner)
        return Proposal(
            snapshot=replace(hosts.snapshot, inner=inner.snapshot), plan=replace(hosts.plan, inner=inner.plan)
        )

    def adopt(self) -> Report:
        report = self.outer.adopt()
        await_lists(self.outer)
        with suppress(PlatformError):  # the next snapshot says so
            if self.inner and self.inner.journal.running():
                return report.with_inner(self.inner.platform.name, self.inner.adopt())
        return report

    def tidy(self) -> list[str]:
        removed = self.outer.tidy()
        with suppress(PlatformError):
            removed += self.inner.tidy() if self.inner else ()
        return removed

    def await_measurements(self) -> Cause | None:
        with suppress(PlatformError) if self.inner else nullcontext():
            return self.innermost.await_measurements()
        return None

    def why_not_begin(self, plan: Plan) -> Report | None:
        if self.inner and plan.inner and is_inside_only(plan):
            return self.inner.why_not_begin(plan.inner)
        return self.outer.why_not_begin(plan)

    def apply(self, plan: Plan, *, replan: bool = True, converge: bool = False) -> Report:
        if not (inner := self.inner):
            return self.outer.apply(plan, replan=replan, converge=converge)
        if (pods := plan.inner) and is_inside_only(plan):
            return inner.apply(pods, replan=replan, converge=converge)
        replan = replan and not plan.switch_off  # a new plan would be a drain's, and bend the inferred rules
        with self.outer.locked():
            report = self._relabel(self.outer.apply(_of_hosts(plan), replan=replan, converge=converge))
            if self._unread and not (pods or plan.goal.drain or plan.goal.bring_back):
                return report.adding(self._unread, ok=False)
            if pods is None:
                return report
            as_planned = not report.not_started and all(one.state == "arrived" for one in report.moves)
            carry_out = partial(inner.apply, replan=replan, converge=converge)
            if not pods.moves:  # nobody has agreed to any
                inside = Report(verdict=pods.verdict, ok=not pods.undrained, unresolved=pods.unresolved)
            elif as_planned:
                inside = inner.attempt(pods, lambda: carry_out(pods))
            elif replan:
                inside = inner.attempt(pods, lambda: carry_out(inner.plan(pods.goal).plan))
            else:
                inside = Report.not_begun(pods, Cause(HostDrainStep.GUESTS_OFF_PLAN))
            return report.with_inner(inner.platform.name, inside)

    def drain(self, plan: Plan, *, replan: bool = True) -> Report:
        if not (self.inner or plan.shutdowns):
            return self.outer.drain(plan, replan=replan)
        if self.inner and plan.inner and is_inside_only(plan):
            return self.inner.drain(plan.inner, replan=replan)
        require_moves_enabled(self.settings)
        with self.outer.leased():
            report = self.outer.drain(_of_hosts(plan), replan=replan and not plan.switch_off)
            if report.moves or all(map(means_not_empty, report.causes or ())):  # a refusal changes nothing
                report = self._relabel(report)
            return HostDrain(self.outer, self.inner).finish(plan, report)

    def drained(self, nodes: Collection[str]) -> list[str]:
        return self.outer.drained(nodes) or (self.inner.drained(nodes) if self.inner else [])

    def find_drained(self, written: str) -> tuple[str, bool]:
        if self.inner and self._is_inner_node(self.inner, written):
            return self.inner.find_drained(written)
        host, in_service = self.outer.find_drained(written)
        return host, in_service and not HostDrain(self.outer, self.inner).has_more_to_undo(host)

    def undrain(self, node: str) -> Undrained:
        if self.inner and self._is_inner_node(self.inner, node):
            return self.inner.undrain(node)
        require_moves_enabled(self.settings)
        if not (self.inner or self.outer.journal.shutdowns()):
            return self.outer.undrain(node)
        ended, done, troubles = self._undo(self.outer.find_drained(node)[0], self.outer.undrain)
        return replace(
            ended,
            verdict=Cause.all(*troubles, ended.verdict, *done),
            still_in_maintenance=ended.still_in_maintenance or next(iter(troubles), None),
        )

    def lift(self, node: str) -> list[Outcome]:
        returns, _, troubles = self._undo(node, self.outer.lift)
        if troubles:
            raise NotUndone(Cause.all(*troubles))
        return returns

    def still_shut_down(self) -> list[Cause]:
        """The guests that wait for an undrain. If the cluster cannot be read, all that may."""
        if not (moves := self.outer.journal.shutdowns()):
            return []
        with suppress(PlatformError):
            hosts = self.outer.observe_alone()
            return _still_shut_down(
                (host, guest.named)
                for host, guest in guests_down(self.outer.journal, hosts)
                if not guest.running or hosts.node_by_name[guest.node].is_off  # then it only seems to run
            )
        return _still_shut_down((move.source, Named(move.workload, move.name)) for move in moves)

    def label_nodes(self) -> Cause | None:
        """If the settings ask for it. Returns a warning if the labels may be out of date."""
        inner = self.inner
        if not (inner and self.settings.layers.label_nodes and isinstance(inner.platform, NamesHosts)):
            return None
        try:
            snapshot = with_inner(self.outer.observe_alone(), inner.observe_alone())
            guests = guests_by_node(snapshot, snapshot.inner) if snapshot.inner else {}
            inner.platform.name_hosts({node: guest.node for node, guest in guests.items()})
        except PlatformError as error:
            return Cause(HostDrainStep.LABELS_OUTDATED, reason_of(error))
        return None

    def _relabel(self, report: Report) -> Report:
        warning = self.label_nodes()
        return replace(report, warnings=(*report.warnings, warning)) if warning else report

    def _undo(self, host: str, end: Callable[[str], T]) -> tuple[T, list[Reason], list[Reason]]:
        with self.outer.locked():
            undone = HostDrain(self.outer, self.inner).undo(host, end)
            if warning := self.label_nodes():
                self.outer.context.notice(warning)
        return undone

    def _is_inner_node(self, inner: Cluster, written: str) -> bool:
        if match_node(written, {*self.outer.observe_alone().node_by_name, *self.outer.journal.drains()}):
            return False
        return match_node(written, inner.observe_alone().node_by_name) is not None

    def _join_inner(self, inner: Cluster, hosts: Snapshot, is_last_check: bool) -> Snapshot:
        """No inferred rule is strict, so the check before a move has no use for them."""
        self._hosts_seen = hosts = self._with_records(hosts)
        if is_last_check:
            return hosts
        try:
            inside, self._unread = inner.observe_alone(), None
        except PlatformError as error:
            self._unread = Cause(HostDrainStep.INNER_UNREADABLE, str(error))
            return without_inner(hosts, str(error))
        return with_inner(hosts, inside)

    def _join_hosts(self, inner: Snapshot, is_last_check: bool) -> Snapshot:
        if not (is_last_check and self._hosts_seen):
            self._hosts_seen = self.outer.observe_alone()
        return with_inner(self._hosts_seen, inner).inner or inner

    def _with_records(self, hosts: Snapshot) -> Snapshot:
        hosts = with_workers_spread(self._hold_guests_down(hosts))
        return with_room_kept(hosts, as_last_observed(self.outer.context), self.settings.goal())

    def _hold_guests_down(self, hosts: Snapshot) -> Snapshot:
        """Stopped, such a guest could move, but no room would be kept for its start."""
        down = [(host, one) for host, one in guests_down(self.outer.journal, hosts) if not one.running]
        if not down:
            return hosts
        keys = tuple(sorted(guest.id for _, guest in down))
        holds = tuple(Hold(workload=key, reason=Cause(HostDrainStep.HELD_WHILE_SHUT_DOWN)) for key in keys)
        closed = {host.name for host in hosts.nodes if host.may_go_down}
        forgotten = _still_shut_down((host, guest.named) for host, guest in down if host not in closed)
        hosts = replace(hosts, shut_down=keys, warnings=(*forgotten, *hosts.warnings))
        return replace(hosts, workloads=apply_goal(hosts, Goal(holds=holds)).workloads)


def _still_shut_down(guests: Iterable[tuple[str, Named]]) -> list[Cause]:
    by_host: dict[str, list[Named]] = {}
    for host, guest in guests:
        by_host.setdefault(host, []).append(guest)
    return [Cause(HostDrainStep.STILL_SHUT_DOWN, node=host, workloads=down) for host, down in by_host.items()]


def _of_hosts(plan: Plan) -> Plan:
    return replace(plan, inner=None, shutdowns=None)
