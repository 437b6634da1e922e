"""Carries a roll out, group by group: drain, run the command, wait for the restart, end the maintenance."""

from dataclasses import dataclass, replace
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.execution.context import PATIENCE, Context
from trimtab.execution.errors import CausedError, reason_of
from trimtab.execution.report import POWER, Outcome, Report
from trimtab.execution.steady import await_steady
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import RollCommand, RollObstacle, RollProgress, RollWarning
from trimtab.model.kinds.run import HostDrainStep, RunNotice
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.platform import Boot
from trimtab.model.snapshot import Snapshot
from trimtab.planning.removal import why_not_remove
from trimtab.planning.roll.plan import RollStep, next_step, removal_of
from trimtab.planning.rules.mobility import state_of
from trimtab.workflows.roll.command import Command, Process, exit_codes
from trimtab.workflows.roll.health import (
    absent,
    absent_inside,
    ailments,
    current_boot,
    inner_ailments,
    lacks_qdevice,
    not_restarted,
)
from trimtab.workflows.roll.state import CommandRun, Nodes, RollState, RollStore
from trimtab.workflows.roll.violations import violated_by
from trimtab.workflows.session import platform_of

REPLANNING_PAUSE = 10
ASK = Cause(RollCommand.RERUN_OR_MARK_DONE)
SSH_LOST = 255
PASSING = (Gate.TERMINATING, Gate.DAEMON_SET)  # the gate's causes that are worth the whole timeout


class Halt(CausedError):
    """The roll goes no further, and stays where a later one can take it up."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RollOptions:
    """How each group of a roll is drained, treated and waited for."""

    goal: Goal
    command: Command
    restarts: bool = True  # the command is expected to restart its node
    settle: float  # for which nodes must stay healthy once they are back
    timeout: float  # for the command, and again for the nodes to be back
    shutdowns: frozenset[str] = frozenset()  # the guests that were named for that


def carry_out(stack: Stack, store: RollStore, record: RollState, options: RollOptions) -> Report:
    """No daemon acts meanwhile. Trouble ends in the report."""
    with stack.outer.leased() as context:
        return _RollRunner(stack, context, store, record, options).run()


class _RollRunner:
    def __init__(
        self, stack: Stack, context: Context, store: RollStore, record: RollState, options: RollOptions
    ) -> None:
        self._stack, self._context, self._store, self._options = stack, context, store, options
        self._record = record
        snapshot = self._observe()
        self._excused, self._excused_inside = absent(snapshot), absent_inside(snapshot)
        self._had_qdevice = not lacks_qdevice(snapshot)
        self._moves: list[Outcome] = []
        self._shut_down: tuple[str, ...] = ()  # by the last drain
        self._last = Report(verdict="", ok=True)  # of a drain

    @property
    def _group(self) -> Nodes:
        return self._record.groups[0]

    def run(self) -> Report:
        try:
            self._keep(self._record)
            while self._record.groups:
                if self._context.stop.requested:
                    raise Halt(self._context.stop.reason)
                self._next()
        except TrimtabError as error:
            return replace(self._last, verdict=self._halted(error), ok=False, moves=tuple(self._moves))
        verdict = Cause(RollProgress.ROLL_COMPLETE, self._tally())
        return Report(verdict=verdict, ok=True, moves=tuple(self._moves), warnings=self._last.warnings)

    def _next(self) -> None:
        match self._record.stage:
            case "pending" | "draining":
                self._drain()
                self._run_command()
            case "waiting":
                self._bring_back()
            case _:
                raise Halt(Cause.all(self._record.doubt, ASK))

    def _drain(self) -> None:
        self._stack.await_measurements()
        step = self._possible_step()
        if not self._record.under_way:
            self._boots(step.groups[0])  # no guest moves for a node whose restart could not be proved
        if step.groups[0] != self._group:
            if self._record.runs:
                raise Halt(Cause(RollObstacle.GROUP_TOO_LARGE, nodes=self._group))
            self._context.notice(Cause(RollProgress.GROUP_SPLIT, nodes=self._group))
        self._keep(replace(self._record, groups=step.groups, stage="draining"))
        moves, left = len(step.plan.moves), sum(map(len, step.groups[1:]))
        self._context.notice(
            Cause(
                RollProgress.DRAINING_GROUP,
                nodes=self._group,
                moves=moves,
                count=left,
                platform=self._context.platform.name,
            )
        )
        report, self._shut_down = self._stack.drain(step.plan), step.plan.shutdowns or ()
        self._moves += report.moves
        warnings = tuple(dict.fromkeys(self._last.warnings + report.warnings))
        self._last = replace(report, unresolved=() if report.ok else report.unresolved, warnings=warnings)
        if not report.ok:
            raise Halt(report.verdict)

    def _possible_step(self) -> RollStep:
        """A lock soon passes. A backup may take long, and so may a DaemonSet's pod on the node before."""
        context, record = self._context, self._record
        for _ in (poll := context.poll(shortest=REPLANNING_PAUSE, longest=REPLANNING_PAUSE)):
            snapshot = self._observe()
            self._require_in_service(snapshot)
            plan_for = partial(self._plan, snapshot)
            step = next_step(snapshot, self._options.goal, record.groups, record.done, plan_for)
            if context.stop.requested:
                raise Halt(context.stop.reason)
            # The inner cluster may need the guest that the drain under way has shut down.
            unread = None if record.under_way else snapshot.inner_unread
            if not (step.objections or unread):
                if violated := violated_by(snapshot, step.plan):
                    context.notice(violated)
                return step
            cause = (
                Cause(HostDrainStep.INNER_UNREADABLE, unread)
                if unread
                else _objection(snapshot, step.objections[0])
            )
            passes = bool(step.causes) and all(one.kind in PASSING for one in step.causes)
            known = (snapshot.workload_by_id.get(entry.workload or "") for entry in step.objections)
            passes = passes or any(one and one.busy and one.backup for one in known)  # it is to be shut down
            poll.seconds = self._options.timeout if passes else min(PATIENCE, self._options.timeout)
            poll.notice(Cause(RunNotice.WAITING, cause))
        self._last = replace(self._last, unresolved=tuple(step.objections))
        raise Halt(cause)

    def _plan(self, snapshot: Snapshot, goal: Goal) -> Plan:
        """A drain would also shut down a node that merely finds no room. Here that one holds its host."""
        plan, known = self._stack.plan_on(snapshot, goal), snapshot.workload_by_id
        unnamed = {key for key in plan.shutdowns or () if known[key].running} - self._options.shutdowns
        unresolved = tuple(
            replace(entry, reason=Cause.all(entry.reason, Cause(RollObstacle.SHUTDOWN_NOT_ANNOUNCED)))
            if entry.workload in unnamed and entry.purpose == "drain"
            else entry
            for entry in plan.unresolved
        )
        shutdowns = tuple(key for key in plan.shutdowns or () if key not in unnamed)
        return replace(plan, unresolved=unresolved, shutdowns=shutdowns or None)

    def _require_in_service(self, snapshot: Snapshot) -> None:
        """The maintenance of another is not ours to end."""
        for name in self._group:
            node = snapshot.node_by_name.get(name)
            if not node or ((node.is_off or node.state == "maintenance") and not self._record.under_way):
                state = state_of(node) if node else Cause(RollObstacle.NOT_IN_CLUSTER, node=name)
                raise Halt(Cause(RollObstacle.OUT_OF_SERVICE, state, node=name))

    def _run_command(self) -> None:
        """Once for each node that has had no run, all at the same time."""
        context, nodes = self._context, tuple(name for name in self._group if name not in self._record.runs)
        if trouble := await_steady(
            context, partial(self._gate, nodes), settle=0, seconds=self._options.timeout
        ):
            raise Halt(trouble)
        boots = self._boots(nodes)
        context.retry(context.lock.confirm)
        if context.stop.requested:
            raise Halt(context.stop.reason)
        context.notice(Cause(RollProgress.RUNNING_COMMAND, nodes=nodes))
        processes: dict[str, Process] = {}
        unstarted = None
        try:
            self._options.command.forget_ended()
            for node in nodes:
                self._keep(
                    self._record.with_runs({**self._record.runs, node: CommandRun("started", boots[node])})
                )
                processes[node] = self._options.command.start(node)
        except OSError as error:
            self._keep(self._record.without_runs(set(nodes) - processes.keys()))
            unstarted = Cause(RollCommand.COMMAND_NOT_STARTED, error.strerror)
        if trouble := Cause.all(unstarted, *self._await_ends(processes)):
            raise Halt(trouble)

    def _gate(self, nodes: Nodes) -> list[Cause]:
        """What to wait for before the command runs for these nodes. Raises what will not pass."""
        snapshot = self._stack.observe()
        left = tuple(w for w in snapshot.workloads if w.running or w.id not in self._shut_down)
        removal = removal_of(self._options.goal, self._group)
        causes = why_not_remove(replace(snapshot, workloads=left), replace(removal, failover=0))
        if lasting := [cause for cause in causes if cause.kind not in PASSING]:
            raise Halt(Cause.all(*lasting, most=3))
        # The restart that a node is in the middle of must not pass for the one that this run asks for.
        down = [n for n in snapshot.nodes if n.name in nodes and n.is_off and self._options.restarts]
        return [*causes, *map(state_of, down)]

    def _boots(self, nodes: Nodes) -> dict[str, Boot]:
        if not self._options.restarts:
            return dict.fromkeys(nodes, Boot(at=self._context.clock.time()))
        return {name: self._context.retry(partial(current_boot, self._context, name)) for name in nodes}

    def _await_ends(self, processes: dict[str, Process]) -> list[Cause]:
        """Stores each as it comes, and returns what went wrong."""
        codes = {}
        for node, code in exit_codes(self._context, processes, self._options.timeout):
            codes[node] = code
            self._keep(self._record.with_state([node], "failed" if code else "succeeded"))
        endings = [
            _ending(node, process, codes.get(node))
            for node, process in processes.items()
            if codes.get(node) != 0
        ]
        if SSH_LOST in codes.values():  # so does a node that crashes halfway, so no restart can vouch for it
            endings.append(Cause(RollCommand.SSH_LOST))
        if len(codes) < len(processes):
            endings.append(Cause(RollCommand.LET_IT_END))
        return endings and [*endings, ASK]

    def _note_boot_ids(self) -> None:
        """For a run that expected no restart, or is older than the proof. An uptime needs only the moment."""
        for name, run in self._record.runs.items():
            if run.boot.is_blank and (boot := current_boot(self._context, name)).id:
                self._context.notice(Cause(RollWarning.BOOT_ID_MISSING, node=name))
                self._keep(self._record.with_runs({**self._record.runs, name: CommandRun(run.state, boot)}))

    def _bring_back(self) -> None:
        def unwell() -> list[Cause]:
            snapshot = self._stack.observe()
            found = list(ailments(snapshot, self._group, self._excused))
            found += [Cause(RollObstacle.QDEVICE_DOWN)] * (self._had_qdevice and lacks_qdevice(snapshot))
            if found or not options.restarts:
                return found
            self._note_boot_ids()
            late = not_restarted(context, {name: run.boot for name, run in self._record.runs.items()})
            return [Cause(RollObstacle.NOT_REBOOTED, nodes=late)] if late else []

        def not_in_service() -> list[Cause]:
            snapshot = self._stack.observe()
            # The next group's guests could not go there, and would be heaped elsewhere or moved twice.
            group = (n for n in snapshot.nodes if n.name in self._group)
            closed = (n for n in group if n.state == "maintenance" or n.starting)
            return [
                *map(state_of, closed),
                *inner_ailments(snapshot, self._group, self._excused_inside),
                *self._stack.innermost.not_back(self._record.began_at),
            ]

        context, options = self._context, self._options
        context.notice(
            Cause(
                RollProgress.AWAITING_RESTART if options.restarts else RollProgress.AWAITING_HEALTH,
                nodes=self._group,
                seconds=options.settle,
            )
        )
        if trouble := await_steady(context, unwell, settle=options.settle, seconds=options.timeout):
            raise Halt(trouble)
        context.retry(context.lock.confirm)
        for node in self._group:
            self._stack.lift(node)
        if trouble := await_steady(context, not_in_service, settle=0, seconds=options.timeout):
            raise Halt(trouble)
        self._keep(self._record.advanced())

    def _observe(self) -> Snapshot:
        return self._context.retry(self._stack.observe)

    def _keep(self, record: RollState) -> None:
        self._store.save(record)
        self._record = record

    def _halted(self, error: TrimtabError) -> Cause:
        record = self._record
        return Cause.all(
            Cause(RollProgress.ROLL_STOPPED, reason_of(error), nodes=self._group if record.groups else ()),
            self._tally(),
            Cause(RollProgress.ROLL_RESUMABLE, nodes=record.under_way, count=len(record.left)),
        )

    def _tally(self) -> Cause:
        return Cause(
            RollProgress.ROLL_TALLY,
            done=len(self._record.done),
            moves=sum(each.state == "arrived" and each.move.action not in POWER for each in self._moves),
            failed=sum(each.went_wrong for each in self._moves) or None,
            platform=platform_of(each.move for each in self._moves),
        )


def _ending(node: str, process: Process, code: int | None) -> Cause:
    log = str(process.log)
    if code is None:
        return Cause(RollCommand.COMMAND_LEFT_RUNNING, node=node, process=process.pid, log=log)
    if code < 0:
        return Cause(RollCommand.COMMAND_KILLED, node=node, signal=-code, log=log)
    return Cause(RollCommand.COMMAND_EXITED, node=node, code=code, log=log)


def _objection(snapshot: Snapshot, entry: Unresolved) -> Reason:
    if workload := snapshot.workload_by_id.get(entry.workload or ""):
        return Cause(RollObstacle.CANNOT_BE_DRAINED, entry.reason, workload=workload.named)
    return entry.reason
