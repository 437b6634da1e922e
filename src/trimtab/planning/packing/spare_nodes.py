"""Picks as many nodes as it can that could all be empty at once. A packing of their workloads proves it."""

from collections.abc import Sequence
from functools import cache
from itertools import count

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.roll import RollPlan
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceilings import with_ceilings_as_limits, with_fill_limits
from trimtab.planning.failover.headroom import lost_without
from trimtab.planning.packing.packer import RoomiestFirst, room_to_leave
from trimtab.planning.packing.problem import PackingProblem, Room
from trimtab.planning.removal import Allowance
from trimtab.planning.rules.node_affinity import pins_of
from trimtab.planning.rules.passive import binding_drains
from trimtab.planning.search.arrays import Flags, Floats, Ints

Nodes = tuple[str, ...]

REFILLS = 2  # times that others may take the place of nodes that did not work out
SMALL = 64  # nodes: with more, sums alone judge the headroom without a few of them
HARDEST = 64  # failures that are tried for a set of nodes that is only a candidate
EFFORT, MOST_TRIES = 8_000, 16


class Sums:
    """By node and limited resource: what has to leave it, and what it could still take."""

    def __init__(self, room: Room, closed: Nodes) -> None:
        self.load = room.load_to_leave()
        everything = room.need.sum(axis=0)  # stands in for no limit
        self.when_empty: Floats = np.minimum(room.when_empty, everything)
        free = np.minimum(room.free, everything) * room.open[:, None]
        self.taken: Floats = self.load + free  # from the cluster's spare room, if the node goes
        self.spare: Floats = free.sum(axis=0) - self.load[room.among(closed)].sum(axis=0)


class Picker:
    """Picks nodes that can be empty at once, from candidates in a given order."""

    def __init__(self, snapshot: Snapshot, goal: Goal) -> None:
        """`snapshot` is scoped to the goal."""
        self._snapshot, self._failover = snapshot, goal.failover
        self._closed = snapshot.draining
        bound = binding_drains(snapshot) if goal.only_saves else snapshot
        self.room = room_to_leave(with_ceilings_as_limits(with_fill_limits(bound, goal), "drain"))
        self.sums = Sums(self.room, self._closed)
        self._reserve = Sums(Room(snapshot), self._closed) if goal.failover else None
        self._havens = self._pinned_sets()
        self._culprits = cache(self._find_culprits)
        size = len(snapshot.workloads) + 10 * len(snapshot.nodes)
        self.tries = int(np.clip(EFFORT // max(size, 1), 1, MOST_TRIES))  # orders of nodes that it can afford

    def can_go_alone(self, node: str) -> bool:
        return bool(self._by_sums([node], ())) and not self._culprits((node,))

    def stranded(self, node: str) -> list[Unresolved]:
        """Why it cannot go alone, as far as packing tells."""
        problem = PackingProblem(self.room, (node, *self._closed))
        lost = (
            each
            for unit in np.flatnonzero(RoomiestFirst(problem).place() < 0)
            for each in problem.members[unit]
        )
        return [
            Unresolved(
                workload=each.id, node=node, reason=Cause(RollPlan.NO_PLACE_FOUND, node=node), purpose="drain"
            )
            for each in lost
            if each.node == node
        ] or [Unresolved(node=node, reason=Cause(RollPlan.NODE_NEEDED, node=node), purpose="drain")]

    def most_of(self, candidates: Sequence[str], caps: Sequence[Allowance]) -> Nodes:
        """The earlier ones go first. They may hold no workload that cannot move."""
        for attempt in count():
            picked = self._by_sums(candidates, caps)
            culprits = self._culprits(tuple(sorted(picked))) if picked else ()
            if not culprits:
                break
            # Ever more go, lest a cluster whose room is in pieces take an attempt for each node.
            last = picked[len(picked) - len(picked) * max(attempt - REFILLS, 0) // 16 :]
            dropped = {*culprits, *last} if len(culprits) < len(picked) else {*last, picked[-1]}
            candidates = [n for n in (candidates if attempt < REFILLS else picked) if n not in dropped]
        return picked

    def _by_sums(self, candidates: Sequence[str], caps: Sequence[Allowance]) -> Nodes:
        picked: list[int] = []
        staying = self.room.open.copy()
        spare, havens = self.sums.spare, self._havens.sum(axis=1)
        left = [cap.most for cap in caps]
        needed = np.minimum(havens, 1 + self._failover)
        for name in candidates:
            index = self.room.number[name]
            after = [most - cap.weights.get(name, 0) for cap, most in zip(caps, left, strict=True)]
            if min(after, default=0) < 0 or (self.sums.taken[index] > np.maximum(spare, 0)).any():
                continue
            others, fewer = staying.copy(), havens - self._havens[:, index]
            others[index] = False
            if others.any() and (fewer >= needed).all() and self._has_reserve([*picked, index], others):
                picked.append(index)
                staying, spare, havens, left = others, spare - self.sums.taken[index], fewer, after
        return tuple(self.room.snapshot.nodes[index].name for index in picked)

    def _has_reserve(self, picked: list[int], staying: Flags) -> bool:
        if self._reserve is None:
            return True
        taken = self._reserve.taken
        largest = np.sort(taken[staying], axis=0)[-self._failover :].sum(axis=0)
        # A resource that lacks headroom as it is, such as a port that each node has once, is not judged.
        lacking = np.sort(taken, axis=0)[-self._failover :].sum(axis=0) > self._reserve.spare
        return bool(((taken[picked].sum(axis=0) + largest <= self._reserve.spare) | lacking).all())

    def _find_culprits(self, picked: Nodes) -> Nodes:
        """Empty if they can all go. All of them, if none is more to blame than another."""
        problem = PackingProblem(self.room, (*picked, *self._closed))
        where = RoomiestFirst(problem).place()
        if (where < 0).any():
            return self._homes(problem, where, picked) or picked
        nodes = len(self.room.number)
        if self._failover and (nodes <= SMALL or 20 * len(picked) > nodes):
            after = self._snapshot.with_placement(problem.destinations(where))
            return picked if lost_without(picked, after, self._failover, self._snapshot, HARDEST) else ()
        return ()

    def _homes(self, problem: PackingProblem, where: Ints, picked: Nodes) -> Nodes:
        """Of the stranded units that are confined, and of enough of the others to give the rest room."""
        stranded = np.flatnonzero(where < 0).tolist()
        homes: dict[str, None] = {}
        short = problem.need[stranded].sum(axis=0)
        for unit in stranded:
            home = problem.members[unit][0].node
            if home in picked and home not in homes and (unit in problem.filters or (short > 0).any()):
                homes[home] = None
                short = short - self.sums.taken[self.room.number[home]]
        return tuple(homes)

    def _pinned_sets(self) -> Flags:
        """By distinct strict pin: the open nodes that it admits, of which some must stay."""
        pins = {pin.nodes: None for w in self.room.snapshot.workloads for pin in pins_of(w) if pin.strict}
        rows = [self.room.among(nodes) & self.room.open for nodes in pins]
        return np.array(rows, dtype=bool).reshape(len(rows), len(self.room.number))
