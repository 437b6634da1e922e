"""A snapshot and a goal as arrays. A unit is a workload, or several on one node that stay together."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from heapq import nlargest
from itertools import compress

import numpy as np

from trimtab.model.goal import Goal
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.rules.capacity import SLACK, Dimension, demand, limited_dimensions
from trimtab.planning.rules.groups import resident_groups
from trimtab.planning.rules.growth import USED_MEMORY, have_moved, linear_growth, margin
from trimtab.planning.rules.mobility import why_held
from trimtab.planning.rules.node_affinity import has_lapsed, pins_of
from trimtab.planning.rules.passive import must_move
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints, look_up, starts_of, sums_by
from trimtab.planning.search.rule_table import RuleTable

ANY_SPREAD = 1e6


class AllowedNodes:
    """Units with equal sets share one. A unit without a set may be anywhere."""

    def __init__(self, sets: Mapping[int, frozenset[int]], units: int, nodes: int) -> None:
        numbers = {members: number for number, members in enumerate(dict.fromkeys(sets.values()))}
        self._nodes = nodes
        self._set_of = np.full(units, -1)
        self._set_of[ints(list(sets))] = [numbers[members] for members in sets.values()]
        keys = ints(
            [number * nodes + node for members, number in numbers.items() for node in sorted(members)]
        )
        self._starts = starts_of(keys // nodes, len(numbers))
        self._keys = np.append(keys, len(numbers) * nodes)  # never empty
        self.has_set: Flags = self._set_of >= 0
        self.confined: Ints = np.flatnonzero(self.has_set)

    def admits(self, units: Ints, nodes: Ints) -> Flags:
        sets = self._set_of[units]
        admitted: Flags = sets < 0
        confined = ~admitted
        admitted[confined] = look_up(self._keys, sets[confined] * self._nodes + nodes[confined])[1]
        return admitted

    def has_another(self, home: Ints, usable: Flags) -> Flags:
        """Whether each unit's set holds a usable node other than its home."""
        members = self._keys[:-1]
        counts = np.bincount(members // self._nodes, usable[members % self._nodes], len(self._starts) - 1)
        choices = np.append(counts, usable.sum())[self._set_of]
        more: Flags = choices > (usable[home] & self.admits(np.arange(len(home)), home))
        return more

    def draw(self, confined: Ints, rng: np.random.Generator) -> Ints:
        """A random node from each unit's set; any node where the set is empty."""
        start, end = self._starts[self._set_of[confined]], self._starts[self._set_of[confined] + 1]
        keys: Ints = self._keys[start + (rng.random(len(confined)) * (end - start)).astype(np.intp)]
        return keys % self._nodes


@dataclass(frozen=True)
class Problem:
    """Amounts are scaled so that a typical unit has size 1. The balanced dimensions come first."""

    goal: Goal
    snapshot: Snapshot
    unit_of: Ints  # per workload

    home: Ints  # per unit
    cost: Floats
    heads: Floats
    size: Floats  # by dimension
    movable: Flags
    allowed: AllowedNodes
    preferred: AllowedNodes

    overhead: Floats  # per node, by dimension
    limit: Floats
    capacity: Floats  # by balanced dimension; 0 where the node is left out of spread
    width: Floats  # by balanced dimension: the spread aimed at, as a share of capacity
    open: Flags  # takes arrivals
    draining: Flags

    rules: RuleTable
    budget: float  # in `cost`: no placement that the goal affords costs more
    growth: Floats | None = None  # by unit and dimension: what comes on top of its size away from home
    has_margin: bool = False  # the last dimension is memory at its worst, which errs on the safe side

    @cached_property
    def typical_cost(self) -> float:
        costs = self.cost[self.movable & (self.cost > 0)]
        return float(np.median(costs)) if len(costs) else 1.0

    @cached_property
    def even_cost(self) -> float | None:
        """What every move costs, if all cost the same."""
        costs = self.cost[self.movable]
        return float(costs[0]) if len(costs) and costs.min() == costs.max() > 0 else None

    @cached_property
    def can_leave(self) -> Flags:
        """The units that may move, and have a node to move to."""
        return self.movable & self.allowed.has_another(self.home, self.open)

    def in_any_balance(self) -> "Problem":
        return replace(self, width=np.full_like(self.width, ANY_SPREAD))

    def load(self, where: Ints) -> Floats:
        size = self.size if self.growth is None else self.size + self.growth * (where != self.home)[:, None]
        return self.overhead + sums_by(where, size, len(self.open))

    @cached_property
    def arrival_size(self) -> Floats:
        return self.size if self.growth is None else self.size + self.growth

    def over(self, load: Floats) -> Flags:
        return load > self.limit * SLACK

    def extremes(self, load: Floats) -> tuple[Floats, Floats]:
        """The lowest and highest share of capacity in use, by balanced dimension."""
        compared = self.capacity > 0
        share = load[:, : compared.shape[1]] / np.where(compared, self.capacity, 1)
        return share.min(axis=0, where=compared, initial=np.inf), share.max(axis=0, where=compared, initial=0)

    def mean_shares(self, load: Floats, counted: Flags | bool = True) -> Floats:
        """The share of capacity in use on these nodes together, by balanced dimension."""
        counted = (self.capacity > 0) & counted
        held = (load[:, : len(self.width)] * counted).sum(axis=0)
        mean: Floats = held / (self.capacity * counted).sum(axis=0)
        return mean

    def spread(self, where: Ints) -> Floats:
        low, high = self.extremes(self.load(where))
        return high - low

    def is_balanced(self, where: Ints) -> Flags:
        return self.spread(where) <= self.width + 5e-10

    def cost_of(self, where: Ints) -> float:
        return float(self.cost[where != self.home].sum())

    def destinations(self, where: Ints) -> dict[str, str]:
        """The workloads that move, and their nodes."""
        workloads, nodes = self.snapshot.workloads, self.snapshot.nodes
        moved = np.flatnonzero((where != self.home)[self.unit_of])
        return {workloads[index].id: nodes[where[self.unit_of[index]]].name for index in moved}

    def placed(self, destinations: Mapping[str, str]) -> Ints:
        """The inverse of `destinations`."""
        number = {node.name: index for index, node in enumerate(self.snapshot.nodes)}
        where = self.home.copy()
        for unit, workload in zip(self.unit_of.tolist(), self.snapshot.workloads, strict=True):
            if workload.id in destinations:
                where[unit] = number[destinations[workload.id]]
        return where


def build_problem(snapshot: Snapshot, goal: Goal, *, split_soft_groups: bool = False) -> Problem:
    nodes, workloads = snapshot.nodes, snapshot.workloads
    number = {node.name: index for index, node in enumerate(nodes)}
    unmeasured = snapshot.unmeasured
    is_open = np.array([node.state == "online" and node.name not in unmeasured for node in nodes], dtype=bool)
    unit_of = _units(snapshot, split_soft_groups)
    units = int(unit_of.max(initial=-1)) + 1
    home = np.zeros(units, dtype=np.intp)
    home[unit_of] = [number[workload.moving_to or workload.node] for workload in workloads]

    # Even with balancing off, what has to move should go where memory is free.
    resources = goal.balance or ("memory",)
    compared = is_open & np.array([not node.avoided for node in nodes], dtype=bool)
    capacities = {name: [node.capacity.get(name, 0.0) for node in nodes] * compared for name in resources}
    balanced = [(goal.mode, name) for name, amounts in capacities.items() if np.count_nonzero(amounts) > 1]
    dimensions = list(dict.fromkeys(balanced + limited_dimensions(snapshot)))
    demands = _demands(snapshot.once_arrived().workloads if snapshot.has_growth else workloads, dimensions)
    fixed = np.isnan(demands).sum(axis=1) + [why_held(snapshot, each) is not None for each in workloads]
    size = sums_by(unit_of, np.nan_to_num(demands), units)
    present = np.count_nonzero(size, axis=0)
    scale = np.where(present > 0, size.sum(axis=0) / np.maximum(present, 1), 1)
    capacity = np.array([capacities[name] for _, name in balanced]).reshape(len(balanced), len(nodes)).T
    overhead = [[node.known_overhead(*dimension) for dimension in dimensions] for node in nodes]
    unit_by_id = dict(zip(snapshot.workload_by_id, unit_of.tolist(), strict=True))

    costs = [workload.cost for workload in workloads]
    pins = (pin for each in workloads for pin in each.pins)
    has_passive = any(rule.passive for rule in snapshot.rules) or any(pin.passive for pin in pins)
    unbound = must_move(snapshot) if has_passive else set()
    allowed, preferred = _node_sets(snapshot, unit_of, units, unbound, is_open)
    problem = Problem(
        goal=goal,
        snapshot=snapshot,
        unit_of=unit_of,
        home=home,
        cost=np.bincount(unit_of, costs, units).astype(float),
        heads=np.bincount(unit_of, minlength=units).astype(float),
        size=size / scale,
        movable=np.bincount(unit_of, fixed, units) == 0,
        allowed=allowed,
        preferred=preferred,
        overhead=np.array(overhead).reshape(len(nodes), len(dimensions)) / scale,
        limit=_limits(snapshot, dimensions) / scale,
        capacity=capacity / scale[: len(balanced)],
        width=np.full(len(balanced), goal.tolerance / 100 if goal.balance else ANY_SPREAD),
        open=is_open,
        draining=np.array([node.state == "maintenance" for node in nodes], dtype=bool),
        rules=RuleTable(snapshot, unit_by_id, home, set(compress(unit_by_id, fixed)), unbound),
        budget=_budget(goal, costs),
    )
    return _with_growth(problem, dimensions, scale) if snapshot.has_growth else problem


def _with_growth(problem: Problem, dimensions: Sequence[Dimension], scale: Floats) -> Problem:
    """Loads follow the likely growth. The worst gets a dimension in which no node starts out over."""
    nodes, workloads = problem.snapshot.nodes, problem.snapshot.once_arrived().workloads
    likely = np.array([[one.likely_growth(*each) for each in dimensions] for one in workloads], dtype=float)
    growth = sums_by(problem.unit_of, likely, len(problem.home)) / scale
    problem = replace(problem, growth=growth if growth.any() else None)
    if USED_MEMORY not in dimensions:
        return problem

    column = dimensions.index(USED_MEMORY)
    arrived = defaultdict(list)
    for one in have_moved(workloads):
        arrived[one.node].append(one)
    margins = np.array([margin(arrived[node.name]) for node in nodes]) / scale[column]
    held, limit = problem.load(problem.home)[:, column] + margins, problem.limit[:, column]
    bound = linear_growth(
        compress(workloads, problem.movable[problem.unit_of]),
        {node.name for node in compress(nodes, problem.draining)},
        {nodes[at].name: (limit[at] - held[at]) * scale[column] for at in np.flatnonzero(problem.open)},
        arrived,
    )
    extra = np.bincount(problem.unit_of, [bound.extra.get(one.id, 0) for one in workloads]) / scale[column]
    reserve = np.array([bound.reserve.get(node.name, 0) for node in nodes]) / scale[column]
    return replace(
        problem,
        size=np.column_stack((problem.size, problem.size[:, column])),
        growth=np.column_stack((growth, extra)),
        overhead=np.column_stack((problem.overhead, problem.overhead[:, column] + margins)),
        limit=np.column_stack((problem.limit, np.maximum(limit - reserve, held))),
        has_margin=True,
    )


def _budget(goal: Goal, costs: Sequence[float]) -> float:
    dearest = np.inf if goal.max_moves is None else sum(nlargest(goal.max_moves, costs))
    return dearest if goal.max_cost is None else min(dearest, goal.max_cost)


def _units(snapshot: Snapshot, split_soft_groups: bool) -> Ints:
    index = {workload.id: position for position, workload in enumerate(snapshot.workloads)}
    known, leader = snapshot.workload_by_id, np.arange(len(index))

    def bound_for(key: str) -> str:
        return known[key].moving_to or known[key].node

    for group in resident_groups(snapshot, bound_for, with_soft=not split_soft_groups):
        leader[[index[member] for member in group]] = index[group[0]]
    return np.unique(leader, return_inverse=True)[1]


def _demands(workloads: Sequence[Workload], dimensions: Sequence[Dimension]) -> Floats:
    """NaN where a need is unknown."""
    columns = [[demand(workload, mode, name) for workload in workloads] for mode, name in dimensions]
    return np.array(columns, dtype=float).reshape(len(dimensions), len(workloads)).T


def _limits(snapshot: Snapshot, dimensions: Sequence[Dimension]) -> Floats:
    rows = {
        node.name: np.array([node.limits.get(mode, {}).get(name, np.inf) for mode, name in dimensions], float)
        if node.state in ("online", "cordoned")
        else np.full(len(dimensions), np.inf)
        for node in snapshot.nodes
    }
    for workload in snapshot.workloads:
        if workload.moving_to not in (None, workload.node):  # counted at its target, but not yet gone
            rows[workload.node] -= np.nan_to_num(_demands([workload], dimensions)[0])
    return np.array(list(rows.values())).reshape(len(rows), len(dimensions))


def _node_sets(
    snapshot: Snapshot, unit_of: Ints, units: int, unbound: Container[str], is_open: Flags
) -> tuple[AllowedNodes, AllowedNodes]:
    """Those allowed, and those preferred. Passive pins are only preferences of the `unbound` workloads."""
    number = {node.name: index for index, node in enumerate(snapshot.nodes)}

    @cache
    def numbers(nodes: tuple[str, ...] | str) -> frozenset[int]:
        return frozenset(number[name] for name in snapshot.node_set(nodes) if name in number)

    common, usable = cache(frozenset[int].intersection), frozenset(np.flatnonzero(is_open).tolist())
    allowed: dict[int, frozenset[int]] = {}
    preferred: dict[int, frozenset[int]] = {}
    for unit, workload in zip(unit_of.tolist(), snapshot.workloads, strict=True):
        for pin in pins_of(workload) if workload.pins or workload.allowed_nodes is not None else ():
            yields = pin.passive and not pin.strict and workload.id in unbound
            sets = allowed if pin.strict or (pin.passive and not yields) else preferred
            nodes = common(sets[unit], numbers(pin.nodes)) if unit in sets else numbers(pin.nodes)
            # One that cannot be kept must not take the others with it.
            is_lost = yields and common(nodes, usable).isdisjoint(allowed.get(unit, usable))
            if not (is_lost or has_lapsed(snapshot, workload, pin)):
                sets[unit] = nodes
    return AllowedNodes(allowed, units, len(number)), AllowedNodes(preferred, units, len(number))
