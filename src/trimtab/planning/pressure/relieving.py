"""A plan by pressure: the duties first, as ever, then at most one move off each hot node."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from trimtab.model.goal import Goal, Hold
from trimtab.model.load import spreads
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.pressure import pressure_on, pressure_text
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.model.wording import counted, listed
from trimtab.planning.describing import move_of
from trimtab.planning.failover.losing import Baseline
from trimtab.planning.pressure.choosing import choose
from trimtab.planning.pressure.heat import Heat, Source
from trimtab.planning.scope import scoped

OVER_BUDGET = "it is over the budget (raise --max-moves or --max-cost)"


def plan_by_pressure(snapshot: Snapshot, goal: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
    before = scoped(snapshot, goal)
    heat = Heat(before, goal)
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


def _duties(snapshot: Snapshot, heat: Heat, goal: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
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

    def __init__(self, snapshot: Snapshot, goal: Goal, heat: Heat, duties: Plan) -> None:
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


def _clauses(goal: Goal, heat: Heat, moves: list[Move], stuck: list[Unresolved]) -> Iterator[str]:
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
