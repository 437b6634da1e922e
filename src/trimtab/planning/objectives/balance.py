"""Balancing by load: the spread of each resource is to be within the tolerance."""

from trimtab.model.goal import Goal
from trimtab.model.plan import Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.request import PlanDraft, PlanRequest, Solver
from trimtab.planning.unmet_goals import imbalance


class Balance:
    """The objective of even loads. The search itself pursues it, for the resources of `goal.balance`."""

    heeds_threshold = True

    def problems(self, snapshot: Snapshot, goal: Goal) -> list[Unresolved]:
        found = (imbalance(snapshot, goal, resource) for resource in goal.balance)
        return [Unresolved(reason=cause) for cause in found if cause]

    def propose(self, snapshot: Snapshot, request: PlanRequest, solve: Solver) -> PlanDraft:
        return solve(snapshot, request)
