"""Lets a drain that a person asks for use the room above the drain's ceiling, if it has no other way."""

from trimtab.model.cause import Cause
from trimtab.model.kinds.drain import DrainSummary
from trimtab.model.load import loads
from trimtab.model.snapshot import Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal, asked_nodes


def use_last_room(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """Only if that completes the drain, and never against a ceiling or a fill that the user has set."""
    goal, draft = request.goal, solve(snapshot, request)
    if not (draft.undrained and goal.ceiling is None and goal.fill is None and asked_nodes(snapshot, goal)):
        return draft
    if not all(node.ceilings and node.ceilings.yields for node in snapshot.nodes):
        return draft
    fuller = solve(snapshot, request.with_goal(ceiling=100))
    if fuller.undrained:
        return draft
    after = loads(apply_goal(snapshot, fuller.goal).with_placement(fuller.destinations), "used", "memory")
    targets = {name: load for name in fuller.destinations.values() if (load := after.get(name))}
    if not targets:
        return fuller
    fullest = max(targets, key=targets.__getitem__)
    return fuller.with_notes(
        Cause(DrainSummary.LAST_ROOM_USED, node=fullest, load=round(targets[fullest], 1))
    )
