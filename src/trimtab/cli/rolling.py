"""`trimtab roll`: shows a roll, and begins, resumes or abandons one."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import typer

from trimtab.cli import output
from trimtab.cli.acting import DECLINED, Session
from trimtab.cli.inputs import Subject
from trimtab.cli.views.roll import roll_lines, roll_warnings
from trimtab.cli.views.text import line
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.execution.errors import Busy
from trimtab.execution.report import Report
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import counted, listed
from trimtab.planning.roll.plan import Roll, plan_roll
from trimtab.planning.roll.shutdowns import as_overhead
from trimtab.planning.scope import find_node
from trimtab.platforms.atomic import write_atomically
from trimtab.text.json import to_json
from trimtab.workflows.roll.command import Command
from trimtab.workflows.roll.runner import ASK, RollOptions, carry_out
from trimtab.workflows.roll.state import RollState, RollStore, digest
from trimtab.workflows.roll.violations import rehearsed


@dataclass(frozen=True, slots=True, kw_only=True)
class RollFlags:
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

    def planned(self, snapshot: Snapshot, settings: Settings) -> Roll:
        nodes = self.nodes(snapshot)
        snapshot, down = self._without_shutdowns(snapshot, settings, nodes)
        return _naming(plan_roll(snapshot, self.goal(settings), nodes, self.at_once), down)

    def resumed(self, snapshot: Snapshot, settings: Settings, record: RollState) -> tuple[RollState, Roll]:
        left = record.left
        record = record.narrowed(self.nodes(snapshot, left), self.at_once)
        began = datetime.fromtimestamp(record.began_at).strftime("%Y-%m-%d %H:%M")
        done, groups = counted(len(record.done), "node"), counted(len(record.groups), "group")
        verdict = f"the roll begun at {began} has {done} done, and {groups} left"
        if record.in_doubt:
            verdict += f"; {_fate(record)}"
        roll = Roll(verdict=verdict, groups=record.groups)
        return record, _naming(roll, self._without_shutdowns(snapshot, settings, left)[1])

    def warnings(
        self, roll: Roll, snapshot: Snapshot, settings: Settings, record: RollState | None
    ) -> Iterator[str]:
        yield from roll_warnings(roll, snapshot)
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


def _naming(roll: Roll, guests: list[Workload]) -> Roll:
    if not (down := [guest for guest in guests if any(guest.node in group for group in roll.groups)]):
        return roll
    names = listed((guest.label for guest in down), most=len(down))
    verdict = f"{roll.verdict}; shut down in turn: {names}"
    return replace(roll, verdict=verdict, shutdowns=tuple(guest.id for guest in down))


def preview(cluster: Subject, request: RollFlags, as_json: bool) -> None:
    snapshot, settings = cluster.observe(), cluster.settings
    record = None if cluster.saved else _store(cluster.operator()).load()
    roll = request.resumed(snapshot, settings, record)[1] if record else request.planned(snapshot, settings)
    output.warn(request.warnings(roll, snapshot, settings, record))
    if as_json:
        output.show_json(to_json(roll))
    else:
        output.show(roll_lines(roll, snapshot))
    if roll.blocked:
        raise typer.Exit(1)


class RollSession(Session):
    def roll(self, request: RollFlags) -> Report:
        store = _store(self._operator)
        command = Command(request.command, store.path.with_suffix(".lock"), _echo)
        return self._after_adopting(partial(self._roll, request, store, command))

    def _roll(self, request: RollFlags, store: RollStore, command: Command) -> Report:
        record = store.load()
        if request.abandon:
            return self._abandon(store, record)
        if record:
            if request.mark_done and record.command != digest(request.command):
                self._warn(["the roll was begun with another command, and the nodes left get this one"])
            record = _decided(record, request, command)
        elif request.rerun or request.mark_done:
            raise InputError("there is no roll to resume; without that flag a new one begins")
        snapshot = self._operator.observe()
        if record:
            drained, (record, roll) = record.drained, request.resumed(snapshot, self._settings, record)
            self._warn(_still_drained(name) for name in drained if name not in record.drained)
        else:
            roll = request.planned(snapshot, self._settings)
            record = RollState(command=digest(request.command), began_at=time.time(), groups=roll.groups)
        for node in record.left:
            command.require_program(node)
        self._warn(request.warnings(roll, snapshot, self._settings, record))
        self.say(roll_lines(roll, snapshot))
        if roll.blocked or not (roll.groups or record.done):
            return _not_begun(roll)
        nodes, most = counted(len(record.left), "node"), max(map(len, roll.groups), default=1)
        if not self._confirmed(f"Drain {nodes}, {most:,} at a time, and run the command for each"):
            return DECLINED
        orders = RollOptions(
            goal=request.goal(self._settings),
            command=command,
            restarts=request.restarts,
            settle=request.settle,
            timeout=request.timeout,
            shutdowns=frozenset(roll.shutdowns or ()),
        )
        with self._moving(expected=0):
            report = carry_out(self._operator, store, record, orders)
        if report.ok and roll.left_out:
            return replace(report, verdict=f"{report.verdict}; left out: {listed(roll.left_out)}")
        return report

    def _abandon(self, store: RollStore, record: RollState | None) -> Report:
        if record is None:
            return Report(verdict="no roll is unfinished", ok=True)
        left = record.left
        if not self._confirmed(f"Forget the roll that has {counted(len(left), 'node')} left"):
            return DECLINED
        store.save(replace(record, groups=()))
        self._warn(map(_still_drained, record.drained))
        return Report(verdict=f"the roll is abandoned; not done: {listed(left, most=len(left))}", ok=True)


def _echo(node: str, lines: list[str]) -> None:
    output.tell(line((f"{node}: ", "dim"), text.expandtabs()) for text in lines)


def _store(operator: Cluster) -> RollStore:
    return RollStore(operator.state_file("roll.json"), partial(write_atomically, mode=0o600))


def _decided(record: RollState, request: RollFlags, command: Command) -> RollState:
    """Only the operator can say what a command that failed, or was cut off, has done."""
    group, answered = listed(record.in_doubt), request.rerun or request.mark_done
    if record.stage == "command" and command.is_running():
        raise Busy(f"the command for {group}, or something that it started, is still running")
    if record.in_doubt and not answered:
        raise Busy(f"{_fate(record)}; {ASK}")
    if request.mark_done and record.stage in ("pending", "draining"):
        first = listed(name for name in record.groups[0] if name not in record.runs)
        raise InputError(
            f"the command is still to be run for {first}, so there is none to mark as done; go on without "
            "--mark-done, or use --skip to leave out a node that you have seen to"
        )
    if record.command != digest(request.command) and not answered:
        raise InputError(
            "an unfinished roll was begun with another command; --rerun goes on with this one, and "
            "--abandon forgets that roll"
        )
    if doubted := record.in_doubt:
        record = record.without_runs(doubted) if request.rerun else record.with_state(doubted, "succeeded")
    return replace(record, command=digest(request.command))


def _fate(record: RollState) -> str:
    fates = {"failed": "failed", "started": "was started, and how it ended is unknown"}
    return "; ".join(
        f"the command for {listed(nodes)} {fate}"
        for state, fate in fates.items()
        if (nodes := [name for name, run in record.runs.items() if run.state == state])
    )


def _still_drained(node: str) -> str:
    return f"{node} stays in maintenance until `trimtab undrain {node}`"


def _not_begun(roll: Roll) -> Report:
    stuck = list(dict.fromkeys(entry.node or "" for entry in roll.blocked))
    hint = f"; --skip would leave {listed(stuck)} out" if stuck and roll.groups else ""
    why = f": {roll.blocked[0].reason}" if roll.blocked and not roll.groups else hint
    return Report(verdict=f"the roll was not begun, and nothing was changed{why}", ok=False)
