"""The threshold: no load is moved for a resource until some node has reached it."""

from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Summary
from trimtab.model.load import SPREAD_SLACK, compared_loads, spread, spreads
from trimtab.model.snapshot import Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal


def goal_past_threshold(snapshot: Snapshot, goal: Goal) -> Goal:
    """The goal with only the resources that have reached it. `snapshot` is scoped to it."""
    if goal.threshold is None:
        return goal
    reached = (
        name
        for name in goal.balance
        if max(compared_loads(snapshot, goal.mode, name).values(), default=0) >= goal.threshold - SPREAD_SLACK
    )
    return replace(goal, balance=tuple(reached), threshold=None)


def above_threshold(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """One that the plan's own moves would reach counts as reached, or the next plan would move again."""
    goal = request.goal
    if goal.threshold is None:
        return solve(snapshot, request)
    before = apply_goal(snapshot, goal)
    reached = goal_past_threshold(before, goal).balance
    while True:
        draft = solve(snapshot, request.with_goal(balance=reached, threshold=None))
        after = before.with_placement(draft.destinations)
        opened = {*reached, *goal_past_threshold(after, goal).balance}
        if len(opened) == len(set(reached)):
            break
        reached = tuple(name for name in goal.balance if name in opened)
    return replace(
        draft.with_notes(*(_below(after, goal, name) for name in goal.balance if name not in opened)),
        goal=replace(draft.goal, balance=goal.balance, threshold=goal.threshold),
        spread_before=spreads(before, goal.mode, goal.balance),
        spread_after=spreads(after, goal.mode, goal.balance),
    )


def _below(snapshot: Snapshot, goal: Goal, resource: str) -> Cause:
    loads = compared_loads(snapshot, goal.mode, resource)
    fullest = max(loads, key=loads.__getitem__, default=None)
    return Cause(
        Summary.BELOW_THRESHOLD,
        resource=resource,
        threshold=goal.threshold,
        node=fullest,
        load=round(loads[fullest], 2) if fullest else None,
        spread=round(spread(loads), 6),
    )
