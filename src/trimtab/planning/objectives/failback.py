"""Brings workloads back after a drain: only those asked for, and only as far as that is safe."""

from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Left
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.explain.summary import why_cut_short
from trimtab.planning.placement import Placement
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.scope import apply_goal


class Failback:
    """The objective of returning the workloads of `goal.bring_back` to their nodes."""

    heeds_threshold = False

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        """Those that are still away."""
        placement, found = Placement(snapshot), []
        for key, node in goal.bring_back.items():
            if key in snapshot.workload_by_id and placement.node_of(key) != node:
                refusal = placement.group_refusal({key: node})
                why = refusal.reason if refusal else why_cut_short(goal, "budget")
                reason = Cause(Left.CANNOT_RETURN, why, node=node)
                found.append(Unresolved(workload=key, node=node, reason=reason, purpose="return"))
        return found

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        wanted = {
            key: node for key, node in request.goal.bring_back.items() if key in snapshot.workload_by_id
        }
        draft = solve(snapshot, replace(request, destinations=wanted))
        away = self.problems(apply_goal(snapshot, draft.goal).with_placement(draft.destinations), draft.goal)
        headroom = (entry for entry in draft.unresolved if entry.purpose == "failover")
        return replace(
            draft, unresolved=(*away, *headroom), judged=() if draft.goal.pressure else draft.judged
        )
