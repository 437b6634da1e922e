"""Splits nodes into few groups, in an order in which most workloads move only once."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from trimtab.planning.packing.spare_nodes import Nodes, Picker
from trimtab.planning.removal import Allowance

# Moves per workload above which a further group is the lesser evil. Rules add a little that sums do not show.
MOST_MOVES = 1.25
# What is on the first group has no finished node to go to, and moves twice. These are shares of all.
FIRST_SHARES = (0.24, 0.18, 0.1, 0)
MOST_JOINS = 2  # groups that a small one is tried with


class GroupSearch:
    """Searches for the groups of a roll, and reckons their moves."""

    def __init__(self, picker: Picker, caps: Sequence[Allowance]) -> None:
        self._picker, self._caps, room = picker, caps, picker.room
        self._heads = {name: len(room.running_on.get(name, ())) for name in room.number}
        common = 2 * np.count_nonzero(room.need, axis=0) >= max(len(room.need), 1)
        self._load, self._when_empty = picker.sums.load[:, common], picker.sums.when_empty[:, common]
        self._size = {node.name: node.capacity.get("memory") or 1 for node in room.snapshot.nodes}

    def best(self, nodes: Sequence[str], loners: Sequence[str], seed: int) -> list[Nodes]:
        """Each of `nodes` can go alone, and each of `loners` only alone."""
        guests = max(sum(self._heads[name] for name in (*nodes, *loners)), 1)

        def rank(groups: list[Nodes]) -> tuple[float, int, float]:
            each = self.moves(groups) / guests
            return max(each, MOST_MOVES), len(groups), each

        found, alone = [], [(name,) for name in loners]
        for first_order, order in self._orders(nodes, seed):
            for share in FIRST_SHARES:
                light = self._picker.most_of(
                    first_order, [*self._caps, Allowance(self._heads, share * guests)]
                )
                first = [light or (first_order[0],)] if nodes else []
                rest = [*self._split([name for name in order if name not in first[0]])]
                splits = [first + rest, *self._with_smallest_joined(first + rest)]
                ordered = [each for split in splits for each in self._ordered(split + alone)]
                found.append(min(ordered, key=rank))
                if rank(found[-1])[0] <= MOST_MOVES:
                    break
        return min(found, key=rank)

    def singly(self, nodes: Sequence[str]) -> list[Nodes]:
        """The first should free much room by few moves, so that the next fit the nodes that are done."""
        light = sorted(nodes, key=self._heads.__getitem__)
        sparse = sorted(light, key=lambda name: self._heads[name] / self._size[name])
        large = sorted(light, key=lambda name: -self._size[name])
        orders = [
            light,
            sparse,
            large,
            *(list(dict.fromkeys(first[:1] + light)) for first in (sparse, large)),
        ]
        return min(([(name,) for name in order] for order in orders), key=self.moves)

    def moves(self, groups: Sequence[Nodes]) -> float:
        """Reckoned as if workloads were a fluid: what the finished nodes cannot hold goes to later groups."""
        rows = [[self._picker.room.number[name] for name in group] for group in groups]
        heads = np.array([self._count(group) for group in groups], dtype=float)
        loads = np.array([self._load[each].sum(axis=0) for each in rows])
        free = np.zeros(self._load.shape[1])
        for index, each in enumerate(rows[:-1]):
            over = np.maximum(loads[index] - free, 0) / np.maximum(loads[index], 1e-9)
            spilt = over.max(initial=0) if index else 1
            heads[index + 1 :] += spilt * heads[index] / (len(rows) - index - 1)
            loads[index + 1 :] += spilt * loads[index] / (len(rows) - index - 1)
            free += self._when_empty[each].sum(axis=0) - (1 - spilt) * loads[index]
        return float(heads.sum())

    def _orders(self, nodes: Sequence[str], seed: int) -> Iterator[tuple[list[str], list[str]]]:
        """For picking the first group, which should free much room by few moves, and for the others."""
        sparse = sorted(nodes, key=lambda name: self._heads[name] / self._size[name])
        large = sorted(nodes, key=lambda name: -self._size[name])
        yield sparse, large
        rng = Random(seed)
        for attempt in range(1, self._picker.tries):
            shuffled = rng.sample(nodes, len(nodes))
            yield (sparse, shuffled) if attempt % 2 else (shuffled, large)

    def _split(self, nodes: list[str]) -> Iterator[Nodes]:
        while nodes:
            group = self._picker.most_of(nodes, self._caps) or (nodes[0],)
            yield group
            nodes = [name for name in nodes if name not in group]

    def _with_smallest_joined(self, groups: list[Nodes]) -> Iterator[list[Nodes]]:
        """A node that did not work out in one group is left over, though it may suit another."""
        while len(groups) > 1:
            small, *others = sorted(groups, key=self._count)
            fitting = (
                each
                for each in others[:MOST_JOINS]
                if len(self._picker.most_of(small + each, self._caps)) == len(small + each)
            )
            if not (host := next(fitting, None)):
                return
            groups = [each + small if each == host else each for each in groups if each != small]
            yield groups

    def _ordered(self, groups: list[Nodes]) -> list[list[Nodes]]:
        """Light groups first, as each must fit the nodes that are done by then."""
        return [groups[:1] + sorted(groups[1:], key=self._count), sorted(groups, key=self._count)]

    def _count(self, group: Nodes) -> int:
        return sum(self._heads[name] for name in group)
