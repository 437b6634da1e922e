"""Takes just enough load off the overloaded nodes, and leaves the spread alone."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Held, Wrong
from trimtab.model.load import SPREAD_SLACK, compared_loads, loads, totals
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.resources import DerivedResource
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.planning.forecast import with_copies
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.rules.kinds import kind_of

MARGIN = 3  # points under the line, so that a wobble does not set it off again
LEAST_SHARE = 0.1  # of a node's excess, which a move must take away


@dataclass(frozen=True, slots=True)
class Overload:
    """A node that is overloaded in one resource, now or by the forecast."""

    node: str
    resource: str
    load: float
    ceiling: float  # percent to which it is to be brought


def find_overloads(snapshot: Snapshot, goal: Goal, overloaded_at: float) -> Iterator[Overload]:
    """In a cluster that is overloaded all over, only a node well above the mean is one."""
    for resource in goal.balance:
        loads = compared_loads(snapshot, "used", resource)
        mean = fmean(loads.values()) if loads else 0
        line = max(overloaded_at, goal.threshold or 0, mean + goal.tolerance / 2)
        for name, load in loads.items():
            if load >= line and load - min(loads.values()) > goal.tolerance:
                yield Overload(name, resource, load, max(line - MARGIN, (line + mean) / 2))


def why_overloads(snapshot: Snapshot, plan: Plan, resource: str, line: float) -> Cause | None:
    """Says which node the plan would fill further, to more than `line` percent."""
    before = compared_loads(snapshot, "used", resource)
    for name, load in compared_loads(snapshot.with_placement(plan.destinations), "used", resource).items():
        if load > max(line, before.get(name, 0)) + SPREAD_SLACK:
            return Cause(
                Wrong.WOULD_OVERLOAD,
                node=name,
                resource=resource,
                before=round(before.get(name, 0), 2),
                after=round(load, 2),
            )
    return None


@dataclass(frozen=True, slots=True)
class OverloadRelief:
    """The objective of bringing overloaded nodes down to their ceilings."""

    feared: Snapshot  # the same workloads, with the higher of present and expected use
    spots: Collection[Overload]
    heeds_threshold = False  # the spots have passed it

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        return [Unresolved(reason=_overload(spot, snapshot), purpose="relieve") for spot in self.spots]

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        """The ceiling becomes a limit on feared use, and the search relieves it as it would any other."""
        feared, spots = self.feared, self.spots
        names: dict[str, str] = {name: DerivedResource("projected", name) for name in request.goal.balance}
        hard = with_hard_preferences(with_copies(snapshot, feared, names))
        nodes = tuple(_with_limits(node, feared, spots, names) for node in hard.nodes)
        worthwhile = {key for spot in spots for key in _worth_moving(feared, spot)}
        groups = (rule.workloads for rule in hard.rules if kind_of(rule).shares_domain)
        worthwhile = worthwhile.union(*(group for group in groups if not worthwhile.isdisjoint(group)))
        reason = Cause(Held.TOO_SMALL_TO_HELP)
        holds = (Hold(workload=one.id, reason=reason) for one in hard.workloads if one.id not in worthwhile)
        duties = request.with_goal(balance=(), threshold=None, repair_rules=False, repair_pins=False)
        draft = solve(replace(hard, nodes=nodes), duties.with_holds(holds).with_goal(relax=()))
        reasons = {spot.node: _overload(spot, snapshot) for spot in spots}
        waves = tuple(
            tuple(replace(move, reason=reasons.get(move.source, move.reason)) for move in wave)
            for wave in draft.waves
        )
        return PlanDraft(
            goal=duties.goal, waves=waves, cost=draft.cost, cut_short=draft.cut_short, warnings=draft.warnings
        )


def with_hard_preferences(snapshot: Snapshot) -> Snapshot:
    """A preference yields to a limit, but not to an overload: the next repair would undo the move."""

    def hard(workload: Workload) -> Workload:
        pins = (
            replace(pin, strict=True) if workload.node in snapshot.nodes_of(pin) else pin
            for pin in workload.pins
        )
        return replace(workload, pins=tuple(pins)) if workload.pins else workload

    rules = tuple(replace(rule, strict=True) for rule in snapshot.rules)
    return replace(snapshot, rules=rules, workloads=tuple(map(hard, snapshot.workloads)))


def _with_limits(node: Node, feared: Snapshot, spots: Collection[Overload], names: dict[str, str]) -> Node:
    """No other node is relieved, and none is taken past the ceiling for any balanced resource."""
    limits = dict(node.limits.get("used", {}))
    ceilings = {spot.resource: spot.ceiling for spot in spots}
    for resource, name in names.items():
        if resource in node.capacity:
            ceiling = node.capacity[resource] * ceilings.get(resource, max(ceilings.values())) / 100
            is_overloaded = any((spot.node, spot.resource) == (node.name, resource) for spot in spots)
            limits[name] = max(
                ceiling, 0 if is_overloaded else totals(feared, "used", resource)[node.name] or 0
            )
    return replace(node, limits={**node.limits, "used": limits})


def _worth_moving(feared: Snapshot, spot: Overload) -> list[str]:
    """Beside a giant that is too much by itself, the small ones are not all to be moved out."""
    amounts = {one.id: one.used.get(spot.resource) or 0 for one in feared.workloads if one.node == spot.node}
    excess = feared.node_by_name[spot.node].capacity[spot.resource] * (spot.load - spot.ceiling) / 100
    least = min(excess * LEAST_SHARE, fmean(amounts.values() or [0]))
    return [key for key, amount in amounts.items() if amount > 0 and amount >= least * (1 - 1e-9)]


def _overload(spot: Overload, present: Snapshot) -> Cause:
    now = loads(present, "used", spot.resource)[spot.node] or 0
    return Cause(
        Wrong.OVERLOAD_EXPECTED if spot.load > now + 0.5 else Wrong.OVERLOADED,
        node=spot.node,
        resource=spot.resource,
        load=round(spot.load, 2),
    )
