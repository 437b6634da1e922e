"""Counts the votes that a cluster would have without some of its nodes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from trimtab.model.cause import Cause, Remedy
from trimtab.model.kinds.removal import Gate
from trimtab.model.snapshot import Quorum, Snapshot

QUORUM = "quorum"


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    """The votes of a quorum."""

    total: int
    needed: int
    left: int


@dataclass(frozen=True, slots=True)
class Votes:
    """A quorum as it stands."""

    quorum: Quorum
    up: dict[str, int]  # by voter; one in maintenance is free to go down at any moment, and is not here
    is_assumed: bool  # the snapshot does not say who votes

    @property
    def absent(self) -> tuple[str, ...]:
        device = ("the QDevice",) if self.quorum.device_votes and self.quorum.device_down else ()
        return (*(name for name in _voters(self.quorum) if name not in self.up), *device)

    @property
    def spare(self) -> int:
        """How many more votes it can do without."""
        now = self.without(())
        return max(now.left - now.needed, 0)

    def cast_by(self, nodes: Collection[str]) -> tuple[str, ...]:
        """Those of these nodes whose votes are still being cast."""
        return tuple(name for name in _voters(self.quorum) if name in nodes and name not in self.quorum.down)

    def without(self, nodes: Collection[str]) -> Tally:
        quorum = self.quorum
        total = sum(_voters(quorum).values()) + quorum.device_votes
        left = sum(votes for name, votes in self.up.items() if name not in nodes)
        if quorum.voters:  # at worst, each node that is away is one of them
            total, left = quorum.voters, max(quorum.voters - (total - left), 0)
        # A device only sides with nodes; it makes no cluster by itself.
        left += quorum.device_votes if left and not quorum.device_down else 0
        return Tally(total=total, needed=total // 2 + 1, left=left)

    def is_lost_with(self, nodes: Collection[str]) -> bool:
        tally = self.without(nodes)
        return tally.left < tally.needed and bool(self.cast_by(nodes))

    def loss_with(self, nodes: Collection[str], remedies: Iterable[Remedy] = ()) -> Cause | None:
        if not self.is_lost_with(nodes):
            return None
        going, tally = self.cast_by(nodes), self.without(nodes)
        if self.quorum.unread:  # votes that are only the worst case would mislead
            return Cause(Gate.VOTES_UNREAD, self.quorum.unread, nodes=going, remedies=remedies)
        return Cause(
            Gate.QUORUM,
            nodes=going,
            absent=(name for name in self.absent if name not in going),
            total=tally.total,
            needed=tally.needed,
            left=tally.left,
            remedies=remedies,
        )


def votes_of(snapshot: Snapshot) -> list[Votes]:
    closed = {node.name for node in snapshot.nodes if node.may_go_down}
    is_assumed = snapshot.quorums is None and not any(node.machine for node in snapshot.nodes)
    found = []
    for quorum in quorums_of(snapshot):
        away = closed.union(quorum.down, quorum.in_doubt or ())
        up = {name: votes for name, votes in _voters(quorum).items() if name not in away}
        found.append(Votes(quorum, up, is_assumed))
    return found


def quorums_of(snapshot: Snapshot) -> tuple[Quorum, ...]:
    """Where the snapshot names none, a node votes unless its machine says that it does not."""
    if snapshot.quorums is not None:
        return snapshot.quorums
    machines = {node.name: node.machine for node in snapshot.nodes if node.machine}
    if machines:
        is_up = {name: machine.ready for name, machine in machines.items() if "voter" in machine.roles}
    else:
        is_up = {node.name: not node.is_off for node in snapshot.nodes}
    return (Quorum(name=QUORUM, nodes=tuple(is_up), down=tuple(name for name in is_up if not is_up[name])),)


def _voters(quorum: Quorum) -> dict[str, int]:
    return {name: votes for name in quorum.nodes if (votes := quorum.votes.get(name, 1))}
