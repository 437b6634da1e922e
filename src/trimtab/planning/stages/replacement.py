"""What a plan must heed where a move replaces a workload, as an eviction does."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from trimtab.model.goal import Goal, Hold
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Exclusion, Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import asked_nodes, nodes_to_leave

MOST_VETTINGS = 4  # after that, what would still go astray is refused when its turn comes


def hold_cooldowns(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """An owner whose last move failed is left alone for a while, except by a drain."""
    if snapshot.replacement and (cooldowns := snapshot.replacement.cooldowns):
        request = request.with_holds(_holds(snapshot, cooldowns, nodes_to_leave(snapshot, request.goal)))
    return solve(snapshot, request)


def hold_unsteerable(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """Plans again without the workloads whose successors would not land as planned."""
    draft = solve(snapshot, request)
    if not snapshot.replacement:
        return draft
    vet = request.vet or partial(_as_recorded, snapshot, snapshot.replacement.unsteerable)
    leaving = nodes_to_leave(snapshot, request.goal)
    asked = asked_nodes(snapshot, request.goal)  # their workloads go, steered or not
    for _ in range(MOST_VETTINGS):
        if not (holds := vet([move for move in draft.moves if move.source not in asked], leaving)):
            break
        draft = solve(snapshot, request := request.with_holds(holds))
    return draft


def default_budget(snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
    """It leaves a drain all that it needs. Only the user's own budget lifts it; any other may lower it."""
    if not snapshot.replacement or request.own_budget:
        return solve(snapshot, request)
    usual, asked = snapshot.replacement.most_moves, request.goal.max_moves
    leaving = nodes_to_leave(snapshot, request.goal)

    def budget(drained: int) -> int:
        return usual + drained if asked is None else min(usual + drained, asked)

    draft = solve(
        snapshot, request.with_goal(max_moves=budget(sum(one.node in leaving for one in snapshot.workloads)))
    )
    # What was set aside for workloads that cannot leave after all is not for others to spend.
    most = budget(sum(move.source in leaving for move in draft.moves))
    if len(draft.moves) > most:
        return solve(snapshot, request.with_goal(max_moves=most))
    return replace(draft, goal=replace(draft.goal, max_moves=most))


def with_vetting_recorded(snapshot: Snapshot, plan: Plan) -> Snapshot:
    """To be saved: with the holds that the live platform has put on this plan, in either layer."""
    if snapshot.inner and plan.inner:
        snapshot = replace(snapshot, inner=with_vetting_recorded(snapshot.inner, plan.inner))
    if not snapshot.replacement:
        return snapshot
    known = set(snapshot.replacement.cooldowns)
    held = (Exclusion(workload=hold.workload, reason=hold.reason) for hold in plan.goal.holds)
    unsteerable = tuple(one for one in held if one not in known)
    return replace(snapshot, replacement=replace(snapshot.replacement, unsteerable=unsteerable))


def _as_recorded(
    snapshot: Snapshot, recorded: Sequence[Exclusion], moves: Sequence[Move], leaving: Collection[str]
) -> list[Hold]:
    """The record says nothing of a drain that is asked for only now."""
    holds = _holds(snapshot, recorded, set(leaving) - nodes_to_leave(snapshot, Goal()))
    return holds if {hold.workload for hold in holds} & {move.workload for move in moves} else []


def _holds(snapshot: Snapshot, exclusions: Iterable[Exclusion], leaving: Collection[str]) -> list[Hold]:
    staying = {one.id for one in snapshot.workloads if one.node not in leaving}
    return [Hold(workload=one.workload, reason=one.reason) for one in exclusions if one.workload in staying]
