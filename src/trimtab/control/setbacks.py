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
        self._failures: Counter[str] = Counter()
        self._turned_away: dict[str, set[str]] = defaultdict(set)

    def note(self, outcome: Outcome) -> None:
        move = outcome.move
        if outcome.state == "arrived":
            self._turned_away.pop(move.target, None)
        if not outcome.went_wrong:
            return
        self._turned_away[move.target].add(move.workload)
        self._failures[move.workload] += 1
        reason = f"its move to {move.target} {outcome.trouble}"
        self.holds.append(Hold(workload=move.workload, node=move.target, reason=reason))
        if self._failures[move.workload] >= FAILURES_PER_WORKLOAD:
            self.holds.append(Hold(workload=move.workload, reason=f"on another try, {reason}"))

    def still_wanted(self, move: Move) -> bool:
        """A drain needs its moves whatever became of the others. The rest wait for the next plan."""
        return move.purpose == "drain" and not self._is_shunned(move.target)

    def with_failing_nodes_cordoned(self, snapshot: Snapshot) -> Snapshot:
        nodes = tuple(
            replace(node, state="cordoned", reason="the last moves to it all failed")
            if node.state == "online" and self._is_shunned(node.name)
            else node
            for node in snapshot.nodes
        )
        return replace(snapshot, nodes=nodes)

    def _is_shunned(self, node: str) -> bool:
        return len(self._turned_away.get(node, ())) >= FAILURES_PER_TARGET
