"""Watches one platform, and in each cycle decides whether to move anything on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from trimtab.cluster import maintenance
from trimtab.cluster.election import DaemonRole
from trimtab.cluster.leftovers import drop_lapsed
from trimtab.cluster.stack import Stack
from trimtab.daemon.cycle import Cycle, choose, leaves_more_to_level, moves_load
from trimtab.daemon.load_monitor import FIRST_MINUTE, LoadMonitor
from trimtab.daemon.pending_plans import Draft, Gate, why_pointless
from trimtab.daemon.power.saving import PowerSaving
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.summary import idle_verdict, with_effects, with_stays, withheld
from trimtab.daemon.throttles import Bounds, Throttles, horizon, quiet_hours
from trimtab.execution.errors import StalePlan, reason_of
from trimtab.execution.ha_maintenance import HaUnmoved
from trimtab.execution.report import Report, Undrained
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import DAY, HOUR
from trimtab.model.errors import PlatformError, TrimtabError
from trimtab.model.goal import DrainRequest
from trimtab.model.kinds.daemon import Withheld
from trimtab.model.kinds.run import HostDrainStep, Stale
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning import ha
from trimtab.planning.request import Objective
from trimtab.planning.scope import apply_goal, check_resources, find_node, nodes_to_leave
from trimtab.planning.stages.reunion import split_rules

RETRY_UNFINISHED, RETRY_STUCK = 30, 300  # seconds until the next try at a drain, if nothing is seen to change
RETRY_RISKY = HOUR  # until the next search for a levelling that adds no risk


class Reconciler:
    """Plans one cluster's cycle within the throttles, and carries the plan out if it may."""

    def __init__(self, stack: Stack, power: PowerSaving | None = None) -> None:
        settings, clock = stack.settings, stack.outer.context.clock
        self._stack, self._cluster, self._clock = stack, stack.outer, clock
        self._plan_on = partial(stack.plan_on, outer_only=True)
        self._settings, self._goal = settings.daemon, settings.goal()
        self.acts, self.power = settings.acts_unattended, power
        self.monitor = LoadMonitor(stack.outer)
        self._tried: set[str] = set()  # what the last cycle was asked to drain
        self._retry_at = self._prune_at = self._align_at = self._cycled_at = self._level_at = (
            clock.monotonic()
        )
        self._given_up_on: set[str] = set()  # the nodes among which levelling waits for `_level_at`
        self._is_levelling = False  # the last levelling has yet to be finished
        self._making_optional_moves = False

    def poll(self, *asked_to_drain: str) -> Snapshot:
        snapshot = self._stack.observe(asked_to_drain)
        self.monitor.note(snapshot)
        if self.power:
            self.power.note(snapshot)
        return snapshot

    def poll_between_runs(self) -> Snapshot:
        """Only then is a host that is half switched off known to have been left so."""
        snapshot = self.poll()
        return self.poll() if self.acts and self.power and self.power.watch.follow(snapshot) else snapshot

    def check(self) -> None:
        """Raises what only the cluster can show to be wrong with the settings."""
        check_resources(apply_goal(self._stack.observe(), self._goal), self._goal)

    def tidy(self) -> None:
        """Follow what is still in flight, remove marks left over, and prune the journal once a day."""
        if not self.acts:
            return
        if self.in_flight():
            self._cluster.adopt()
        self._cluster.tidy()
        drop_lapsed(self._cluster.context)
        if self._clock.monotonic() >= self._prune_at:
            kept = max(self._settings.journal_days * DAY, horizon(self._settings))
            with self._cluster.locked():
                self._cluster.journal.prune(self._clock.time() - kept)
            self._prune_at = self._clock.monotonic() + DAY

    def align_ha(self, snapshot: Snapshot) -> bool:
        """HA's maintenance follows the windows and the config. Says whether `snapshot` is now out of date."""
        if not self.acts or self._clock.monotonic() < self._align_at:
            return False
        drained = [find_node(snapshot, name).name for name in self._goal.drain]
        if not (ha.to_leave(snapshot, drained) or ha.to_close(snapshot, drained)):
            return False
        try:
            with self._cluster.leased() as context:
                maintenance.align_ha(context, snapshot, drained)
        except HaUnmoved as error:  # no reason to leave the rest of the cluster alone
            self._cluster.context.notice(Cause.all(error.cause))
            self._align_at = self._clock.monotonic() + RETRY_STUCK
        return True

    def in_flight(self) -> set[str]:
        return {entry.move.workload for entry in self._cluster.journal.running()}

    def is_settling(self) -> bool:
        return self._throttles(self._settings.settle).settling

    def is_pressed(self, snapshot: Snapshot) -> bool:
        """Whether something calls for a cycle ahead of the interval."""
        self._tried &= self._free_to_leave(snapshot)
        is_overdue = self._clock.monotonic() >= self._retry_at and bool(self._urgent(snapshot))
        if is_overdue or self.has_new_drain(snapshot) or (self.power and self.power.is_pressed):
            return True
        is_due = self.monitor.has_new_overload or self._clock.monotonic() - self._cycled_at >= FIRST_MINUTE
        return bool(self.monitor.overloaded) and is_due and not self._throttles(HOUR).why_only_urgent

    def has_new_drain(self, snapshot: Snapshot) -> bool:
        return not self._free_to_leave(snapshot) <= self._tried

    def why_end_early(self) -> Cause | None:
        quiet = quiet_hours(self._settings, self._clock.time()) if self._making_optional_moves else None
        return quiet or (self.power.why_end_early() if self.power else None)

    def retry_at_once(self) -> None:
        self._retry_at = self._clock.monotonic()

    def cycle(self, snapshot: Snapshot, *, balancing: bool, gate: Gate = lambda draft: None) -> Cycle:
        """`snapshot` is that of the last poll. Without `balancing` or an overload, only what is urgent."""
        throttles, urgent = self._throttles(horizon(self._settings)), self._urgent(snapshot)
        closed = throttles.why_only_urgent
        balancing, homes = balancing or bool(self.monitor.overloaded), snapshot.workload_by_id
        resting = throttles.cooling_down(snapshot, urgent)
        bounds = Bounds(
            urgent=urgent,
            cooling_down=tuple(
                one for one in resting if homes[one.workload].node not in self.monitor.overloaded
            ),
            backing_off=tuple(throttles.backing_off(snapshot, urgent)),
            only_urgent=bool(closed) or not balancing,
            may_balance=not self.monitor.why_young(),
            moves_left=throttles.moves_left,
            aim=self._settings.aim,
        )
        draft = self._best_draft(bounds)
        goal, bounds = draft.goal, draft.bounds
        self._tried, self._cycled_at = self._free_to_leave(snapshot), self._clock.monotonic()
        self.retry_at_once()  # in case this ends in an error
        held_back = (closed or self.monitor.why_young() or draft.held_back) if balancing else None
        draft = replace(draft, held_back=held_back)
        draft = self.power.amend(draft, closed, self.monitor.reprieve) if self.power else draft
        gated, plan = gate(draft), draft.plan
        if not (plan.moves or plan.switch_off):
            list_problems = partial(self.monitor.problems, is_levelling=self._is_levelling)
            problems = list_problems(draft.snapshot, goal) if held_back else ()
            verdict = idle_verdict(snapshot, plan, bounds, held_back, problems, self.monitor.notes(plan))
            report = Report(verdict=verdict, ok=not plan.undrained, unresolved=plan.unresolved)
        elif gated:
            report = Report(
                verdict=with_stays(gated, snapshot, plan.undrained), ok=True, not_started=tuple(plan.moves)
            )
        elif self.acts:
            report = self._carry_out(draft, self._cluster.apply_unattended)
            report = replace(report, verdict=with_stays(report.verdict, snapshot, report.unresolved))
        else:
            verdict = with_stays(withheld(Cause(Withheld.OBSERVING), plan), snapshot, plan.undrained)
            report = Report(verdict=verdict, ok=True, not_started=tuple(plan.moves))
        is_unfinished = self.acts and plan.moves and not report.ok
        self._retry_at = self._clock.monotonic() + (RETRY_UNFINISHED if is_unfinished else RETRY_STUCK)
        if self.power and self.power.verdict and not draft.saves_power:
            report = report.adding(self.power.verdict)
        return Cycle(snapshot=snapshot, plan=plan, report=report, observed_only=not self.acts)

    def draft_drain(self, written: str) -> Draft:
        """For a person to approve. Changes nothing."""
        snapshot, goal = self.poll(written), self._goal
        node = find_node(snapshot, written).name
        bounds = self._only_urgent(apply_goal(snapshot, replace(goal, drain=(node, *goal.drain))))
        return replace(self._draft(snapshot, bounds, drain=(node,)), held_back=None)

    def undrain(self, written: str) -> tuple[Undrained, Draft | None]:
        """Moves nothing. The draft would bring back what the drain took off."""
        ended = self._stack.undrain(written)
        if not (ended.return_plan and ended.return_plan.moves):
            return ended, None
        snapshot = self.poll()
        bounds = self._only_urgent(snapshot)
        return ended, Draft(snapshot=snapshot, goal=self._goal, plan=ended.return_plan, bounds=bounds)

    def draft_return(self, node: str) -> Draft | None:
        """Would bring back what the node's latest drain took off. Changes nothing."""
        snapshot = self.poll()
        if not (plan := self._cluster.plan_return(snapshot, node)):
            return None
        return Draft(snapshot=snapshot, goal=self._goal, plan=plan, bounds=self._only_urgent(snapshot))

    def why_stale(self, draft: Draft) -> Reason | None:
        """Call it straight after a poll. Changes nothing."""
        try:
            self._cluster.review(replace(draft.plan, goal=replace(draft.plan.goal, balance=())))
        except StalePlan as error:
            return error.cause
        why: Reason | None = why_pointless(draft, self.monitor.to_plan, self._goal)
        if self.power and draft.saves_power:
            why = self.power.why_stale(draft.plan)
        elif moves_load(draft.plan) and (self.monitor.by_contention or not draft.plan.goal.balance):
            why = why or self.monitor.why_no_gain(draft.plan)
        return Cause(Stale.PLAN_STALE, why) if why else None

    def carry_out_approved(self, draft: Draft, *, is_drain: bool) -> Cycle:
        """Exactly these moves, up to the first that is stale or fails."""
        self._tried |= set(draft.bounds.urgent)  # or its own drain would pass for a new one
        act = partial(self._cluster.drain if is_drain else self._cluster.apply, replan=False)
        report = self._carry_out(draft, act)
        return Cycle(snapshot=draft.snapshot, plan=draft.plan, report=report)

    def _best_draft(self, bounds: Bounds) -> Draft:
        """Within the reprieves, unless they keep a node overloaded."""
        monitor = self.monitor
        if monitor.by_contention and not bounds.only_urgent:
            draft = self._against_contention(bounds)
        else:
            draft = self._draft(monitor.to_plan, bounds)
        if bounds.only_urgent or draft.plan.moves or not monitor.reprieve:
            return draft
        if not (pressed := {one.node for one in monitor.overloads(draft.snapshot)} | monitor.pressure.nodes):
            return draft
        freer = monitor.reprieve.applied_to(monitor.present, self._goal, but_on=pressed)
        relief = self._draft(freer, bounds, None if self._goal.pressure else monitor.contention)
        return relief if relief.plan.moves else draft

    def _against_contention(self, bounds: Bounds) -> Draft:
        """An overload is relieved first. A mere risk of one waits for the levelling, which may end it too."""
        monitor = self.monitor
        level = None if monitor.overloaded else self._levelling(bounds)
        if level and level.plan.moves and not monitor.overloads(level.plan.applied_to(level.snapshot)):
            return level
        relief = self._draft(monitor.to_plan, replace(bounds, may_balance=False), monitor.contention)
        if relief.plan.moves:
            return relief
        # Even without moves a levelling is kept, as it says why the imbalance stays.
        return (self._levelling(bounds) if monitor.overloaded else level) or relief

    def _levelling(self, bounds: Bounds) -> Draft | None:
        """None if there is no call for it, if it adds a risk of overload, or is stuck beside an overload."""
        monitor, now = self.monitor, self._clock.monotonic()
        nodes = {node.name for node in monitor.to_plan.nodes if node.state == "online" and not node.avoided}
        if not bounds.may_balance or (now < self._level_at and nodes == self._given_up_on):
            return None
        if not (self._is_levelling or monitor.is_lopsided()) or (self.power and self.power.has_spare_host):
            return None
        draft = self._draft(monitor.to_plan, bounds)
        self._is_levelling &= moves_load(draft.plan) or leaves_more_to_level(draft.plan, draft.snapshot)
        if moves_load(draft.plan) and monitor.why_no_gain(draft.plan):
            self._is_levelling, self._level_at, self._given_up_on = False, now + RETRY_RISKY, nodes
        elif monitor.overloaded and not draft.plan.moves:
            self._level_at, self._given_up_on = now + RETRY_STUCK, nodes
        else:
            return draft
        return None

    def _draft(
        self,
        snapshot: Snapshot,
        bounds: Bounds,
        objective: Objective | None = None,
        drain: tuple[str, ...] = (),
    ) -> Draft:
        goal = replace(self._goal, drain=tuple(dict.fromkeys((*drain, *self._goal.drain))))
        goal = replace(goal, asked=DrainRequest()) if drain else goal
        snapshot = snapshot if drain else self._restrict(snapshot)
        plan_on = partial(self._plan_on, snapshot)
        plan_whole = partial(plan_on, objective=objective) if objective else None
        plan = choose(snapshot, goal, bounds, plan_on, plan_whole)
        if holds := self.monitor.pressure.holds_against(plan):
            goal = replace(goal, holds=(*goal.holds, *holds))
            plan = choose(snapshot, goal, bounds, plan_on)
        held_back = holds[0].reason if holds else None
        return Draft(snapshot=snapshot, goal=goal, plan=plan, bounds=bounds, held_back=held_back)

    def _restrict(self, snapshot: Snapshot) -> Snapshot:
        """A plan that waits for approval shows its downtime, so the approval is the consent."""
        return (
            snapshot if self._settings.ask_first else self._cluster.restrict_unattended(snapshot, self._goal)
        )

    def _only_urgent(self, snapshot: Snapshot) -> Bounds:
        urgent = self._urgent(snapshot)
        return Bounds(
            urgent=urgent,
            cooling_down=(),
            backing_off=tuple(self._throttles(horizon(self._settings)).backing_off(snapshot, urgent)),
            only_urgent=True,
            may_balance=False,
            moves_left=None,
            aim=self._settings.aim,
        )

    def _carry_out(self, draft: Draft, act: Callable[[Plan], Report]) -> Report:
        plan, bounds = draft.plan, draft.bounds
        if self.power and draft.saves_power:
            self._tried |= {move.workload for move in plan.moves}  # or they would pass for a new drain
            act = self.power.carry_out
        self._making_optional_moves = not bounds.only_urgent
        # After a failure the executor plans again, and knows of no reprieve and no risk.
        is_plain = not (self.monitor.reprieve or self.monitor.by_contention)
        to_do = plan if is_plain or draft.saves_power else replace(plan, goal=replace(plan.goal, balance=()))
        try:
            with self._cluster.locked():
                self._cluster.journal.require_room()
                report = act(to_do)
        finally:
            self._making_optional_moves = False
        if plan.goal.balance and moves_load(plan):
            is_done = report.ok and all(one.state == "arrived" for one in report.moves)
            self._is_levelling = not is_done or leaves_more_to_level(plan, draft.snapshot)
        return with_effects(report, plan)

    def _throttles(self, seconds: float) -> Throttles:
        now = self._clock.time()
        return Throttles(self._cluster.journal.since(now - seconds), self._settings, now)

    def _to_drain(self, snapshot: Snapshot) -> set[str]:
        nodes = nodes_to_leave(snapshot, self._goal)
        return {workload.id for workload in snapshot.workloads if workload.node in nodes}

    def _urgent(self, snapshot: Snapshot) -> set[str]:
        torn = split_rules(snapshot, self._cluster.journal.gone_ahead())
        return self._to_drain(snapshot).union(*(rule.workloads for rule in torn))

    def _free_to_leave(self, snapshot: Snapshot) -> set[str]:
        known, wanted = self._restrict(snapshot).workload_by_id, self._to_drain(snapshot)
        free = {key for key in wanted if known[key].movable and not known[key].moving_to}
        holds = self._throttles(horizon(self._settings)).backing_off(snapshot, wanted) if free else ()
        return free - {hold.workload for hold in holds}


class InnerReconciler:
    """Reconciles the cluster inside the guests, whose leader it is only for each cycle."""

    def __init__(self, stack: Stack, role: DaemonRole) -> None:
        self._stack, self._role = stack, role
        self.reconciler = Reconciler(Stack(stack.innermost))

    def note(self, hosts: Snapshot, *, after_gap: bool) -> None:
        """Each poll of the hosts is one of the inner cluster too."""
        if after_gap or not hosts.inner:
            self.reconciler.monitor.forget()
        if hosts.inner:
            self.reconciler.monitor.note(hosts.inner)

    def is_pressed(self, hosts: Snapshot) -> bool:
        try:
            return hosts.inner is not None and self.reconciler.is_pressed(hosts.inner)
        except PlatformError:
            return False

    def cycle(
        self, hosts: Snapshot, act: Callable[[Reconciler, Snapshot], Cycle], reporter: Reporter
    ) -> Cycle:
        """`hosts` is the snapshot that the hosts' own cycle began with."""
        if hosts.inner_unread:
            return self._failed(Cause(HostDrainStep.INNER_UNREADABLE, hosts.inner_unread))
        try:
            stale = None
            if self.reconciler.acts:
                self._role.lead()
                self.reconciler.tidy()
                stale = self._stack.label_nodes()
            snapshot = self.reconciler.poll()
            reporter.warn([*snapshot.warnings, *self._role.warnings, *filter(None, [stale])], "inner")
            return act(self.reconciler, snapshot)
        except TrimtabError as error:
            return self._failed(reason_of(error))
        finally:
            self._role.resign()

    def _failed(self, cause: Reason) -> Cycle:
        nothing = Snapshot(platform=self._stack.innermost.platform.name, nodes=())
        return Cycle(snapshot=nothing, plan=Plan(waves=()), report=Report(verdict=cause, ok=False))
