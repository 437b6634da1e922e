"""The threshold: no load is moved for a resource until some node has reached it."""

from collections.abc import Callable
from dataclasses import replace

from trimtab.model.goal import Goal
from trimtab.model.load import SPREAD_SLACK, compared_loads, spread, spreads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import number_text
from trimtab.planning.scope import scoped


def gated(snapshot: Snapshot, goal: Goal) -> Goal:
    """The goal with only the resources whose gate is open. `snapshot` is scoped to it."""
    if goal.threshold is None:
        return goal
    reached = (
        name
        for name in goal.balance
        if max(compared_loads(snapshot, goal.mode, name).values(), default=0) >= goal.threshold - SPREAD_SLACK
    )
    return replace(goal, balance=tuple(reached), threshold=None)


def plan_behind_gate(snapshot: Snapshot, goal: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
    """A gate that the plan's own moves would open counts as open, or the next plan would move again."""
    before = scoped(snapshot, goal)
    inner = gated(before, goal)
    while True:
        plan = plan_for(inner)
        after = before.with_placement(plan.destinations)
        opened = {*inner.balance, *gated(after, goal).balance}
        if len(opened) == len(set(inner.balance)):
            break
        inner = replace(inner, balance=tuple(name for name in goal.balance if name in opened))
    closed = [name for name in goal.balance if name not in opened]
    return replace(
        plan,
        goal=goal,
        verdict="; ".join([plan.verdict, *(_closed_text(after, goal, name) for name in closed)]),
        spread_before=spreads(before, goal.mode, goal.balance),
        spread_after=spreads(after, goal.mode, goal.balance),
    )


def _closed_text(snapshot: Snapshot, goal: Goal, resource: str) -> str:
    loads = compared_loads(snapshot, goal.mode, resource)
    threshold = number_text(goal.threshold or 0, 2)
    text = f"{resource} is not balanced until a node reaches the threshold of {threshold}%"
    if not loads:
        return text
    fullest = max(loads, key=loads.__getitem__)
    return f"{text} ({fullest} is highest at {loads[fullest]:.1f}%, spread {spread(loads):.1f} points)"
