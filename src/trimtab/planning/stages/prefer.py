"""A roll's preference for the nodes that it has finished."""

from trimtab.model.snapshot import Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver


def prefer_if_harmless(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """The preference yields to the drain itself, and to failover headroom."""
    draft = solve(snapshot, request)
    if request.goal.prefer and any(_harm(draft)):
        return min(draft, solve(snapshot, request.with_goal(prefer=())), key=_harm)
    return draft


def _harm(draft: PlanDraft) -> tuple[int, int]:
    return len(draft.undrained), sum(entry.purpose == "failover" for entry in draft.unresolved)
