"""The one planner: balancing, draining, repairing and bringing back all come through `make_plan`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

from trimtab.model.goal import Goal
from trimtab.model.load import spreads, unmeasured_nodes
from trimtab.model.plan import Move, Plan, Purpose, Unresolved
from trimtab.model.snapshot import DISK, Snapshot
from trimtab.model.wording import listed
from trimtab.planning.budget import cut_to_budget, fits
from trimtab.planning.failover.failures import failures_of
from trimtab.planning.failover.keeping import Kept, keep_headroom
from trimtab.planning.failover.stage import Stage
from trimtab.planning.failover.telling import given_up, missing, yielded
from trimtab.planning.gate import plan_behind_gate
from trimtab.planning.leftovers import leftovers
from trimtab.planning.ordering import Schedule, Step, order
from trimtab.planning.parts import plan_one_part_each
from trimtab.planning.placement import Placement
from trimtab.planning.pressure.relieving import plan_by_pressure
from trimtab.planning.reasons import Reasons
from trimtab.planning.scope import check_resources, scoped
from trimtab.planning.search.effort import Effort, TimeLeft
from trimtab.planning.solving import Solved, solve
from trimtab.planning.verdict import verdict_of


def make_plan(snapshot: Snapshot, goal: Goal, time_left: TimeLeft | None = None) -> Plan:
    """The same snapshot and goal give the same plan, unless `time_left`, in seconds, runs short."""
    check_resources(snapshot, goal)
    plan_for = partial(make_plan, snapshot, time_left=time_left)
    if goal.threshold is not None:
        return plan_behind_gate(snapshot, goal, plan_for)
    if goal.pressure is not None:
        return plan_by_pressure(snapshot, goal, plan_for)
    return plan_one_part_each(snapshot, goal, partial(_plan, snapshot, time_left=time_left))


def _plan(snapshot: Snapshot, goal: Goal, time_left: TimeLeft | None) -> Plan:
    effort = Effort(goal.seed, time_left)
    if goal.failover:
        return _plan_with_headroom(snapshot, goal, effort)
    snapshot = scoped(snapshot, goal)
    solved = Solved(_way_back(snapshot, goal)) if goal.bring_back else solve(snapshot, goal, effort)
    plan, _ = _written(snapshot, goal, solved, effort, {})
    return replace(plan, verdict=verdict_of(plan, snapshot))


def _plan_with_headroom(observed: Snapshot, goal: Goal, effort: Effort) -> Plan:
    snapshot, failures = scoped(observed, goal), failures_of(observed, goal.failover)
    real = scoped(observed, Goal(drain=goal.drain)) if goal.holds or goal.relax else snapshot
    start = Stage(snapshot, real, goal, failures.tried, effort)
    if goal.bring_back:
        back = start.after(Solved(_way_back(snapshot, goal)))
        kept = Kept(back.reached_by, back.headroom.lacks, {}, [])
    else:
        kept = keep_headroom(start)
    plan, after = _written(snapshot, goal, kept.solved, effort, kept.reasons)
    unresolved = [
        *yielded(list(plan.unresolved), after, goal, kept.above_balance),
        *missing(kept.lacks, plan.cut_short),
    ]
    warnings = [*plan.warnings, *filter(None, [failures.selection])]
    if lost := given_up(observed, plan.destinations, kept.lacks, effort):
        warnings.append(f"this gives up failover headroom: afterwards {listed(lost)} cannot safely fail")
    unresolved.sort(key=lambda entry: entry.purpose == "balance")
    plan = replace(plan, unresolved=tuple(unresolved), warnings=tuple(warnings))
    return replace(plan, verdict=verdict_of(plan, snapshot, lost))


def _written(
    snapshot: Snapshot, goal: Goal, solved: Solved, effort: Effort, for_headroom: Mapping[str, str]
) -> tuple[Plan, Snapshot]:
    """The plan without its verdict, and the cluster after it."""
    schedule = solved.schedule
    cut_short: Literal["budget", "deadline"] | None = "deadline" if effort.hurried else None
    if not fits(snapshot, goal, schedule.steps):
        schedule, cut_short = cut_to_budget(snapshot, goal, schedule.destinations), "budget"
    elif solved.over_budget:
        cut_short = "budget"
    after = snapshot.with_placement(schedule.destinations)
    if goal.bring_back:
        unresolved = list(_still_away(after, goal))
    else:
        unresolved = leftovers(after, goal, never_level=solved.never_level, cut_short=cut_short)
    cost = schedule.cost(snapshot)
    plan = Plan(
        goal=goal,
        waves=_described(snapshot, goal, schedule, for_headroom),
        unresolved=tuple(unresolved),
        warnings=(*snapshot.warnings, *_warnings(snapshot)),
        spread_before=spreads(snapshot, goal.mode, goal.balance),
        spread_after=spreads(after, goal.mode, goal.balance),
        cost=round(cost, 6),
        floor=None
        if solved.floor is None
        else round(solved.floor if unresolved else min(solved.floor, cost), 6),
        cut_short=cut_short,
    )
    return plan, after


def _way_back(snapshot: Snapshot, goal: Goal) -> Schedule:
    wanted = {key: node for key, node in goal.bring_back.items() if key in snapshot.workload_by_id}
    return order(snapshot, wanted, detours=False)


def _still_away(after: Snapshot, goal: Goal) -> Iterator[Unresolved]:
    placement = Placement(after)
    for key, node in goal.bring_back.items():
        if key in after.workload_by_id and placement.node_of(key) != node:
            refusal = placement.group_refusal({key: node})
            cause = refusal.reason if refusal else "the budget is spent"
            yield Unresolved(workload=key, node=node, reason=f"it cannot return: {cause}", purpose="return")


def _described(
    snapshot: Snapshot, goal: Goal, schedule: Schedule, for_headroom: Mapping[str, str]
) -> tuple[tuple[Move, ...], ...]:
    if not schedule.waves:
        return ()
    reasons = Reasons(snapshot, goal, schedule.destinations)
    sources: dict[str, str] = {}

    def moves_of(step: Step) -> list[Move]:
        moves = []
        for key, target in step.targets.items():
            workload = snapshot.workload_by_id[key]
            purpose, reason = reasons.of(key)
            if key in for_headroom and purpose in ("balance", "make-room"):
                purpose, reason = "failover", for_headroom[key]
            if step.detour:
                reason = f"it waits on {target} until its way is clear; {reason}"
            move = Move(
                workload=key,
                name=workload.name,
                source=sources.get(key, workload.node),
                target=target,
                reason=reason,
                purpose=purpose,
                cost=workload.cost,
                downtime=workload.downtime,
                group=min(step.targets) if len(step.targets) > 1 else None,
                platform=snapshot.platform,
                action="move-disk" if workload.kind == DISK else "migrate",
            )
            moves.append(move)
            sources[key] = target
        return moves

    def urgency(moves: list[Move]) -> int:
        return min(get_args(Purpose).index(move.purpose) for move in moves)

    waves = (sorted(map(moves_of, wave), key=urgency) for wave in schedule.waves)
    return tuple(tuple(move for moves in wave for move in moves) for wave in waves)


def _warnings(snapshot: Snapshot) -> Iterator[str]:
    unmeasured = unmeasured_nodes(snapshot)
    if names := [node.name for node in snapshot.nodes if node.state == "online" and node.name in unmeasured]:
        yield f"the load on {listed(names)} is unknown, so nothing moves there or from there"
