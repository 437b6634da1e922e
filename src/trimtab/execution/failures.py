"""Remembers what went wrong in a run, so that the next plan does without it."""

from bisect import insort
from collections import Counter

from trimtab.execution.brake import charges, is_optional, without_repeats
from trimtab.execution.report import Outcome
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.run import NotMoved
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.planning.stages.brake import with_closed

FAILURES_PER_WORKLOAD = 2


class RunFailures:
    """The moves that went wrong in one run, and what they rule out for its next plan."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._holds: list[Hold] = []
        self._failed_owners: dict[str, Cause] = {}
        self._failures: Counter[str] = Counter()
        self._begun: list[tuple[float, Outcome]] = []  # by the time of the request

    def note(self, outcome: Outcome, now: float) -> None:
        move = outcome.move
        insort(self._begun, (now - outcome.seconds, outcome), key=lambda pair: pair[0])
        if not outcome.went_wrong:
            return
        if move.owner or move.outlook:
            self._note_replacement(outcome)
            return
        self._failures[move.workload] += 1
        reason = outcome.trouble
        self._holds.append(Hold(workload=move.workload, node=move.target, reason=reason))
        if outcome.cost_downtime:
            return  # `narrowed` holds it
        if outcome.blame == "workload":
            self._holds.append(Hold(workload=move.workload, reason=reason))
        elif self._failures[move.workload] >= FAILURES_PER_WORKLOAD:
            tries = Cause(NotMoved.TRIED_ENOUGH, reason, count=self._failures[move.workload])
            self._holds.append(Hold(workload=move.workload, reason=tries))

    def holds_on(self, snapshot: Snapshot) -> list[Hold]:
        failed = self._failed_owners
        siblings = (
            Hold(workload=w.id, reason=failed[w.owner]) for w in snapshot.workloads if w.owner in failed
        )
        return [*self._holds, *siblings]

    def doubted(self) -> set[str]:
        return {charge.node for charge in charges(self._outcomes)}

    def still_wanted(self, move: Move, doubted: set[str]) -> bool:
        """A drain needs its moves whatever became of the others. The rest wait for the next plan."""
        if move.purpose != "drain" or is_optional(move, self._goal):
            return False
        return move.target not in doubted and move.owner not in self._failed_owners

    def narrowed(self, snapshot: Snapshot) -> Snapshot:
        """Not even a drain that was asked for goes back to what this very run has seen fail."""
        barred = {charge.node for charge in charges(self._outcomes) if charge.bars}
        return without_repeats(with_closed(snapshot, barred), self._outcomes, lambda workload: False)

    @property
    def _outcomes(self) -> list[Outcome]:
        return [outcome for _, outcome in self._begun]

    def _note_replacement(self, outcome: Outcome) -> None:
        """In a drain that a person asked for, the budgets decide whether its siblings follow."""
        move = outcome.move
        if outcome.state == "failed" and move.owner and not move.outlook:
            self._failed_owners[move.owner] = outcome.cause
        else:
            self._holds.append(Hold(workload=move.workload, reason=outcome.trouble))
