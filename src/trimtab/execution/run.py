"""One run: a plan, the plans that replace it after a failure, and a last snapshot."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

from trimtab.execution import observation
from trimtab.execution.brake import brake_on
from trimtab.execution.context import Context
from trimtab.execution.errors import reason_of
from trimtab.execution.events import Replanned
from trimtab.execution.executor import Executor, Leftover
from trimtab.execution.failures import RunFailures
from trimtab.execution.fresh_metrics import await_measurements
from trimtab.execution.ha_maintenance import execute_around
from trimtab.execution.in_flight import InFlight
from trimtab.execution.planning import propose
from trimtab.execution.platform import Replaces
from trimtab.execution.report import Outcome, Report
from trimtab.execution.saved_plans import stale_at
from trimtab.execution.summary import Ending, conclude, drained_nodes, staying
from trimtab.model.cause import Cause, is_kind
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.drain import DrainStep
from trimtab.model.kinds.ha import HaPlan
from trimtab.model.kinds.run import NotMoved, RunEnd, RunNotice
from trimtab.model.kinds.spread import Replicas
from trimtab.model.load import spreads
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.placement import Placement
from trimtab.planning.problems import open_problems
from trimtab.planning.removal import causes_against
from trimtab.planning.rules.drain_terms import terms_of
from trimtab.planning.scope import apply_goal, asked_nodes, hold_where
from trimtab.planning.stages.reunion import split_rules
from trimtab.planning.unmet_goals import violation, without_heaps

MOST_PLANS = 10
LISTS_LAG = 30  # seconds, at most, until a guest that was restarted is listed as running


class Run:
    """Carries a plan out, plans again after a failure, and measures the result."""

    def __init__(
        self, context: Context, plan: Plan, *, replan: bool, converge: bool = False, unattended: bool = False
    ) -> None:
        """`converge`: where moves replace workloads, measure and plan again until level or stuck."""
        platform = context.platform
        habits = platform.habits if isinstance(platform, Replaces) else None
        self._converges = converge and habits is not None and not plan.goal.drain
        self._time_allowed = habits.drain_seconds if habits and plan.goal.drain else math.inf
        if plan.goal.asked and plan.goal.asked.timeout:
            self._time_allowed = plan.goal.asked.timeout
        self._deadline = context.clock.monotonic() + self._time_allowed
        self._context = context
        self._in_flight = InFlight(context)
        self._failures = RunFailures(plan.goal) if replan else None
        self._unattended = unattended
        self._agreed = {move.workload for move in plan.moves}
        self._were_to_move = {move.workload for move in plan.moves if move.outlook in ("moves", "unplaced")}
        self._planned = set(self._agreed)  # by any of its plans
        self._first_snapshot: Snapshot | None = None  # before any move
        self._goal = plan.goal
        self._resources = plan.goal.balance or tuple(plan.spread_before)
        self._plan = plan
        self._tells_the_present = not plan.moves  # what that plan leaves undone is then no forecast
        # What HA will do is told beforehand, and what it did is among the moves.
        warnings = [one for one in plan.warnings if not is_kind(one, *HaPlan)]
        self._ending = Ending(platform=platform.name, idle_verdict=plan.verdict, warnings=warnings)

    def follow_only(self) -> Report:
        self._in_flight.adopt()
        self._execute()
        return conclude(self._in_flight.outcomes(), self._ending)

    def carry_out(self) -> Report:
        self._in_flight.adopt()
        try:
            self._take_stock(self._work_through_plans())
        except TrimtabError as error:
            self._ending.cause = self._ending.cause or Cause(RunEnd.STOPPED_BY_ERROR, reason_of(error))
        return conclude(self._in_flight.outcomes(), self._ending)

    def _work_through_plans(self) -> Snapshot:
        """Returns the last snapshot of the cluster."""
        for count in range(1, MOST_PLANS + 1):
            leftover = self._execute()
            if self._ending.cause or self._context.stop.requested:
                break
            if self._in_flight.harm and not self._must_drain():
                self._ending.cause = Cause(RunEnd.STOPPED_BY_HARM)
                break
            if self._failures is None:
                return (
                    self._observe_when_settled()
                    if self._goal.drain and not leftover.failure
                    else self._observe()
                )
            if leftover.not_started and not (leftover.failure or leftover.outdated):
                break  # overdue moves are in the way, and would be in that of any plan
            is_measured = self._await_measurements(leftover.failure)
            snapshot = self._observe_when_settled()
            if not is_measured:
                return snapshot
            plan = self._next_plan(snapshot, self._failures, leftover.failure)
            if plan is None or not plan.moves:
                return snapshot
            if count == MOST_PLANS:
                self._ending.cause = Cause(RunEnd.TOO_MANY_PLANS, count=MOST_PLANS)
                self._ending.not_started = tuple(plan.moves)
                return snapshot
            self._context.emit(Replanned(plan=plan, reason=self._why_again(leftover.failure)))
        if leftover.error:  # patience has run out once already
            return observation.observe(self._context, self._in_flight.moves)
        return self._observe()

    def _execute(self) -> Leftover:
        context, in_flight, observe = self._context, self._in_flight, self._observe_before_moves

        def execute(plan: Plan) -> Leftover:
            return Executor(context, in_flight, observe, plan, self._failures, self._deadline).run()

        if self._hands_over():
            leftover = execute_around(context, in_flight, observe, self._plan, execute)
        else:
            leftover = execute(self._plan)
        self._ending.not_started = leftover.not_started
        failure = leftover.failure
        if leftover.error:
            self._ending.cause = Cause(RunEnd.STOPPED_BY_ERROR, reason_of(leftover.error))
        elif self._context.stop.requested and (leftover.not_started or failure or self._in_flight.moves):
            self._ending.cause = self._context.stop.reason
        elif self._context.clock.monotonic() >= self._deadline:
            self._ending.cause = Cause(RunEnd.DRAIN_TIMED_OUT, seconds=self._time_allowed)
        elif failure and failure.state == "stale" and self._failures is None:
            self._ending.cause = stale_at(failure.move, failure.detail)
        return leftover

    def _hands_over(self) -> bool:
        """To HA's maintenance. Nobody was asked about a plan without moves, unless it is a drain's."""
        nodes = self._plan.ha_maintenance or ()
        drains = self._context.journal.drains() if nodes else {}
        return any(self._agreed or drains.get(name, "ended") != "ended" for name in nodes)

    def _next_plan(self, snapshot: Snapshot, failures: RunFailures, failure: Outcome | None) -> Plan | None:
        """Without a failure only a drain calls for another plan, unless the run converges."""
        goal = self._goal_now(failures, snapshot)
        harm = self._in_flight.harm
        is_whole = not harm and (failure is not None or (self._converges and self._has_gained(snapshot)))
        nodes = self._nodes_to_empty(snapshot)
        if not is_whole:
            if not staying(snapshot, nodes):
                return None
            goal = replace(goal, balance=(), repair_rules=False, repair_pins=False)
        snapshot = observation.apply_brake(
            self._context, failures.narrowed(snapshot), lambda one: one.id in self._agreed
        )
        if self._unattended:
            snapshot = observation.restrict_unattended(self._context, snapshot, goal)
        if harm and not goal.only_drains:
            why = Cause(NotMoved.HELD_AFTER_HARM)
            snapshot = hold_where(snapshot, lambda one: None if one.node in nodes else why)
        snapshot = self._without_second_evictions(snapshot, nodes)
        plan = propose(self._context, snapshot, goal)
        if holds := self._against_new_outages(plan):
            plan = propose(self._context, snapshot, replace(goal, holds=(*goal.holds, *holds)))
        if not is_whole:
            earlier = (entry for entry in self._plan.unresolved if entry.purpose != "drain")
            plan = replace(plan, unresolved=(*plan.undrained, *earlier))
        self._plan, self._ending.not_started = plan, ()
        self._planned |= {move.workload for move in plan.moves}
        self._tells_the_present = not plan.moves and (is_whole or self._tells_the_present)
        return plan

    def _against_new_outages(self, plan: Plan) -> list[Hold]:
        """Nobody has agreed that a service which was to move stays down until its node is back."""
        turned = [one for one in plan.moves if one.outlook == "waits" and one.workload in self._were_to_move]
        down, why = {move.subject for move in turned if move.downtime}, Cause(DrainStep.WOULD_NOW_WAIT)
        return [Hold(workload=move.workload, reason=why) for move in turned if move.subject in down]

    def _without_second_evictions(self, snapshot: Snapshot, to_empty: Collection[str]) -> Snapshot:
        """A replacement has its predecessor's name, or is a pod of that owner which was not there before."""
        moves = [one.move for one in self._in_flight.outcomes() if one.move.owner and one.state == "arrived"]
        if not moves or self._first_snapshot is None:
            return snapshot
        evicted, owners = {move.workload for move in moves}, {move.owner for move in moves}
        earlier, why = self._first_snapshot.workload_by_id.keys() - evicted, Cause(Replicas.ALREADY_REPLACED)
        return hold_where(
            snapshot,
            lambda one: (
                why if one.owner in owners and one.id not in earlier and one.node not in to_empty else None
            ),
        )

    def _must_drain(self) -> bool:
        """Only that goes on once a move has done harm."""
        has_drain = self._goal.drain or any(move.purpose == "drain" for move in self._plan.moves)
        return bool(has_drain) and not self._goal.only_saves

    def _await_measurements(self, failure: Outcome | None) -> bool:
        """False if the next plan would balance by figures from before the moves."""
        if self._goal.drain or self._in_flight.harm or not (self._converges or failure):
            return True
        warning = await_measurements(self._context)
        self._ending.warnings += [warning] if warning else []
        return not (warning or self._context.stop.requested)

    def _has_gained(self, snapshot: Snapshot) -> bool:
        """Moves that did nothing for balance are not followed by more of the kind."""
        before = self._plan.spread_before
        now = spreads(apply_goal(snapshot, self._goal), self._goal.mode, before)
        return any(spread < before[resource] for resource, spread in now.items())

    def _why_again(self, failure: Outcome | None) -> Cause:
        if failure:
            return replace(failure, detail="").cause  # its detail was told as it ended
        return Cause(
            RunNotice.MORE_TO_DO if self._converges else RunNotice.DRAIN_INCOMPLETE,
            platform=self._context.platform.name,
        )

    def _goal_now(self, failures: RunFailures, snapshot: Snapshot) -> Goal:
        begun = ("running", "arrived", "failed")
        spent = [outcome.move.cost for outcome in self._in_flight.outcomes() if outcome.state in begun]
        goal = replace(self._goal.less_spent(spent), holds=(*self._goal.holds, *failures.holds_on(snapshot)))
        # A drain does not wait for fresh figures, so it must not balance by the old ones.
        return replace(goal, balance=()) if self._deadline < math.inf else goal

    def _observe(self) -> Snapshot:
        """Once it shows the load of the guests that were restarted."""
        context = self._context
        restarted = {
            one.move.workload
            for one in self._in_flight.outcomes()
            if one.move.downtime and not one.move.owner
            if one.state == "arrived" or one.disruption == "restarted"
        }
        for _ in context.poll(LISTS_LAG, shortest=0.1):
            snapshot = context.retry(lambda: observation.observe(context, self._in_flight.moves))
            if all(each.running for each in snapshot.workloads if each.id in restarted):
                break
        return self._without_returned(snapshot)

    def _without_returned(self, snapshot: Snapshot) -> Snapshot:
        """A replacement that comes back through the cordon is not evicted again."""
        if not (nodes := asked_nodes(snapshot, self._goal)):
            return snapshot
        evicted = [one.move for one in self._in_flight.outcomes() if one.state == "arrived" or one.disruption]
        owners, to_evict = (
            {move.owner for move in evicted},
            self._planned - {move.workload for move in evicted},
        )
        self._ending.returned = [
            one
            for one in snapshot.workloads
            if one.node in nodes
            and terms_of(one).may_return
            and one.owner in owners
            and one.id not in to_evict
        ]
        return snapshot.without({one.id for one in self._ending.returned})

    def _observe_before_moves(self, afresh: Collection[str]) -> Snapshot:
        """Before moves start."""

        def observe() -> Snapshot:
            snapshot = observation.observe(self._context, self._in_flight.moves, afresh)
            self._context.lock.confirm()
            self._first_snapshot = self._first_snapshot or snapshot
            return self._without_returned(snapshot)

        return self._context.retry(observe)

    def _observe_when_settled(self) -> Snapshot:
        """A drained node is not empty while others move workloads on or off it, or any still terminates."""
        for waited in (poll := self._context.poll()):
            snapshot = self._observe()
            if not (awaited := list(self._unsettled(snapshot, waited))):
                break
            for cause in awaited:
                poll.notice(cause, about=cause.kind)
        return snapshot

    def _unsettled(self, snapshot: Snapshot, waited: float) -> Iterator[Cause]:
        """What is still worth waiting for."""
        nodes, timeout = self._nodes_to_empty(snapshot), self._context.settings.moves.timeout
        ours, held = {move.workload for move in self._in_flight.moves}, staying(snapshot, nodes)
        moving = [workload for workload in held if workload.moving_to and workload.id not in ours]
        if any(waited <= workload.cost + timeout for workload in moving):
            yield Cause(RunNotice.AWAITING_OTHERS, workloads=[workload.named for workload in moving])
        ending = [key for name in nodes for key in snapshot.node_by_name[name].terminating or ()]
        in_time = waited <= timeout and self._context.clock.monotonic() < self._deadline
        if ending and self._goal.drain and in_time and not held:
            yield Cause(RunNotice.AWAITING_TERMINATION, pods=ending)

    def _nodes_to_empty(self, snapshot: Snapshot) -> list[str]:
        if self._goal.drain:
            return drained_nodes(snapshot, self._goal)
        if self._goal.bring_back:
            return []
        nodes = list(snapshot.draining)
        if self._failures is None:  # a reviewed plan answers only for the drains it knew of
            known = {move.source for move in self._plan.moves} | {e.node for e in self._plan.undrained}
            return [name for name in nodes if name in known]
        return nodes

    def _measure(self, before: Snapshot, after: Snapshot) -> None:
        """A node whose load has become unknown would be left out of the spread, and flatter it."""
        goal = self._goal
        if after.unmeasured <= before.unmeasured:
            self._ending.spread_before, self._ending.spread_after = (
                spreads(apply_goal(each, goal), goal.mode, self._resources) for each in (before, after)
            )

    def _take_stock(self, snapshot: Snapshot) -> None:
        ending = self._ending
        ending.nodes_to_empty = self._nodes_to_empty(snapshot)
        ending.drain_requested = bool(self._goal.drain)
        ending.causes = (
            causes_against(snapshot, replace(self._goal, drain=tuple(ending.nodes_to_empty)), {}) or ()
        )
        ending.note_staying(snapshot, self._plan, self._in_flight.outcomes())
        ending.tells_spread = self._converges
        if self._first_snapshot:
            self._measure(self._first_snapshot, snapshot)
        if any(outcome.state == "failed" for outcome in self._in_flight.outcomes()):
            ending.warnings += brake_on(self._context, snapshot).warnings
        in_scope = apply_goal(snapshot, self._goal)
        ending.others = without_heaps(self._still_open(in_scope), snapshot, self._goal)
        ending.split = [
            Unresolved(rule=rule.name, reason=violation(Placement(in_scope), rule), purpose="repair")
            for rule in split_rules(in_scope, self._context.journal.gone_ahead())
        ]

    def _still_open(self, snapshot: Snapshot) -> list[Unresolved]:
        """Measured. A plan with moves says why only where its own figures play no part."""
        foreseen = [entry for entry in self._plan.unresolved if entry.purpose != "drain"]
        if self._tells_the_present:
            return foreseen
        where = snapshot.workload_by_id
        as_planned = all(
            key not in where or where[key].node == node for key, node in self._plan.destinations.items()
        )
        why = {
            (entry.rule, entry.workload): entry
            for entry in foreseen
            if entry.purpose == "repair" and as_planned
        }
        found = open_problems(snapshot, replace(self._goal, balance=tuple(self._resources), bring_back={}))
        return [
            *(why.get((one.rule, one.workload), one) for one in found if one.purpose != "drain"),
            *(
                entry
                for entry in foreseen
                if entry.purpose == "return" or (entry.purpose == "failover" and as_planned)
            ),
        ]
