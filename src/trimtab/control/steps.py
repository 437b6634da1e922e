"""A plan as the executor works through it."""

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from trimtab.config.settings import MoveSettings
from trimtab.control.journal import Batch
from trimtab.model.plan import Move


@dataclass(eq=False, slots=True)
class Step:
    """One move, or the moves of one group: they are checked as one."""

    wave: int
    size: int
    waiting: list[Move]
    batch: Batch | None

    @property
    def begun(self) -> bool:
        return len(self.waiting) < self.size

    @property
    def workloads(self) -> set[str]:
        return {move.workload for move in self.waiting}


def steps_of(waves: Sequence[Sequence[Move]]) -> list[Step]:
    return [
        Step(index, len(moves), moves, Batch(uuid.uuid4().hex, len(moves)) if len(moves) > 1 else None)
        for index, wave in enumerate(waves)
        for moves in groups_of(wave)
    ]


def groups_of(wave: Sequence[Move]) -> list[list[Move]]:
    groups: dict[str | int, list[Move]] = {}
    for index, move in enumerate(wave):
        groups.setdefault(move.group or index, []).append(move)
    return list(groups.values())


class Slots:
    """How many more moves may run, overall, on each node and of each owner.

    Only one move with downtime runs at a time, and only one of the moves that are the same `trial`.
    """

    def __init__(
        self,
        limits: MoveSettings,
        running: Iterable[Move],
        kept_back: Collection[Move] = (),
        trial: Callable[[Move], str | None] = lambda move: None,
    ) -> None:
        self._limits, self._kept_back, self._trial = limits, kept_back, trial
        self._by_node: Counter[str] = Counter()
        self._arrivals: Counter[str] = Counter()
        self.taken: list[Move] = []
        for move in running:
            self._take(move)

    def admit(self, step: Step) -> bool:
        """A group begins only when each member could go next, so that it is not split for long."""
        return (any if step.begun else all)(map(self._fits, step.waiting))

    def fill(self, step: Step) -> list[Move]:
        """Take a slot for each move that finds one. The nodes of the others are kept for them."""
        started = []
        for move in step.waiting:
            if self._fits(move):
                self._take(move)
                started.append(move)
        self.keep_for(move for move in step.waiting if move not in started)
        return started

    def keep_for(self, moves: Iterable[Move]) -> None:
        for move in moves:
            self._by_node[move.source] = self._by_node[move.target] = self._limits.parallel_per_node

    def _fits(self, move: Move) -> bool:
        if move in self._kept_back or (move.owner and any(move.owner == one.owner for one in self.taken)):
            return False
        if move.downtime and any(one.downtime for one in self.taken):
            return False
        if (trial := self._trial(move)) and trial in map(self._trial, self.taken):
            return False
        most = self._limits.arrivals_per_node
        if most is not None and self._arrivals[move.target] >= most:
            return False
        busiest = max(self._by_node[move.source], self._by_node[move.target])
        return len(self.taken) < self._limits.parallel and busiest < self._limits.parallel_per_node

    def _take(self, move: Move) -> None:
        self.taken.append(move)
        self._arrivals[move.target] += 1
        self._by_node.update((move.source, move.target))
