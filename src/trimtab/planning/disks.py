"""Keeps a plan to one part of each whole, such as one disk of a guest, so that no two of them overlap."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from trimtab.model.goal import Goal, Hold
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload

FREE_ROUNDS = 3  # after these, every whole is left only one part to move
GO_ON = "a plan moves only one disk of each guest, so the next may do more"


def plan_one_part_each(snapshot: Snapshot, goal: Goal, plan_for: Callable[[Goal], Plan]) -> Plan:
    wholes: dict[str, list[Workload]] = defaultdict(list)
    for workload in snapshot.workloads:
        if workload.part_of is not None and workload.movable:
            wholes[workload.part_of].append(workload)
    holds: dict[str, Hold] = {}
    plan, rounds = plan_for(goal), 0
    while True:
        moved = plan.destinations
        crowded = [parts for parts in wholes.values() if sum(part.id in moved for part in parts) > 1]
        if not crowded:
            break
        rounds += 1
        for parts in crowded if rounds <= FREE_ROUNDS else wholes.values():
            chosen = max(parts, key=lambda part: (part.id not in holds, part.id in moved, part.cost))
            reason = f"it waits for a later plan, as only one part of {chosen.part_of} moves at a time"
            holds |= {part.id: Hold(workload=part.id, reason=reason) for part in parts if part is not chosen}
        plan = plan_for(replace(goal, holds=(*goal.holds, *holds.values())))
    if not holds:
        return plan
    # What was proven under these holds says nothing of the next plan, which is free of them.
    unresolved = (
        replace(entry, proven=False, reason=f"{entry.reason.partition('; ')[0]}; {GO_ON}")
        if entry.purpose == "balance"
        else replace(entry, proven=False)
        for entry in plan.unresolved
    )
    return replace(plan, goal=goal, floor=None, unresolved=tuple(unresolved))
