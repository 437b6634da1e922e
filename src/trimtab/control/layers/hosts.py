"""An operator of the hosts that sees the inner cluster, and has an operator of that which sees the hosts."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from trimtab.config.settings import Settings
from trimtab.control.events import Listener
from trimtab.control.layers.stranded import Stranded
from trimtab.control.operator import Operator, require_moves_enabled
from trimtab.control.platform import HasInner, NamesHosts, Platform
from trimtab.control.report import Undrained, move_text
from trimtab.control.stop import Stop
from trimtab.control.turns import Turn
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, PlatformError, TrimtabError
from trimtab.model.goal import Goal, Hold
from trimtab.model.names import match_node
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.layers.joining import joined, without_inner
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.layers.planning import Layers, rules_for_either
from trimtab.planning.scope import scoped

T = TypeVar("T")


class HostsOperator(Operator):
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
        self.inner = Operator(
            platform.inner, inside, clock, listener=listener, stop=stop, turn=inner_turn, join=self._under
        )
        self._inner_platform = platform.inner
        self._hosts_alone = Operator(platform, settings, clock)
        self._inner_alone = Operator(platform.inner, inside, clock)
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

    def _start_again(self, stranded: Stranded) -> tuple[list[str], list[str]]:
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

    def _stranded(self, host: str) -> Stranded:
        return Stranded(self._context, self, host)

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
