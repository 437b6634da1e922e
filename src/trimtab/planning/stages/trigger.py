"""What sets off more than the tolerance does: a node that reaches the trigger, and an imbalance for pins."""

from dataclasses import replace
from statistics import fmean

from trimtab.model.goal import Goal
from trimtab.model.load import SPREAD_SLACK, compared_loads
from trimtab.model.snapshot import Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal
from trimtab.planning.unmet_goals import imbalance


def heed_triggers(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    goal = request.goal
    if goal.pressure or goal.only_drains or not (goal.trigger or goal.repair_pins_on_imbalance):
        return solve(snapshot, request)
    before = apply_goal(snapshot, goal)
    tight = replace(goal, tolerance=_tolerance_for_trigger(before, goal))
    if goal.repair_pins_on_imbalance and any(imbalance(before, tight, name) for name in goal.balance):
        request = request.with_goal(repair_pins=True)
    if tight.tolerance < goal.tolerance:
        draft = solve(snapshot, request.with_goal(tolerance=tight.tolerance))
        if all(after <= goal.tolerance + SPREAD_SLACK for after in draft.spread_after.values()):
            # The operator's own tolerance is met, so advice to widen it would mislead.
            left = tuple(entry for entry in draft.unresolved if entry.purpose != "balance")
            return replace(draft, goal=replace(draft.goal, tolerance=goal.tolerance), unresolved=left)
    return solve(snapshot, request)


def _tolerance_for_trigger(snapshot: Snapshot, goal: Goal) -> float:
    """Within it, no node is above the trigger. If even the mean is, no move could help."""
    found = [goal.tolerance]
    for name in goal.balance:
        loads = compared_loads(snapshot, goal.mode, name).values()
        if goal.trigger and loads and fmean(loads) < goal.trigger <= max(loads):
            found.append(goal.trigger - fmean(loads))
    return min(found)
