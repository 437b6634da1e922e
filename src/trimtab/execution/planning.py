"""Asks the planner, having first seen to any group that an earlier move left split."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

from trimtab.execution.brake import brake_on
from trimtab.execution.context import Context
from trimtab.execution.platform import Replaces
from trimtab.execution.replacing import budgeted, nodes_to_leave, restrained
from trimtab.model.goal import Goal, Hold
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Rule, Snapshot
from trimtab.model.wording import counted, listed
from trimtab.planning.placement import Placement
from trimtab.planning.rules import breach
from trimtab.planning.scope import scoped

MOST_VETTINGS = 4  # after that, what would still go astray is refused when its turn comes


def propose(context: Context, snapshot: Snapshot, goal: Goal) -> Plan:
    brake, time_left = brake_on(context, snapshot), _countdown(context)
    if not (brake.warnings or brake.suspect):
        return _propose(context, snapshot, goal, time_left)
    saving = replace(goal, fate="switched-off") if goal.consolidate else goal
    return brake.plan(snapshot, saving, partial(_propose, context, goal=goal, time_left=time_left))


def _propose(context: Context, snapshot: Snapshot, goal: Goal, time_left: Callable[[], float]) -> Plan:
    platform = context.platform
    if goal.consolidate:
        return _consolidation(context, snapshot, goal, time_left)
    if not isinstance(platform, Replaces):
        return _plan(context, snapshot, goal, time_left)
    goal = restrained(context, platform, snapshot, goal)
    leaving = nodes_to_leave(snapshot, goal)
    plan_for = partial(_plan, context, snapshot, time_left=time_left)

    def within_budget(goal: Goal) -> Plan:
        """What was set aside for pods that cannot leave after all is not for others to spend."""
        plan = plan_for(goal)
        tight = budgeted(context, platform, goal, sum(move.source in leaving for move in plan.moves))
        if len(plan.moves) > (tight.max_moves or 0):
            return plan_for(tight)
        return replace(plan, goal=replace(plan.goal, max_moves=tight.max_moves))

    plan = within_budget(goal)
    for _ in range(MOST_VETTINGS):
        if not (holds := platform.holds_against(plan.moves, leaving)):
            break
        goal = replace(goal, holds=(*goal.holds, *holds))
        plan = within_budget(goal)
    return plan


def _consolidation(context: Context, snapshot: Snapshot, goal: Goal, time_left: Callable[[], float]) -> Plan:
    """Once the nodes are chosen it is a drain, with all that control adds to one."""
    from trimtab.planning.objectives.consolidate import naming
    from trimtab.planning.planner import make_plan

    chosen = make_plan(snapshot, goal, time_left)
    if isinstance(context.platform, Replaces) or torn_rules(snapshot, context.journal.gone_ahead()):
        return naming(_propose(context, snapshot, chosen.goal, _countdown(context)), chosen.switch_off or ())
    return chosen


def _plan(context: Context, snapshot: Snapshot, goal: Goal, time_left: Callable[[], float]) -> Plan:
    from trimtab.planning.planner import make_plan  # loads numpy, which only planning needs

    torn = torn_rules(scoped(snapshot, goal), context.journal.gone_ahead())
    reunion = make_plan(snapshot, _reunion_goal(snapshot, goal, torn), time_left) if torn else None
    if reunion is None or not reunion.moves:
        return make_plan(snapshot, goal, time_left)
    rest = make_plan(
        snapshot.with_placement(reunion.destinations), less_spent(goal, reunion.moves), time_left
    )
    first = f"{counted(len(reunion.moves), 'move')} to reunite {listed(rule.name for rule in torn)}"
    return replace(
        rest,
        verdict=f"{first}; after that, {rest.verdict}",
        goal=goal,
        waves=reunion.waves + rest.waves,
        spread_before=make_plan(snapshot, replace(goal, max_moves=0)).spread_before,
        cost=reunion.cost + rest.cost,
        floor=None,
    )


def torn_rules(snapshot: Snapshot, gone_ahead: Collection[str]) -> list[Rule]:
    """The strict `together` rules that our own moves have left split."""
    if not gone_ahead:
        return []
    placement = Placement(snapshot)
    return [
        rule
        for rule in snapshot.rules
        if rule.kind == "together"
        and rule.strict
        and any(member in gone_ahead for member in rule.workloads)
        and breach(snapshot, rule, placement.bound_for)
    ]


def less_spent(goal: Goal, moves: Iterable[Move]) -> Goal:
    costs = [move.cost for move in moves]
    return replace(
        goal,
        max_moves=None if goal.max_moves is None else max(goal.max_moves - len(costs), 0),
        max_cost=None if goal.max_cost is None else max(goal.max_cost - sum(costs), 0),
    )


def _reunion_goal(snapshot: Snapshot, goal: Goal, torn: Iterable[Rule]) -> Goal:
    """Holding all others lets these rules be repaired even where the goal repairs none."""
    members = {member for rule in torn for member in rule.workloads}
    others = tuple(
        Hold(workload=workload.id, reason="it is not of the split group")
        for workload in snapshot.workloads
        if workload.id not in members
    )
    return replace(
        goal, balance=(), repair_rules=True, beyond_drain=True, bring_back={}, holds=goal.holds + others
    )


def _countdown(context: Context) -> Callable[[], float]:
    deadline = context.clock.monotonic() + (context.settings.search.seconds or math.inf)
    return lambda: 0 if context.stop.requested else deadline - context.clock.monotonic()
