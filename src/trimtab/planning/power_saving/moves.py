"""The moves of power saving: emptying a host, and spreading the load again. The planner finds them all."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from trimtab.model.cause import Cause, parts_of
from trimtab.model.clock import HOUR
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Wrong
from trimtab.model.kinds.power_saving import Needed, PowerMove, StaysOn
from trimtab.model.load import SPREAD_SLACK, compared_loads, emptying_costs
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.contention.history import UseHistory
from trimtab.planning.contention.overload import Overload
from trimtab.planning.objectives.contention import Contention
from trimtab.planning.power_saving.need import RESOURCES, with_awake
from trimtab.planning.power_saving.policy import Wake
from trimtab.planning.request import Objective
from trimtab.planning.rules.preferences import with_hard_preferences

Planner = Callable[[Snapshot, Goal, Objective | None], Plan]

DUTIES = ("drain", "relieve", "repair", "failover")
ABOVE_MEAN = 4  # points: whole workloads cannot be spread much more evenly


def crowded(feared: Snapshot, line: float) -> list[Overload]:
    """In a cluster that is full all over, only a host well above the mean is."""
    return [
        Overload(name, resource, load)
        for resource in RESOURCES
        for name, load in compared_loads(feared, "used", resource).items()
        if load > _reachable(feared, resource, line)
    ]


def plan_relief(snapshot: Snapshot, feared: Snapshot, line: float, goal: Goal, plan: Planner) -> Plan:
    """Moves off the crowded hosts, by contention with `feared` as the one scenario besides the present."""
    if not (spots := crowded(feared, line)):
        return Plan(waves=(), goal=goal)
    history = UseHistory()
    history.note(0, feared)
    history.note(HOUR, snapshot)
    objective = Contention(history, max(_reachable(feared, one.resource, line) for one in spots))
    reasons = {
        one.node: Cause(PowerMove.CROWDED, node=one.node, resource=one.resource, load=round(one.load, 2))
        for one in spots
    }
    why = Cause(PowerMove.NOT_CROWDED)
    holds = (Hold(workload=one.id, reason=why) for one in snapshot.workloads if one.node not in reasons)
    goal = replace(goal, holds=(*goal.holds, *holds), pressure=None, drain=(), relax=())
    found = plan(snapshot, replace(goal, repair_rules=False, repair_pins=False), objective)
    waves = (tuple(replace(m, purpose="relieve", reason=reasons[m.source]) for m in w) for w in found.waves)
    return replace(found, waves=tuple(waves))


def why_overloads(snapshot: Snapshot, plan: Plan, resource: str, line: float) -> Cause | None:
    """Says which node the plan would fill further, to more than `line` percent."""
    before = compared_loads(snapshot, "used", resource)
    for name, load in compared_loads(snapshot.with_placement(plan.destinations), "used", resource).items():
        if load > max(line, was := before.get(name, 0)) + SPREAD_SLACK:
            return Cause(
                Wrong.WOULD_OVERLOAD, node=name, resource=resource, before=round(was, 2), after=round(load, 2)
            )
    return None


def plan_emptying(feared: Snapshot, candidates: Collection[str], goal: Goal, plan: Planner) -> Plan:
    """The consolidation of the one that is cheapest to empty. Without one, the verdict says why."""
    # A preference that yielded would call for a repair, and that for the host.
    firm, verdict = with_hard_preferences(_without_restarts(feared)), None
    goal = replace(goal, consolidate=True, drain=(), relax=())
    for name in sorted(candidates, key=emptying_costs(feared).__getitem__):
        keep = Cause(StaysOn.ONE_AT_A_TIME)
        nodes = tuple(node if node.name == name else replace(node, keep=keep) for node in firm.nodes)
        found = plan(replace(firm, nodes=nodes), goal, None)
        if found.switch_off == (name,):
            reason = Cause(PowerMove.EMPTIED_TO_SLEEP, node=name)
            waves = [[replace(one, purpose="consolidate", reason=reason) for one in w] for w in found.waves]
            return replace(found, waves=tuple(map(tuple, waves)))
        verdict = verdict or _why_not_emptied(firm, name, goal)
    return Plan(waves=(), goal=goal, verdict=verdict or "")


def first_moves(plan: Plan, snapshot: Snapshot, most: int) -> Plan:
    """As much of an emptying as a rate limit allows. The host is then the cheapest to empty next time."""
    if len(plan.moves) <= most:
        return plan
    waves, left = [], most
    for wave in plan.waves:
        taken: list[Move] = []
        for group in _groups(wave):
            needs_drain = any(snapshot.workload_by_id[move.workload].drain_only for move in group)
            if len(taken) + len(group) <= left and not needs_drain:
                taken += group
        waves += [tuple(taken)] if taken else []
        left -= len(taken)
        if len(taken) < len(wave):  # later waves count on all of this one
            break
    goal = replace(plan.goal, drain=(), fate="returns")
    cost = sum(move.cost for wave in waves for move in wave)
    return Plan(waves=tuple(waves), goal=goal, cost=cost, cut_short="budget")


def hosts_with_room(
    snapshot: Snapshot, sleepers: Sequence[str], replan: Callable[[Snapshot], Plan]
) -> list[Wake]:
    """The first sleepers with which a drain, a limit, a rule or N+1 is better met."""

    def left_with(names: Collection[str]) -> list[Unresolved]:
        return duties(replan(with_awake(snapshot, names)).unresolved)

    if not (unmet := left_with(())) or len(least := left_with(sleepers)) >= len(unmet):
        return []
    still = Counter(entry.purpose for entry in least)
    purpose = next(
        name for name, count in Counter(one.purpose for one in unmet).items() if count > still[name]
    )
    entry = next(one for one in unmet if one.purpose == purpose)
    workload = snapshot.workload_by_id.get(entry.workload or "")
    # The rest of the reason says that nothing helps, which holds only for the hosts that are on.
    reason = Cause(
        Needed.FOR_ROOM, *parts_of(entry.reason)[:1], workload=workload.named if workload else None
    )
    needed = list(sleepers)
    for name in reversed(sleepers):
        fewer = [other for other in needed if other != name]
        if fewer and len(left_with(fewer)) <= len(least):
            needed = fewer
    return [Wake(name, "room", reason) for name in needed]


def duties(unresolved: Iterable[Unresolved]) -> list[Unresolved]:
    return [one for one in unresolved if one.purpose in DUTIES]


def _reachable(feared: Snapshot, resource: str, line: float) -> float:
    return max(line, fmean(compared_loads(feared, "used", resource).values() or [0]) + ABOVE_MEAN)


def _groups(wave: Sequence[Move]) -> list[list[Move]]:
    def key(move: Move) -> tuple[str, str]:
        return (move.group, "") if move.group else ("", move.workload)

    return [list(group) for _, group in groupby(sorted(wave, key=key), key)]


def _without_restarts(snapshot: Snapshot) -> Snapshot:
    """Not even where restarts for balance are agreed to: this would be one every day."""
    why = Cause(StaysOn.NEVER_RESTARTS)
    workloads = (
        replace(one, movable=False, reason=why) if one.downtime and one.running and one.movable else one
        for one in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def _why_not_emptied(snapshot: Snapshot, name: str, goal: Goal) -> Cause:
    held = {hold.workload: hold.reason for hold in goal.holds if hold.node is None}
    for one in snapshot.workloads:
        if one.node == name and (one.id in held or not one.may_leave_to_save):
            why = held.get(one.id) or one.reason or (one.backup.reason if one.backup else None)
            return Cause(StaysOn.HOLDS_WORKLOAD, why, node=name, workload=one.named)
    return Cause(StaysOn.NO_ROOM_ELSEWHERE, node=name, fill=goal.fill, failover=goal.failover or None)
