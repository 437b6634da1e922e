"""Finds the host for a new VM and reserves its room, after migrating guests or waking a host if need be.

Nothing here needs a journal of its own. The executor journals the moves, a wake is in the host's power
record, and a reservation lapses. So after a kill, the same call goes on from what it finds.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from trimtab.cluster.reservations import SECONDS, Reservations
from trimtab.cluster.stack import Stack
from trimtab.cluster.state import state_directory
from trimtab.daemon.load_monitor import LoadMonitor
from trimtab.daemon.pause import PAUSED, Pause
from trimtab.daemon.power.hours import closing
from trimtab.daemon.throttles import Throttles, horizon
from trimtab.execution.brake import brake_on
from trimtab.execution.context import PATIENCE
from trimtab.execution.errors import Busy, CausedError, reason_of
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import PlatformError, Refused, TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.new_guest import NoHost, RoomFor
from trimtab.model.kinds.power import PowerTrouble
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.layers.join import with_inner
from trimtab.planning.new_guest.choice import HostChoice
from trimtab.planning.new_guest.moves import RoomPlan, plan_room
from trimtab.planning.new_guest.reservations import NewGuest, reprieve_of, with_guests_in_full
from trimtab.planning.new_guest.spread import with_workers_spread
from trimtab.planning.new_guest.waking import (
    WakeFor,
    off_by_persons,
    sleepers,
    wake_for,
    wake_for_moves,
    why_rather_wake,
)
from trimtab.planning.reprieve import Reprieve
from trimtab.planning.scope import apply_goal
from trimtab.workflows.power.steps import HostPower

Barred = Callable[[], Mapping[str, Reason]]

MOST_LOOKS = 20
MOST_MIGRATION_RUNS = 2
LONGEST_MIGRATION = 900  # seconds for which one that is under way is waited for
_ONE_AT_A_TIME = threading.Lock()  # or two groups would each wake a host, where one has room for both


class NoRoom(CausedError, Refused):
    """No host can take the guest, and nothing that may be done now would change that."""


def make_room(stack: Stack, guest: NewGuest, barred: Barred = dict) -> str:
    """The host on which room is now reserved. `barred` names those that cannot have the guest, and why."""
    with _in_turn(stack):
        try:
            return _RoomMaker(stack, guest, barred).run()
        except TrimtabError:
            with suppress(TrimtabError):  # it then lapses
                release_room(stack, guest.name)
            raise


def release_room(stack: Stack, name: str) -> None:
    """For a guest that is destroyed, or will not be made. One that has started keeps it for a while."""
    Reservations(stack.outer.context).release(name)


@contextmanager
def _in_turn(stack: Stack) -> Iterator[None]:
    """Whoever is ahead ends within bounds of its own."""
    while not _ONE_AT_A_TIME.acquire(timeout=1):
        _heed_stop(stack)
    try:
        yield
    finally:
        _ONE_AT_A_TIME.release()


def _heed_stop(stack: Stack) -> None:
    if (stop := stack.outer.context.stop).requested:
        raise NoRoom(stop.reason)


class _RoomMaker:
    def __init__(self, stack: Stack, guest: NewGuest, barred: Barred) -> None:
        self._stack, self._cluster, self._context = stack, stack.outer, stack.outer.context
        self._settings, self._guest, self._barred = stack.settings, guest, barred
        self._reservations = Reservations(self._context)
        self._reserved = ""  # the host
        self._reprieve = Reprieve()
        self._awaited: set[str] = set()  # each is woken or waited for only once
        self._runs = 0
        self._failures: list[Reason] = []

    def run(self) -> str:
        """The reservation is written before the last look, as a switch-off is. So one sees the other."""
        for _ in range(MOST_LOOKS):
            _heed_stop(self._stack)
            choice = self._context.retry(self._look)
            host = self._reserved
            if host in choice.snapshot.node_by_name and not choice.refusal(host):
                self._reserve(host)  # for the full time from now
                return host
            settled = replace(choice, snapshot=choice.snapshot.once_arrived())
            if choice.best:
                self._reserve(choice.best)
            elif settled.snapshot is not choice.snapshot and settled.best:  # as after a kill
                self._reserve(settled.best)
                self._await_departures(settled.best)
            elif unready := self._unready(choice.snapshot):
                self._await_ready(unready)
            else:
                self._make_some(settled)
        raise NoRoom(Cause(NoHost.ROOM_KEEPS_CHANGING, guest=self._guest.name))

    def _reserve(self, host: str) -> None:
        self._context.retry(lambda: self._reservations.reserve(self._guest, host))
        self._reserved = host

    def _look(self) -> HostChoice:
        settings, goal = self._settings, self._settings.goal()
        hosts, others = self._cluster.observe_alone(), []
        for one in self._reservations.current():
            if one.guest.name == self._guest.name:
                self._reserved = one.host
            else:
                others.append(one)
        monitor = LoadMonitor(self._cluster)
        monitor.note(hosts)
        own, kept = monitor.reprieve, reprieve_of(hosts, others)
        self._reprieve = Reprieve({**kept.closed, **own.closed}, {**kept.held, **own.held})
        due = closing(hosts, settings.nodes.maintenance_windows, self._context.clock.time(), SECONDS)
        closed = {
            **{node.name: node.reason for node in hosts.nodes if node.starting},
            **own.closed,
            **brake_on(self._context, hosts).barred,
            **dict.fromkeys(due, Cause(NoHost.WINDOW_IS_NEAR)),
            **self._barred(),
        }
        half_made = [one.id for one in hosts.workloads if one.name == self._guest.name]
        hosts = apply_goal(hosts.without(half_made), Goal(drain=goal.drain))
        return HostChoice(
            snapshot=with_guests_in_full(hosts, others),
            goal=replace(goal, drain=(), relax=()),
            guest=self._guest,
            closed=closed,
        )

    def _unready(self, snapshot: Snapshot) -> set[str]:
        """A host shows no load for a moment after its own start, or after that of a guest."""
        hosts = {one.name for one in snapshot.nodes if one.state == "online" and not _is_ready(snapshot, one)}
        return hosts - self._awaited

    def _await_ready(self, hosts: set[str]) -> None:
        self._awaited |= hosts
        for _ in self._context.poll(PATIENCE, shortest=1, longest=5):
            snapshot = self._context.retry(self._cluster.observe_alone)
            if all(_is_ready(snapshot, node) for node in snapshot.nodes if node.name in hosts):
                return

    def _await_departures(self, host: str) -> None:
        """A guest that is migrating holds room on both of its hosts."""
        for _ in self._context.poll(LONGEST_MIGRATION, shortest=1, longest=5):
            guests = self._context.retry(self._cluster.observe_alone).workloads
            if not (leaving := [one.named for one in guests if one.node == host and one.moving_to]):
                return
        _heed_stop(self._stack)
        raise NoRoom(Cause(NoHost.STILL_MIGRATING, guest=self._guest.name, node=host, workloads=leaving))

    def _make_some(self, choice: HostChoice) -> None:
        """One step towards room, or raises why there is none to take."""
        asleep = [name for name in sleepers(choice.snapshot) if name not in self._awaited]
        wake = wake_for(choice, asleep)
        if wake and wake.is_coming_up:
            return self._wake(wake, None)
        held_back = self._why_no_moves(choice.snapshot)
        try:
            moves = None if held_back else self._plan_moves(choice)
            if not (held_back or moves or wake):
                wake = wake_for_moves(choice, asleep, self._plan_moves)
        except PlatformError as error:  # without the pods, nobody knows which guests to keep apart
            moves, held_back = None, reason_of(error)
        no_moves = (
            Cause(NoHost.NO_MOVES_NOW, held_back)
            if held_back
            else Cause(NoHost.NO_MOVES_MAKE_ROOM, failover=choice.goal.failover or None)
        )
        saving = self._settings.power.saving
        why = why_rather_wake(choice, moves, saving.boot_time, saving.wake_above) if moves else no_moves
        if wake and why:
            return self._wake(wake, why)
        if moves:
            return self._migrate(moves)
        raise NoRoom(self._why_none(choice, no_moves, asleep))

    def _why_none(self, choice: HostChoice, no_moves: Cause, asleep: list[str]) -> Cause:
        nodes, size = choice.snapshot.node_by_name, self._guest.size
        refusals = (
            Cause(NoHost.HOST_REFUSES, why, node=host)
            for host, why in choice.judged()
            if nodes[host].state != "sleeping"
        )
        return Cause(
            NoHost.NO_HOST_FOR_GUEST,
            *self._failures,
            Cause.all(*refusals, most=3),
            no_moves,
            Cause(NoHost.SLEEPERS_DO_NOT_HELP, nodes=asleep) if asleep else None,
            *(Cause(NoHost.OFF_BY_A_PERSON, node=name) for name in off_by_persons(choice.snapshot)[:2]),
            guest=self._guest.name,
            memory=size.get("memory"),
            cpu=size.get("cpu"),
        )

    def _throttles(self) -> Throttles:
        """A snapshot's loads are right even just after a move, and pods are waiting, so nothing settles."""
        settings, now = self._settings.daemon, self._context.clock.time()
        entries = self._cluster.journal.since(now - horizon(settings))
        return Throttles(entries, settings.model_copy(update={"settle": 0}), now)

    def _why_no_moves(self, snapshot: Snapshot) -> Reason | None:
        if self._runs >= MOST_MIGRATION_RUNS:
            return Cause(NoHost.ROOM_KEEPS_CHANGING, guest=self._guest.name)
        if self._settings.daemon.ask_first:
            return Cause(NoHost.MOVES_NEED_APPROVAL)
        if Pause(state_directory(self._settings), self._context.journal.cluster_id).holds:
            return PAUSED
        return brake_on(self._context, snapshot).pause or self._throttles().why_only_urgent

    def _plan_moves(self, choice: HostChoice) -> RoomPlan | None:
        snapshot, goal, throttles = choice.snapshot, choice.goal, self._throttles()
        if inner := self._stack.inner:
            snapshot = with_inner(snapshot, inner.observe_alone())
        due = closing(snapshot, self._settings.nodes.maintenance_windows, self._context.clock.time(), SECONDS)
        closed = {**self._reprieve.closed, **dict.fromkeys(due, Cause(NoHost.WINDOW_IS_NEAR))}
        reprieve = replace(self._reprieve, closed=closed)
        budgets = (most for most in (goal.max_moves, throttles.moves_left) if most is not None)
        goal = replace(
            goal,
            holds=(*throttles.backing_off(snapshot, ()), *throttles.cooling_down(snapshot, ())),
            max_moves=min(budgets, default=None),
        )
        return plan_room(
            replace(choice, snapshot=with_workers_spread(snapshot), goal=goal),
            self._cluster.plan_on,
            reprieve,
        )

    def _migrate(self, room: RoomPlan) -> None:
        plan, self._runs = room.plan, self._runs + 1
        self._reserve(room.host)
        self._context.notice(
            Cause(
                RoomFor.MIGRATING_FOR_NEW_GUEST,
                guest=self._guest.name,
                node=room.host,
                workloads=[move.named for move in plan.moves],
                cost=round(plan.cost),
            )
        )
        try:
            with self._cluster.locked():
                self._cluster.adopt()
                self._cluster.journal.require_room()
                report = self._stack.apply(plan, replan=False)
        except Busy as busy:
            self._runs = MOST_MIGRATION_RUNS
            self._failures.append(Cause(NoHost.MOVES_MADE_NO_ROOM, busy.cause, node=room.host))
        else:
            if report.not_started or any(one.state != "arrived" for one in report.moves):
                self._failures.append(Cause(NoHost.MOVES_MADE_NO_ROOM, report.verdict, node=room.host))

    def _wake(self, wake: WakeFor, why: Cause | None) -> None:
        self._reserve(wake.host)
        self._awaited.add(host := wake.sleeper)
        self._context.notice(Cause(RoomFor.WAKING_FOR_NEW_GUEST, why, guest=self._guest.name, node=host))
        if trouble := _woken(self._stack, host):
            _heed_stop(self._stack)
            self._context.notice(trouble)
            self._failures.append(trouble)


def _woken(stack: Stack, host: str) -> Cause | None:
    """Until it can take guests. Returns why it cannot. Whatever is left of its cycle, the daemon ends."""
    power, seconds = HostPower(stack), stack.settings.power.wake_timeout + PATIENCE
    trouble = None
    for _ in stack.outer.context.poll(seconds, shortest=1, longest=5):
        with suppress(PlatformError):
            snapshot = stack.outer.observe_alone()
            node = snapshot.node_by_name.get(host)
            if node is None or node.power is None or _is_ready(snapshot, node):
                return None
            if node.power.stage == "not-woken":
                return Cause(PowerTrouble.DID_NOT_WAKE, trouble, node=host, since=node.power.since)
            if node.power.stage in ("stopping", "asleep") and node.power.by == "daemon":
                trouble = power.switch_on(host)
            else:
                power.follow(replace(snapshot, nodes=(node,)))
            if power.is_refused(host):
                return power.resend(host)
    return Cause(NoHost.NOT_READY_IN_TIME, trouble, node=host, seconds=seconds)


def _is_ready(snapshot: Snapshot, node: Node) -> bool:
    is_back = node.power is None or node.power.stage == "awake"
    return is_back and not (node.starting or node.name in snapshot.unmeasured)
