"""Decides which waiting moves may start now. Pure: it judges one snapshot and requests nothing."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.control.steps import Slots, Step
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.placement import Placement, Refusal
from trimtab.planning.rules import demand


@dataclass(frozen=True, slots=True)
class Choice:
    kind: Literal["start", "made", "stale"]
    step: Step
    move: Move
    reason: str = ""


def next_in_line(steps: Sequence[Step], slots: Slots) -> set[str]:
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
        replace(each, used=then.used, assigned=then.assigned, running=True)
        if (each.moving_to or not each.running) and (then := launched.get(each.id))
        else each
        for each in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads)) if launched else snapshot


def choose(snapshot: Snapshot, steps: Sequence[Step], slots: Slots) -> list[Choice]:
    """`snapshot` is scoped to the goal and shows the moves in flight."""
    placement = Placement(snapshot, making_room(move for step in steps for move in step.waiting))
    for step in steps:
        if step.begun:
            _reserve(placement, step.waiting)
    choices: list[Choice] = []
    started: set[Step] = set()
    for step in _with_a_slot(steps, slots):
        earlier = [other for other in steps if other.wave < step.wave and other not in started]
        if made := [move for move in step.waiting if is_made(snapshot, move)]:
            # That changes what is waiting, so what follows is left to the next look.
            return [*choices, *(Choice("made", step, move) for move in made)]
        if unannounced := _with_new_downtime(snapshot, step):
            return [Choice("stale", step, unannounced, "a move would now restart it")]
        if found := objection(placement, step.waiting):
            if not _may_pass(placement, step, found[1], earlier, slots.taken):
                return [Choice("stale", step, found[0], found[1].reason)]
        elif step.begun or _leaves_room(placement, step, earlier):
            _reserve(placement, step.waiting)
            started.add(step)
            choices += [Choice("start", step, move) for move in slots.fill(step)]
    return choices


def _with_new_downtime(snapshot: Snapshot, step: Step) -> Move | None:
    """Nobody has agreed to it, and no slot was kept for it."""
    known = snapshot.workload_by_id
    waiting = (move for move in step.waiting if not move.downtime and move.workload in known)
    return next((move for move in waiting if known[move.workload].downtime), None)


def making_room(moves: Iterable[Move]) -> set[str]:
    return {move.workload for move in moves if move.purpose == "make-room"}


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
            return move, Refusal("state", f"it is on {node} now")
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


def _with_a_slot(steps: Sequence[Step], slots: Slots) -> Iterator[Step]:
    """Half-moved groups first, then the plan's order. A workload's moves never overtake each other."""
    busy = {move.workload for move in slots.taken}
    for step in sorted(steps, key=lambda step: not step.begun):
        if busy.isdisjoint(step.workloads) and slots.admit(step):
            yield step
        if step.begun:
            slots.keep_for(step.waiting)
        busy |= step.workloads


def _may_pass(
    placement: Placement, step: Step, refusal: Refusal, earlier: Sequence[Step], flying: Sequence[Move]
) -> bool:
    """Whether other moves of ours may yet lift the refusal."""
    partners = _partners(placement, step)
    if step.begun and any(move.workload in partners for move in flying):
        return True  # the platform may have locked it to take it along
    if refusal.kind not in ("limit", "ceiling", "rule"):
        return False
    targets = {move.target for move in step.waiting}
    near = any(move.workload in partners or targets & {move.source, move.target} for move in flying)
    return near or (bool(earlier) and not step.begun)


def _leaves_room(placement: Placement, step: Step, earlier: Sequence[Step]) -> bool:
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


def _partners(placement: Placement, step: Step) -> set[str]:
    rules = (rule for workload in step.workloads for rule in placement.rules_of(workload))
    return {member for rule in rules for member in rule.members}
