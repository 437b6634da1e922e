"""For each failure: could its workloads restart elsewhere, with no other moving and nothing strict bent?"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.failover.outage import Failure, Outage
from trimtab.planning.failover.packing import Greedy, search
from trimtab.planning.failover.proofs import Obstacle, lasting_obstacle, obstacles
from trimtab.planning.failover.room import Room
from trimtab.planning.search.effort import Effort

# Pairs of a unit and a node that it fits on, in one exact search and in all those of a survey.
MOST_PAIRS, MOST_PAIRS_IN_ALL = 600, 6_000


@dataclass(frozen=True, slots=True)
class Lack:
    """Why the workloads of a failure could not all restart."""

    reason: str
    workloads: tuple[str, ...]  # those at the heart of it
    proven: bool  # as opposed to no way being found
    lasting: bool  # it is proven that no moves would cure it


@dataclass(frozen=True, slots=True)
class Survey:
    restarts: Mapping[Failure, Mapping[str, str]]  # a node for each workload
    lacks: Mapping[Failure, Lack]


def survey(snapshot: Snapshot, failures: Iterable[Failure], effort: Effort | None = None) -> Survey:
    """The same input gives the same answer, unless the deadline of `effort` stops an exact search."""
    judge = _Judge(Room(snapshot), effort or Effort(0, None))
    restarts, lacks = {}, {}
    for failure in failures:
        found = judge.of(failure)
        if isinstance(found, Lack):
            lacks[failure] = found
        else:
            restarts[failure] = found
    return Survey(restarts, lacks)


def node_bound(snapshot: Snapshot) -> dict[Failure, Lack]:
    """The nodes with a workload that could restart nowhere else. A survey judges only their others."""
    return {
        (each.node,): Lack(
            f"{each.label} cannot restart elsewhere: {each.node_bound}", (each.id,), True, True
        )
        for each in reversed(snapshot.workloads)
        if each.running and each.node_bound
    }


def smallest(lacks: Mapping[Failure, Lack]) -> dict[Failure, Lack]:
    """Leaves out the sets that only add nodes to a node, or a pair, that is already too much."""
    return {
        failure: lack
        for failure, lack in lacks.items()
        if not any(
            part in lacks for size in (1, 2) if size < len(failure) for part in combinations(failure, size)
        )
    }


class _Judge:
    def __init__(self, room: Room, effort: Effort) -> None:
        self._room, self._effort = room, effort
        self._pairs_left = MOST_PAIRS_IN_ALL

    def of(self, failure: Failure) -> dict[str, str] | Lack:
        outage = Outage(self._room, failure)
        greedy = Greedy(outage)
        if (where := greedy.pack()) is not None:
            return outage.destinations(where)
        if obstacle := lasting_obstacle(outage):
            return self._lack(outage, obstacle, proven=True)
        candidates = outage.candidates()
        if obstacle := next(obstacles(outage, candidates), None):
            return self._lack(outage, obstacle, proven=True)
        where, proven = greedy.repack(), False
        if where is None and (pairs := np.count_nonzero(candidates)) <= min(MOST_PAIRS, self._pairs_left):
            self._pairs_left -= int(pairs)
            where, proven = search(outage, candidates, self._effort)
        if where is not None:
            return outage.destinations(where)
        units = list(dict.fromkeys(greedy.stranded))
        places = listed(self._room.names(np.asarray(candidates.any(axis=0))))
        rules = listed(f"rule {group.rule.name}" for group in outage.groups if len(group.heads) > 1)
        reason = "there is no way" if proven else "no way was found"
        reason += f" to fit {outage.labels(units)} with the rest into the room on {places}"
        reason += f", under {rules}" if rules else ""
        return self._lack(outage, Obstacle(reason, units), proven=proven)

    def _lack(self, outage: Outage, obstacle: Obstacle, *, proven: bool) -> Lack:
        """Nothing is proven by amounts that are only assumed."""
        doubts = []
        if unmeasured := [name for name in self._room.unmeasured if name not in outage.failure]:
            doubts.append(f"the load on {listed(unmeasured)} is unknown, so nothing restarts there")
        if guessed := [
            each.label
            for members in outage.members
            for each in members
            if any(each.amounts(mode).get(name, 0) is None for mode, name in self._room.dimensions)
        ]:
            doubts.append(f"the use of {listed(guessed, most=3)} is unknown")
        keys = tuple(each.id for unit in obstacle.units for each in outage.members[unit])
        sure = proven and not doubts
        return Lack("; ".join([obstacle.reason, *doubts]), keys, sure, sure and obstacle.lasting)
