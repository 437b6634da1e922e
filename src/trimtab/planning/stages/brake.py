"""Keeps a plan to what failed moves still allow. `execution/brake.py` works that out from the journal."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Held, NodeIs
from trimtab.model.snapshot import Snapshot
from trimtab.planning.problems import open_problems
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal, find_node, hold_where, nodes_to_leave


def heed_brake(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """A drain keeps away from the nodes in doubt, unless it cannot be finished without them."""
    if not (brake := snapshot.brake):
        return solve(snapshot, request)
    goal = replace(request.goal, fate="switched-off") if request.goal.consolidate else request.goal
    leaving = set() if goal.only_saves else nodes_to_leave(snapshot, goal)
    must_drain = not goal.only_saves and (
        bool(goal.drain) or any(one.node in leaving for one in snapshot.workloads)
    )
    if request.retry_held and must_drain:
        snapshot = _without_holds(
            snapshot, brake.held, {find_node(snapshot, name).name for name in goal.drain}
        )

    def attempt(closed: Collection[str], why_only_drains: Cause | None) -> PlanDraft:
        narrowed = with_closed(snapshot, closed)
        if why_only_drains and not (must_drain and goal.only_drains):
            narrowed = hold_where(narrowed, lambda one: None if one.node in leaving else why_only_drains)
        return solve(narrowed, request)

    paused = Cause(Held.OPTIONAL_MOVES_STOPPED) if brake.paused else None
    avoided = {*brake.barred, *(brake.suspect if must_drain else ())}
    draft = attempt(avoided, paused)
    for closed in (set(brake.barred), set() if goal.drain else set(brake.harmful)):
        if must_drain and (draft.undrained or draft.causes) and closed != avoided:
            avoided, other = closed, attempt(closed, Cause(Held.NODES_IN_DOUBT))
            draft = min(draft, other, key=lambda each: (len(each.undrained), len(each.causes or ())))
    if paused and not goal.only_drains:  # what the search would advise does not lift that
        after = apply_goal(snapshot, goal).with_placement(draft.destinations)
        waiting = (one for one in open_problems(after, goal) if one.purpose != "drain")
        others = (replace(one, reason=Cause.all(one.reason, paused)) for one in waiting)
        draft = replace(draft, unresolved=(*draft.undrained, *others))
    return draft


def with_closed(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    nodes = tuple(
        replace(node, state="cordoned", reason=Cause(NodeIs.ARRIVALS_FAILED))
        if node.name in names and node.state == "online"
        else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=nodes) if names else snapshot


def _without_holds(snapshot: Snapshot, keys: Collection[str], nodes: Collection[str]) -> Snapshot:
    workloads = (
        replace(one, movable=True, reason="") if one.id in keys and one.node in nodes else one
        for one in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))
