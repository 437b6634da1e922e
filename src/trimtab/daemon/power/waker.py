"""Wakes hosts, and keeps track of those that fail or come up. It needs no quorum."""

import logging
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from trimtab.daemon.reporter import Reporter
from trimtab.model.cause import Cause, is_kind
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.platforms import Marked
from trimtab.model.kinds.power_saving import PowerMove
from trimtab.model.power import OFF_ON_PURPOSE
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.power_saving.policy import Outlook, Situation, Sleeper, Wake
from trimtab.workflows.power.steps import HostPower

RETRY = 600  # seconds until a host that could not be woken is tried again
GIVEN_UP = ("not-woken", "not-off")


class Waker:
    """The cluster's records say which hosts sleep. What cannot be written there is remembered here."""

    def __init__(
        self, hosts: HostPower, reporter: Reporter, clock: Clock, *, patience: float, acts: bool
    ) -> None:
        self._hosts, self._reporter, self._clock = hosts, reporter, clock
        self._patience, self._acts = patience, acts
        self._last_up: dict[str, Node] = {}
        self._asked: dict[str, float] = {}  # when, of those that are still off
        self._barred: dict[str, float] = {}  # until when
        self._off: Mapping[str, bool] = {}  # as last known, and whether the daemon switched it off
        self._waking: set[str] = set()
        self._failures: Mapping[str, float] = {}
        self._has_polled = False
        self.unanswered: list[str] = []  # failures for which no host has come up yet
        self.to_fill: set[str] = set()

    def note(self, snapshot: Snapshot, outlook: Outlook, closing: Collection[str]) -> Situation:
        now = self._clock.time()
        self._last_up |= {node.name: node for node in snapshot.nodes if node.state == "online"}
        self._follow_unrecorded(snapshot)
        waking = {node.name for node in snapshot.nodes if node.name in self._asked or _is_coming_up(node)}
        waking -= {name for name in waking if self._is_barred(name)}
        online = {node.name for node in snapshot.nodes if node.state == "online"}
        up = online & (self._waking - waking)
        # One that is there at the first poll may be older than any host's sleep.
        since = now if self._has_polled else -math.inf
        failures = {name: self._failures.get(name, since) for name in _failed(snapshot)}
        self.unanswered = [name for name in self.unanswered[len(up) :] if name in failures]
        self.unanswered += [name for name in failures if name not in self._failures]
        self.to_fill = (self.to_fill | up) & online
        self._waking, self._failures, self._has_polled = waking, failures, True
        sleepers = [
            Sleeper(name=node.name, since=node.power.since or 0, by_daemon=node.power.by == "daemon")
            for node in snapshot.nodes
            if _sleeps(node) and node.power and node.power.wakeable
            if not node.in_maintenance and node.name not in waking and not self._is_barred(node.name)
        ]
        sleepers += [  # the last resort, for a failure alone
            Sleeper(name=node.name, since=-math.inf, by_daemon=False)
            for node in snapshot.nodes
            if _is_given_up(node) and node.power and node.power.wakeable
            if node.name not in waking and not self._is_barred(node.name)
        ]
        self._off = {one.name: one.by_daemon for one in sleepers}
        if not (sleepers or waking or any(node.state == "sleeping" for node in snapshot.nodes)):
            self.unanswered = []
        return Situation(
            snapshot=self.with_sizes(snapshot),
            outlook=outlook,
            now=now,
            sleepers=sleepers,
            waking=waking,
            closing=closing,
            failures=failures,
        )

    def with_sizes(self, snapshot: Snapshot) -> Snapshot:
        """A host that is off tells none. One that was never seen up is taken to be like the smallest."""
        if not (known := self._last_up):
            return snapshot
        smallest = min(known.values(), key=lambda node: node.capacity.get("memory", 0))

        def sized(node: Node) -> Node:
            like = known.get(node.name, smallest)
            own = node if node.name not in known and node.capacity.get("memory") else like
            overhead = {name: amount or 0 for name, amount in like.overhead.items()}
            return replace(
                node, capacity=own.capacity, limits=own.limits, ceilings=own.ceilings, overhead=overhead
            )

        nodes = (sized(one) if one.state == "sleeping" else one for one in snapshot.nodes)
        return replace(snapshot, nodes=tuple(nodes))

    def wake(self, wake: Wake) -> None:
        """One that cannot be asked to is passed over for a while."""
        name, now = wake.node, self._clock.time()
        if not self._acts:
            why = Cause(PowerMove.WAKE_WITHHELD, wake.reason, node=name)
            self._reporter.tell(logging.WARNING, "power", why, alert=bool(self.unanswered), node=name)
            self._barred[name], self.unanswered = now + RETRY, self.unanswered[1:]
        elif trouble := self._hosts.switch_on(name):
            self._pass_over(name, Cause.all(trouble, Cause(PowerMove.NEXT_IS_TRIED)))
        else:
            self._asked[name] = now
            self._waking.add(name)
            why = Cause(PowerMove.WAKING_HOST, wake.reason, node=name)
            self._reporter.switched("wake", wake.motive, name, why)

    def wake_unseen(self, why: Cause, *, also_of_persons: bool = False) -> None:
        """All of them, as without a snapshot nothing tells how many are needed, or whether one is up."""
        platform = self._hosts.platform
        with suppress(PlatformError):  # they can be read without quorum, also by a daemon that is new
            self._off = {
                name: record.by == "daemon"
                for name, record in platform.power_records().items()
                if record.stage in (*OFF_ON_PURPOSE, *GIVEN_UP) and not record.was_drained
            }
        for name, by_daemon in self._off.items():
            if name in self._asked:
                self._ask_again(name)
            elif (by_daemon or also_of_persons) and platform.wake_method(name) and not self._is_barred(name):
                self.wake(Wake(name, "failure", why))

    def _is_barred(self, name: str) -> bool:
        return self._clock.time() < self._barred.get(name, 0)

    def _follow_unrecorded(self, snapshot: Snapshot) -> None:
        """Where the wake is on record, the workflow follows it."""
        for name in list(self._asked):
            if (node := snapshot.node_by_name.get(name)) and (_sleeps(node) or _is_given_up(node)):
                self._ask_again(name)
            else:
                del self._asked[name]

    def _ask_again(self, name: str) -> None:
        if self._clock.time() - self._asked[name] <= self._patience:
            self._hosts.resend(name)
            return
        del self._asked[name]
        self._pass_over(name, Cause(PowerMove.WAKE_UNANSWERED, node=name, seconds=self._patience))

    def _pass_over(self, name: str, why: Cause) -> None:
        self._barred[name] = self._clock.time() + RETRY
        self._reporter.switched("wake", "failed", name, why)


def _sleeps(node: Node) -> bool:
    return node.state == "sleeping" and node.power is not None and node.power.stage != "waking"


def _is_given_up(node: Node) -> bool:
    return node.power is not None and node.power.stage in GIVEN_UP and not node.power.up


def _is_coming_up(node: Node) -> bool:
    """One that was woken without quorum is up while its record still says that it sleeps."""
    if not (power := node.power):
        return False
    return (power.stage == "waking" and not power.trouble) or (
        power.stage in ("asleep", "returning") and power.up
    )


def _failed(snapshot: Snapshot) -> list[str]:
    """Not those that are expected to be down, nor one that failed to wake: it had no work."""
    silent = {name for quorum in snapshot.quorums or () for name in quorum.down}
    return [
        node.name
        for node in snapshot.nodes
        if (node.state == "offline" and not node.drainable)
        or (node.state == "online" and node.name in silent)
        if not (node.may_go_down or is_kind(node.reason, Marked.NODE_IGNORED))
        if not node.power or node.power.stage == "awake"
    ]
