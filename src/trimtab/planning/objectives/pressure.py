"""Balancing by pressure stalls: at most one move off each node under pressure, to one that is not."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from trimtab.model.cause import Cause, Named, Reason, is_kind
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Barred, Held, Left, Stall
from trimtab.model.load import spreads
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.pressure import pressure_on, severity
from trimtab.model.snapshot import Node, Pressure, Snapshot, Workload
from trimtab.planning.explain.moves import move_of
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.placement import Placement
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.rules.kinds import breach
from trimtab.planning.rules.mobility import state_of, why_held
from trimtab.planning.rules.node_affinity import misplacement, unmet_pin
from trimtab.planning.scope import apply_goal
from trimtab.planning.under_pressure import NodePressure, Source, by_suffering

if TYPE_CHECKING:
    from trimtab.planning.failover.headroom import Baseline

MOST_VETOES = 20

Veto = Callable[[Workload, str], Cause | None]  # a last, dear check of a move to a node


class PressureRelief:
    """The objective of keeping stalls within their limits, in place of even loads."""

    heeds_threshold = True

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        sources = NodePressure(snapshot, goal).sources()
        return [Unresolved(node=source.node.name, reason=source.cause) for source in sources]

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        """Stalls do not add up, so the search only meets the duties. One more wave brings the relief."""
        before = apply_goal(snapshot, request.goal)
        stalls = NodePressure(before, request.goal)
        duties = _duties(snapshot, request.with_goal(balance=(), pressure=None), solve, stalls)
        goal = replace(duties.goal, balance=request.goal.balance, pressure=request.goal.pressure)
        relief = _Relief(snapshot, goal, stalls, duties)
        moves, stuck = relief.moves, relief.stuck
        after = before.with_placement(duties.destinations | {move.workload: move.target for move in moves})
        return replace(
            duties.with_notes(*_notes(goal, stalls, moves, stuck)),
            goal=goal,
            waves=(*duties.waves, tuple(moves)) if moves else duties.waves,
            unresolved=(*duties.unresolved, *stuck),
            cost=round(duties.cost + sum(move.cost for move in moves), 6),
            spread_before=spreads(before, goal.mode, goal.balance),
            spread_after=spreads(after, goal.mode, goal.balance),
            floor=None,
            cut_short=duties.cut_short or ("budget" if relief.over_budget else None),
        )


def _choose(
    snapshot: Snapshot, stalls: NodePressure, source: Source, touched: Collection[str], veto: Veto
) -> tuple[Workload, Node] | Cause:
    """The move, or why there is none. The plan already changes the `touched` nodes."""
    bars = {
        node.name: _bar(stalls, source, node, touched) for node in snapshot.nodes if node.state == "online"
    }
    placement = Placement(_with_cordons(snapshot, bars))
    others = [node for node in placement.snapshot.nodes if node.name != source.node.name]
    targets = [node for node in others if node.state == "online"]
    if not targets:
        causes = (bars.get(node.name) or state_of(node) for node in others)
        return Cause(Stall.NO_TARGET, Cause.all(*causes, most=3))
    targets.sort(
        key=lambda node: (severity(_pressure(node, source)), _share(placement, node, source.resource))
    )
    stays: dict[Named, Reason] = {}
    vetoes = 0
    over_budget: Reason | None = None
    for workload in _candidates(placement, source):
        for target in targets:
            cause = why_held(snapshot, workload) or _objection(placement, workload, target.name)
            if cause is None and vetoes < MOST_VETOES:
                if (cause := veto(workload, target.name)) is None:
                    return workload, target
                vetoes += 1
                over_budget = cause if is_kind(cause, Left.OVER_BUDGET) else over_budget
            stays.setdefault(workload.named, Cause(Stall.NOT_TRIED) if cause is None else cause)
    if over_budget:
        return Cause.all(over_budget)
    reasons = (Cause(Held.WORKLOAD_STAYS, why, workload=one) for one, why in stays.items())
    return Cause(Stall.NOTHING_CAN_LEAVE, Cause.all(*reasons, most=2)) if stays else Cause(Stall.NOTHING_RUNS)


def _bar(stalls: NodePressure, source: Source, node: Node, touched: Collection[str]) -> Cause | None:
    if any(not pressure_on(node, name) for name in stalls.resources):
        return Cause(Stall.PRESSURE_UNKNOWN, nodes=[node.name])
    if stalls.stalled_resources(node):
        return Cause(Stall.UNDER_PRESSURE, node=node.name)
    if node.name in touched:
        return Cause(Stall.PRESSURE_WILL_CHANGE, node=node.name)
    there, here = severity(_pressure(node, source)), severity(source.pressure)
    # A workload may stall on a limit of its own, which it would take along. Noise must not move it for ever.
    if not source.is_stalled and not (
        2 * there[0] < here[0] or (there[0] <= here[0] and 2 * there[3] < here[3])
    ):
        return Cause(Stall.NOT_CLEARLY_LOWER, node=node.name, source=source.node.name)
    return None


def _with_cordons(snapshot: Snapshot, bars: Mapping[str, Cause | None]) -> Snapshot:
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
    """Off a node under pressure even one that does not suffer brings relief."""
    yield from source.stalled_workloads
    if source.is_stalled:
        stalled = {workload.id for workload in source.stalled_workloads}
        rest = [one for one in placement.residents(source.node.name) if one.running and one.id not in stalled]
        yield from by_suffering(rest, source.resource)


def _objection(placement: Placement, workload: Workload, target: str) -> Reason | None:
    """Preferences count too, or the next plan would repair them by moving it back."""
    snapshot = placement.snapshot
    if refusal := placement.group_refusal({workload.id: target}):
        return refusal.reason
    if pin := unmet_pin(snapshot, workload, target, strict=False):
        return misplacement(pin, target)

    def after(member: str) -> str:
        return target if member == workload.id else placement.bound_for(member)

    for rule in placement.rules_of(workload.id):
        if breach(snapshot, rule, after) > breach(snapshot, rule, placement.bound_for):
            return Cause(Barred.WOULD_VIOLATE, rule=rule.name)
    return None


def _duties(snapshot: Snapshot, request: PlanRequest, solve: Solver, stalls: NodePressure) -> PlanDraft:
    """Drains and repairs keep off nodes under pressure, unless that leaves any of them undone."""
    draft = solve(snapshot, request)
    stalled = {
        node.name: Cause(Stall.UNDER_PRESSURE, node=node.name)
        for node in snapshot.nodes
        if stalls.stalled_resources(node)
    }
    if not (reached := [name for name in stalled if name in draft.destinations.values()]):
        return draft
    holds = (
        Hold(workload=one.id, node=name, reason=stalled[name])
        for one in snapshot.workloads
        for name in stalled
    )
    shunning = solve(snapshot, request.with_holds(holds))
    # Keeping off them may leave room there for a repair, which the next plan would then make.
    after = snapshot.with_placement(shunning.destinations)
    if _subjects(shunning) == _subjects(draft) and (shunning.cut_short or not solve(after, request).moves):
        return replace(shunning, goal=draft.goal, unresolved=draft.unresolved)
    return replace(draft, warnings=(*draft.warnings, Cause(Stall.DESPITE_PRESSURE, nodes=reached)))


def _subjects(plan: Plan) -> set[tuple[str | None, ...]]:
    return {(entry.purpose, entry.workload, entry.node, entry.rule) for entry in plan.unresolved}


class _Relief:
    """Each move is judged with the earlier ones under way, so that they all fit in one wave."""

    def __init__(self, snapshot: Snapshot, goal: Goal, stalls: NodePressure, duties: Plan) -> None:
        self._observed, self._goal, self._duties = snapshot, goal, duties
        self._baseline = cache(self._baseline_after)
        self.moves: list[Move] = []
        self.stuck: list[Unresolved] = []
        self.over_budget = False
        after = apply_goal(snapshot, goal).with_placement(duties.destinations)
        left = {move.source for move in duties.moves}
        touched = left | {move.target for move in duties.moves}
        for source in () if goal.only_drains else stalls.sources():
            if source.node.name in left:
                continue
            found = _choose(after, stalls, source, touched, self._veto)
            if isinstance(found, Cause):
                self.stuck.append(Unresolved(node=source.node.name, reason=Cause.all(source.cause, found)))
                self.over_budget |= found.kind == Left.OVER_BUDGET
                continue
            workload, target = found
            self.moves.append(_move(snapshot, source, workload, target))
            touched |= {source.node.name, target.name}
            under_way = (
                replace(w, moving_to=target.name) if w.id == workload.id else w for w in after.workloads
            )
            after = replace(after, workloads=tuple(under_way))

    def _veto(self, workload: Workload, target: str) -> Cause | None:
        goal, made = self._goal, [*self._duties.moves, *self.moves]
        if not goal.affords(len(made) + 1, sum(move.cost for move in made) + workload.cost):
            return why_cut_short(goal, "budget")
        if workload.id in self._duties.destinations:
            return Cause(Stall.JUST_MOVED)
        if not goal.failover:
            return None
        baseline = self._baseline(tuple((move.workload, move.target) for move in made))
        return baseline.loss_in(baseline.snapshot.with_placement({workload.id: target}))

    def _baseline_after(self, moves: tuple[tuple[str, str], ...]) -> "Baseline":
        from trimtab.planning.failover.headroom import Baseline  # loads numpy, which only headroom needs

        real = apply_goal(self._observed, Goal(drain=self._goal.drain))
        return Baseline(real.with_placement(dict(moves)), self._goal.failover)


def _move(snapshot: Snapshot, source: Source, workload: Workload, target: Node) -> Move:
    is_named = not source.is_stalled and workload.id == source.stalled_workloads[0].id
    readings = (
        _pressure_of(one, source.resource) for one in (workload, target) if not (is_named and one is workload)
    )
    return replace(move_of(snapshot, workload, target.name), reason=Cause.all(source.cause, *readings))


def _pressure_of(subject: Node | Workload, resource: str) -> Cause:
    workload, node = (subject.named, None) if isinstance(subject, Workload) else (None, subject.name)
    if not (pressure := pressure_on(subject, resource)):
        return Cause(Stall.PRESSURE_UNKNOWN, workload=workload, nodes=[node] if node else None)
    return Cause(
        Stall.PRESSURE_READING,
        workload=workload,
        node=node,
        some=pressure.some,
        full=pressure.full,
        spikes=severity(pressure)[0],
    )


def _notes(goal: Goal, stalls: NodePressure, moves: list[Move], stuck: list[Unresolved]) -> Iterator[Cause]:
    if not goal.balance:
        return
    if not stalls.resources:
        yield Cause(Stall.NO_PRESSURE_LIMITS, resources=goal.balance)
        return
    if moves:
        yield Cause(Stall.PRESSURE_EASED, nodes=(move.source for move in moves))
    if stuck:
        yield Cause(Stall.PRESSURE_STAYS, nodes=(entry.node or "" for entry in stuck))
    if unknown := stalls.unknown():
        yield Cause(Stall.PRESSURE_UNKNOWN, resources=stalls.resources, nodes=unknown)
    elif not stalls.sources():
        yield Cause(Stall.PRESSURE_WITHIN, resources=stalls.resources)
