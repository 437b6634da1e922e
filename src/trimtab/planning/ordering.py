"""Puts the moves to a chosen placement into safe waves, through a third node where they block each other."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from random import Random

from trimtab.model.snapshot import Snapshot
from trimtab.planning.placement import Placement
from trimtab.planning.rules.groups import move_groups
from trimtab.planning.rules.kinds import constraint_of

ATTEMPTS = 12
MOST_STUCK_MOVES = 100  # with more, neither detours nor other orders are tried


@dataclass(frozen=True, slots=True)
class Step:
    """Workloads that move as one, with their targets."""

    targets: Mapping[str, str]
    detour: bool = False
    for_drain: bool = False  # it may be above the ceiling for optional moves


@dataclass(frozen=True)
class Schedule:
    """Steps in safe waves, and those for which no safe moment was found."""

    waves: list[list[Step]] = field(default_factory=list)
    stuck: list[Step] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return [step for wave in self.waves for step in wave]

    @property
    def destinations(self) -> dict[str, str]:
        return {key: target for step in self.steps for key, target in step.targets.items()}

    @property
    def is_direct(self) -> bool:
        return not self.stuck and not any(step.detour for step in self.steps)

    def cost(self, snapshot: Snapshot) -> float:
        return sum(snapshot.workload_by_id[key].cost for step in self.steps for key in step.targets)


def order(snapshot: Snapshot, destinations: Mapping[str, str], *, detours: bool = True) -> Schedule:
    steps = steps_to(snapshot, destinations)
    best = _WaveBuilder(snapshot, steps, detours=detours).run(patient=False)
    for attempt in range(ATTEMPTS if len(steps) < 10 * MOST_STUCK_MOVES else 1):
        if best.is_direct or (attempt > 2 and not best.stuck):
            break
        other = _WaveBuilder(snapshot, steps, detours=detours).run(patient=True)
        if len(other.stuck) < len(best.stuck) or (
            not other.stuck and other.cost(snapshot) < best.cost(snapshot)
        ):
            best = other
        Random(attempt).shuffle(steps)
    return best


def steps_to(snapshot: Snapshot, destinations: Mapping[str, str]) -> list[Step]:
    """The dearest first, as they tend to be the largest."""
    known = snapshot.workload_by_id
    moving = {key: node for key, node in destinations.items() if known[key].node != node}
    followers = {key for rule in snapshot.rules for key in constraint_of(snapshot, rule).followers}
    steps = [
        Step({key: moving[key] for key in sorted(group, key=followers.__contains__)})
        for group in move_groups(snapshot, snapshot.rules, moving, singles=moving)
    ]
    return sorted(steps, key=lambda step: -sum(known[key].cost for key in step.targets))


class _WaveBuilder:
    def __init__(self, snapshot: Snapshot, steps: list[Step], *, detours: bool) -> None:
        self._snapshot, self._placement = snapshot, Placement(snapshot)
        self._pending = list(steps)
        self._detours_left = len(steps) if detours else 0
        self._parked: Counter[str] = Counter()

    def run(self, *, patient: bool) -> Schedule:
        """When `patient`, moves that free no wanted room go last: they use up the room to turn in."""
        waves = []
        while self._pending:
            wanted = {target for step in self._pending for target in step.targets.values()}
            freeing = [step for step in self._pending if self._leaves(step, wanted)]
            others = [step for step in self._pending if not self._leaves(step, wanted)]
            if patient:
                wave = self._begin(freeing) or self._step_aside(freeing) or self._begin(others)
            else:
                wave = self._begin(freeing + others)
            wave = wave or self._step_aside(self._pending)
            if not wave:
                break
            self._finish(wave)
            waves.append(wave)
        return Schedule(waves, self._pending)

    def _leaves(self, step: Step, nodes: set[str]) -> bool:
        return any(self._placement.node_of(key) in nodes for key in step.targets)

    def _begin(self, steps: list[Step]) -> list[Step]:
        begun = []
        for step in steps:
            if self._placement.group_refusal(step.targets) is None:
                for key, target in step.targets.items():
                    self._placement.begin(key, target)
                begun.append(step)
        return begun

    def _finish(self, wave: list[Step]) -> None:
        done = {id(step) for step in wave}
        self._pending = [step for step in self._pending if id(step) not in done]
        for step in wave:
            for key in step.targets:
                self._placement.finish(key)

    def _step_aside(self, steps: list[Step]) -> list[Step]:
        """The cheapest detour that lets another move begin or, failing that, clears part of its way."""
        if not self._detours_left or len(steps) > MOST_STUCK_MOVES:
            return []
        wanted = {target for step in steps for target in step.targets.values()}
        fallback = None
        for step in sorted(
            steps, key=lambda step: sum(self._snapshot.workload_by_id[key].cost for key in step.targets)
        ):
            first = next(iter(step.targets))
            detour = next(self._detours(step, wanted), None) if self._parked[first] < 2 else None
            if detour and self._unblocks(detour, [other for other in steps if other is not step]):
                fallback = detour
                break
            if detour and not self._parked[first] and self._leaves(step, wanted):
                fallback = fallback or detour
        if fallback is None:
            return []
        self._detours_left -= 1
        self._parked[next(iter(fallback.targets))] += 1
        return self._begin([fallback])

    def _detours(self, step: Step, wanted: set[str]) -> Iterator[Step]:
        if any(self._snapshot.workload_by_id[key].owner for key in step.targets):
            return  # a move replaces it, so it cannot make a second
        for node in sorted(self._snapshot.node_by_name, key=lambda name: name in wanted):
            targets = dict.fromkeys(step.targets, node)
            if node not in step.targets.values() and self._placement.group_refusal(targets) is None:
                yield Step(targets, detour=True)

    def _unblocks(self, detour: Step, others: list[Step]) -> bool:
        placement = self._placement
        origins = {key: placement.node_of(key) for key in detour.targets}
        placement.put(detour.targets)
        unblocked = any(placement.group_refusal(other.targets) is None for other in others)
        placement.put(origins)
        return unblocked
