"""Balancing by pressure stalls: at most one move off each node under pressure, to one that is not."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from trimtab.model.goal import Goal, Hold
from trimtab.model.load import spreads
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.pressure import pressure_on, pressure_text, severity
from trimtab.model.snapshot import Node, Pressure, Snapshot, Workload
from trimtab.model.wording import counted, listed
from trimtab.planning.explain.moves import move_of
from trimtab.planning.failover.headroom import Baseline
from trimtab.planning.placement import Placement
from trimtab.planning.problems import why_held
from trimtab.planning.rules import breach, state_text, unmet_pin
from trimtab.planning.scope import scoped
from trimtab.planning.stalls import NodePressure, Source, by_suffering

MOST_VETOES = 20

Veto = Callable[[Workload, str], str | None]  # a last, dear check of a move to a node
OVER_BUDGET = "it is over the budget (raise --max-moves or --max-cost)"


def choose(
    snapshot: Snapshot, heat: NodePressure, source: Source, touched: Collection[str], veto: Veto
) -> tuple[Workload, Node] | str:
    """The move, or why there is none. The plan already changes the `touched` nodes."""
    bars = {node.name: _bar(heat, source, node, touched) for node in snapshot.nodes if node.state == "online"}
    placement = Placement(_cordoned(snapshot, bars))
    others = [node for node in placement.snapshot.nodes if node.name != source.node.name]
    targets = [node for node in others if node.state == "online"]
    if not targets:
        causes = (bars.get(node.name) or state_text(node) for node in others)
        return f"there is nowhere to go: {listed(causes, most=4) or 'it is the only node'}"
    targets.sort(
        key=lambda node: (severity(_pressure(node, source)), _share(placement, node, source.resource))
    )
    causes_by_workload: dict[str, str] = {}
    vetoes = 0
    for workload in _candidates(placement, source):
        for target in targets:
            cause = why_held(snapshot, workload) or _objection(placement, workload, target.name)
            if cause is None and vetoes < MOST_VETOES:
                if (cause := veto(workload, target.name)) is None:
                    return workload, target
                vetoes += 1
            causes_by_workload.setdefault(workload.label, "it was not tried" if cause is None else cause)
    causes = (f"{label} stays, as {cause}" for label, cause in causes_by_workload.items())
    return f"nothing can leave: {listed(causes, most=3) or 'no workload runs there'}"


def _bar(heat: NodePressure, source: Source, node: Node, touched: Collection[str]) -> str | None:
    if any(not pressure_on(node, name) for name in heat.resources):
        return f"the pressure on {node.name} is unknown"
    if heat.hot_resources(node):
        return f"{node.name} is hot too"
    if node.name in touched:
        return f"the pressure on {node.name} is unknown after this plan's other moves"
    there, here = severity(_pressure(node, source)), severity(source.pressure)
    # A workload may stall on a limit of its own, which it would take along. Noise must not move it for ever.
    if not source.is_hot and not (2 * there[0] < here[0] or (there[0] <= here[0] and 2 * there[3] < here[3])):
        return f"{node.name} is not clearly calmer than {source.node.name}"
    return None


def _cordoned(snapshot: Snapshot, bars: Mapping[str, str | None]) -> Snapshot:
    nodes = (
        replace(node, state="cordoned", reason=bar) if (bar := bars.get(node.name)) else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes))


def _pressure(node: Node, source: Source) -> Pressure:
    return pressure_on(node, source.resource) or Pressure()


def _share(placement: Placement, node: Node, resource: str) -> float:
    return placement.total(node.name, "used", resource) / (node.capacity.get(resource) or 1)


def _candidates(placement: Placement, source: Source) -> Iterator[Workload]:
    """Off a hot node even one that does not suffer brings relief."""
    yield from source.hot_workloads
    if source.is_hot:
        hot = {workload.id for workload in source.hot_workloads}
        rest = [one for one in placement.residents(source.node.name) if one.running and one.id not in hot]
        yield from by_suffering(rest, source.resource)


def _objection(placement: Placement, workload: Workload, target: str) -> str | None:
    """Preferences count too, or the next plan would repair them by moving it back."""
    snapshot = placement.snapshot
    if refusal := placement.group_refusal({workload.id: target}):
        return refusal.reason
    if pin := unmet_pin(snapshot, workload, target, strict=False):
        return pin.reason

    def after(member: str) -> str:
        return target if member == workload.id else placement.bound_for(member)

    for rule in placement.rules_of(workload.id):
        if breach(snapshot, rule, after) > breach(snapshot, rule, placement.bound_for):
            return f"it would break rule {rule.name}"
    return None


def plan_by_pressure(snapshot: Snapshot, goal: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
    before = scoped(snapshot, goal)
    heat = NodePressure(before, goal)
    duties = _duties(snapshot, heat, replace(goal, balance=(), pressure=None), plan_for)
    relief = _Relief(snapshot, goal, heat, duties)
    moves, stuck = relief.moves, relief.stuck
    _, *said = duties.verdict.split("; ")  # its first clause counts the moves
    count = len(duties.moves) + len(moves)
    cut_short = duties.cut_short or ("budget" if relief.over_budget else None)
    idle = "no move helps" if (stuck or duties.unresolved) and not cut_short else "nothing to move"
    clauses = [counted(count, "move") if count else idle, *said, *_clauses(goal, heat, moves, stuck)]
    if cut_short and not duties.cut_short:
        clauses.append("cut short by the budget")
    after = before.with_placement(duties.destinations | {move.workload: move.target for move in moves})
    return replace(
        duties,
        goal=goal,
        verdict="; ".join(clauses),
        waves=(*duties.waves, tuple(moves)) if moves else duties.waves,
        unresolved=(*duties.unresolved, *stuck),
        cost=round(duties.cost + sum(move.cost for move in moves), 6),
        spread_before=spreads(before, goal.mode, goal.balance),
        spread_after=spreads(after, goal.mode, goal.balance),
        floor=None,
        cut_short=cut_short,
    )


def _duties(snapshot: Snapshot, heat: NodePressure, goal: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
    """Drains and repairs keep off hot nodes, unless that leaves any of them undone."""
    plan = plan_for(goal)
    hot = [node.name for node in snapshot.nodes if heat.hot_resources(node)]
    if goal.bring_back or not (reached := [name for name in hot if name in plan.destinations.values()]):
        return plan
    holds = (
        Hold(workload=one.id, node=name, reason=f"{name} is hot")
        for one in snapshot.workloads
        for name in hot
    )
    shunning = plan_for(replace(goal, holds=(*goal.holds, *holds)))
    if _subjects(shunning) == _subjects(plan):
        return replace(shunning, unresolved=plan.unresolved)
    warning = f"workloads go to {listed(reached)} in spite of the pressure there, for lack of calmer nodes"
    return replace(plan, warnings=(*plan.warnings, warning))


def _subjects(plan: Plan) -> set[tuple[str | None, ...]]:
    return {(entry.purpose, entry.workload, entry.node, entry.rule) for entry in plan.unresolved}


class _Relief:
    """Each move is judged with the earlier ones under way, so that they all fit in one wave."""

    def __init__(self, snapshot: Snapshot, goal: Goal, heat: NodePressure, duties: Plan) -> None:
        self._observed, self._goal, self._duties = snapshot, goal, duties
        self._baseline = cache(self._baseline_after)
        self.moves: list[Move] = []
        self.stuck: list[Unresolved] = []
        self.over_budget = False
        after = scoped(snapshot, goal).with_placement(duties.destinations)
        left = {move.source for move in duties.moves}
        touched = left | {move.target for move in duties.moves}
        for source in () if goal.bring_back or goal.only_drains else heat.sources():
            if source.node.name in left:
                continue
            found = choose(after, heat, source, touched, self._veto)
            if isinstance(found, str):
                self.stuck.append(Unresolved(node=source.node.name, reason=f"{source}; {found}"))
                self.over_budget |= OVER_BUDGET in found
                continue
            workload, target = found
            self.moves.append(_move(snapshot, source, workload, target))
            touched |= {source.node.name, target.name}
            under_way = (
                replace(w, moving_to=target.name) if w.id == workload.id else w for w in after.workloads
            )
            after = replace(after, workloads=tuple(under_way))

    def _veto(self, workload: Workload, target: str) -> str | None:
        goal, made = self._goal, [*self._duties.moves, *self.moves]
        if not goal.affords(len(made) + 1, sum(move.cost for move in made) + workload.cost):
            return OVER_BUDGET
        if workload.id in self._duties.destinations:
            return "this plan has only just moved it"
        if not goal.failover:
            return None
        baseline = self._baseline(tuple((move.workload, move.target) for move in made))
        return baseline.loss_in(baseline.snapshot.with_placement({workload.id: target}))

    def _baseline_after(self, moves: tuple[tuple[str, str], ...]) -> Baseline:
        real = scoped(self._observed, Goal(drain=self._goal.drain))
        return Baseline(real.with_placement(dict(moves)), self._goal.failover)


def _move(snapshot: Snapshot, source: Source, workload: Workload, target: Node) -> Move:
    figures = [f"on {target.name}: {pressure_text(pressure_on(target, source.resource))}"]
    if source.is_hot or workload.id != source.hot_workloads[0].id:
        figures.insert(0, f"its own: {pressure_text(pressure_on(workload, source.resource))}")
    return replace(move_of(snapshot, workload, target.name), reason="; ".join([str(source), *figures]))


def _clauses(goal: Goal, heat: NodePressure, moves: list[Move], stuck: list[Unresolved]) -> Iterator[str]:
    if goal.bring_back or not goal.balance:
        return
    if not heat.resources:
        yield f"balance.pressure has no limits for {listed(goal.balance)}, so no load is moved"
        return
    resources, unknown = listed(heat.resources), heat.unknown()
    if moves:
        yield f"eases the pressure on {listed(move.source for move in moves)}"
    if stuck:
        yield f"pressure stays hot on {listed(entry.node or '' for entry in stuck)}"
    if unknown:
        yield f"{resources} pressure on {listed(unknown)} is unknown"
    elif not heat.sources():
        yield f"{resources} pressure is within its limits"
