"""Prevents overload: a move is made when the overloaded minutes that it should save outweigh its cost."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trimtab.model.cause import Cause, Named, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.contention import Contended
from trimtab.model.kinds.planning import Left, Motive
from trimtab.model.load import spreads
from trimtab.model.plan import CutShort, Move, Unresolved
from trimtab.model.snapshot import Ceilings, Node, Snapshot, Workload
from trimtab.planning.ceilings import with_fill_limits
from trimtab.planning.contention.history import UseHistory
from trimtab.planning.contention.overload import CONTENDED, OVERLOADED, overloads
from trimtab.planning.contention.risk import PRICE, Risk, price_of
from trimtab.planning.contention.search import Search, Shift
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.failover.headroom import Baseline
from trimtab.planning.placement import Placement
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.rules.groups import resident_groups
from trimtab.planning.rules.mobility import is_drained, why_held
from trimtab.planning.rules.preferences import with_hard_preferences
from trimtab.planning.scope import apply_goal
from trimtab.planning.search.arrays import ints

MOST_ATTEMPTS = 3  # each without the moves that the platform would not make as planned


@dataclass(frozen=True, slots=True)
class Contention:
    """The objective of few overloaded minutes, in memory and CPU together, whichever is balanced."""

    history: UseHistory
    line: float = OVERLOADED  # percent
    heeds_threshold = False

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        return [Unresolved(node=one.node, reason=one.cause) for one in overloads(snapshot, self.line)]

    def saving(self, snapshot: Snapshot, destinations: Mapping[str, str]) -> float:
        """The overloaded minutes that any moves are expected to save. Below 0, they add to them."""
        before, after = (
            _risk_of(one, self).minutes.sum() for one in (snapshot, snapshot.with_placement(destinations))
        )
        return float(before - after)

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        """Drains and repairs come first. The moves against overload follow, with the budget that is left."""
        resources, request = request.goal.balance, request.with_goal(balance=(), threshold=None, trigger=None)
        draft = solve(snapshot, replace(request, destinations={}))  # only lists what there is to do
        if draft.unresolved or request.goal.drain:
            draft = solve(snapshot, request)
        if request.goal.only_drains or not snapshot.nodes:
            return draft
        draft, relief = self._with_relief(snapshot, request, solve, draft)
        before = apply_goal(snapshot, Goal(drain=request.goal.drain))
        after = before.with_placement(draft.destinations)
        cut_short = why_cut_short(draft.goal, draft.cut_short)
        left = (
            Unresolved(node=one.node, reason=Cause.all(one.cause, cut_short or relief.obstacle(one.node)))
            for one in overloads(after, self.line)
        )
        return replace(
            draft,
            unresolved=(*draft.unresolved, *left),
            spread_before=spreads(before, draft.goal.mode, resources),
            spread_after=spreads(after, draft.goal.mode, resources),
        )

    def _with_relief(
        self, snapshot: Snapshot, request: PlanRequest, solve: Solver, duties: PlanDraft
    ) -> tuple[PlanDraft, "_Relief"]:
        start = duties.applied_to(snapshot)
        goal = duties.goal.less_spent([move.cost for move in duties.moves])
        for attempt in range(1, MOST_ATTEMPTS + 1):
            relief = _Relief(start, replace(request, goal=goal), self, duties.destinations)
            cut_short = duties.cut_short or relief.cut_short
            if not relief.destinations:
                return replace(duties, cut_short=cut_short), relief
            ordered = solve(
                _filled_at_most(start, self.line),
                replace(request, goal=goal, destinations=relief.destinations),
            )
            if ordered.goal.holds == goal.holds or attempt == MOST_ATTEMPTS:
                break
            goal = replace(goal, holds=ordered.goal.holds)
        if ordered.destinations != relief.destinations:  # a part of them may do harm that the whole does not
            return replace(duties, cut_short=cut_short or "order"), relief
        waves = tuple(tuple(map(relief.explained, wave)) for wave in ordered.waves)
        draft = replace(
            duties.with_notes(Cause(Contended.PLAN_SAVES_OVERLOAD, minutes=relief.minutes)),
            goal=replace(duties.goal, holds=ordered.goal.holds),
            waves=(*duties.waves, *waves),
            cost=round(duties.cost + ordered.cost, 6),
            floor=None,
            cut_short=cut_short,
        )
        return draft, relief


class _Relief:
    """The moves that are worth their price, each of them allowed after those before it."""

    def __init__(
        self, observed: Snapshot, request: PlanRequest, terms: Contention, moved: Container[str]
    ) -> None:
        self._observed, self._time_left = observed, request.time_left
        self._goal = goal = request.goal
        self._snapshot = snapshot = apply_goal(observed, replace(goal, relax=()))
        self._groups: dict[str, list[Workload]] = {}  # by their first member, which stands for all
        self._placed: dict[str, str] = {}
        self._headroom_checks = 0
        self.cut_short: CutShort = None
        self._refusals: dict[str, Reason] = {}  # by workload: against its best move
        risk = _risk_of(snapshot, terms)
        self._loads = 100 * risk.load[:, :, 0]
        self._shifts = self._search(risk, terms.history, moved) if risk.minutes.max() > PRICE else []
        self.destinations = self._destinations(self._shifts)

    def _search(self, risk: Risk, history: UseHistory, moved: Container[str]) -> list[Shift]:
        snapshot, known = self._snapshot, self._snapshot.workload_by_id
        use, rows = history.scenarios(snapshot.workloads).use, {key: row for row, key in enumerate(known)}
        prices = np.array([self._price(one, moved) for one in snapshot.workloads])
        for group in resident_groups(snapshot, lambda key: known[key].node, with_soft=True):
            self._groups[group[0]], members = [known[key] for key in group], [rows[key] for key in group]
            use[members[0]], prices[members[0]] = use[members].sum(axis=0), prices[members].sum()
            prices[members[1:]] = np.inf
        numbers = {node.name: number for number, node in enumerate(snapshot.nodes)}
        risk.set_units(use, ints([numbers[one.moving_to or one.node] for one in snapshot.workloads]))
        is_open = [
            node.state == "online" and not node.avoided and node.name not in snapshot.unmeasured
            for node in snapshot.nodes
        ]
        most = np.inf if self._goal.max_moves is None else self._goal.max_moves
        search = Search(risk, prices, np.array(is_open, dtype=bool), self._permits, most)
        shifts = search.run(self._has_time)
        self.cut_short = self.cut_short or ("budget" if search.wanted_more else None)
        return shifts

    def _price(self, workload: Workload, moved: Container[str]) -> float:
        """Where a move replaces a workload, it cannot make a second."""
        is_spent = (workload.owner and workload.id in moved) or is_drained(self._snapshot, workload)
        return np.inf if is_spent or why_held(self._snapshot, workload) else price_of(workload.cost)

    @property
    def minutes(self) -> int:
        return max(round(sum(shift.saved for shift in self._shifts)), 1)

    def obstacle(self, node: str) -> Cause:
        """Why no more leaves it."""
        alike: dict[Reason | None, list[Named]] = defaultdict(list)
        for one in sorted(self._snapshot.workloads, key=lambda one: -one.cost):
            if one.node == node and one.running:
                alike[why_held(self._snapshot, one) or self._refusals.get(one.id)].append(one.named)
        stuck = [Cause(Left.CANNOT_MOVE, why, workloads=names) for why, names in alike.items() if why]
        others = Cause(Contended.NO_MOVE_SAVES_ENOUGH) if None in alike or not stuck else None
        return Cause.all(Cause.all(*stuck, most=2), others)

    def explained(self, move: Move) -> Move:
        own = [one for one in self._shifts if move.workload in self._targets(one)]
        if (unit := own[0].makes_room_for) is not None:
            arrivals = (one.named for one in self._members(unit))
            reason = Cause(Motive.MAKES_ROOM, node=move.source, workloads=arrivals)
            return replace(move, purpose="balance", reason=reason)
        load = float(self._loads[own[0].source, own[0].resource])
        reason = Cause(
            Contended.SAVES_OVERLOAD,
            node=move.source,
            resource=CONTENDED[own[0].resource],
            load=round(load, 2),
            minutes=max(round(sum(one.saved for one in own)), 1),
        )
        return replace(move, purpose="balance", reason=reason)

    def _has_time(self) -> bool:
        if self._time_left and self._time_left() <= 0:
            self.cut_short = "deadline"
        return self.cut_short != "deadline"

    def _members(self, unit: int) -> list[Workload]:
        first = self._snapshot.workloads[unit]
        return self._groups.get(first.id) or [first]

    def _targets(self, shift: Shift) -> dict[str, str]:
        return {one.id: self._snapshot.nodes[shift.target].name for one in self._members(shift.unit)}

    def _destinations(self, shifts: Sequence[Shift]) -> dict[str, str]:
        known = self._snapshot.workload_by_id
        last = {key: node for shift in shifts for key, node in self._targets(shift).items()}
        return {key: node for key, node in last.items() if known[key].node != node}

    def _permits(self, shifts: Sequence[Shift]) -> bool:
        known = self._snapshot.workload_by_id
        earlier, wanted = self._destinations(shifts[:-1]), self._destinations(shifts)
        if earlier != self._placed:
            self._placement.put({key: known[key].node for key in self._placed} | earlier)
            self._placed = earlier
        if refusal := self._placement.group_refusal(self._targets(shifts[-1])):
            return self._refuse(shifts[-1], refusal.reason)
        # The search itself stops at the move that would be one too many.
        count = 0 if len(shifts) - 1 == self._goal.max_moves else len(wanted)
        if not self._goal.affords(count, sum(known[key].cost for key in wanted)):
            self.cut_short = "budget"
            return False
        if not self._goal.failover:
            return True
        self._headroom_checks += 1
        if self._headroom_checks > self._baseline.affordable + len(wanted):
            return False
        loss = self._baseline.loss_in(self._baseline.snapshot.with_placement(wanted))
        return self._refuse(shifts[-1], loss) if loss else True

    def _refuse(self, shift: Shift, why: Reason) -> bool:
        self._refusals.setdefault(self._snapshot.workloads[shift.unit].id, why)
        return False

    @cached_property
    def _placement(self) -> Placement:
        return Placement(with_hard_preferences(with_fill_limits(self._snapshot, self._goal)))

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(apply_goal(self._observed, Goal(drain=self._goal.drain)), self._goal.failover)


def _filled_at_most(snapshot: Snapshot, line: float) -> Snapshot:
    """With the line as a ceiling, an arrival waits for the wave that makes room for it."""

    def bounded(node: Node) -> Node:
        usual = node.ceilings or Ceilings()
        own = {
            name: node.capacity[name] * (line + 0.01) / 100 for name in CONTENDED if node.capacity.get(name)
        }
        lower = {name: min(most, usual.optional.get(name, most)) for name, most in own.items()}
        return replace(node, ceilings=replace(usual, optional={**usual.optional, **lower}))

    return replace(snapshot, nodes=tuple(map(bounded, snapshot.nodes)))


def _risk_of(snapshot: Snapshot, terms: Contention) -> Risk:
    """A workload under way counts as arrived."""
    residents: dict[str, list[Workload]] = {node.name: [] for node in snapshot.nodes}
    for one in snapshot.workloads:
        residents[one.moving_to or one.node].append(one)
    capacity = [[node.capacity.get(name) or np.inf for name in CONTENDED] for node in snapshot.nodes]
    overhead = [[node.known_overhead("used", name) for name in CONTENDED] for node in snapshot.nodes]
    return Risk(terms.history.totals(residents.values()), np.array(capacity), np.array(overhead), terms.line)
