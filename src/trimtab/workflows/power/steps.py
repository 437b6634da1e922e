"""The steps of a power cycle, which the commands and the daemon share. None waits for a host to stop or boot.

Each stage is recorded in the cluster before its request goes out, so `follow` can go on from any of them.
A shutdown is requested once and never again: the host may have come back in between. A wake is repeated.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol, runtime_checkable

from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.context import PATIENCE
from trimtab.execution.errors import Busy, CausedError, reason_of
from trimtab.execution.platform import KeepsPowerRecords, ShowsBoots, SwitchesNodes, WakesNodes
from trimtab.execution.report import Report
from trimtab.execution.steady import await_steady
from trimtab.execution.summary import drained_nodes
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import backoff
from trimtab.model.errors import InputError, PlatformError, Refused, TrimtabError, Uncertain
from trimtab.model.goal import Goal
from trimtab.model.kinds.power import PowerRefusal, PowerStep, PowerTrouble
from trimtab.model.kinds.run import RunSummary
from trimtab.model.plan import Plan
from trimtab.model.platform import Boot
from trimtab.model.power import OFF_ON_PURPOSE, STOP_SECONDS, PowerRecord
from trimtab.model.snapshot import Node, Snapshot, Switcher, Workload
from trimtab.planning.removal import Removal, is_passing, watch_seconds, why_not_remove
from trimtab.planning.rules.mobility import state_of

RESEND_SECONDS, LONGEST_RESEND = 15, 300
WOKEN_FROM = (*OFF_ON_PURPOSE, "not-off", "not-woken")  # a host that has failed must not pass for asleep

Transition = Literal["undo", "return", "asleep", "not-off", "wake", "gone", "sent", "not-woken"]


@runtime_checkable
class SwitchesPower(SwitchesNodes, WakesNodes, KeepsPowerRecords, Protocol):
    """All that a power cycle needs of a platform."""


@dataclass(frozen=True, slots=True)
class Step:
    """What has become of a host. One that is not `ok` needs a person."""

    node: str
    cause: Cause
    ok: bool = True


@dataclass(frozen=True, slots=True)
class _Attempt:
    """The last request to wake a host."""

    next_at: float = -math.inf
    failures: int = 0  # in a row
    trouble: Cause | None = None
    is_refused: bool = False


class _KeptOn(CausedError, Refused):
    """Waiting would not let the hosts go."""


def power_goal(settings: Settings, nodes: Collection[str] = ()) -> Goal:
    """One failure is allowed for, unless the config says how many."""
    failover = settings.failover if "failover" in settings.model_fields_set else 1
    return replace(settings.goal(), drain=tuple(nodes), fate="switched-off", failover=failover)


def refusal(*causes: Reason) -> Report:
    return Report(verdict=Cause.all(*causes, Cause(RunSummary.NOTHING_CHANGED)), ok=False)


class HostPower:
    """Switches the hosts of a stack off and on."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._hosts = stack, stack.outer
        self._clock = stack.outer.context.clock
        self._tried: dict[str, _Attempt] = {}
        self._identities: dict[str, str] = {}  # as last probed

    @property
    def platform(self) -> SwitchesPower:
        if not isinstance(platform := self._hosts.platform, SwitchesPower):
            raise InputError("only the hosts of Proxmox VE can be switched off and on")
        return platform

    def record(self, node: str) -> PowerRecord:
        return self.platform.power_records().get(node, PowerRecord())

    def why_not_off(self, node: Node, by: Switcher) -> Cause | None:
        """What is against it besides the gate. Asks its controller, and changes nothing."""
        name, power = node.name, node.power
        if not (power and power.wakeable):
            return Cause(PowerRefusal.NO_WAY_TO_WAKE, node=name)
        if node.is_off or power.stage != "awake":
            return power.trouble if isinstance(power.trouble, Cause) else state_of(node)
        if not (power.proved or by == "test"):
            return Cause(PowerRefusal.NOT_PROVED, node=name)
        return self._why_unwakeable(name, by)

    def refuse(self, causes: Collection[Cause]) -> Report:
        """For what `why_not_off` has said. A proof is void once it is seen to be of something else."""
        for cause in causes:
            is_other = cause.kind in (PowerRefusal.WAY_CHANGED, PowerRefusal.OTHER_MACHINE)
            if is_other and self.record(cause["node"]).proof:
                self._keep(cause["node"], proof=None)
        return refusal(*causes)

    def why_not_begin(self, plan: Plan) -> Report | None:
        """Nothing is moved for a host that could not go off in the end."""
        if refused := self._stack.why_not_begin(plan):
            return refused
        if blockers := tuple(plan.blockers):
            return replace(
                refusal(Cause(PowerRefusal.NOT_EMPTIED, nodes=plan.goal.drain)), unresolved=blockers
            )
        return None

    def switch_off(self, plan: Plan, by: Switcher) -> Report:
        """Drains the nodes of the plan's goal and asks them to shut down, or leaves them in service."""
        plan = replace(plan, goal=replace(plan.goal, fate="switched-off"))
        with self._hosts.leased():
            snapshot = self._stack.observe()
            left, report = drained_nodes(snapshot, plan.goal), Report(verdict="", ok=True)
            if causes := [why for name in left if (why := self.why_not_off(snapshot.node_by_name[name], by))]:
                return self.refuse(causes)
            if refused := self.why_not_begin(plan):
                return refused
            try:
                for name in left:
                    self._begin(snapshot.node_by_name[name], by)
                report = self._stack.drain(plan, replan=by != "daemon")
                if report.ok or _is_only_early(report):
                    report = replace(report, verdict="", ok=True, causes=None)
                    for cause in self._shut_down(left, plan.goal, by):
                        report = report.adding(cause)
            except TrimtabError as error:
                report = report.adding(reason_of(error), ok=False)
            for name in left:
                step = self._make(name, "undo", snapshot)
                report = report.adding(step.cause if step else None, ok=False)
            return report

    def switch_on(self, node: str) -> Cause | None:
        """Returns why the request did not go out. It needs no quorum and no lock, as it can do no harm."""
        with suppress(PlatformError):
            if self.record(node).stage in WOKEN_FROM:
                self._keep(node, stage="waking", since=self._now, sent=None, patient=False)
        if trouble := self.resend(node):
            return trouble
        with suppress(PlatformError):
            if (record := self.record(node)).stage == "waking" and record.sent is None:
                self._keep(node, sent=self._now, patient=False)
        return None

    def resend(self, node: str) -> Cause | None:
        """A wake is lost on a host that is still shutting down, and does nothing to one that has power."""
        last = self._tried.get(node, _Attempt())
        if self._clock.monotonic() >= last.next_at:
            failures, trouble, is_refused = 0, None, False
            try:
                self.platform.wake(node)
            except (PlatformError, InputError) as error:
                failures, is_refused = last.failures + 1, isinstance(error, Refused | InputError)
                trouble = Cause(PowerTrouble.WAKE_NOT_SENT, reason_of(error), node=node)
            # Controllers lock an account whose password is tried too often, and IPMI's refusal is silence.
            pause = LONGEST_RESEND if is_refused else backoff(RESEND_SECONDS, failures + 1, LONGEST_RESEND)
            self._tried[node] = last = _Attempt(
                self._clock.monotonic() + pause, failures, trouble, is_refused
            )
        return last.trouble

    def is_refused(self, node: str) -> bool:
        """Whether the last wake failed in a way that asking again will not mend."""
        return self._tried.get(node, _Attempt()).is_refused

    def follow(self, snapshot: Snapshot, attended: Collection[str] = ()) -> list[Step]:
        """Takes each host a step further, and finishes or undoes what a killed run has left.

        A host under test is woken, unless the test is among those `attended`.
        """
        nodes = [node for node in snapshot.nodes if node.power and node.power.stage != "awake"]
        if not any(_may_change(node, snapshot) for node in nodes):
            return []
        steps: list[Step | None] = []
        with suppress(Busy, PlatformError):  # the next poll will do
            records = self.platform.power_records()
            due = {
                node.name: change
                for node in nodes
                if node.name in records
                and (change := self._due(node, records[node.name], snapshot, attended))
            }
            if due:
                with self._hosts.leased():  # until now it may have been a live run's
                    fresh = self.platform.power_records()
                    steps += (
                        self._make(name, change, snapshot)
                        for name, change in due.items()
                        if fresh.get(name) == records[name] and _shows(snapshot, name, records[name])
                    )
        return [step for step in steps if step]

    def tidy(self) -> list[Step]:
        """As `follow`, for a command that has not read the cluster yet."""
        with suppress(PlatformError):  # its own first read will say so
            platform = self._hosts.platform
            records = platform.power_records().values() if isinstance(platform, SwitchesPower) else ()
            if any(record.stage != "awake" for record in records):
                return self.follow(self._hosts.observe_alone())
        return []

    def prove(self, node: str) -> Cause | None:
        """Once the host that was switched off here for a test is back. Returns why that proves nothing."""
        tested = self._identities[node]
        if why := self._why_unwakeable(node, "test"):
            return why
        if self._identities[node] != tested:
            return Cause(PowerRefusal.WAY_CHANGED, node=node)
        self._keep(node, proof=tested)
        return None

    def claim(self, node: str) -> None:
        """Makes a person's of a host that the daemon has put to sleep."""
        with self._hosts.leased():
            self._keep(node, by="person")

    def _why_unwakeable(self, node: str, by: Switcher) -> Cause | None:
        try:
            probe = self.platform.probe(node)
        except (PlatformError, InputError) as error:
            return Cause(PowerRefusal.PROBE_FAILED, reason_of(error), node=node)
        self._identities[node] = probe.identity
        if probe.is_on is False:
            return Cause(PowerRefusal.OTHER_MACHINE, node=node)
        if by != "test" and probe.identity != self.record(node).proof:
            return Cause(PowerRefusal.WAY_CHANGED, node=node)
        return None

    def _begin(self, node: Node, by: Switcher) -> None:
        size = {name: node.capacity[name] for name in ("memory", "cpu") if name in node.capacity}
        self._keep(
            node.name, stage="draining", since=self._now, by=by, was_drained=bool(node.drained), capacity=size
        )

    def _shut_down(self, left: list[str], goal: Goal, by: Switcher) -> Iterator[Cause]:
        """Takes from `left` each host that may have got the request."""
        context, gate = self._hosts.context, partial(self._gate, left, goal)
        settle = watch_seconds(
            snapshot := context.retry(self._stack.observe), Removal.of_drain(snapshot, goal)
        )
        if trouble := await_steady(context, gate, settle=settle, seconds=settle + PATIENCE):
            raise _KeptOn(trouble)
        for node in tuple(left):
            # The gate comes last, as a controller may take long, and a guest may arrive meanwhile.
            if why := self._why_unwakeable(node, by) or Cause.all(*context.retry(gate)):
                raise _KeptOn(why)
            context.retry(context.lock.confirm)
            if context.stop.requested:
                raise _KeptOn(context.stop.reason)
            void = {"proof": None} if by == "test" else {}  # or an old proof would outlast a failed test
            self._keep(node, patient=True, stage="stopping", since=self._now, stopped=self._now, **void)
            with suppress(Uncertain):  # the host itself will tell
                self.platform.shut_down(node)
            left.remove(node)
            yield Cause(PowerStep.SHUTDOWN_REQUESTED, node=node)

    def _gate(self, nodes: Collection[str], goal: Goal) -> list[Cause]:
        snapshot = self._stack.observe()
        removal = Removal.of_drain(snapshot, replace(goal, drain=tuple(nodes)))
        causes = why_not_remove(snapshot, removal)
        causes += [state_of(node) for node in snapshot.nodes if node.name in nodes and node.is_off]
        if lasting := [cause for cause in causes if not is_passing(cause)]:
            raise _KeptOn(Cause.all(*lasting, most=3))
        return causes

    def _due(
        self, node: Node, record: PowerRecord, snapshot: Snapshot, attended: Collection[str]
    ) -> Transition | None:
        """Asks, and repeats a wake, but writes nothing. So a host that only boots costs no lease."""
        name, now = node.name, self._now
        if record.stage in ("awake", "draining"):
            return "undo" if record.stage == "draining" else None
        if record.stage == "returning":
            return "return"
        if node.power and node.power.up:
            return "return" if self._stays_up(name, record) else None
        if record.stage == "waking":
            trouble = self.resend(name)
            if record.sent is None and not trouble:
                return "sent"
            if now - (record.sent or record.since or 0) > self._hosts.settings.power.wake_timeout:
                return "not-woken"
            return "gone" if record.stopped is not None else None
        if record.stage not in ("stopping", "asleep"):
            return None
        if _guests_on(name, snapshot) or (record.by == "test" and name not in attended):
            return "wake"
        return self._end_of_stopping(name, record) if record.stage == "stopping" else None

    def _stays_up(self, node: str, record: PowerRecord) -> bool:
        """For a while after the request, a host that is about to go down looks like any other."""
        platform, stopped = self._hosts.platform, record.stopped
        is_settled = stopped is None or self._now - stopped > STOP_SECONDS
        if not isinstance(platform, ShowsBoots):
            return is_settled
        with suppress(PlatformError):  # asked in any case: a long read may have seen it before it left
            return platform.boot(node).is_after(Boot(at=stopped or 0)) or is_settled
        return False

    def _end_of_stopping(self, node: str, record: PowerRecord) -> Transition | None:
        with suppress(PlatformError, InputError):
            if not self.platform.has_power(node):  # or nothing tells
                return "asleep"
        return "not-off" if self._now - (record.since or 0) > STOP_SECONDS else None

    def _make(self, node: str, change: Transition, snapshot: Snapshot) -> Step | None:
        try:
            return self._change(node, change, snapshot)
        except TrimtabError as error:
            return Step(node, Cause(PowerTrouble.STEP_FAILED, reason_of(error), node=node), ok=False)

    def _change(self, node: str, change: Transition, snapshot: Snapshot) -> Step | None:
        match change:
            case "undo" | "return":
                return self._put_in_service(node, is_undone=change == "undo")
            case "asleep":
                self._keep(node, stage="asleep", stopped=None)
                return Step(node, Cause(PowerStep.NOW_ASLEEP, node=node))
            case "not-off":
                self._keep(node, stage="not-off", stopped=None, proof=None)
                return Step(node, Cause(PowerTrouble.STILL_POWERED, node=node), ok=False)
            case "wake":
                guests, trouble = [one.named for one in _guests_on(node, snapshot)], self.switch_on(node)
                why = Cause(
                    PowerTrouble.WOKEN_FOR_GUESTS if guests else PowerStep.TEST_GIVEN_UP,
                    node=node,
                    workloads=guests,
                )
                return Step(node, Cause.all(why, trouble), ok=not (guests or trouble))
            case "not-woken":
                since, trouble = self.record(node).since, self.resend(node)
                self._keep(node, stage="not-woken", stopped=None, proof=None)
                return Step(node, Cause(PowerTrouble.DID_NOT_WAKE, trouble, node=node, since=since), ok=False)
            case "sent":
                self._keep(node, sent=self._now, stopped=None)
            case "gone":
                self._keep(node, stopped=None)
        return None

    def _put_in_service(self, node: str, *, is_undone: bool) -> Step | None:
        """The record goes last, so that a kill in between leaves this to be done again."""
        context = self._hosts.context
        if (record := context.retry(partial(self.record, node))).stage == "awake":
            return None
        if not record.was_drained:
            # HA's maintenance is ended only where nothing else holds the host.
            if record.stage != "returning":
                self._keep(node, stage="returning", since=self._now)
            self._stack.lift(node)
        rested = PowerRecord(proof=record.proof, since=self._now)
        context.retry(partial(self.platform.keep_power_record, node, rested))
        back = Cause(PowerStep.LEFT_ON if is_undone else PowerStep.BACK_ON, node=node)
        outcome = Cause(PowerStep.STAYS_DRAINED, node=node) if record.was_drained else back
        if record.stage == "stopping" and not is_undone:
            return Step(node, Cause.all(Cause(PowerTrouble.DID_NOT_GO_OFF, node=node), outcome), ok=False)
        return Step(node, outcome)

    def _keep(self, node: str, *, patient: bool = True, **changes: object) -> None:
        def write() -> None:
            self.platform.keep_power_record(node, replace(self.record(node), **changes))  # type: ignore[arg-type]

        self._hosts.context.retry(write) if patient else write()

    @property
    def _now(self) -> float:
        return round(self._clock.time(), 1)


def _is_only_early(report: Report) -> bool:
    """The hosts are empty, and what the gate still says may pass."""
    is_empty = not any(one.purpose == "drain" for one in report.unresolved) and not report.not_started
    return is_empty and bool(report.causes) and all(map(is_passing, report.causes or ()))


def _guests_on(node: str, snapshot: Snapshot) -> list[Workload]:
    return [one for one in snapshot.workloads if one.node == node]


def _may_change(node: Node, snapshot: Snapshot) -> bool:
    if (
        not (power := node.power)
        or power.up
        or power.stage in ("draining", "stopping", "waking", "returning")
    ):
        return True
    return power.stage == "asleep" and (power.by == "test" or bool(_guests_on(node.name, snapshot)))


def _shows(snapshot: Snapshot, node: str, record: PowerRecord) -> bool:
    """Whether it was read under this record, so that its word on the host still counts."""
    power = snapshot.node_by_name[node].power
    return power is not None and (power.stage, power.since) == (record.stage, record.since)
