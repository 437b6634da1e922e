"""The stages of a power cycle, for the commands and the daemon. None waits for a host to stop or boot.

Each stage is recorded in the cluster before its request goes out, so `follow` can go on from any of them.
A wake is repeated until the host is up. switching_off.py begins a cycle.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol, runtime_checkable

from trimtab.cluster.stack import Stack
from trimtab.execution.errors import Busy, reason_of
from trimtab.execution.platform import KeepsPowerRecords, ShowsBoots, SwitchesNodes, WakesNodes
from trimtab.model.cause import Cause
from trimtab.model.clock import backoff
from trimtab.model.errors import InputError, PlatformError, Refused, TrimtabError
from trimtab.model.kinds.power import PowerStep, PowerTrouble
from trimtab.model.platform import Boot
from trimtab.model.power import OFF_ON_PURPOSE, STOP_SECONDS, PowerRecord
from trimtab.model.snapshot import Node, Snapshot, Workload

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


class HostPower:
    """Keeps the power records of a stack's hosts, wakes them, and follows them from stage to stage."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._hosts = stack, stack.outer
        self._clock = stack.outer.context.clock
        self._tried: dict[str, _Attempt] = {}

    @property
    def platform(self) -> SwitchesPower:
        if not isinstance(platform := self._hosts.platform, SwitchesPower):
            raise InputError("only the hosts of Proxmox VE can be switched off and on")
        return platform

    def record(self, node: str) -> PowerRecord:
        return self.platform.power_records().get(node, PowerRecord())

    def keep(self, node: str, *, patient: bool = True, **changes: object) -> None:
        def write() -> None:
            self.platform.keep_power_record(node, replace(self.record(node), **changes))  # type: ignore[arg-type]

        self._hosts.context.retry(write) if patient else write()

    def switch_on(self, node: str) -> Cause | None:
        """Returns why the request did not go out. It needs no quorum and no lock, as it can do no harm."""
        with suppress(PlatformError):
            if self.record(node).stage in WOKEN_FROM:
                self.keep(node, stage="waking", since=self.now, sent=None, patient=False)
        if trouble := self.resend(node):
            return trouble
        with suppress(PlatformError):
            if (record := self.record(node)).stage == "waking" and record.sent is None:
                self.keep(node, sent=self.now, patient=False)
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

    def claim(self, node: str) -> None:
        """Makes a person's of a host that the daemon has put to sleep."""
        with self._hosts.leased():
            self.keep(node, by="person")

    def undo(self, node: str, snapshot: Snapshot) -> Step | None:
        """Puts a host back in service that was drained to go off, and was not asked to."""
        return self._make(node, "undo", snapshot)

    def _due(
        self, node: Node, record: PowerRecord, snapshot: Snapshot, attended: Collection[str]
    ) -> Transition | None:
        """Asks, and repeats a wake, but writes nothing. So a host that only boots costs no lease."""
        name, now = node.name, self.now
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
        is_settled = stopped is None or self.now - stopped > STOP_SECONDS
        if not isinstance(platform, ShowsBoots):
            return is_settled
        with suppress(PlatformError):  # asked in any case: a long read may have seen it before it left
            return platform.boot(node).is_after(Boot(at=stopped or 0)) or is_settled
        return False

    def _end_of_stopping(self, node: str, record: PowerRecord) -> Transition | None:
        with suppress(PlatformError, InputError):
            if not self.platform.has_power(node):  # or nothing tells
                return "asleep"
        return "not-off" if self.now - (record.since or 0) > STOP_SECONDS else None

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
                self.keep(node, stage="asleep", stopped=None)
                return Step(node, Cause(PowerStep.NOW_ASLEEP, node=node))
            case "not-off":
                self.keep(node, stage="not-off", stopped=None, proof=None)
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
                self.keep(node, stage="not-woken", stopped=None, proof=None)
                return Step(node, Cause(PowerTrouble.DID_NOT_WAKE, trouble, node=node, since=since), ok=False)
            case "sent":
                self.keep(node, sent=self.now, stopped=None)
            case "gone":
                self.keep(node, stopped=None)
        return None

    def _put_in_service(self, node: str, *, is_undone: bool) -> Step | None:
        """The record goes last, so that a kill in between leaves this to be done again."""
        context = self._hosts.context
        if (record := context.retry(partial(self.record, node))).stage == "awake":
            return None
        if not record.was_drained:
            # HA's maintenance is ended only where nothing else holds the host.
            if record.stage != "returning":
                self.keep(node, stage="returning", since=self.now)
            self._stack.lift(node)
        rested = PowerRecord(proof=record.proof, since=self.now)
        context.retry(partial(self.platform.keep_power_record, node, rested))
        back = Cause(PowerStep.LEFT_ON if is_undone else PowerStep.BACK_ON, node=node)
        outcome = Cause(PowerStep.STAYS_DRAINED, node=node) if record.was_drained else back
        if record.stage == "stopping" and not is_undone:
            return Step(node, Cause.all(Cause(PowerTrouble.DID_NOT_GO_OFF, node=node), outcome), ok=False)
        return Step(node, outcome)

    @property
    def now(self) -> float:
        return round(self._clock.time(), 1)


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
