"""What a person asks of a roll, and the groups and warnings that this comes to."""

import socket
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.roll_plan import RollPlan
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import counted, listed
from trimtab.planning.roll.plan import Roll, plan_roll
from trimtab.planning.roll.shutdowns import as_overhead
from trimtab.planning.scope import find_node
from trimtab.text.say import say
from trimtab.workflows.roll.state import RollState
from trimtab.workflows.roll.violations import rehearsed


@dataclass(frozen=True, slots=True, kw_only=True)
class RollRequest:
    """Which nodes to roll and how, and what to do about a roll that is unfinished."""

    command: list[str]
    only: list[str]
    skip: list[str]
    at_once: int
    restarts: bool
    fill: int | None
    settle: int
    timeout: int
    rerun: bool
    mark_done: bool
    abandon: bool

    def check(self, *, dry_run: bool, is_saved: bool) -> None:
        modes = {"--dry-run": dry_run, "--rerun": self.rerun, "--mark-done": self.mark_done}
        if len(given := [flag for flag, on in (modes | {"--abandon": self.abandon}).items() if on]) > 1:
            raise InputError(f"{listed(given)} cannot go together")
        if is_saved and not dry_run:
            raise InputError("a saved cluster cannot be rolled; add --dry-run")
        if not (self.command or dry_run or self.abandon):
            raise InputError("a roll needs a command to run, as in `trimtab roll -- ./upgrade`, or --dry-run")

    def goal(self, settings: Settings) -> Goal:
        return replace(settings.goal(), fill=self.fill)

    def nodes(self, snapshot: Snapshot, earlier: Collection[str] = ()) -> set[str]:
        """`earlier` may have left the cluster since the roll began."""
        known = {*snapshot.node_by_name, *earlier}
        only, skip = (
            {match_node(name, known) or find_node(snapshot, name).name for name in names}
            for names in (self.only, self.skip)
        )
        return (only or known) - skip

    def plan(self, snapshot: Snapshot, settings: Settings) -> Roll:
        nodes = self.nodes(snapshot)
        snapshot, down = self._without_shutdowns(snapshot, settings, nodes)
        return _with_shutdowns(plan_roll(snapshot, self.goal(settings), nodes, self.at_once), down)

    def resume(self, snapshot: Snapshot, settings: Settings, record: RollState) -> tuple[RollState, Roll]:
        left = record.left
        record = record.narrowed(self.nodes(snapshot, left), self.at_once)
        began = datetime.fromtimestamp(record.began_at).strftime("%Y-%m-%d %H:%M")
        done, groups = counted(len(record.done), "node"), counted(len(record.groups), "group")
        verdict = f"the roll begun at {began} has {done} done, and {groups} left"
        if record.in_doubt:
            verdict += f"; {record.doubt}"
        roll = Roll(verdict=verdict, groups=record.groups)
        return record, _with_shutdowns(roll, self._without_shutdowns(snapshot, settings, left)[1])

    def warnings(
        self, roll: Roll, snapshot: Snapshot, settings: Settings, record: RollState | None
    ) -> Iterator[str]:
        yield from _warnings(roll, snapshot)
        nodes = [name for group in roll.groups for name in group]
        movable, _ = self._without_shutdowns(snapshot, settings, nodes)
        yield from rehearsed(movable, self.goal(settings), roll.groups, record.done if record else ())

    def _without_shutdowns(
        self, snapshot: Snapshot, settings: Settings, nodes: Collection[str]
    ) -> tuple[Snapshot, list[Workload]]:
        if not settings.layers.shut_down:
            return snapshot, []
        hosts = [name for name in snapshot.node_by_name if name in nodes]
        return as_overhead(snapshot, self.goal(settings), hosts, settings.guests.own)


def _with_shutdowns(roll: Roll, guests: list[Workload]) -> Roll:
    if not (down := [guest for guest in guests if any(guest.node in group for group in roll.groups)]):
        return roll
    each = (Cause(RollPlan.SHUT_DOWN_IN_TURN, workload=guest.named, node=guest.node) for guest in down)
    verdict = Cause.all(roll.verdict, *each)
    return replace(roll, verdict=verdict, shutdowns=tuple(guest.id for guest in down))


def _warnings(roll: Roll, snapshot: Snapshot) -> Iterator[str]:
    yield from map(say, snapshot.warnings)
    nodes = {name for group in roll.groups for name in group}
    if restarted := [each.label for each in snapshot.workloads if each.downtime and each.node in nodes]:
        yield f"DOWNTIME: each move restarts {listed(restarted)}"
    if snapshot.platform == "proxmox" and any(len(group) > 1 for group in roll.groups):
        yield "trimtab does not look at Ceph: if these nodes run it, leave --at-once at 1"
    if own := match_node(socket.gethostname(), nodes):
        yield f"trimtab seems to run on {own}: if the command restarts that, resume with --mark-done"
