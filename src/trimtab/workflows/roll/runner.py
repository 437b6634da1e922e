"""Carries a roll out, group by group: drain, run the command, wait for the restart, end the maintenance."""

from dataclasses import dataclass, replace
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.execution.context import PATIENCE, Context
from trimtab.execution.report import POWER, Outcome, Report
from trimtab.model.cause import Cause
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.platform import Boot
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, duration_text, listed
from trimtab.planning.removal import why_not_remove
from trimtab.planning.roll.plan import RollStep, next_step, removal_of
from trimtab.planning.rules.mobility import state_of
from trimtab.text.say import say
from trimtab.workflows.roll.command import Command, Process, exit_codes
from trimtab.workflows.roll.health import (
    NO_RESTART,
    absent,
    absent_inside,
    ailments,
    await_health,
    current_boot,
    inner_ailments,
    lacks_qdevice,
    not_restarted,
)
from trimtab.workflows.roll.state import CommandRun, Nodes, RollState, RollStore
from trimtab.workflows.roll.violations import bent_by

REPLANNING_PAUSE = 10
ASK = "--rerun runs it again, and --mark-done goes on without that"
SSH_LOST = 255
PASSING = (Gate.TERMINATING, Gate.DAEMON_SET)  # the gate's causes that are worth the whole timeout


class Halt(TrimtabError):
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
        verdict = f"the roll is complete; {self._tally()}; `trimtab apply` would level the cluster again"
        return Report(verdict=verdict, ok=True, moves=tuple(self._moves), warnings=self._last.warnings)

    def _next(self) -> None:
        match self._record.stage:
            case "pending" | "draining":
                self._drain()
                self._run_command()
            case "waiting":
                self._bring_back()
            case _:
                raise Halt(f"the command was started before; {ASK}")

    def _drain(self) -> None:
        self._stack.await_measurements()
        step = self._possible_step()
        if not self._record.under_way:
            self._boots(step.groups[0])  # no guest moves for a node whose restart could not be proved
        if step.groups[0] != self._group:
            if self._record.runs:
                raise Halt(f"{listed(self._group)} can no longer be empty at once")
            self._context.notice(f"{listed(self._group)} can no longer be empty at once, so some go later")
        self._keep(replace(self._record, groups=step.groups, stage="draining"))
        left = counted(sum(map(len, step.groups[1:])), "more node")
        self._context.notice(
            f"draining {listed(self._group)}: {counted(len(step.plan.moves), 'move')}; {left}"
        )
        report, self._shut_down = self._stack.drain(step.plan), step.plan.shutdowns or ()
        self._moves += report.moves
        warnings = tuple(dict.fromkeys(self._last.warnings + report.warnings))
        self._last = replace(report, unresolved=() if report.ok else report.unresolved, warnings=warnings)
        if not report.ok:
            raise Halt(report.verdict)

    def _possible_step(self) -> RollStep:
        """A backup's lock soon passes. A DaemonSet's pod on the node before may take long to be ready."""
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
                if bent := bent_by(snapshot, step.plan):
                    context.notice(bent)
                return step
            cause = unread or _objection_text(snapshot, step.objections[0])
            passes = step.causes and all(one.kind in PASSING for one in step.causes)
            poll.seconds = self._options.timeout if passes else min(PATIENCE, self._options.timeout)
            poll.notice(f"waiting, as {cause}")
        self._last = replace(self._last, unresolved=tuple(step.objections))
        raise Halt(cause)

    def _plan(self, snapshot: Snapshot, goal: Goal) -> Plan:
        """A drain would also shut down a node that merely finds no room. Here that one holds its host."""
        plan, known = self._stack.plan_on(snapshot, goal), snapshot.workload_by_id
        unnamed = {key for key in plan.shutdowns or () if known[key].running} - self._options.shutdowns
        unresolved = tuple(
            replace(
                entry, reason=Cause.all(entry.reason, "A roll shuts it down only if it said so when it began")
            )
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
            if not node or (node.state in ("offline", "maintenance") and not self._record.under_way):
                state = state_of(node) if node else f"{name} has left the cluster"
                raise Halt(f"{state} (--skip {name} would leave it out)")

    def _run_command(self) -> None:
        """Once for each node that has had no run, all at the same time."""
        context, nodes = self._context, tuple(name for name in self._group if name not in self._record.runs)
        if trouble := await_health(
            context, partial(self._gate, nodes), settle=0, seconds=self._options.timeout
        ):
            raise Halt(trouble)
        boots = self._boots(nodes)
        context.retry(context.lock.confirm)
        if context.stop.requested:
            raise Halt(context.stop.reason)
        context.notice(f"running the command for {listed(nodes)}")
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
            unstarted = f"the command could not be started: {error.strerror}"
        if troubles := [*self._await_ends(processes), *filter(None, [unstarted])]:
            raise Halt("; ".join(troubles))

    def _gate(self, nodes: Nodes) -> list[str]:
        """What to wait for before the command runs for these nodes. Raises what will not pass."""
        snapshot = self._stack.observe()
        left = tuple(w for w in snapshot.workloads if w.running or w.id not in self._shut_down)
        removal = removal_of(self._options.goal, self._group)
        causes = why_not_remove(replace(snapshot, workloads=left), replace(removal, failover=0))
        if lasting := [cause for cause in causes if cause.kind not in PASSING]:
            raise Halt(str(Cause.all(*lasting, most=3)))
        # The restart that a node is in the middle of must not pass for the one that this run asks for.
        down = [
            n for n in snapshot.nodes if n.name in nodes and n.state == "offline" and self._options.restarts
        ]
        return [*map(str, causes), *(say(state_of(node)) for node in down)]

    def _boots(self, nodes: Nodes) -> dict[str, Boot]:
        if not self._options.restarts:
            return dict.fromkeys(nodes, Boot(at=self._context.clock.time()))
        return {name: self._context.retry(partial(current_boot, self._context, name)) for name in nodes}

    def _await_ends(self, processes: dict[str, Process]) -> list[str]:
        """Stores each as it comes, and returns what went wrong."""
        codes = {}
        for node, code in exit_codes(self._context, processes, self._options.timeout):
            codes[node] = code
            self._keep(self._record.with_state([node], "failed" if code else "succeeded"))
        endings = [
            f"the command {_ending(node, process, codes.get(node))}, and its output is in {process.log}"
            for node, process in processes.items()
            if codes.get(node) != 0
        ]
        if SSH_LOST in codes.values():  # so does a node that crashes halfway, so no restart can vouch for it
            endings.append("ssh exits so when its node goes down, so check whether the work was finished")
        return endings and [*endings, ASK if len(codes) == len(processes) else f"once it has ended, {ASK}"]

    def _note_boot_ids(self) -> None:
        """For a run that expected no restart, or is older than the proof. An uptime needs only the moment."""
        for name, run in self._record.runs.items():
            if run.boot.is_blank and (boot := current_boot(self._context, name)).id:
                self._context.notice(f"no boot ID of {name} was noted, so only a restart from now on counts")
                self._keep(self._record.with_runs({**self._record.runs, name: CommandRun(run.state, boot)}))

    def _bring_back(self) -> None:
        def unwell() -> list[str]:
            snapshot = self._stack.observe()
            found = list(ailments(snapshot, self._group, self._excused))
            found += ["the QDevice is not connected"] * (self._had_qdevice and lacks_qdevice(snapshot))
            if found or not options.restarts:
                return found
            self._note_boot_ids()
            late = not_restarted(context, {name: run.boot for name, run in self._record.runs.items()})
            verb = "has" if len(late) == 1 else "have"
            return [f"{listed(late)} {verb} not restarted ({NO_RESTART})"] if late else []

        def not_in_service() -> list[str]:
            snapshot = self._stack.observe()
            closed = (n for n in snapshot.nodes if n.name in self._group and n.state == "maintenance")
            return [
                *(say(state_of(node)) for node in closed),
                *inner_ailments(snapshot, self._group, self._excused_inside),
            ]

        context, options = self._context, self._options
        awaited = f"{'restart, and to ' * options.restarts}stay healthy for {duration_text(options.settle)}"
        context.notice(f"waiting for {listed(self._group)} to {awaited}")
        if trouble := await_health(context, unwell, settle=options.settle, seconds=options.timeout):
            raise Halt(trouble)
        context.retry(context.lock.confirm)
        for node in self._group:
            self._stack.lift(node)
        if trouble := await_health(context, not_in_service, settle=0, seconds=options.timeout):
            raise Halt(trouble)
        self._keep(self._record.advanced())

    def _observe(self) -> Snapshot:
        return self._context.retry(self._stack.observe)

    def _keep(self, record: RollState) -> None:
        self._store.save(record)
        self._record = record

    def _halted(self, error: TrimtabError) -> str:
        place = f" at {listed(self._group)}" if self._record.groups else ""
        kept = ", in maintenance" if self._record.under_way else ""
        left = counted(len(self._record.left), "node")
        return f"the roll stopped{place}{kept}: {error}; {self._tally()}; `trimtab roll` resumes with {left}"

    def _tally(self) -> str:
        made = counted(
            sum(each.state == "arrived" and each.move.action not in POWER for each in self._moves), "move"
        )
        wrong = sum(each.went_wrong for each in self._moves)
        failed = f", and {wrong:,} failed or refused" if wrong else ""
        return f"{counted(len(self._record.done), 'node')} done; {made} made in this run{failed}"


def _ending(node: str, process: Process, code: int | None) -> str:
    if code is None:
        return f"is left running for {node} as process {process.pid}"
    return f"was ended by signal {-code} for {node}" if code < 0 else f"exited with {code} for {node}"


def _objection_text(snapshot: Snapshot, entry: Unresolved) -> str:
    if workload := snapshot.workload_by_id.get(entry.workload or ""):
        return f"{workload.label} cannot leave: {entry.reason}"
    return say(entry.reason)
