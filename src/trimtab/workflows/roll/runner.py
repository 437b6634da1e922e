"""Carries a roll out: each group is drained and serviced in turn, and then the cluster is balanced."""

from dataclasses import replace
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.execution.context import PATIENCE, Context
from trimtab.execution.errors import reason_of
from trimtab.execution.report import POWER, Outcome, Report
from trimtab.execution.steady import await_steady
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import RollObstacle, RollProgress
from trimtab.model.kinds.run import HostDrainStep, RunNotice
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.removal import is_passing, watch_seconds, why_never
from trimtab.planning.roll.plan import RollStep, next_step, removal_of
from trimtab.planning.rules.mobility import state_of
from trimtab.workflows.roll.options import ASK, Halt, RollOptions
from trimtab.workflows.roll.progress import Tracker, usual_turn
from trimtab.workflows.roll.servicing import Servicing
from trimtab.workflows.roll.state import Nodes, RollState, RollStore
from trimtab.workflows.roll.violations import violated_by
from trimtab.workflows.session import platform_of

REPLANNING_PAUSE = 10
MOST_DRAINS = 5  # of one group


def carry_out(stack: Stack, store: RollStore, record: RollState, options: RollOptions) -> Report:
    """No daemon acts meanwhile. Trouble ends in the report."""
    with stack.outer.leased() as context:
        usual = usual_turn(restarts=options.restarts, settle=options.settle)
        return _RollRunner(stack, context, Tracker(context, store, record, usual), options).run()


class _RollRunner:
    def __init__(self, stack: Stack, context: Context, tracker: Tracker, options: RollOptions) -> None:
        self._stack, self._context, self._tracker, self._options = stack, context, tracker, options
        self._began = self._observe()
        self._servicing = Servicing(stack, context, tracker, options, self._began)
        self._moves: list[Outcome] = []
        self._last = Report(verdict="", ok=True)  # of a drain

    @property
    def _record(self) -> RollState:
        return self._tracker.record

    @property
    def _group(self) -> Nodes:
        return self._tracker.group

    def run(self) -> Report:
        if trouble := self._why_not_begin():
            return Report(verdict=Cause(RollProgress.ROLL_NOT_BEGUN, trouble), ok=False)
        try:
            self._tracker.keep(self._record)
            while self._record.groups:
                if self._context.stop.requested:
                    raise Halt(self._context.stop.reason)
                self._next()
        except TrimtabError as error:
            self._servicing.release_noout()
            self._tracker.end(str(error))
            return self._report(replace(self._last, verdict=self._halted(error), ok=False))
        balancing = self._balance()
        self._tracker.end()
        verdict = Cause.all(Cause(RollProgress.ROLL_COMPLETE, self._tally()), balancing.verdict)
        self._moves += balancing.moves
        return self._report(replace(balancing, verdict=verdict))

    def _why_not_begin(self) -> Reason | None:
        """A Ceph daemon that has just died looks well for a while, which may have misled the preview."""
        if not self._record.groups or self._record.under_way or self._record.done:
            return None
        removal = removal_of(self._options.goal, self._record.left)
        if not (watch := watch_seconds(self._began, removal)):
            return None
        first = next(
            one
            for one in (removal_of(self._options.goal, group) for group in self._record.groups)
            if watch_seconds(self._began, one)
        )
        self._context.notice(Cause(RollProgress.WATCHING_CEPH, nodes=first.nodes, seconds=watch))
        seconds = min(PATIENCE, self._options.timeout)
        return await_steady(
            self._context, lambda: why_never(self._stack.observe(), first), settle=watch, seconds=seconds
        )

    def _next(self) -> None:
        clock, drained_at = self._context.clock, None
        if self._record.stage in ("pending", "draining") or self._servicing.is_refilled():
            self._drain()
            drained_at = clock.monotonic()
            self._servicing.run_command()
        if self._record.stage != "waiting":
            raise Halt(Cause.all(self._record.doubt, ASK))
        self._servicing.bring_back(self._moves)
        if drained_at is not None:
            self._tracker.note_turn(clock.monotonic() - drained_at)
        self._tracker.keep(self._record.advanced())

    def _drain(self) -> None:
        """Ceph may falter meanwhile. The next try waits for it, and does what is left."""
        for _ in range(MOST_DRAINS):
            report = self._try_to_drain()
            if report.ok:
                return
            if not _is_held_by_ceph_alone(report):
                break
        raise Halt(report.verdict)

    def _try_to_drain(self) -> Report:
        self._stack.await_measurements()
        step, snapshot = self._possible_step()
        if not self._record.under_way:
            # No guest moves for a node whose restart could not be proved.
            self._servicing.boots(step.groups[0])
        if step.groups[0] != self._group:
            if self._record.runs:
                raise Halt(Cause(RollObstacle.GROUP_TOO_LARGE, nodes=self._group))
            self._context.notice(Cause(RollProgress.GROUP_SPLIT, nodes=self._group))
        record = replace(self._record, groups=step.groups, staying=step.plan.shutdowns or ())
        self._tracker.keep(record.with_runs(record.runs))
        draining = Cause(
            RollProgress.DRAINING_GROUP,
            nodes=self._group,
            moves=len(step.plan.moves),
            platform=self._context.platform.name,
        )
        self._context.notice(Cause.all(draining, self._tracker.estimate(snapshot)))
        self._tracker.show("draining")
        report = self._stack.drain(step.plan)
        self._moves += report.moves
        warnings = tuple(dict.fromkeys(self._last.warnings + report.warnings))
        self._last = replace(report, unresolved=() if report.ok else report.unresolved, warnings=warnings)
        return report

    def _balance(self) -> Report:
        """Nobody sees this plan, so it has no more licence than the daemon's."""
        stack, context, goal = self._stack, self._context, self._options.balance
        if goal is None or context.stop.requested:
            return Report(verdict=Cause(RollProgress.NOT_BALANCED), ok=True)
        self._tracker.show("balancing")
        try:
            if outdated := stack.await_measurements():
                raise Halt(outdated)
            snapshot = stack.outer.restrict_unattended(self._observe(), goal)
            plan = stack.plan_on(snapshot, goal, outer_only=True)
            if not plan.moves:
                return Report(verdict=plan.verdict, ok=True)
            context.notice(
                Cause(RollProgress.BALANCING_AGAIN, moves=len(plan.moves), platform=context.platform.name)
            )
            report = stack.outer.apply_unattended(plan)
        except TrimtabError as error:
            return Report(verdict=Cause(RollProgress.NOT_BALANCED, reason_of(error)), ok=False)
        verdict = Cause(
            RollProgress.BALANCED_AGAIN if report.ok else RollProgress.NOT_BALANCED, report.verdict
        )
        return replace(report, verdict=verdict)

    def _report(self, report: Report) -> Report:
        warnings = (*self._last.warnings, *report.warnings, *self._servicing.warnings)
        if left := self._servicing.flag_left:
            report = replace(report, verdict=Cause.all(left, report.verdict), ok=False)
        return replace(report, moves=tuple(self._moves), warnings=tuple(dict.fromkeys(warnings)))

    def _possible_step(self) -> tuple[RollStep, Snapshot]:
        """A lock soon passes. A backup may take long, and so may Ceph or a DaemonSet."""
        context, record = self._context, self._record
        for _ in (poll := context.poll(shortest=REPLANNING_PAUSE, longest=REPLANNING_PAUSE)):
            snapshot = self._observe()
            self._require_in_service(snapshot)
            plan_for = partial(self._plan, snapshot)
            step = next_step(snapshot, self._options.goal, record.groups, record.finished, plan_for)
            if context.stop.requested:
                raise Halt(context.stop.reason)
            # The inner cluster may need the guest that the drain under way has shut down.
            unread = None if record.under_way else snapshot.inner_unread
            if not (step.objections or unread):
                if violated := violated_by(snapshot, step.plan):
                    context.notice(violated)
                return step, snapshot
            cause = (
                Cause(HostDrainStep.INNER_UNREADABLE, unread)
                if unread
                else _objection(snapshot, step.objections[0])
            )
            passes = bool(step.causes) and all(map(is_passing, step.causes))
            known = (snapshot.workload_by_id.get(entry.workload or "") for entry in step.objections)
            # It is to be shut down after its backup, or HA is moving it.
            passes = passes or any(one and ((one.busy and one.backup) or one.moving_to) for one in known)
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
            is_out = node and (node.is_off or node.state == "maintenance") and not node.in_manual_maintenance
            if not node or (is_out and not self._record.under_way):
                state = state_of(node) if node else Cause(RollObstacle.NOT_IN_CLUSTER, node=name)
                raise Halt(Cause(RollObstacle.OUT_OF_SERVICE, state, node=name))

    def _observe(self) -> Snapshot:
        return self._context.retry(self._stack.observe)

    def _halted(self, error: TrimtabError) -> Cause:
        record = self._record
        return Cause.all(
            Cause(RollProgress.ROLL_STOPPED, reason_of(error), nodes=self._group if record.groups else ()),
            self._tally(),
            Cause(RollProgress.ROLL_RESUMABLE, nodes=record.under_way, count=len(record.left)),
            *self._stack.still_shut_down(),
        )

    def _tally(self) -> Cause:
        return Cause(
            RollProgress.ROLL_TALLY,
            done=len(self._record.done),
            moves=sum(each.state == "arrived" and each.move.action not in POWER for each in self._moves),
            failed=sum(each.went_wrong for each in self._moves) or None,
            platform=platform_of(each.move for each in self._moves),
        )


def _is_held_by_ceph_alone(report: Report) -> bool:
    kinds = {cause.kind for cause in report.causes or ()}
    return kinds == {Gate.CEPH_NOT_READY} and not any(each.went_wrong for each in report.moves)


def _objection(snapshot: Snapshot, entry: Unresolved) -> Reason:
    if workload := snapshot.workload_by_id.get(entry.workload or ""):
        return Cause(RollObstacle.CANNOT_BE_DRAINED, entry.reason, workload=workload.named)
    return entry.reason
