"""The cluster after some moves, with its headroom and what is left of the budget."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isinf

from trimtab.model.goal import Goal
from trimtab.model.snapshot import Snapshot
from trimtab.planning.budget import cut_to_budget, fits
from trimtab.planning.failover.outage import Failure
from trimtab.planning.failover.survey import Survey, survey
from trimtab.planning.ordering import Schedule
from trimtab.planning.reachable import Solved
from trimtab.planning.search.duties import undone
from trimtab.planning.search.effort import Effort
from trimtab.planning.search.problem import Problem, build_problem
from trimtab.planning.solving import solve

SEARCH_SHARE = 0.6  # of the time left: what a search finds must still be checked, and perhaps replaced


@dataclass(frozen=True)
class Stage:
    snapshot: Snapshot  # scoped to the goal: moves are planned in this
    real: Snapshot  # without the goal's holds and relaxations, which mean nothing to a restart
    goal: Goal
    failures: list[Failure]
    effort: Effort
    reached_by: Solved = field(default_factory=lambda: Solved(Schedule()))

    @cached_property
    def headroom(self) -> Survey:
        return survey(self.real, self.failures, self.effort)

    @property
    def moves(self) -> dict[str, str]:
        """Those that led here from the stage before."""
        return self.reached_by.schedule.destinations

    def search(self, snapshot: Snapshot, goal: Goal) -> Solved:
        spare = self.effort.seconds(1 - SEARCH_SHARE)
        effort = Effort(goal.seed, None if isinf(spare) else lambda: self.effort.seconds() - spare)
        solved = solve(snapshot, goal, effort)
        self.effort.hurried |= effort.hurried
        # What is complete for a part of the goal, or within reservations, may not be so for the whole.
        return solved if snapshot is self.snapshot and goal == self.goal else replace(solved, complete=False)

    def after(self, solved: Solved) -> "Stage":
        """The moves are cut to the budget first, as a part of them can lose what the whole keeps."""
        goal, schedule = self.goal, solved.schedule
        if not fits(self.snapshot, goal, schedule.steps):
            schedule = cut_to_budget(self.snapshot, goal, schedule.destinations)
            solved = replace(solved, schedule=schedule, over_budget=True, complete=False)
        if not schedule.waves:
            return replace(self, reached_by=solved)
        if goal.max_moves is not None:
            goal = replace(goal, max_moves=goal.max_moves - sum(len(step.targets) for step in schedule.steps))
        if goal.max_cost is not None:
            goal = replace(goal, max_cost=max(goal.max_cost - schedule.cost(self.snapshot), 0))
        snapshot = self.snapshot.with_placement(schedule.destinations)
        real = snapshot if self.real is self.snapshot else self.real.with_placement(schedule.destinations)
        return replace(self, snapshot=snapshot, real=real, goal=goal, reached_by=solved)

    def lost_in(self, later: "Stage") -> list[Failure]:
        if not later.moves:
            return []
        return [failure for failure in later.headroom.lacks if self._may_have_headroom(failure)]

    def undone_in(self, later: "Stage") -> int:
        """The price of the duties that it leaves."""
        return round(undone(self._problem, self._problem.placed(later.moves)))

    @cached_property
    def undone(self) -> int:
        return round(undone(self._problem, self._problem.home))

    def _may_have_headroom(self, failure: Failure) -> bool:
        """Past the deadline, a search that found no way may just have been stopped."""
        lack = self.headroom.lacks.get(failure)
        return lack is None or not (lack.proven or self.effort.seconds())

    @cached_property
    def _problem(self) -> Problem:
        return build_problem(self.snapshot, self.goal, split_loose_groups=True)
