"""Lets a drain that a person asks for use the room above the drain's ceiling, if it has no other way."""

from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.drain import DrainSummary
from trimtab.model.load import loads
from trimtab.model.snapshot import Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal, asked_nodes


def use_last_room(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """Only if all that may leave then do, and never against a ceiling or a fill that the user has set."""
    goal, draft = request.goal, solve(snapshot, request)
    if not (draft.blockers and goal.ceiling is None and goal.fill is None and asked_nodes(snapshot, goal)):
        return draft
    if not all(node.ceilings and node.ceilings.yields for node in snapshot.nodes):
        return draft
    scoped = apply_goal(snapshot, goal)
    movable = {one.id for one in scoped.workloads if one.movable}
    if movable.isdisjoint(one.workload for one in draft.blockers):
        return draft
    fuller = solve(snapshot, request.with_goal(ceiling=100))
    if not movable.isdisjoint(one.workload for one in fuller.blockers):
        return draft
    after = loads(scoped.with_placement(fuller.destinations), "used", "memory")
    targets = {name: load for name in fuller.destinations.values() if (load := after.get(name))}
    if not targets:
        return fuller
    fullest = max(targets, key=targets.__getitem__)
    # A warning, unlike a verdict, also reaches a roll's report and whoever applies a saved plan.
    warning = Cause(DrainSummary.LAST_ROOM_USED, node=fullest, load=round(targets[fullest], 1))
    return replace(fuller, warnings=(*fuller.warnings, warning))
