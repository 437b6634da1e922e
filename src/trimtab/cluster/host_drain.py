"""What the drain of a host does about the guests that cannot leave, and how that is undone."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from trimtab.cluster.cluster import Cluster
from trimtab.cluster.guest_shutdowns import HostShutdowns, guests_down
from trimtab.execution.backup_waits import POLL_SECONDS
from trimtab.execution.errors import reason_of
from trimtab.execution.report import Outcome, Report
from trimtab.execution.summary import drained_nodes, staying
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, TrimtabError
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.kinds.run import HostDrainStep, RunEnd, RunNotice
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.layers.shutdowns import why_keep_running
from trimtab.planning.removal import causes_against

T = TypeVar("T")


class HostDrain:
    """What the drain of a host does beyond moving its guests: it drains and shuts down those that stay."""

    def __init__(self, hosts: Cluster, inner: Cluster | None) -> None:
        self._hosts, self._inner = hosts, inner

    def finish(self, plan: Plan, report: Report) -> Report:
        """`report` is that of the guests' moves."""
        if any(not means_not_empty(cause) for cause in report.causes or ()):
            return report  # no guest is disturbed for a host that may not go
        cluster, pods, inside = self._inner, plan.inner, None
        if cluster and pods:
            inside = cluster.attempt(pods, partial(self._drain_inside, cluster, plan, pods))
        outcomes: list[Outcome] = []
        kept: list[Reason] = []
        try:
            if not inside or inside.ok:
                kept = self._shut_down(plan, outcomes)
            snapshot = self._hosts.observe_alone()
            down = self.guests_off(snapshot, drained_nodes(snapshot, plan.goal))
            off = {
                one.id for one in snapshot.workloads if one.id in (plan.shutdowns or ()) and not one.running
            }
        except TrimtabError as error:
            report, down, off = (
                report.adding(Cause(RunEnd.STOPPED_BY_ERROR, reason_of(error)), ok=False),
                [],
                set(),
            )
        report = _excuse_shutdowns(report, off | {guest.id for guest in down})
        report = report.with_inner(cluster.platform.name, inside) if cluster and inside else report
        return _with_shutdowns(report.adding(Cause.all(*kept, most=4), ok=not kept), outcomes, down)

    def guests_off(self, snapshot: Snapshot, hosts: Collection[str]) -> list[Workload]:
        """The guests that a drain of these hosts has shut down."""
        down = guests_down(self._hosts.journal, snapshot)
        return [guest for host, guest in down if host in hosts and not guest.running]

    def has_more_to_undo(self, host: str) -> bool:
        shutdowns = HostShutdowns(self._hosts, host)
        return bool(shutdowns.nodes_drained() or self._to_start(shutdowns))

    def undo(self, host: str, end: Callable[[str], T]) -> tuple[T, list[Reason], list[Reason]]:
        """Also what was done, and what went wrong. Guests start first: the inner cluster may need them."""
        stranded = HostShutdowns(self._hosts, host)
        done, troubles = self._start_again(stranded)
        ended = end(host)
        if not (inner := self._inner):
            return ended, done, troubles
        for name in stranded.nodes_drained():
            try:
                with suppress(InputError):  # it has left the cluster
                    done.append(inner.undrain(name).verdict)
                stranded.drains.mark_drain(name, "ended")
            except TrimtabError as error:
                troubles.append(Cause(HostDrainStep.STILL_DRAINED, reason_of(error), node=name))
        return ended, done, troubles

    def _to_start(self, stranded: HostShutdowns) -> list[Workload]:
        return stranded.guests_down(self._hosts.observe_alone()) if self._hosts.journal.shutdowns() else []

    def _start_again(self, stranded: HostShutdowns) -> tuple[list[Reason], list[Reason]]:
        if not (guests := self._to_start(stranded)):
            return [], []
        with self._hosts.leased():
            ends = {end.move.workload: end for end in stranded.start(guests)}
        started = {guest.id: guest.named for guest in guests if ends[guest.id].state == "arrived"}
        troubles: list[Reason] = [end.cause for key, end in ends.items() if key not in started]
        kubernetes = self._hosts.settings.kubernetes
        late = stranded.not_back(started, kubernetes.moving.ready_timeout) if kubernetes else []
        troubles += [Cause(HostDrainStep.NOT_READY_YET, workload=started[key]) for key in late]
        return [Cause(HostDrainStep.RUNNING_AGAIN, workloads=started.values())] if started else [], troubles

    def _drain_inside(self, cluster: Cluster, plan: Plan, inner: Plan) -> Report:
        if refusal := cluster.why_not_begin(inner):
            return refusal
        snapshot, alone = self._hosts.observe(), cluster.observe_alone()
        guests, hosts = guests_by_node(snapshot, snapshot.inner or alone), drained_nodes(snapshot, plan.goal)
        if snapshot.inner_unread:
            return Report.not_begun(inner, Cause(HostDrainStep.INNER_UNREADABLE, snapshot.inner_unread))
        # A drain that somebody asked for by itself is not the host's to end.
        theirs = set(alone.draining)
        theirs |= {
            node.name
            for node in alone.nodes
            if node.state == "offline" and cluster.journal.drains().get(node.name, "ended") != "ended"
        }
        for name in inner.goal.drain:
            if name in guests and guests[name].node in hosts and name not in theirs:
                HostShutdowns(self._hosts, guests[name].node).drains.begin_drain(name)
        return cluster.drain(inner)

    def _shut_down(self, plan: Plan, outcomes: list[Outcome]) -> list[Reason]:
        """One at a time, each on a fresh snapshot. Returns why any was spared."""
        settings, stop = self._hosts.settings, self._hosts.context.stop
        if not (settings.guests.shut_down or settings.layers.shut_down):
            return []
        gone: list[Workload] = []
        kept = _why_spared(self._hosts.observe(), plan) if plan.undrained and not plan.shutdowns else []
        for key in plan.shutdowns or ():
            snapshot = self._after_backups(plan)
            guest = snapshot.workload_by_id.get(key)
            if guest is None or not guest.running:
                continue
            hosts, down = drained_nodes(snapshot, plan.goal), [one.id for one in gone]
            why = _why_in_vain(snapshot, plan) or why_keep_running(
                snapshot, key, hosts, down, plan.goal.relax
            )
            if why := stop.reason if stop.requested else why:
                kept.append(Cause(HostDrainStep.KEEPS_RUNNING, why, workload=guest.named))
                break
            outcomes.append(HostShutdowns(self._hosts, guest.node).shut_down(guest))
            if outcomes[-1].state != "arrived":
                break  # it may yet go down, and the next might then cost the quorum
            gone.append(replace(guest, running=False))
        else:
            return kept
        # The host cannot go, so those that are down already would be so for nothing.
        for host in dict.fromkeys(guest.node for guest in gone):
            outcomes += HostShutdowns(self._hosts, host).start([one for one in gone if one.node == host])
        return kept

    def _after_backups(self, plan: Plan) -> Snapshot:
        """No guest goes down to wait for the backup of another."""
        timeout = self._hosts.settings.moves.timeout
        for _ in (poll := self._hosts.context.poll(timeout, longest=POLL_SECONDS)):
            snapshot = self._hosts.observe()
            guests = (one for one in snapshot.workloads if one.id in (plan.shutdowns or ()))
            if not (backup := next((one.backup for one in guests if one.busy and one.backup), None)):
                break
            poll.notice(Cause(RunNotice.WAITING, backup.reason))
        return snapshot


def _excuse_shutdowns(hosts: Report, down: Collection[str]) -> Report:
    """A guest that the drain has shut down may stay on its host."""
    left = tuple(one for one in hosts.unresolved if not (one.purpose == "drain" and one.workload in down))
    if len(left) == len(hosts.unresolved):
        return hosts
    harmed = any(one.harmed_on_arrival for one in hosts.moves)
    unfinished = hosts.not_started or hosts.running or any(one.purpose == "drain" for one in left)
    return replace(hosts, ok=not (harmed or unfinished or hosts.causes), unresolved=left)


def _with_shutdowns(report: Report, outcomes: Sequence[Outcome], down: Sequence[Workload]) -> Report:
    troubles = [one.cause for one in outcomes if one.state != "arrived"]
    names = [guest.named for guest in down]
    done = Cause(HostDrainStep.SHUT_DOWN_UNTIL_UNDRAIN, workloads=names) if down else None
    return replace(report.adding(*troubles, done, ok=not troubles), moves=(*report.moves, *outcomes))


def _why_spared(snapshot: Snapshot, plan: Plan) -> list[Reason]:
    """Why the plan has left out the shutdown of a node's guest, where that is the guest's own doing."""
    guests = guests_by_node(snapshot, snapshot.inner).values() if snapshot.inner else ()
    stuck = {entry.workload for entry in plan.undrained}
    return [
        Cause(HostDrainStep.KEEPS_RUNNING, g.no_shutdown, workload=g.named)
        for g in guests
        if g.id in stuck and g.no_shutdown
    ]


def _why_in_vain(snapshot: Snapshot, plan: Plan) -> Cause | None:
    """No guest goes down for a drain that has failed anyway."""
    if causes := causes_against(snapshot, plan.goal, {}):
        return Cause.all(*causes, most=3)
    expected = {*(entry.workload for entry in plan.undrained), *(plan.shutdowns or ())}
    left = [w.named for w in staying(snapshot, drained_nodes(snapshot, plan.goal)) if w.id not in expected]
    return Cause(HostDrainStep.OTHERS_NOT_GONE, workloads=left) if left else None
