"""Takes just enough load off the nodes that run hot, and leaves the spread alone."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from trimtab.model.goal import Goal, Hold
from trimtab.model.load import SPREAD_SLACK, compared_loads, totals
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.planning.objectives.forecast import with_copies

MARGIN = 3  # points under the line, so that a wobble does not set it off again
LEAST_SHARE = 0.1  # of a node's excess, which a move must take away


@dataclass(frozen=True, slots=True)
class HotNode:
    node: str
    resource: str
    load: float
    ceiling: float  # percent to which it is to be brought


def hot_spots(snapshot: Snapshot, goal: Goal, hot: float) -> Iterator[HotNode]:
    """In a cluster that is hot all over, only a node well above the mean is one."""
    for resource in goal.balance:
        loads = compared_loads(snapshot, "used", resource)
        mean = fmean(loads.values()) if loads else 0
        line = max(hot, goal.threshold or 0, mean + goal.tolerance / 2)
        for name, load in loads.items():
            if load >= line and load - min(loads.values()) > goal.tolerance:
                yield HotNode(name, resource, load, max(line - MARGIN, (line + mean) / 2))


def overheated(snapshot: Snapshot, plan: Plan, resource: str, line: float) -> str | None:
    """Says which node the plan would fill further, to more than `line` percent."""
    before = compared_loads(snapshot, "used", resource)
    for name, load in compared_loads(snapshot.with_placement(plan.destinations), "used", resource).items():
        if load > max(line, before.get(name, 0)) + SPREAD_SLACK:
            return f"would take {resource} on {name} from {before.get(name, 0):.0f}% to {load:.0f}%"
    return None


def plan_cooling(
    present: Snapshot,
    feared: Snapshot,
    spots: Collection[HotNode],
    goal: Goal,
    plan_for: Callable[[Snapshot, Goal], Plan],
) -> Plan:
    """The ceiling becomes a limit on `feared` use, and the planner relieves it as it would any other."""
    names = {resource: f"feared {resource}" for resource in goal.balance}
    snapshot = _unbending(with_copies(present, feared, names))
    nodes = tuple(_limited(node, feared, spots, names) for node in snapshot.nodes)
    worthwhile = {key for spot in spots for key in _worth_moving(feared, spot)}
    groups = (rule.workloads for rule in snapshot.rules if rule.kind == "together")
    worthwhile = worthwhile.union(*(group for group in groups if not worthwhile.isdisjoint(group)))
    holds = (
        Hold(workload=one.id, reason="moving it would do too little for a hot node")
        for one in snapshot.workloads
        if one.id not in worthwhile
    )
    duties = replace(goal, balance=(), threshold=None, repair_rules=False, repair_pins=False)
    plan = plan_for(replace(snapshot, nodes=nodes), replace(duties, holds=(*goal.holds, *holds), relax=()))
    by_node = {spot.node: spot for spot in spots}
    waves = tuple(tuple(_explained(move, by_node, present) for move in wave) for wave in plan.waves)
    return Plan(goal=duties, waves=waves, cost=plan.cost, cut_short=plan.cut_short, warnings=plan.warnings)


def _unbending(snapshot: Snapshot) -> Snapshot:
    """A preference yields to a limit, but must not to heat: the next cycle's repair would undo the move."""

    def firm(workload: Workload) -> Workload:
        pins = (
            replace(pin, strict=True) if workload.node in snapshot.nodes_of(pin) else pin
            for pin in workload.pins
        )
        return replace(workload, pins=tuple(pins)) if workload.pins else workload

    rules = tuple(replace(rule, strict=True) for rule in snapshot.rules)
    return replace(snapshot, rules=rules, workloads=tuple(map(firm, snapshot.workloads)))


def _limited(node: Node, feared: Snapshot, spots: Collection[HotNode], names: dict[str, str]) -> Node:
    """No other node is relieved, and none is taken past the ceiling for any balanced resource."""
    limits = dict(node.limits.get("used", {}))
    ceilings = {spot.resource: spot.ceiling for spot in spots}
    for resource, name in names.items():
        if resource in node.capacity:
            ceiling = node.capacity[resource] * ceilings.get(resource, max(ceilings.values())) / 100
            is_hot = any((spot.node, spot.resource) == (node.name, resource) for spot in spots)
            limits[name] = max(ceiling, 0 if is_hot else totals(feared, "used", resource)[node.name] or 0)
    return replace(node, limits={**node.limits, "used": limits})


def _worth_moving(feared: Snapshot, spot: HotNode) -> list[str]:
    """Beside a giant that is too much by itself, the small ones are not all to be moved out."""
    amounts = {one.id: one.used.get(spot.resource) or 0 for one in feared.workloads if one.node == spot.node}
    excess = feared.node_by_name[spot.node].capacity[spot.resource] * (spot.load - spot.ceiling) / 100
    least = min(excess * LEAST_SHARE, fmean(amounts.values() or [0]))
    return [key for key, amount in amounts.items() if amount > 0 and amount >= least * (1 - 1e-9)]


def _explained(move: Move, spots: dict[str, HotNode], present: Snapshot) -> Move:
    if not (spot := spots.get(move.source)):
        return move
    return replace(move, reason=heat_text(spot, present))


def heat_text(spot: HotNode, present: Snapshot) -> str:
    now = compared_loads(present, "used", spot.resource)[spot.node]
    verb = "is expected to be" if spot.load > now + 0.5 else "is"
    return f"{spot.node} runs hot: {spot.resource} there {verb} {spot.load:.0f}%"
