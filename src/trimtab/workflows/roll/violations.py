"""Which constraints a roll violates. Its drains may violate the soft ones, and it repairs none."""

from collections.abc import Iterator, Sequence
from functools import partial

from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.roll import RollWarning
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Pin, Rule, Snapshot
from trimtab.planning import ha, planner
from trimtab.planning.problems import open_problems
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.plan import group_goal, next_step
from trimtab.planning.scope import apply_goal
from trimtab.workflows.roll.state import Nodes

REHEARSED = 20_000  # workloads in all the plans of a rehearsal
MOST_REHEARSED = 16  # plans


def violated_by(snapshot: Snapshot, plan: Plan) -> Cause | None:
    """What holds before the drain of one group, and not after it."""
    before = _violations(snapshot)
    after = _violations(ha.opened(snapshot, plan.ha_maintenance or ()).with_placement(plan.destinations))
    new = [reason for key, reason in after.items() if key not in before]
    return Cause(RollWarning.VIOLATES_SOFT, Cause.all(*new, most=4), nodes=plan.goal.drain) if new else None


def rehearsed(snapshot: Snapshot, goal: Goal, groups: Sequence[Nodes], done: Nodes = ()) -> Iterator[Cause]:
    """Plans each group on the result of the last, as the roll will."""
    if not _has_soft_constraints(apply_goal(snapshot, group_goal(goal, (), ()))):
        return
    known = (tuple(name for name in group if name in snapshot.node_by_name) for group in groups)
    left = tuple(filter(None, known))
    for _ in range(min(REHEARSED // max(len(snapshot.workloads), 1), MOST_REHEARSED)):
        if not left:
            return
        step = next_step(snapshot, goal, left, done, partial(_plan, snapshot))
        if step.objections:
            break
        if cause := violated_by(snapshot, step.plan):
            yield cause
        lasting = {move.workload: move.target for move in step.plan.moves if move.target and not move.by_ha}
        # The group of a roll that is resumed may be in maintenance already.
        snapshot = snapshot.with_placement(lasting).undrained(step.groups[0])
        left, done = step.groups[1:], done + step.groups[0]
    if left:
        yield Cause(RollWarning.NOT_REHEARSED, groups=len(left))


def _has_soft_constraints(snapshot: Snapshot) -> bool:
    pins = (pin for workload in snapshot.workloads for pin in workload.pins)
    constraints: tuple[Rule | Pin, ...] = (*snapshot.rules, *pins)
    return not all(each.strict or each.passive for each in constraints)


def _violations(snapshot: Snapshot) -> dict[tuple[str | None, str | None], Reason]:
    known = snapshot.workload_by_id
    return {
        (one.rule, one.workload): Cause(
            RollWarning.OF_WORKLOAD, one.reason, workload=known[one.workload].named
        )
        if one.workload
        else one.reason
        for one in open_problems(snapshot, Goal(balance=()))
        if one.purpose == "repair"
    }


def _plan(snapshot: Snapshot, goal: Goal) -> Plan:
    return planner.plan(snapshot, PlanRequest(goal, layers="one"))
