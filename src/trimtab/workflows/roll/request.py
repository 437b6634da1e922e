"""What a person asks of a roll, and the groups and warnings that this comes to."""

import socket
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from trimtab.config.settings import Settings
from trimtab.execution.planning import untimed_request
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError
from trimtab.model.goal import DrainRequest, Goal
from trimtab.model.kinds.roll import RollPlan, RollProgress, RollWarning
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.roll.plan import Roll
from trimtab.planning.roll.shutdowns import BoundGuests
from trimtab.planning.scope import find_node
from trimtab.workflows.roll.progress import estimated_seconds, usual_turn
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
    reboots: bool = False
    check: list[str] = field(default_factory=list)
    balances: bool = True
    relaxed: Collection[str] = ()  # by a flag, so for the drains alone
    drains: DrainRequest = field(default_factory=DrainRequest)

    def validate(self, *, dry_run: bool, is_saved: bool) -> None:
        modes = {"--dry-run": dry_run, "--rerun": self.rerun, "--mark-done": self.mark_done}
        if len(given := [flag for flag, on in (modes | {"--abandon": self.abandon}).items() if on]) > 1:
            raise InputError(f"{listed(given)} cannot go together")
        if is_saved and not dry_run:
            raise InputError("a saved cluster cannot be rolled; add --dry-run")
        if self.reboots and not self.restarts:
            raise InputError("--reboot and --no-restart cannot go together")
        if is_saved and self.check:
            raise InputError("--check asks the real nodes, so it cannot go with --snapshot")
        if not (self.command or self.reboots or dry_run or self.abandon):
            raise InputError(
                "a roll needs a command to run, as in `roll -- ./upgrade`, --reboot or --dry-run"
            )

    def final_goal(self, settings: Settings) -> Goal | None:
        goal = settings.goal()
        relax = tuple(name for name in goal.relax if name not in self.relaxed)
        return replace(goal, relax=relax) if self.balances else None

    def goal(self, settings: Settings) -> Goal:
        return replace(settings.goal(), fill=self.fill, asked=self.drains)

    def nodes(self, snapshot: Snapshot, earlier: Collection[str] = ()) -> set[str]:
        """`earlier` may have left the cluster since the roll began."""
        known = {*snapshot.node_by_name, *earlier}
        only, skip = (
            {match_node(name, known) or find_node(snapshot, name).name for name in names}
            for names in (self.only, self.skip)
        )
        return (only or known) - skip

    def plan(self, snapshot: Snapshot, settings: Settings, needless: Collection[str] = ()) -> Roll:
        """`needless` are the nodes that the check has excused."""
        nodes = self.nodes(snapshot).difference(needless)
        roll = self._bound(snapshot, settings, nodes).plan_roll(nodes, self.at_once)
        own = own_node(snapshot) if self.restarts else None
        groups = tuple(sorted(roll.groups, key=lambda group: own in group))
        excused = {name: Cause(RollPlan.NOTHING_NEEDED, node=name) for name in needless}
        roll = replace(roll, groups=groups, left_out={**roll.left_out, **excused})
        return roll if roll.blocked else self._with_estimate(roll, snapshot, settings)

    def _with_estimate(self, roll: Roll, snapshot: Snapshot, settings: Settings) -> Roll:
        if not roll.groups:
            return roll
        turn = usual_turn(restarts=self.restarts, settle=self.settle)
        seconds = estimated_seconds(snapshot, roll.groups, settings.moves, turn)
        runs = len(roll.groups) if self.command or not self.reboots else None
        estimate = Cause(RollPlan.ROLL_MAY_TAKE, seconds=seconds, runs=runs)
        return replace(roll, verdict=Cause.all(roll.verdict, estimate))

    def resume(self, snapshot: Snapshot, settings: Settings, record: RollState) -> tuple[RollState, Roll]:
        left = record.left
        record = record.narrowed(self.nodes(snapshot, left), self.at_once)
        progress = Cause(
            RollProgress.ROLL_UNFINISHED,
            began=record.began_at,
            done=len(record.done),
            groups=len(record.groups),
        )
        roll = Roll(verdict=Cause.all(progress, record.doubt), groups=record.groups)
        return record, self._bound(snapshot, settings, left).announced_in(roll)

    def warnings(
        self, roll: Roll, snapshot: Snapshot, settings: Settings, record: RollState | None
    ) -> Iterator[Reason]:
        yield from _warnings(roll, snapshot)
        nodes = [name for group in roll.groups for name in group]
        movable = self._bound(snapshot, settings, nodes).as_overhead()
        yield from rehearsed(movable, self.goal(settings), roll.groups, record.finished if record else ())

    def _bound(self, snapshot: Snapshot, settings: Settings, nodes: Collection[str]) -> BoundGuests:
        return BoundGuests.on(snapshot, untimed_request(settings, self.goal(settings)), nodes)


def own_node(snapshot: Snapshot) -> str | None:
    """The one that this process seems to run on."""
    return match_node(socket.gethostname(), snapshot.node_by_name)


def _warnings(roll: Roll, snapshot: Snapshot) -> Iterator[Reason]:
    yield from snapshot.warnings
    nodes = {name for group in roll.groups for name in group}
    if restarted := [each.named for each in snapshot.workloads if each.downtime and each.node in nodes]:
        yield Cause(RollWarning.ROLL_DOWNTIME, workloads=restarted, platform=snapshot.platform or None)
    if (own := own_node(snapshot)) in nodes:
        yield Cause(RollWarning.RUNS_ON_ROLLED_NODE, node=own)
