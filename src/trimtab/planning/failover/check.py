"""`trimtab check`: which failures a cluster could absorb as it stands."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.failover.headroom import Lack, failures_of, node_bound, smallest, survey
from trimtab.planning.packing.problem import Failure
from trimtab.planning.problems import assumed_restarts
from trimtab.planning.quorum import Votes, votes_of

Answer = Literal["yes", "by hand", "not sure", "no", "down"]


def known_votes(snapshot: Snapshot) -> list[Votes]:
    """As for a drain, votes that are only assumed decide nothing."""
    return [votes for votes in votes_of(snapshot) if not votes.is_assumed]


def not_restarted(workloads: Iterable[Workload]) -> list[Workload]:
    return [each for each in workloads if each.running and each.restarts is False]


def restarts_by_hand(workloads: Iterable[Workload]) -> Iterator[str]:
    """A warning, if nothing would restart some of these."""
    if labels := [each.label for each in not_restarted(workloads)]:
        yield f"nothing would restart {listed(labels)} after a failure: HA restarts only its started guests"


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    answers: dict[str, Answer]  # by node, if it fails alone
    lacks: Mapping[Failure, Lack]
    not_restarted: Mapping[str, Sequence[Workload]]  # by node
    at_once: int
    all_sets_tried: bool
    warnings: list[str]

    @property
    def absorbed(self) -> dict[str, bool]:
        """Headroom is room and quorum, whoever then starts the workloads."""
        return {name: (name,) not in self.lacks for name in self.answers}

    def as_json(self) -> dict[str, object]:
        return {
            "failover": self.absorbed,
            "answers": self.answers,
            "not_restarted": {name: [one.id for one in each] for name, each in self.not_restarted.items()},
            "at_once": self.at_once,
            "reasons": [
                {"nodes": key, "reason": one.reason, "proven": one.proven} for key, one in self.lacks.items()
            ],
            "warnings": self.warnings,
        }


def check_failover(snapshot: Snapshot, at_once: int) -> Findings:
    failures, down = failures_of(snapshot, at_once), _down(snapshot)
    lacks = {**node_bound(snapshot), **survey(snapshot, failures.tried).lacks}
    for failure, lack in _lost_quorums(snapshot, failures.tried, at_once):
        lacks[failure] = _joined(lack, lacks.get(failure))
    for name in down:
        lacks[name,] = _joined(Lack("it is down already", (), True, True), lacks.get((name,)))
    by_hand = defaultdict(list)
    for workload in not_restarted(snapshot.once_arrived().workloads):
        by_hand[workload.node].append(workload)

    def answer(name: str) -> Answer:
        if lack := lacks.get((name,)):
            return "down" if name in down else "no" if lack.proven else "not sure"
        return "by hand" if name in by_hand else "yes"

    return Findings(
        answers={name: answer(name) for name in snapshot.node_by_name},
        lacks=smallest(lacks),
        not_restarted=dict(by_hand),
        at_once=at_once,
        all_sets_tried=failures.selection is None,
        warnings=[*filter(None, [failures.selection]), *_assumptions(snapshot)],
    )


def _down(snapshot: Snapshot) -> list[str]:
    """The state does not tell: a node that is only left alone is `offline` too."""
    silent = {name for votes in known_votes(snapshot) for name in votes.quorum.down}
    return [
        node.name
        for node in snapshot.nodes
        if node.name in silent or (node.machine and not node.machine.ready)
    ]


def _lost_quorums(
    snapshot: Snapshot, tried: Collection[Failure], at_once: int
) -> Iterator[tuple[Failure, Lack]]:
    """Also tries the voters with the most votes, as `tried` may be a selection without them."""
    for votes in known_votes(snapshot):
        heaviest = sorted(votes.up, key=lambda name: -votes.up[name])[:at_once]
        sets = (heaviest[:size] for size in range(1, len(heaviest) + 1))
        fewest = next(filter(votes.is_lost_with, sets), ())
        worst = tuple(name for name in snapshot.node_by_name if name in fewest)
        for failure in dict.fromkeys([*tried, worst]):
            if cause := votes.loss_with(failure):
                proven = not votes.quorum.unread
                reason = str(cause) if proven else "quorum might be lost, as the votes are unread"
                yield failure, Lack(reason, (), proven, proven)


def _joined(first: Lack, second: Lack | None) -> Lack:
    if second is None:
        return first
    reason = f"{first.reason}; {second.reason}"
    return Lack(reason, second.workloads, first.proven or second.proven, first.lasting or second.lasting)


def _assumptions(snapshot: Snapshot) -> Iterator[str]:
    """What makes a yes weaker than it looks."""
    if names := [
        node.name for node in snapshot.nodes if node.state == "online" and not any(node.limits.values())
    ]:
        yield f"no limits are set on {listed(names)}, so any load counts as fitting there"
    if snapshot.hidden:
        yield "guests that the login cannot see are left out, and so are the devices that they use"
    yield from restarts_by_hand(snapshot.workloads)
    yield from assumed_restarts(snapshot.workloads)
