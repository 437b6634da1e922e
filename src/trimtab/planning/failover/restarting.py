"""What a restart needs besides room: a quorum, and something that starts the workload."""

from collections.abc import Collection, Iterable, Iterator

from trimtab.model.cause import Cause
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.quorum import Votes, votes_of


def known_votes(snapshot: Snapshot) -> list[Votes]:
    """As for a drain, votes that are only assumed decide nothing."""
    return [votes for votes in votes_of(snapshot) if not votes.is_assumed]


def lost_quorum(votes: Votes, failed: Collection[str]) -> Cause | None:
    if not votes.is_lost_with(failed):
        return None
    going = votes.cast_by(failed)
    absent = tuple(each for each in votes.absent if each not in going)
    return Cause(kind="quorum", nodes=going, subjects=absent, votes=votes.without(going))


def not_restarted(workloads: Iterable[Workload]) -> list[Workload]:
    return [each for each in workloads if each.running and each.restarts is False]


def restarts_by_hand(workloads: Iterable[Workload]) -> Iterator[str]:
    """A warning, if nothing would restart some of these."""
    if labels := [each.label for each in not_restarted(workloads)]:
        yield f"nothing would restart {listed(labels)} after a failure: HA restarts only its started guests"
