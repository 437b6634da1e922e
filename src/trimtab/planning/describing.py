"""Writes a schedule out as moves that a person can read, the most urgent of each wave first."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from trimtab.model.goal import Goal
from trimtab.model.plan import Move, Purpose
from trimtab.model.snapshot import DISK, Snapshot, Workload
from trimtab.planning.ordering import Schedule, Step
from trimtab.planning.reasons import Reasons


def move_of(snapshot: Snapshot, workload: Workload, target: str) -> Move:
    return Move(
        workload=workload.id,
        name=workload.name,
        owner=workload.owner or None,
        source=workload.node,
        target=target,
        cost=workload.cost,
        downtime=workload.downtime,
        copied_bytes=workload.copied_bytes or None,
        platform=snapshot.platform,
        action="move-disk" if workload.kind == DISK else "migrate",
    )


def described(
    snapshot: Snapshot, goal: Goal, schedule: Schedule, for_headroom: Mapping[str, str]
) -> tuple[tuple[Move, ...], ...]:
    if not schedule.waves:
        return ()
    reasons = Reasons(snapshot, goal, schedule.destinations)
    sources: dict[str, str] = {}

    def moves_of(step: Step) -> list[Move]:
        moves = []
        for key, target in step.targets.items():
            workload = snapshot.workload_by_id[key]
            purpose, reason = reasons.of(key)
            if key in for_headroom and purpose in ("balance", "make-room"):
                purpose, reason = "failover", for_headroom[key]
            if step.for_drain and purpose not in ("drain", "make-room"):
                purpose, reason = "make-room", f"it makes room on {workload.node} for the drain"
            if step.detour:
                reason = f"it waits on {target} until its way is clear; {reason}"
            move = replace(
                move_of(snapshot, workload, target),
                source=sources.get(key, workload.node),
                reason=reason,
                purpose=purpose,
                group=min(step.targets) if len(step.targets) > 1 else None,
            )
            moves.append(move)
            sources[key] = target
        return moves

    def urgency(moves: list[Move]) -> int:
        return min(get_args(Purpose).index(move.purpose) for move in moves)

    waves = (sorted(map(moves_of, wave), key=urgency) for wave in schedule.waves)
    return tuple(tuple(move for moves in wave for move in moves) for wave in waves)
