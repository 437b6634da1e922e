"""Which rules and pins a roll bends. Its drains may bend those that are not strict, and it repairs none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
from trimtab.planning import planner
from trimtab.planning.problems import open_problems
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.plan import group_goal, next_step
from trimtab.planning.scope import scoped
from trimtab.text.say import say
from trimtab.workflows.roll.state import Nodes

REHEARSED = 20_000  # workloads in all the plans of a rehearsal
MOST_REHEARSED = 16  # plans


def bent_by(snapshot: Snapshot, plan: Plan) -> str | None:
    """What holds before the drain of one group, and not after it."""
    before = _breaches(snapshot)
    after = _breaches(snapshot.with_placement(plan.destinations))
    new = [text for key, text in after.items() if key not in before]
    return f"draining {listed(plan.goal.drain)} bends what is not strict: {listed(new)}" if new else None


def rehearsed(snapshot: Snapshot, goal: Goal, groups: Sequence[Nodes], done: Nodes = ()) -> Iterator[str]:
    """Plans each group on the result of the last, as the roll will."""
    if not _may_bend(scoped(snapshot, group_goal(goal, (), ()))):
        return
    known = (tuple(name for name in group if name in snapshot.node_by_name) for group in groups)
    left = tuple(filter(None, known))
    for _ in range(min(REHEARSED // max(len(snapshot.workloads), 1), MOST_REHEARSED)):
        if not left:
            return
        step = next_step(snapshot, goal, left, done, partial(_plan, snapshot))
        if step.objections:
            break
        if text := bent_by(snapshot, step.plan):
            yield text
        snapshot = _back_in_service(snapshot.with_placement(step.plan.destinations), step.groups[0])
        left, done = step.groups[1:], done + step.groups[0]
    if left:
        yield f"{counted(len(left), 'group')} could not be rehearsed, and may bend what is not strict"


def _may_bend(snapshot: Snapshot) -> bool:
    pins = (pin for workload in snapshot.workloads for pin in workload.pins)
    return not (all(rule.strict for rule in snapshot.rules) and all(pin.strict for pin in pins))


def _breaches(snapshot: Snapshot) -> dict[tuple[str | None, str | None], str]:
    known = snapshot.workload_by_id
    return {
        (one.rule, one.workload): f"{known[one.workload].label}: {one.reason}"
        if one.workload
        else say(one.reason)
        for one in open_problems(snapshot, Goal(balance=()))
        if one.purpose == "repair"
    }


def _back_in_service(snapshot: Snapshot, group: Nodes) -> Snapshot:
    """The group of a roll that is resumed may be in maintenance already."""
    nodes = (
        replace(node, state="online") if node.name in group and node.state == "maintenance" else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes))


def _plan(snapshot: Snapshot, goal: Goal) -> Plan:
    return planner.plan(snapshot, PlanRequest(goal, layers="one"))
