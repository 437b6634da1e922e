"""One run: a plan, the plans that replace it after a setback, and a last look."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.control import view
from trimtab.control.context import Context, pause_after
from trimtab.control.events import Replanned
from trimtab.control.executor import Executor, Leftover
from trimtab.control.flights import Flights
from trimtab.control.proposing import less_spent, propose, torn_rules
from trimtab.control.report import Outcome, Report, move_text
from trimtab.control.review import stale_text
from trimtab.control.setbacks import Setbacks
from trimtab.control.verdict import Ending, conclude, drained_nodes, staying
from trimtab.model.errors import TrimtabError
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.placement import Placement
from trimtab.planning.problems import breach_text
from trimtab.planning.scope import scoped

MOST_PLANS = 10


class Run:
    def __init__(self, context: Context, plan: Plan, *, replan: bool) -> None:
        self._context = context
        self._flights = Flights(context)
        self._setbacks = Setbacks() if replan else None
        self._goal = plan.goal
        self._plan = plan
        self._ending = Ending(idle_verdict=plan.verdict, warnings=list(plan.warnings))

    def follow_only(self) -> Report:
        self._flights.adopt()
        self._execute()
        return conclude(self._flights.outcomes(), self._ending)

    def carry_out(self) -> Report:
        self._flights.adopt()
        try:
            self._take_stock(self._work_through_plans())
        except TrimtabError as error:
            self._ending.cause = self._ending.cause or f"stopped: {error}"
        return conclude(self._flights.outcomes(), self._ending)

    def _work_through_plans(self) -> Snapshot:
        """Returns the last look at the cluster."""
        for count in range(1, MOST_PLANS + 1):
            leftover = self._execute()
            if self._setbacks is None or self._ending.cause or self._context.stop.requested:
                break
            if leftover.not_started and not leftover.upset:
                break  # overdue moves are in the way, and would be in that of any plan
            snapshot = self._look_when_settled()
            plan = self._next_plan(snapshot, self._setbacks, leftover.upset)
            if plan is None or not plan.moves:
                return snapshot
            if count == MOST_PLANS:
                self._ending.cause = f"gave up after {MOST_PLANS} plans"
                self._ending.not_started = tuple(plan.moves)
                return snapshot
            self._context.emit(Replanned(plan=plan, reason=_why_again(leftover.upset)))
        if leftover.error:  # patience has run out once already
            return view.look(self._context, self._flights.moves)
        return self._look()

    def _execute(self) -> Leftover:
        leftover = Executor(self._context, self._flights, self._last_look, self._plan, self._setbacks).run()
        self._ending.not_started = leftover.not_started
        upset = leftover.upset
        if leftover.error:
            self._ending.cause = f"stopped: {leftover.error}"
        elif self._context.stop.requested and (leftover.not_started or upset or self._flights.moves):
            self._ending.cause = self._context.stop.reason
        elif upset and upset.state == "stale" and self._setbacks is None:
            self._ending.cause = stale_text(upset.move, upset.detail)
        return leftover

    def _next_plan(self, snapshot: Snapshot, setbacks: Setbacks, upset: Outcome | None) -> Plan | None:
        """Without an upset only a drain calls for another plan: balance is not chased."""
        goal = self._goal_now(setbacks)
        if upset is None:
            if not staying(snapshot, self._nodes_to_empty(snapshot)):
                return None
            goal = replace(goal, balance=(), repair_rules=False, repair_pins=False)
        plan = propose(self._context, setbacks.with_failing_nodes_cordoned(snapshot), goal)
        if upset is None:
            earlier = (entry for entry in self._plan.unresolved if entry.purpose != "drain")
            plan = replace(plan, unresolved=(*plan.undrained, *earlier))
        self._plan, self._ending.not_started = plan, ()
        return plan

    def _goal_now(self, setbacks: Setbacks) -> Goal:
        begun = ("running", "arrived", "failed")
        spent = (outcome.move for outcome in self._flights.outcomes() if outcome.state in begun)
        return replace(less_spent(self._goal, spent), holds=(*self._goal.holds, *setbacks.holds))

    def _look(self) -> Snapshot:
        return self._context.patiently(lambda: view.look(self._context, self._flights.moves))

    def _last_look(self, afresh: Collection[str]) -> Snapshot:
        """Before moves start."""

        def look() -> Snapshot:
            snapshot = view.look(self._context, self._flights.moves, afresh)
            self._context.turn.confirm()
            return snapshot

        return self._context.patiently(look)

    def _look_when_settled(self) -> Snapshot:
        """Others may be moving workloads on or off a drained node. Until that ends it is not empty."""
        context, ours = self._context, {move.workload for move in self._flights.moves}
        began, told = context.clock.monotonic(), False
        while True:
            snapshot = self._look()
            held = staying(snapshot, self._nodes_to_empty(snapshot))
            moving = [workload for workload in held if workload.moving_to and workload.id not in ours]
            waited = context.clock.monotonic() - began
            if context.stop.requested or all(
                waited > w.cost + context.settings.moves.timeout for w in moving
            ):
                return snapshot
            if not told:
                context.notice(
                    f"waiting for {listed(w.label for w in moving)}, which something else is moving"
                )
                told = True
            context.sleep_until(began + waited + pause_after(waited + 1))

    def _nodes_to_empty(self, snapshot: Snapshot) -> list[str]:
        if self._goal.drain:
            return drained_nodes(snapshot, self._goal)
        if self._goal.bring_back:
            return []
        nodes = [node.name for node in snapshot.nodes if node.state == "maintenance"]
        if self._setbacks is None:  # a reviewed plan answers only for the drains it knew of
            known = {move.source for move in self._plan.moves} | {e.node for e in self._plan.undrained}
            return [name for name in nodes if name in known]
        return nodes

    def _take_stock(self, snapshot: Snapshot) -> None:
        ending = self._ending
        ending.nodes_to_empty = self._nodes_to_empty(snapshot)
        ending.drain_requested = bool(self._goal.drain)
        ending.note_staying(snapshot, self._plan, self._flights.outcomes())
        ending.others = [entry for entry in self._plan.unresolved if entry.purpose != "drain"]
        in_scope = scoped(snapshot, self._goal)
        ending.split = [
            Unresolved(rule=rule.name, reason=breach_text(Placement(in_scope), rule), purpose="repair")
            for rule in torn_rules(in_scope, self._context.journal.gone_ahead())
        ]


def _why_again(upset: Outcome | None) -> str:
    if upset is None:
        return "the drain is not complete yet"
    return f"the move of {move_text(upset.move)} {upset.trouble}"
