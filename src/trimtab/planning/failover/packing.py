"""Looks for a node for every unit of an outage: greedily, or by a bounded exact search."""

from collections import defaultdict

import numpy as np

from trimtab.planning.failover.outage import Group, Outage
from trimtab.planning.search.arrays import Flags, Ints, ints, sums_by
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.program import Program

REPACKINGS = 8
MOST_BRANCHES = 200
ENDLESS = 1e9  # typical workloads that a node without a limit is reckoned to have room for


class Greedy:
    """Takes the units that are tied to fewest nodes first, then the largest."""

    def __init__(self, outage: Outage) -> None:
        self._outage = outage
        self._allowed = {unit: outage.allowed(unit) for unit in outage.ties}
        self._groups: dict[int, list[Group]] = defaultdict(list)
        for group in outage.groups:
            for unit in group.heads:
                self._groups[unit].append(group)
        choices = np.full(len(outage.need), len(outage.need))  # more are as good as all
        for unit, nodes in self._allowed.items():
            choices[unit] = min(np.count_nonzero(nodes), choices[unit])
        choices[2 * choices > np.count_nonzero(outage.targets)] = len(outage.need)
        sizes = (outage.need / outage.room.scale).sum(axis=1)
        self._order: list[int] = np.lexsort((-sizes, choices)).tolist()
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

    def _attempt(self, *, tightly: bool) -> Ints | None:
        outage, free = self._outage, self._outage.room.free.copy()
        where, node = np.full(len(outage.need), -1), None
        for unit in self._order:
            need, allowed = outage.need[unit], self._open_to(unit, where)
            if tightly or node is None or not allowed[node] or (need > free[node]).any():
                nodes = np.flatnonzero(allowed & (need <= free).all(axis=1))
                if not len(nodes):
                    self.stranded.append(unit)
                    return None
                left = np.minimum((free.take(nodes, axis=0) - need) / outage.room.scale, ENDLESS)
                best = left.sum(axis=1).argmin() if tightly else left.min(axis=1, initial=ENDLESS).argmax()
                node = nodes[best]
            where[unit] = node
            free[node] -= need
        return where

    def _open_to(self, unit: int, where: Ints) -> Flags:
        """Room aside."""
        allowed = self._allowed.get(unit, self._outage.targets)
        for group in self._groups.get(unit, ()):
            allowed = allowed & _left_by(group, unit, where)
        return allowed


def _left_by(group: Group, unit: int, where: Ints) -> Flags:
    """The nodes that the members placed so far leave to this one."""
    placed = [other for other in group.heads if where[other] >= 0]
    domains = group.domain[where[placed]]
    if group.slots is None:
        return np.isin(group.domain, domains if placed else group.domain)
    taken = np.bincount(domains, [group.heads[other] for other in placed], len(group.slots))
    return (group.slots - taken >= group.heads[unit])[group.domain]


def search(outage: Outage, candidates: Flags, effort: Effort) -> tuple[Ints | None, bool]:
    """A packing if one is found, and whether it is proven that there is none."""
    units, nodes = np.nonzero(candidates)
    program, free = Program(), outage.room.free
    chosen = program.columns(np.zeros(len(units)), high=1, whole=True)
    program.put(program.rows(np.ones(len(outage.need)), 1)[units], chosen, 1)
    for need, room, scale in zip(outage.need.T, free.T, outage.room.scale, strict=True):
        program.put(program.rows(-np.inf, room / scale)[nodes], chosen, need[units] / scale)
    for group in outage.groups:
        heads = ints([group.heads[unit] for unit in range(len(outage.need))])[units]
        if group.slots is None:  # each domain takes all of the members or none
            rows = program.rows(np.zeros(len(free)), 0)
            program.put(rows, program.columns(np.zeros(len(free)), high=1, whole=True), -group.heads.total())
        else:
            rows = program.rows(0, group.slots)
        program.put(rows[group.domain[nodes]], chosen, heads)
    solution = program.solve(effort, 1, mip_max_nodes=MOST_BRANCHES, mip_feasibility_tolerance=1e-9)
    if solution.values is None:
        return None, solution.outcome == "infeasible"
    where = nodes[solution.values[chosen] > 0.5]
    fits = (sums_by(where, outage.need, len(free)) <= free).all()  # the solver has tolerances of its own
    return (where if fits else None), False
