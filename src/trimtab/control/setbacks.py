"""Remembers what went wrong in a run, so that the next plan does without it."""

from collections import Counter, defaultdict
from dataclasses import replace

from trimtab.control.report import Outcome
from trimtab.model.goal import Hold
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot

FAILURES_PER_WORKLOAD = 2
FAILURES_PER_TARGET = 3  # in a row, of different workloads


class Setbacks:
    def __init__(self) -> None:
        self.holds: list[Hold] = []
        self._failed_owners: dict[str, str] = {}
        self._failures: Counter[str] = Counter()
        self._turned_away: dict[str, set[str]] = defaultdict(set)

    def note(self, outcome: Outcome) -> None:
        move = outcome.move
        if outcome.state == "arrived":
            self._turned_away.pop(move.target, None)
        if not outcome.went_wrong:
            return
        if move.owner:  # no fault of the target's
            self._note_replacement(outcome)
            return
        self._turned_away[move.target].add(move.workload)
        self._failures[move.workload] += 1
        reason = f"its move to {move.target} {outcome.trouble}"
        self.holds.append(Hold(workload=move.workload, node=move.target, reason=reason))
        if self._failures[move.workload] >= FAILURES_PER_WORKLOAD:
            self.holds.append(Hold(workload=move.workload, reason=f"on another try, {reason}"))

    def holds_on(self, snapshot: Snapshot) -> list[Hold]:
        failed = self._failed_owners
        siblings = (
            Hold(workload=w.id, reason=failed[w.owner]) for w in snapshot.workloads if w.owner in failed
        )
        return [*self.holds, *siblings]

    def still_wanted(self, move: Move) -> bool:
        """A drain needs its moves whatever became of the others. The rest wait for the next plan."""
        return move.purpose == "drain" and not (
            self._is_shunned(move.target) or move.owner in self._failed_owners
        )

    def with_failing_nodes_cordoned(self, snapshot: Snapshot) -> Snapshot:
        nodes = tuple(
            replace(node, state="cordoned", reason="the last moves to it all failed")
            if node.state == "online" and self._is_shunned(node.name)
            else node
            for node in snapshot.nodes
        )
        return replace(snapshot, nodes=nodes)

    def _note_replacement(self, outcome: Outcome) -> None:
        move = outcome.move
        if outcome.state == "failed" and move.owner:
            self._failed_owners[move.owner] = f"the move of {move.workload} {outcome.trouble}"
        else:
            self.holds.append(Hold(workload=move.workload, reason=f"its move {outcome.trouble}"))

    def _is_shunned(self, node: str) -> bool:
        return len(self._turned_away.get(node, ())) >= FAILURES_PER_TARGET
