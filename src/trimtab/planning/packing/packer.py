"""Looks for a node for every unit of a packing problem: greedily, or by a bounded exact search.

A failure asks `Packer`, as it needs a proof where there is no way. Rolls and consolidation try many sets of
nodes and need no proof, so they ask `RoomiestFirst`, which also says which units are left over.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.kinds.failover import Failover
from trimtab.model.snapshot import Snapshot
from trimtab.planning.packing.problem import PackingProblem, Room, UnitRule
from trimtab.planning.packing.proofs import Obstacle, lasting_obstacle, obstacles
from trimtab.planning.rules.constraint import MOST_NODES
from trimtab.planning.rules.kinds import constraint_of
from trimtab.planning.search.arrays import Flags, Ints, ints, sums_by
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.linear_program import AssignmentProgram

REPACKINGS = 8
MOST_BRANCHES = 200
# Pairs of a unit and a node that it fits on, in one exact search and in all those of a packer.
MOST_PAIRS, MOST_PAIRS_IN_ALL = 600, 6_000
ENDLESS = 1e9  # typical workloads that a node without a limit is reckoned to have room for
MOST_REPACKED = 300  # units, for a failed packing to be tried in other ways
SNUG = 0.97  # of the preferred room: the search could not find a tighter packing again


class Packer:
    """Answers "do these fit?" with a node for each unit or an obstacle, by the cheapest method that can."""

    def __init__(self, effort: Effort) -> None:
        self._effort, self._pairs_left = effort, MOST_PAIRS_IN_ALL

    def fit(self, problem: PackingProblem) -> Ints | Obstacle:
        greedy = Greedy(problem)
        if (where := greedy.pack()) is not None:
            return where
        if obstacle := lasting_obstacle(problem):
            return obstacle
        candidates = problem.candidates()
        if obstacle := next(obstacles(problem, candidates), None):
            return obstacle
        where, proven = greedy.repack(), False
        if where is None and (pairs := np.count_nonzero(candidates)) <= min(MOST_PAIRS, self._pairs_left):
            self._pairs_left -= int(pairs)
            where, proven = _search(problem, candidates, self._effort)
        if where is not None:
            return where
        units = list(dict.fromkeys(greedy.stranded))
        places = problem.room.names(np.asarray(candidates.any(axis=0)))
        reason = Cause(
            Failover.NO_PACKING if proven else Failover.NO_PACKING_FOUND,
            workloads=problem.named(units),
            nodes=places[:MOST_NODES],
            nodes_count=len(places),
            rules=dict.fromkeys(group.rule.name for group in problem.groups if len(group.heads) > 1),
        )
        return Obstacle(reason, units, proven=proven)


class Greedy:
    """Takes the units that are confined to fewest nodes first, then the largest."""

    def __init__(self, problem: PackingProblem) -> None:
        self._problem = problem
        self._allowed = {unit: problem.allowed(unit) for unit in problem.filters}
        self._groups: dict[int, list[UnitRule]] = defaultdict(list)
        for group in problem.groups:
            for unit in group.heads:
                self._groups[unit].append(group)
        choices = np.full(len(problem.need), len(problem.need))  # more are as good as all
        for unit, nodes in self._allowed.items():
            choices[unit] = min(np.count_nonzero(nodes), choices[unit])
        choices[2 * choices > np.count_nonzero(problem.targets)] = len(problem.need)
        self._sizes = (problem.need / problem.room.scale).sum(axis=1)
        self._order: list[int] = np.lexsort((-self._sizes, choices)).tolist()
        self.stranded: list[int] = []  # the unit at which each attempt ended

    def pack(self) -> Ints | None:
        """Fills the roomiest node, then the next. With room to spare, few nodes are even looked at."""
        return self._attempt(tightly=False)

    def repack(self) -> Ints | None:
        """Into the tightest gaps. What an attempt leaves over goes first in the next."""
        for attempt in range(REPACKINGS):
            if (where := self._attempt(tightly=attempt % 4 < 3)) is not None:
                return where
            self._order.remove(self.stranded[-1])
            self._order.insert(0, self.stranded[-1])
        return None

    def follow(self, proposal: Mapping[str, str]) -> Ints:
        """Each unit where it is proposed, if it fits there, and then the rest wherever they fit, or at -1."""
        problem, room = self._problem, self._problem.room
        free, where = room.free.copy(), np.full(len(problem.need), -1)
        for as_proposed in (True, False):
            for unit in (unit for unit in self._order if where[unit] < 0):
                fits = self._open_to(unit, where) & (problem.need[unit] <= free).all(axis=1)
                if as_proposed:
                    fits &= room.among((proposal.get(problem.members[unit][0].id, ""),))
                if fits.any():
                    left = np.minimum(free / room.scale, ENDLESS).min(axis=1, initial=ENDLESS)
                    where[unit] = np.where(fits, left, -1).argmax()
                    free[where[unit]] -= problem.need[unit]
        return where

    def _attempt(self, *, tightly: bool) -> Ints | None:
        problem, free = self._problem, self._problem.room.free.copy()
        where, node = np.full(len(problem.need), -1), None
        for unit in self._order:
            need, allowed = problem.need[unit], self._open_to(unit, where)
            if tightly or node is None or not allowed[node] or (need > free[node]).any():
                nodes = np.flatnonzero(allowed & (need <= free).all(axis=1))
                if not len(nodes):
                    self.stranded.append(unit)
                    return None
                left = np.minimum((free.take(nodes, axis=0) - need) / problem.room.scale, ENDLESS)
                best = left.sum(axis=1).argmin() if tightly else left.min(axis=1, initial=ENDLESS).argmax()
                node = nodes[best]
            where[unit] = node
            free[node] -= need
        return where

    def _open_to(self, unit: int, where: Ints) -> Flags:
        """Room aside."""
        allowed = self._allowed.get(unit, self._problem.targets)
        for group in self._groups.get(unit, ()):
            allowed = allowed & _left_by(group, unit, where)
        return allowed


def _left_by(group: UnitRule, unit: int, where: Ints) -> Flags:
    """The nodes that the members placed so far leave to this one."""
    placed = [other for other in group.heads if where[other] >= 0]
    domains = group.domain[where[placed]]
    if group.slots is None:
        return np.isin(group.domain, domains if placed else group.domain)
    taken = np.bincount(domains, [group.heads[other] for other in placed], len(group.slots))
    return (group.slots - taken >= group.heads[unit])[group.domain]


def keep_rules(program: AssignmentProgram, groups: list[UnitRule], first: int = 0, copies: int = 1) -> None:
    """The program numbers these units from `first`, and has so many `copies` of every node."""
    for group in groups:
        units, domain = first + ints([*group.heads]), np.tile(group.domain, copies)
        if group.slots is None:
            program.share_domain(units, domain)
        else:
            program.cap_domains(units, [*group.heads.values()], domain, group.slots)


def _search(problem: PackingProblem, candidates: Flags, effort: Effort) -> tuple[Ints | None, bool]:
    """A packing if one is found, and whether it is proven that there is none."""
    program, free = AssignmentProgram(candidates, sparse=True), problem.room.free
    for need, room, scale in zip(problem.need.T, free.T, problem.room.scale, strict=True):
        program.keep_within(need / scale, room / scale)
    keep_rules(program, problem.groups)
    solution = program.solve(effort, 1, mip_max_nodes=MOST_BRANCHES, mip_feasibility_tolerance=1e-9)
    if solution.values is None:
        return None, solution.outcome == "infeasible"
    where = program.placement(solution.values)
    fits = (sums_by(where, problem.need, len(free)) <= free).all()  # the solver has tolerances of its own
    return (where if fits else None), False


def room_to_leave(snapshot: Snapshot) -> Room:
    """A failure restarts only what runs, and a drain takes all that may move, but need repair nothing."""
    workloads = (
        each
        if (each.running, each.node_bound) == (each.movable, None)
        else replace(each, running=each.movable, node_bound=None)
        for each in snapshot.workloads
    )
    constraints = (constraint_of(snapshot, rule) for rule in snapshot.rules)
    rules = (part for each in constraints for part in each.intact_parts(each.home))
    return Room(replace(snapshot, workloads=tuple(workloads), rules=tuple(rules)))


def pack_drain(snapshot: Snapshot, preferred: tuple[str, ...] = ()) -> dict[str, str]:
    """A node for each workload of the nodes in maintenance that finds one."""
    room = room_to_leave(snapshot)
    problem = PackingProblem(room, snapshot.draining)
    return problem.destinations(RoomiestFirst(problem).place(room.among(preferred) if preferred else None))


class RoomiestFirst(Greedy):
    """Each unit takes the roomiest node. Where the preferred ones run out, the fewest units spill over."""

    def place(self, preferred: Flags | None = None) -> Ints:
        """A node for each unit, or -1."""
        where = self._spread(preferred)
        tighter = self.repack() if (where < 0).any() and len(where) <= MOST_REPACKED else None
        return where if tighter is None else tighter

    def _spread(self, preferred: Flags | None) -> Ints:
        problem, scale = self._problem, self._problem.room.scale
        free, needs = np.ascontiguousarray((problem.room.free / scale).T), problem.need / scale
        spilt = None if preferred is None else self._spilt(preferred & problem.targets)
        where = np.full(len(needs), -1)
        for unit in self._order:
            need = needs[unit, :, None]
            left = (free - need).min(axis=0, where=need > 0, initial=np.inf)
            fits = self._open_to(unit, where) & (left >= 0)
            if spilt is not None and (wanted := fits & (preferred != spilt[unit])).any():
                fits = wanted
            if fits[node := np.where(fits, left, -1).argmax()]:
                where[unit] = node
                free[:, node] -= needs[unit]
        return where

    def _spilt(self, preferred: Flags) -> Flags:
        """Those that may not go there, and then the largest."""
        problem = self._problem
        spilt = np.zeros(len(problem.need), dtype=bool)
        for unit, nodes in self._allowed.items():
            spilt[unit] = not (nodes & preferred).any()
        spilt |= (problem.need > problem.room.free[preferred].max(axis=0, initial=0)).any(axis=1)
        order = self._sizes.argsort(kind="stable")
        order = order[~spilt[order]]
        over = problem.need[order].cumsum(axis=0) > SNUG * problem.room.free[preferred].sum(axis=0)
        spilt[order] = (over & (problem.need[order] > 0)).any(axis=1)
        return spilt
