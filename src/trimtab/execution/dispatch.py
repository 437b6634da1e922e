"""Decides which waiting moves may start now. Pure: it judges one snapshot and requests nothing."""

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.config.settings import MoveSettings
from trimtab.execution.journal import Batch
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.run import MoveDetail, Stale
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.placement import Placement, Refusal
from trimtab.planning.rules.capacity import demand
from trimtab.planning.rules.drain_terms import terms_of
from trimtab.planning.rules.mobility import why_fixed


@dataclass(eq=False, slots=True)
class MoveGroup:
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


def steps_of(waves: Sequence[Sequence[Move]]) -> list[MoveGroup]:
    return [
        MoveGroup(index, len(moves), moves, Batch(uuid.uuid4().hex, len(moves)) if len(moves) > 1 else None)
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

    def admit(self, step: MoveGroup) -> bool:
        """A group begins only when each member could go next, so that it is not split for long."""
        return (any if step.begun else all)(map(self._fits, step.waiting))

    def fill(self, step: MoveGroup) -> list[Move]:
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


@dataclass(frozen=True, slots=True)
class Dispatch:
    """What to do about one waiting move."""

    kind: Literal["start", "made", "stale"]
    step: MoveGroup
    move: Move
    reason: Reason = ""


def next_in_line(steps: Sequence[MoveGroup], slots: Slots) -> set[str]:
    """The workloads worth reading afresh: those of the steps that would start if nothing stood in the way."""
    wanted: set[str] = set()
    for step in _with_a_slot(steps, slots):
        slots.fill(step)
        wanted |= step.workloads
    return wanted


def as_booked(snapshot: Snapshot, planned: Collection[str]) -> Snapshot:
    """A workload of the plan whose use is not known yet counts as the plan counted it: at its assigned size.

    Otherwise its arrival would close its target to the rest of the plan.
    """

    def booked(workload: Workload) -> Workload:
        if workload.id not in planned or None not in workload.used.values():
            return workload
        return replace(workload, used={name: demand(workload, "used", name) for name in workload.used})

    return (
        replace(snapshot, workloads=tuple(map(booked, snapshot.workloads)))
        if snapshot.unmeasured
        else snapshot
    )


def as_launched(snapshot: Snapshot, launched: Mapping[str, Workload]) -> Snapshot:
    """A workload that is shut down on its way shows no use until some time after it has arrived."""
    workloads = (
        replace(each, used=then.used, assigned=then.assigned, growth=then.growth, running=True)
        if (each.moving_to or not each.running) and (then := launched.get(each.id))
        else each
        for each in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads)) if launched else snapshot


def choose(snapshot: Snapshot, steps: Sequence[MoveGroup], slots: Slots) -> list[Dispatch]:
    """`snapshot` is scoped to the goal and shows the moves in flight."""
    placement = placement_for(snapshot, [move for step in steps for move in step.waiting])
    for step in steps:
        if step.begun:
            _reserve(placement, step.waiting)
    choices: list[Dispatch] = []
    started: set[MoveGroup] = set()
    for step in _with_a_slot(steps, slots):
        earlier = [other for other in steps if other.wave < step.wave and other not in started]
        if barred := _barred_from_leaving(snapshot, step):
            return [barred]
        if free := [move for move in step.waiting if not move.target or has_left(snapshot, move)]:
            choices += [Dispatch("start", step, move) for move in slots.fill(replace(step, waiting=free))]
            continue
        if made := [move for move in step.waiting if is_made(snapshot, move)]:
            # That changes what is waiting, so what follows is left to the next snapshot.
            return [*choices, *(Dispatch("made", step, move) for move in made)]
        if unannounced := _with_new_downtime(snapshot, step):
            return [Dispatch("stale", step, unannounced, Cause(Stale.WOULD_RESTART))]
        if found := objection(placement, step.waiting):
            if not _may_pass(placement, step, found[1], earlier, slots.taken):
                return [Dispatch("stale", step, found[0], found[1].reason)]
        elif step.begun or _leaves_room(placement, step, earlier):
            _reserve(placement, step.waiting)
            started.add(step)
            choices += [Dispatch("start", step, move) for move in slots.fill(step)]
    return choices


def _barred_from_leaving(snapshot: Snapshot, step: MoveGroup) -> Dispatch | None:
    reasons = ((move, why_not_evict(snapshot, move)) for move in step.waiting if move.outlook)
    return next((Dispatch("stale", step, move, why) for move, why in reasons if why), None)


def _with_new_downtime(snapshot: Snapshot, step: MoveGroup) -> Move | None:
    """Nobody has agreed to it, and no slot was kept for it. In a drain that was asked for, budgets decide."""
    known = snapshot.workload_by_id
    waiting = (
        move for move in step.waiting if not (move.downtime or move.outlook) and move.workload in known
    )
    return next((move for move in waiting if known[move.workload].downtime), None)


def has_left(snapshot: Snapshot, move: Move) -> bool:
    """Whether a workload that a drain was to evict has gone by itself, which then only needs following."""
    workload = snapshot.workload_by_id.get(move.workload)
    return bool(move.outlook) and (workload is None or workload.node != move.source)


def why_not_evict(snapshot: Snapshot, move: Move) -> Reason | None:
    """Wherever it is to go."""
    if has_left(snapshot, move):
        return None
    workload = snapshot.workload_by_id[move.workload]
    if (terms := terms_of(workload)).outlook == "finishes" != move.outlook:
        return terms.reason or workload.reason
    return why_fixed(workload, snapshot.node_by_name[move.source])


def behind_others(waiting: Sequence[Move], running: Sequence[Move], blocked: Collection[Move]) -> set[Move]:
    """The moves without a target that must not go yet.

    A replica that can move goes before a sibling that cannot, and one that may land anywhere takes no room
    that the plan has given to another.
    """
    placed = [move for move in waiting if move.target]
    owners = {move.owner for move in placed if move.owner}
    needs_room = any(move not in blocked for move in placed) or any(one.purpose != "drain" for one in running)
    return {
        move
        for move in waiting
        if not move.target and (move.owner in owners or (needs_room and move.outlook == "unplaced"))
    }


def placement_for(snapshot: Snapshot, moves: Sequence[Move]) -> Placement:
    """The planner gives each move a reason, so one without was written by a person."""
    making_room = {move.workload for move in moves if move.purpose == "make-room"}
    return Placement(snapshot, making_room, {move.workload for move in moves if not move.reason})


def is_made(snapshot: Snapshot, move: Move) -> bool:
    workload = snapshot.workload_by_id.get(move.workload)
    return workload is not None and workload.node == move.target and workload.moving_to is None


def objection(placement: Placement, moves: Sequence[Move]) -> tuple[Move, Refusal] | None:
    """Which of these moves keeps them from beginning as one, and why.

    One that the platform has begun by itself is beyond judging: it will only be followed.
    """
    known = placement.snapshot.workload_by_id
    ours = [
        move for move in moves if move.workload not in known or known[move.workload].moving_to != move.target
    ]
    reserved = [move for move in ours if move.workload in known and _is_reserved(placement, move)]
    for move in reserved:
        placement.abort(move.workload)
    try:
        return _first_refusal(placement, ours)
    finally:
        _reserve(placement, reserved)


def _first_refusal(placement: Placement, moves: Sequence[Move]) -> tuple[Move, Refusal] | None:
    for move in moves:
        known = move.workload in placement.snapshot.workload_by_id
        if known and (node := placement.node_of(move.workload)) != move.source:
            return move, Refusal("state", Cause(MoveDetail.NOW_ON, node=node))
        if refusal := placement.refusal(move.workload, move.target):
            return move, refusal
    refusal = placement.group_refusal({move.workload: move.target for move in moves})
    return (moves[0], refusal) if refusal else None


def _is_reserved(placement: Placement, move: Move) -> bool:
    idle = placement.snapshot.workload_by_id[move.workload].moving_to is None
    return idle and placement.bound_for(move.workload) == move.target != placement.node_of(move.workload)


def _reserve(placement: Placement, moves: Iterable[Move]) -> None:
    snapshot = placement.snapshot
    for move in moves:
        workload = snapshot.workload_by_id.get(move.workload)
        if workload and workload.moving_to is None and move.target in snapshot.node_by_name:
            placement.begin(move.workload, move.target)


def _with_a_slot(steps: Sequence[MoveGroup], slots: Slots) -> Iterator[MoveGroup]:
    """Half-moved groups first, then the plan's order. A workload's moves never overtake each other."""
    busy = {move.workload for move in slots.taken}
    for step in sorted(steps, key=lambda step: not step.begun):
        if busy.isdisjoint(step.workloads) and slots.admit(step):
            yield step
        if step.begun:
            slots.keep_for(step.waiting)
        busy |= step.workloads


def _may_pass(
    placement: Placement,
    step: MoveGroup,
    refusal: Refusal,
    earlier: Sequence[MoveGroup],
    running: Sequence[Move],
) -> bool:
    """Whether other moves of ours may yet lift the refusal."""
    partners = _partners(placement, step)
    if step.begun and any(move.workload in partners for move in running):
        return True  # the platform may have locked it to take it along
    if refusal.kind not in ("limit", "ceiling", "rule", "passive"):
        return False
    targets = {move.target for move in step.waiting}
    near = any(move.workload in partners or targets & {move.source, move.target} for move in running)
    return near or (bool(earlier) and not step.begun)


def _leaves_room(placement: Placement, step: MoveGroup, earlier: Sequence[MoveGroup]) -> bool:
    """A step overtakes those that want the same node, or share a rule, only if all could begin at once."""
    partners, targets = _partners(placement, step), {move.target for move in step.waiting}
    rivals = [
        move
        for other in earlier
        if not other.begun  # its room is reserved already
        and any(move.target in targets or move.workload in partners for move in other.waiting)
        for move in other.waiting
    ]
    if not rivals:
        return True
    moves = [*step.waiting, *rivals]
    return len({move.workload for move in moves}) == len(moves) and objection(placement, moves) is None


def _partners(placement: Placement, step: MoveGroup) -> set[str]:
    rules = (rule for workload in step.workloads for rule in placement.rules_of(workload))
    return {member for rule in rules for member in rule.members}
