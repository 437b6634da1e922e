"""Drains a host whose guests are nodes of the inner cluster, and undoes that: guests first, then pods."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from trimtab.cluster.cluster import Cluster
from trimtab.cluster.guest_shutdowns import HostShutdowns
from trimtab.execution.errors import reason_of
from trimtab.execution.report import Outcome, Report
from trimtab.execution.summary import drained_nodes, staying
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, TrimtabError
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.kinds.run import HostDrainStep, RunEnd
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.layers.shutdowns import why_keep_running
from trimtab.planning.removal import causes_against

T = TypeVar("T")


class HostDrain:
    """What the drain of a host does beyond moving its guests: it drains and shuts down those that stay."""

    def __init__(self, hosts: Cluster, inner: Cluster) -> None:
        self._hosts, self._inner = hosts, inner

    def finish(self, plan: Plan, report: Report) -> Report:
        """`report` is that of the guests' moves."""
        if any(not means_not_empty(cause) for cause in report.causes or ()):
            return report  # nothing inside is disturbed for a host that may not go
        inner = plan.inner
        inside = inner and self._inner.attempt(inner, partial(self._drain_inside, plan, inner))
        outcomes: list[Outcome] = []
        try:
            if inside and inside.ok and (kept := self._shut_down(plan, outcomes)):
                inside = inside.adding(Cause.all(*kept, most=4), ok=False)
            down = self.guests_down(self._hosts.observe_alone(), plan)
        except TrimtabError as error:
            report, down = report.adding(Cause(RunEnd.STOPPED_BY_ERROR, reason_of(error)), ok=False), []
        report = _excuse_shutdowns(report, {guest.id for guest in down})
        report = report.with_inner(self._inner.platform.name, inside) if inside else report
        return _with_shutdowns(report, outcomes, down)

    def guests_down(self, snapshot: Snapshot, plan: Plan) -> list[Workload]:
        """The guests that a drain of the plan's hosts has shut down."""
        stranded = (HostShutdowns(self._hosts, host) for host in drained_nodes(snapshot, plan.goal))
        return [guest for one in stranded for guest in one.guests_down(snapshot) if not guest.running]

    def has_more_to_undo(self, host: str) -> bool:
        shutdowns = HostShutdowns(self._hosts, host)
        return bool(shutdowns.nodes_drained() or shutdowns.guests_down(self._hosts.observe_alone()))

    def undo(self, host: str, end: Callable[[str], T]) -> tuple[T, list[Reason], list[Reason]]:
        """Also what was done, and what went wrong. Guests start first: the inner cluster may need them."""
        stranded = HostShutdowns(self._hosts, host)
        done, troubles = self._start_again(stranded)
        ended = end(host)
        for name in stranded.nodes_drained():
            try:
                with suppress(InputError):  # it has left the cluster
                    done.append(self._inner.undrain(name).verdict)
                stranded.drains.mark_drain(name, "ended")
            except TrimtabError as error:
                troubles.append(Cause(HostDrainStep.STILL_DRAINED, reason_of(error), node=name))
        return ended, done, troubles

    def _start_again(self, stranded: HostShutdowns) -> tuple[list[Reason], list[Reason]]:
        if not (guests := stranded.guests_down(self._hosts.observe_alone())):
            return [], []
        with self._hosts.leased():
            ends = [(guest, stranded.start(guest)) for guest in guests]
        started = {guest.id: guest.named for guest, end in ends if end.state == "arrived"}
        troubles: list[Reason] = [end.cause for guest, end in ends if guest.id not in started]
        kubernetes = self._hosts.settings.kubernetes
        late = stranded.not_back(started, kubernetes.moving.ready_timeout if kubernetes else 0)
        troubles += [Cause(HostDrainStep.NOT_READY_YET, workload=started[key]) for key in late]
        return [Cause(HostDrainStep.RUNNING_AGAIN, workloads=started.values())] if started else [], troubles

    def _drain_inside(self, plan: Plan, inner: Plan) -> Report:
        if refusal := self._inner.why_not_begin(inner):
            return refusal
        snapshot, alone = self._hosts.observe(), self._inner.observe_alone()
        guests, hosts = guests_by_node(snapshot, snapshot.inner or alone), drained_nodes(snapshot, plan.goal)
        if snapshot.inner_unread:
            return Report.not_begun(inner, Cause(HostDrainStep.INNER_UNREADABLE, snapshot.inner_unread))
        # A drain that somebody asked for by itself is not the host's to end.
        theirs = {node.name for node in alone.nodes if node.state == "maintenance"}
        theirs |= {
            node.name
            for node in alone.nodes
            if node.state == "offline" and self._inner.journal.drains().get(node.name, "ended") != "ended"
        }
        for name in inner.goal.drain:
            if name in guests and guests[name].node in hosts and name not in theirs:
                HostShutdowns(self._hosts, guests[name].node).drains.begin_drain(name)
        return self._inner.drain(inner)

    def _shut_down(self, plan: Plan, outcomes: list[Outcome]) -> list[Reason]:
        """One at a time, each on a fresh snapshot. Returns why any was spared."""
        if not self._hosts.settings.layers.shut_down:
            return []
        kept = _why_spared(self._hosts.observe(), plan) if plan.undrained and not plan.shutdowns else []
        for key in plan.shutdowns or ():
            snapshot, stop = self._hosts.observe(), self._hosts.context.stop
            guest = snapshot.workload_by_id.get(key)
            if guest is None or not guest.running:
                continue
            hosts, down = drained_nodes(snapshot, plan.goal), [one.move.workload for one in outcomes]
            why = _why_in_vain(snapshot, plan) or why_keep_running(
                snapshot, key, hosts, down, plan.goal.relax
            )
            if why := stop.reason if stop.requested else why:
                kept.append(Cause(HostDrainStep.KEEPS_RUNNING, why, workload=guest.named))
                continue
            outcomes.append(HostShutdowns(self._hosts, guest.node).shut_down(guest))
            if outcomes[-1].state != "arrived":
                break  # it may yet go down, and the next might then cost the quorum
        return kept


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
