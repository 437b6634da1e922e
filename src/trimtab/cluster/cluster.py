"""One cluster to observe, plan on and change. Nothing here prints or prompts.

    with cluster.locked():
        cluster.adopt()
        proposal = cluster.plan()
        if confirmed(proposal):
            report = cluster.apply(proposal.plan)

Any call may raise a TrimtabError before the first move. From then on trouble ends in a Report.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from trimtab.cluster import maintenance, noout
from trimtab.cluster.election import CommandRole
from trimtab.cluster.lease import Role
from trimtab.cluster.state import cluster_file, state_directory
from trimtab.cluster.state_key import StateKey
from trimtab.config.settings import Settings
from trimtab.execution import observation
from trimtab.execution.brake import brake_on
from trimtab.execution.context import ClusterLock, Context, Join
from trimtab.execution.errors import Busy, CausedError, StalePlan, reason_of
from trimtab.execution.events import Listener
from trimtab.execution.fresh_metrics import await_measurements
from trimtab.execution.journal import Journal, JournalFile, read_history
from trimtab.execution.planning import propose
from trimtab.execution.platform import FollowsDrains, KeepsPowerRecords, LeavesMarks, Platform, Replaces
from trimtab.execution.report import JournalEntry, Outcome, Proposal, Report, Undrained
from trimtab.execution.run import Run
from trimtab.execution.saved_plans import reviewed, stale_at
from trimtab.execution.stop import Stop
from trimtab.execution.summary import drained_nodes
from trimtab.model.cause import Cause, Named, is_kind
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, PlatformError, TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.kinds.power import PowerRefusal
from trimtab.model.kinds.roll import Noout
from trimtab.model.kinds.run import Maintenance, RunNotice, RunSummary
from trimtab.model.names import match_node
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.explain.summary import flags_needed
from trimtab.planning.removal import causes_against


def history(
    settings: Settings, *, limit: int | None = None, workload: str | None = None
) -> list[JournalEntry]:
    """The journal's moves, newest first; `workload` may be a name or an owner. Needs no cluster."""
    return read_history(JournalFile(state_directory(settings)), limit, workload)


def require_moves_enabled(settings: Settings) -> None:
    if not settings.moves.enabled:
        raise InputError("moves.enabled (in a ProxLB file, balancing.enable) is off; trimtab only plans")


class InPowerCycle(CausedError, InputError):
    """A node's maintenance belongs to its power cycle."""


def require_awake(snapshot: Snapshot, written: str) -> None:
    node = snapshot.node_by_name.get(match_node(written, snapshot.node_by_name) or "")
    if node and node.power and node.power.stage != "awake":
        raise InPowerCycle(Cause(PowerRefusal.IN_POWER_CYCLE, node=node.name))


def refused_by_gate(plan: Plan) -> Report | None:
    if not (causes := plan.refusals):
        return None
    verdict = Cause(
        Maintenance.DRAIN_NOT_BEGUN, Cause.all(*causes, most=3), Cause(RunSummary.NOTHING_CHANGED)
    )
    return Report(verdict=verdict, ok=False, causes=tuple(causes))


def drain_refusal(plan: Plan, *, must_be_whole: bool) -> Report | None:
    """The report of a drain that the gate refuses, or that must be whole to begin and is not."""
    if refusal := refused_by_gate(plan):
        return refusal
    blockers = tuple(plan.blockers)
    if not (must_be_whole and blockers):
        return None
    names = [Named(entry.workload or entry.node or "") for entry in blockers]
    verdict = Cause(
        Maintenance.DRAIN_NOT_BEGUN,
        *flags_needed(blockers),
        Cause(RunSummary.NOTHING_CHANGED),
        workloads=names,
    )
    return Report(verdict=verdict, ok=False, unresolved=blockers)


def requested_goal(settings: Settings, goal: Goal | None) -> tuple[Goal, Collection[str]]:
    """What a person asks for, by default the settings' goal, and the nodes whose drain that insists on."""
    goal = goal or settings.goal()
    return goal, () if goal.only_saves else goal.drain


def _still_valid(plan: Plan, snapshot: Snapshot) -> dict[str, str]:
    return {key: node for key, node in plan.destinations.items() if node in snapshot.node_by_name}


class Cluster:
    """A platform with its settings, and with the journal and the lock that its id names."""

    def __init__(
        self,
        platform: Platform,
        settings: Settings,
        clock: Clock,
        *,
        listener: Listener = lambda event: None,
        stop: Stop | None = None,
        lock: ClusterLock | None = None,
        role: Role = "command",
    ) -> None:
        """Without a `lock` it acts as a one-off command, whose locks name `role` as their holder."""
        directory, stop = state_directory(settings), stop or Stop()
        self._database = JournalFile(directory)
        key = StateKey(platform, directory)
        self._lock = lock or CommandRole(platform, key, clock, listener, stop, role)
        self.platform, self.settings = platform, settings
        self.journal = Journal(self._database, key.read)
        self.context = Context(platform, settings, clock, self.journal, listener, stop, self._lock)
        self._is_locked = False

    def join_with(self, join: Join) -> None:
        """From now on, every snapshot has what the other layer of a stack means for it."""
        self.context = replace(self.context, join=join)

    def observe_alone(self) -> Snapshot:
        """As `observe`, without asking the other layer."""
        alone = replace(self.context, join=None)
        snapshot = observation.observe(alone, observation.running_moves(alone))
        return observation.apply_brake(alone, snapshot, lambda workload: False)

    def observe(self, asked_to_drain: Collection[str] = ()) -> Snapshot:
        """The cluster, with the drains, running moves and failures that only the journal knows.

        Where a person has just asked for a drain, moves that cost downtime and failed may be made again.
        """
        snapshot = self._observe()
        asked = {match_node(written, snapshot.node_by_name) for written in asked_to_drain}
        return observation.apply_brake(self.context, snapshot, lambda workload: workload.node in asked)

    def plan(self, goal: Goal | None = None) -> Proposal:
        """Observe and plan what a person asks for, by default the settings' goal. Changes nothing."""
        goal, asked = requested_goal(self.settings, goal)
        snapshot = self.observe(asked)
        return Proposal(snapshot=snapshot, plan=self.plan_on(snapshot, goal))

    def plan_on(self, snapshot: Snapshot, goal: Goal) -> Plan:
        return propose(self.context, snapshot, goal)

    def restrict_unattended(self, snapshot: Snapshot, goal: Goal) -> Snapshot:
        """Without the moves that need a person's word. For the plans that go to `apply_unattended`."""
        return observation.restrict_unattended(self.context, snapshot, goal)

    def find_drained(self, written: str) -> tuple[str, bool]:
        """The node that `undrain` would act on, and whether it is online already. Changes nothing."""
        snapshot = self._observe()
        name = maintenance.node_meant(self.context, snapshot, written)
        require_awake(snapshot, name)
        return name, name in snapshot.node_by_name and snapshot.node_by_name[name].state == "online"

    def barred(self, snapshot: Snapshot) -> set[str]:
        """The nodes that take no optional moves, as earlier ones failed there."""
        return set(brake_on(self.context, snapshot).barred)

    def drained(self, nodes: Collection[str]) -> list[str]:
        """Those of these nodes that a drain of ours keeps in maintenance."""
        drains = self.journal.drains()
        return [name for name in nodes if drains.get(name, "ended") != "ended"]

    def review(self, plan: Plan) -> Proposal:
        """Check a saved plan against the cluster, or raise StalePlan. Changes nothing.

        The result has names and estimates filled in, and lacks the moves that are already made.
        """
        snapshot = self._observe({move.workload for move in plan.moves})
        brake = brake_on(self.context, snapshot)
        plan = reviewed(plan, replace(snapshot, brake=brake.state), self.platform.name)
        for move in plan.moves:
            if objection := brake.objection(move, plan.goal):
                raise StalePlan(stale_at(move, objection))
        return Proposal(snapshot=snapshot, plan=plan)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the one process of this machine that acts on the cluster, or raise Busy.

        The methods below do this themselves. Hold it around them so that nobody acts in between.
        """
        if self._is_locked:
            yield
            return
        with self._lock.locked():
            self._database.prepare()
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    @contextmanager
    def leased(self) -> Iterator[Context]:
        """Be the one among all machines too, for work of several runs with waits in between."""
        with self.locked(), self._lock.leased():
            yield self.context

    def state_file(self, name: str) -> Path:
        """A place in the state directory that is this cluster's alone."""
        return cluster_file(state_directory(self.settings), self.journal.cluster_id, name)

    def adopt(self) -> Report:
        """Follow what an earlier run left in flight to its end. Starts nothing. Call it before planning."""
        with self.locked():
            nothing = Plan(waves=(), verdict=Cause(RunSummary.NONE_LEFT_RUNNING))
            return Run(self.context, nothing, replan=False).follow_only()

    def tidy(self) -> list[str]:
        """Remove the marks that a killed run left on the cluster, and name them. Call it after `adopt`."""
        platform = self.platform
        if noout.may_be_ours(self.context):
            with self.leased():  # until then it may be a live roll's
                if is_kind(news := noout.release(self.context), Noout.NOOUT_CLEARED):
                    return ["noout"]
            if news:
                self.context.notice(news)
        if not (isinstance(platform, LeavesMarks) and platform.has_marks()):
            return []
        with self.locked():
            removed = platform.remove_marks(only_expired=True)
            if platform.has_marks():
                with self._lock.leased():  # until then they may be a live run's
                    removed += platform.remove_marks(only_expired=False)
        return removed

    def await_measurements(self) -> Cause | None:
        """Until the figures show the journal's last moves. Returns a warning if they never did."""
        return await_measurements(self.context)

    def why_not_begin(self, plan: Plan) -> Report | None:
        return drain_refusal(plan, must_be_whole=isinstance(self.platform, Replaces))

    def apply(self, plan: Plan, *, replan: bool = True, converge: bool = False) -> Report:
        """Carry a plan out. Without `replan`: exactly these moves, up to the first stale or failed one."""
        return self._apply(plan, replan=replan, converge=converge)

    def apply_unattended(self, plan: Plan) -> Report:
        """As `apply`, but a new plan has only the downtime that the settings agree to."""
        return self._apply(plan, replan=True, unattended=True)

    def _apply(self, plan: Plan, *, replan: bool, converge: bool = False, unattended: bool = False) -> Report:
        require_moves_enabled(self.settings)
        with self.locked():
            if not replan or plan.goal.bring_back:  # a return may have waited long for its confirmation
                try:
                    plan = self.review(plan).plan
                except StalePlan as error:
                    return Report.not_begun(plan, reason_of(error))
            if refusal := refused_by_gate(plan):
                return refusal
            # A plan without moves writes nothing to the cluster. Should it grow, `confirm` takes the lease.
            with self._lock.leased() if plan.moves else nullcontext():
                run = Run(self.context, plan, replan=replan, converge=converge, unattended=unattended)
                report = run.carry_out()
                return self._without_marks(report) if report.moves else report

    def drain(self, plan: Plan, *, replan: bool = True) -> Report:
        """Record the maintenance of the nodes that the plan drains, then apply it, even with no moves."""
        require_moves_enabled(self.settings)
        if refusal := self.why_not_begin(plan):
            return refusal
        maintenance.rehearse(self.context, plan)
        with self.leased():
            snapshot = self._observe()  # a node may have failed while somebody read the plan
            plan = replace(plan, causes=causes_against(snapshot, plan.goal, _still_valid(plan, snapshot)))
            if refusal := refused_by_gate(plan):
                return refusal
            for node in (nodes := drained_nodes(snapshot, plan.goal)):
                if warning := maintenance.begin(self.context, node, plan.goal):
                    plan = replace(plan, warnings=(*plan.warnings, warning))
            report = self.apply(plan, replan=replan)
            if isinstance(self.platform, FollowsDrains):
                for node in nodes:
                    self.platform.record_result(node, report.verdict, ok=report.ok)
            return report

    def not_back(self, since: float) -> list[Cause]:
        """Of the workloads that drains have evicted since then with no target or no arrival."""
        if not isinstance(platform := self.platform, FollowsDrains):
            return []
        evicted = (
            one
            for one in self.journal.since(since)
            if one.move.action == "evict" or (one.state == "arrived" and not one.node)
        )
        return [why for one in evicted if one.handle and (why := platform.why_not_back(one.move, one.handle))]

    def undrain(self, node: str) -> Undrained:
        """End the maintenance that `drain` recorded. Moves nothing: its return plan is for `apply`."""
        require_moves_enabled(self.settings)
        with self.locked():
            if isinstance(self.platform, KeepsPowerRecords):
                require_awake(self.platform.observe(), node)
            return maintenance.end(self.context, node)

    def plan_return(self, snapshot: Snapshot, node: str) -> Plan | None:
        """The return plan that `undrain` gave, made anew. Changes nothing."""
        return maintenance.plan_return(self.context, snapshot, node)

    def lift(self, node: str) -> list[Outcome]:
        """As `undrain`, without a return plan. `node` is its exact name. Returns HA's moves back."""
        with self.locked():
            return maintenance.lift(self.context, node)

    def attempt(self, plan: Plan, act: Callable[[], Report]) -> Report:
        """For the second layer of a stack, whose trouble must not hide what became of the first."""
        if self.context.stop.requested:
            return Report.not_begun(plan, self.context.stop.reason)
        try:
            return act()
        except TrimtabError as error:
            return Report.not_begun(plan, reason_of(error))

    def _without_marks(self, report: Report) -> Report:
        try:
            if isinstance(self.platform, LeavesMarks):
                self._lock.confirm()  # with the lease lost, they may be the new holder's
                self.platform.remove_marks(only_expired=False)
        except (PlatformError, Busy) as error:
            warning = Cause(RunNotice.MARKS_MAY_REMAIN, reason_of(error))
            return replace(report, warnings=(*report.warnings, warning))
        return report

    def _observe(self, afresh: Collection[str] = ()) -> Snapshot:
        return observation.observe(self.context, observation.running_moves(self.context), afresh)
