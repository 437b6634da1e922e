"""Which nodes the outcomes of moves speak against. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trimtab.control.report import Outcome

# How much one workload's failure says against the node that it was to arrive on.
UNEXPLAINED, TURNED_AWAY, UNEXPLAINED_HARM, CONCLUSIVE = 1, 2, 3, 6
SUSPICIOUS = 3


@dataclass(frozen=True, slots=True)
class Charge:
    """The failures on one node since it last took a workload."""

    node: str
    failures: tuple[Outcome, ...]
    weight: int

    @property
    def bars(self) -> bool:
        """Otherwise the node is only suspect, and a drain prefers others."""
        return self.weight >= CONCLUSIVE

    @property
    def did_harm(self) -> bool:
        return any(failure.did_harm for failure in self.failures)


def charges(outcomes: Sequence[Outcome]) -> Iterator[Charge]:
    """`outcomes` are in the order of their requests."""
    streaks: dict[str, dict[str, Outcome]] = defaultdict(dict)
    failed_on: dict[str, set[str]] = defaultdict(set)
    last: dict[str, Outcome] = {}
    for outcome in outcomes:
        subject, node = outcome.move.subject, outcome.destination
        if outcome.state == "arrived":
            streaks.pop(node, None)
            last[subject] = outcome
        elif outcome.state == "failed" and outcome.move.source != outcome.move.target:
            streaks[node][subject] = last[subject] = outcome
            failed_on[subject].add(node)
    for node, streak in streaks.items():
        weights = {
            failure: _weight(failure, len(failed_on[subject]) > 1, last[subject].state == "arrived")
            for subject, failure in streak.items()
        }
        if (weight := sum(weights.values())) >= SUSPICIOUS:
            yield Charge(node, tuple(failure for failure in weights if weights[failure]), weight)


def _weight(failure: Outcome, failed_elsewhere: bool, arrived_elsewhere: bool) -> int:
    if failure.blame == "node":
        return CONCLUSIVE if failure.did_harm else TURNED_AWAY
    if failure.blame == "workload" or (failed_elsewhere and not arrived_elsewhere):
        return 0
    if failure.disruption == "down" and failure.node == failure.destination:
        return UNEXPLAINED_HARM
    if failure.move.owner:  # it never reached the node, or landed well on another
        return 0
    return TURNED_AWAY if arrived_elsewhere else UNEXPLAINED
