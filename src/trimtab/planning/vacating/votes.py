"""How many more nodes a cluster can do without, and still have quorum."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from trimtab.model.goal import Goal
from trimtab.model.snapshot import Quorum, Snapshot
from trimtab.model.wording import counted, listed


@dataclass(frozen=True, slots=True)
class Votes:
    quorum: Quorum
    away: tuple[str, ...]  # down, or in maintenance and so free to go down at any moment
    relaxed: bool

    @property
    def up(self) -> list[str]:
        return [name for name in self.quorum.nodes if name not in self.away]

    @property
    def needed(self) -> int:
        return len(self.quorum.nodes) // 2 + 1

    @property
    def spare(self) -> int:
        return max(len(self.up) - self.needed, 0)

    def __str__(self) -> str:
        away = f", of which {listed(self.away)} cannot be counted on" if self.away else ""
        name, voters = self.quorum.name, counted(len(self.quorum.nodes), "node")
        return f"{name} needs {self.needed:,} of {voters}{away} (--relax {name} would let it bend)"


def quorums_of(snapshot: Snapshot) -> tuple[Quorum, ...]:
    if snapshot.quorums is not None:
        return snapshot.quorums
    down = tuple(node.name for node in snapshot.nodes if node.state == "offline")
    return (Quorum(name="quorum", nodes=tuple(snapshot.node_by_name), down=down),)


def votes_of(snapshot: Snapshot, relax: Collection[str]) -> list[Votes]:
    closed = {node.name for node in snapshot.nodes if node.state == "maintenance"}
    return [
        Votes(each, tuple(n for n in each.nodes if n in closed or n in each.down), each.name in relax)
        for each in quorums_of(snapshot)
    ]


def without_quorums(snapshot: Snapshot, goal: Goal) -> Goal:
    """For the planner, which relaxes only rules and pins."""
    names = {quorum.name for quorum in quorums_of(snapshot)}
    return replace(goal, relax=tuple(name for name in goal.relax if name not in names))


def why_needed(snapshot: Snapshot, nodes: Collection[str], relax: Collection[str]) -> str | None:
    """Why these nodes may not go down together now. A relaxed quorum lets one go where it would let none."""
    for votes in votes_of(snapshot, relax):
        going = [name for name in votes.quorum.nodes if name in nodes]
        left = [name for name in votes.up if name not in nodes]
        if going and len(left) < votes.needed and not (votes.relaxed and len(going) == 1):
            return str(votes)
    return None
