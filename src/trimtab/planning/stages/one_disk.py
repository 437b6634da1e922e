"""Keeps a plan to one part of each whole, such as one disk of a guest, so that no two of them overlap."""

from collections import defaultdict
from dataclasses import replace

from trimtab.model.cause import Cause, parts_of
from trimtab.model.goal import Hold
from trimtab.model.kinds.planning import Held, Left
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.request import PlanDraft, PlanRequest, Solver

FREE_ROUNDS = 3  # after these, every whole is left only one part to move


def one_disk_per_guest(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    wholes: dict[str, list[Workload]] = defaultdict(list)
    for workload in snapshot.workloads:
        if workload.part_of is not None and workload.movable:
            wholes[workload.part_of].append(workload)
    holds: dict[str, Hold] = {}
    plan, rounds = solve(snapshot, request), 0
    while True:
        moved = plan.destinations
        crowded = [parts for parts in wholes.values() if sum(part.id in moved for part in parts) > 1]
        if not crowded:
            break
        rounds += 1
        for parts in crowded if rounds <= FREE_ROUNDS else wholes.values():
            chosen = max(parts, key=lambda part: (part.id not in holds, part.id in moved, part.cost))
            reason = Cause(Held.WAITS_FOR_SIBLING, whole=chosen.part_of)
            holds |= {part.id: Hold(workload=part.id, reason=reason) for part in parts if part is not chosen}
        plan = solve(snapshot, request.with_holds(holds.values()))
    if not holds:
        return plan
    unresolved = (
        replace(entry, proven=False, reason=Cause.all(parts_of(entry.reason)[0], Cause(Left.ONE_DISK_EACH)))
        if entry.purpose == "balance"
        else entry
        for entry in plan.unresolved
    )
    return replace(plan, goal=request.goal, floor=None, unresolved=tuple(unresolved))
