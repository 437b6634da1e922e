"""The room for new workloads of one size, in slots: a slot holds one of them.

New workloads are all alike, so a placement is a count for each node.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from trimtab.model.cause import Cause, is_kind
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.ceilings import within_optional_ceilings
from trimtab.planning.new_guest.arrival import NOWHERE, Arrival, Newcomer
from trimtab.planning.packing.problem import Failure, NodeFilter, PackingProblem, Room
from trimtab.planning.packing.proofs import why_nowhere
from trimtab.planning.rules.capacity import Dimension, has_ceilings
from trimtab.planning.rules.node_affinity import pins_of
from trimtab.planning.search.arrays import Flags, Floats, Ints

MOST_SLOTS = 1e15  # on a node, so that the sum of all is a whole number too
MOST_BOUNDING = 50  # of the hardest failures


class Space:
    """Where new workloads may be created, and where they may restart."""

    def __init__(self, snapshot: Snapshot, newcomer: Newcomer) -> None:
        snapshot = snapshot.once_arrived()
        snapshot = replace(snapshot, nodes=tuple(_limited(node, newcomer) for node in snapshot.nodes))
        self.room = room = Room(snapshot)
        self._newcomer, self._workload = newcomer, newcomer.on(NOWHERE)
        self.need = self._need_in(room)
        cores = newcomer.size.get("cpu", 0)
        self.allowed: Flags = room.open & [node.capacity.get("cpu", 0) >= cores for node in snapshot.nodes]
        wanted = self.allowed.copy()  # a soft pin yields to a restart, but nothing forces a creation
        for pin in newcomer.pins:
            wanted &= room.among(pin.nodes)
            if pin.strict:
                self.allowed &= room.among(pin.nodes)

        arrival = Arrival(snapshot, newcomer, ceilings=False)
        below_room = Room(within_optional_ceilings(snapshot)) if has_ceilings(snapshot) else room
        columns = zip(below_room.dimensions, below_room.free.T, self._need_in(below_room), strict=True)
        self._most_by = {key: _whole(free / need) * wanted for key, free, need in columns if need}
        takes = [arrival.refusal(node) is None for node in snapshot.nodes]
        self.most: Ints = np.min([*self._most_by.values()], axis=0) * takes  # if no node could fail

        self.stranded: dict[Failure, Cause] = {}  # of the failures seen so far: why one stays down

    def problem(self, failure: Failure, room: Room | None = None) -> PackingProblem:
        """Without the workloads that pins or rules leave no node, as no room would be of use to them."""
        room = room or self.room
        while True:
            problem, down = PackingProblem(room, failure), set[str]()
            for unit in (unit for unit in problem.filters if not problem.allowed(unit).any()):
                if keys := _without_a_node(problem, unit):
                    down |= keys
                    if failure not in self.stranded:
                        self.stranded[failure] = why_nowhere(problem, unit).reason
            if not down:
                return problem
            rows, workloads, room = room.running_on, room.snapshot.workloads, copy(room)
            room.running_on = {
                name: [row for row in rows.get(name, ()) if workloads[row].id not in down] for name in failure
            }

    def slots(self, free: Floats, nodes: Flags) -> Ints:
        """For restarts, which no ceiling binds."""
        least = np.full(len(free), MOST_SLOTS)
        for column in np.flatnonzero(self.need):
            np.minimum(least, free[:, column] / self.need[column], out=least)
        return _whole(least) * (nodes & self.allowed)

    def hardest_first(self, failures: Sequence[Failure]) -> list[Failure]:
        """By the slots that each costs, on its own nodes and for its workloads."""
        lost = self.room.load_to_leave()
        taken = (lost[:, self.need > 0] / self.need[self.need > 0]).max(axis=1)
        cost = dict(zip(self.room.number, (self.slots(self.room.free, self.allowed) + taken), strict=True))
        return sorted(failures, key=lambda failure: -sum(cost[name] for name in failure))

    def upper_bounds(self, failures: Sequence[Failure]) -> dict[Dimension, int]:
        """For each limited resource, a count that it alone rules out exceeding."""
        room, bounds = self.room, {key: int(most.sum()) for key, most in self._most_by.items()}
        for failure in self.hardest_first(failures)[:MOST_BOUNDING]:
            problem = self.problem(failure)
            left, lost = problem.targets, problem.need.sum(axis=0)
            for column in np.flatnonzero(self.need):
                key, free, need = room.dimensions[column], room.free[:, column], self.need[column]
                in_slots = _whole(free / need)[left & self.allowed].sum()
                bounds[key] = int(
                    min(bounds[key], in_slots, max((free[left].sum() - lost[column]) / need, 0))
                )
        return bounds

    def filled(self, counts: Ints) -> Room:
        """The room that `check` would see, were so many new workloads on each node."""
        room, known, new = copy(self.room), len(self.room.need), int(counts.sum())
        room.free = np.maximum(room.free - counts[:, None] * self.need, 0)
        totals = room.need.sum(axis=0) + new * self.need
        room.scale = np.where(totals > 0, totals / max(known + new, 1), 1)
        return room

    def add_units(self, problem: PackingProblem, count: int) -> None:
        """Makes so many new workloads part of what has to restart."""
        if (problem.targets & ~self.allowed).any():
            for unit in range(len(problem.need), len(problem.need) + count):
                problem.filters[unit].append(NodeFilter(self.allowed, "", lasting=True))
        problem.members += [[self._workload]] * count
        problem.need = np.vstack([problem.need, np.tile(self.need, (count, 1))])

    def _need_in(self, room: Room) -> Floats:
        return np.array([self._newcomer.size.get(resource, 0) for _, resource in room.dimensions], float)


def _without_a_node(problem: PackingProblem, unit: int) -> set[str]:
    """Of a unit that may go nowhere. An unknown need is no excuse, and nor is a partner's pin."""
    members, room = problem.members[unit], problem.room
    if any(is_kind(one.reason, Barred.NEED_UNKNOWN) for one in problem.filters[unit]):
        return set()
    pinned = ((each, [room.among(pin.nodes) for pin in pins_of(each) if pin.strict]) for each in members)
    return {
        each.id
        for each, pins in pinned
        if len(members) == 1 or not np.all([problem.targets, *pins], axis=0).any()
    }


def _limited(node: Node, newcomer: Newcomer) -> Node:
    """Its capacity is its limit where it has none. A limit on assigned cores says that they are shared."""
    used, assigned = dict(node.limits.get("used", {})), node.limits.get("assigned", {})
    for resource in newcomer.size:
        if resource == "memory" or resource not in assigned:
            used.setdefault(resource, node.capacity.get(resource, 0))
    ceilings = node.ceilings and replace(
        node.ceilings, optional={name: most for name, most in node.ceilings.optional.items() if name in used}
    )
    return replace(node, limits={**node.limits, "used": used}, ceilings=ceilings)


def _whole(slots: Floats) -> Ints:
    return np.clip(slots, 0, MOST_SLOTS).astype(np.intp)
