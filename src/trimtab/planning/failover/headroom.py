"""N+1: for each failure that is tried, could its workloads restart elsewhere with no other moving?"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from math import comb

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.failover import Failover
from trimtab.model.snapshot import Snapshot
from trimtab.planning.packing.packer import Packer
from trimtab.planning.packing.problem import Failure, PackingProblem, Room
from trimtab.planning.packing.proofs import Obstacle
from trimtab.planning.rules.constraint import MOST_NODES
from trimtab.planning.search.effort import Effort

MOST_SETS = 1_000  # of several nodes, for all of them to be tried
MOST_FAILED_NODES = 12_000  # in all the sets of a selection
WORK = 50_000  # restarts of workloads, in all the changes that one answer compares
FEWEST_CHANGES = 3


@dataclass(frozen=True, slots=True)
class Failures:
    """The sets of nodes whose failure is tried."""

    tried: list[Failure]  # each node alone comes first
    selection: Cause | None = None  # says which were tried, if not all


def failures_of(snapshot: Snapshot, at_once: int) -> Failures:
    """Smaller sets count too: a group that fails as a whole can be easier to restart than a part of it."""
    alone: list[Failure] = [(node.name,) for node in snapshot.nodes]
    up = [node.name for node in snapshot.nodes if not node.is_off]
    size = min(at_once, len(up))
    every = chain.from_iterable(combinations(up, count) for count in range(2, size + 1))
    if len(sets := list(islice(every, MOST_SETS + 1))) <= MOST_SETS:
        return Failures(alone + sets)
    position = {name: index for index, name in enumerate(up)}
    by_size = sorted(up, key=lambda name: -snapshot.node_by_name[name].capacity.get("memory", 0))
    hardest = islice(_hardest(by_size, size), max(MOST_FAILED_NODES // size, 1))
    sets = list(dict.fromkeys(tuple(sorted(each, key=position.__getitem__)) for each in hardest))
    selection = Cause(Failover.FAILURES_SAMPLED, size=size, tried=len(sets))
    return Failures(alone + sets, selection)


def nodes_in(failures: Iterable[Failure]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(failures)))


def _hardest(by_size: list[str], size: int) -> Iterator[Failure]:
    for name in by_size[size - 1 :]:
        yield (*by_size[: size - 1], name)
    largest = size
    while largest < len(by_size) and comb(largest + 1, size) <= MOST_SETS // 2:
        largest += 1
    yield from combinations(by_size[:largest], size)


@dataclass(frozen=True, slots=True)
class Lack:
    """Why the workloads of a failure could not all restart."""

    reason: Cause
    workloads: tuple[str, ...]  # those at the heart of it
    proven: bool  # as opposed to no way being found
    lasting: bool  # it is proven that no moves would cure it


@dataclass(frozen=True, slots=True)
class Headroom:
    """For each failure, where its workloads would restart, or why they could not."""

    restarts: Mapping[Failure, Mapping[str, str]]  # a node for each workload
    lacks: Mapping[Failure, Lack]


def survey(snapshot: Snapshot, failures: Iterable[Failure], effort: Effort | None = None) -> Headroom:
    """The same input gives the same answer, unless the deadline of `effort` stops an exact search."""
    room, packer = Room(snapshot), Packer(effort or Effort(0, None))
    restarts, lacks = {}, {}
    for failure in failures:
        problem = PackingProblem(room, failure)
        if isinstance(found := packer.fit(problem), Obstacle):
            lacks[failure] = _lack(problem, found)
            if snapshot.has_growth:
                lacks[failure] = _if_likely(
                    PackingProblem(room, failure, at_worst=False), packer, lacks[failure]
                )
        else:
            restarts[failure] = problem.destinations(found)
    return Headroom(restarts, lacks)


def node_bound(snapshot: Snapshot) -> dict[Failure, Lack]:
    """The nodes with a workload that could restart nowhere else. A survey judges only their others."""
    return {
        (each.node,): Lack(
            Cause(Failover.NODE_BOUND, each.node_bound, workload=each.named), (each.id,), True, True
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


def _if_likely(problem: PackingProblem, packer: Packer, at_worst: Lack) -> Lack:
    """The worst growth errs on the safe side, and proves nothing."""
    if isinstance(found := packer.fit(problem), Obstacle):
        return _lack(problem, found)
    return Lack(Cause.all(at_worst.reason, Cause(Failover.GROWTH_UNKNOWN)), at_worst.workloads, False, False)


def _lack(problem: PackingProblem, obstacle: Obstacle) -> Lack:
    """Nothing is proven by amounts that are only assumed."""
    doubts = []
    if unmeasured := [name for name in problem.room.unmeasured if name not in problem.failure]:
        doubts.append(
            Cause(Failover.UNMEASURED_TARGETS, nodes=unmeasured[:MOST_NODES], nodes_count=len(unmeasured))
        )
    if guessed := [
        each.named
        for members in problem.members
        for each in members
        if any(each.amounts(mode).get(name, 0) is None for mode, name in problem.room.dimensions)
    ]:
        doubts.append(Cause(Failover.USE_GUESSED, workloads=guessed))
    keys = tuple(each.id for unit in obstacle.units for each in problem.members[unit])
    sure = obstacle.proven and not doubts
    return Lack(Cause.all(obstacle.reason, *doubts), keys, sure, sure and obstacle.lasting)


class Baseline:
    """The failures that a cluster absorbs now, against which a change is judged."""

    def __init__(self, snapshot: Snapshot, at_once: int) -> None:
        """`snapshot` has no holds or relaxations in it, which mean nothing to a restart."""
        self.snapshot = snapshot
        restarts = survey(snapshot, failures_of(snapshot, at_once).tried).restarts
        self._absorbed = list(restarts)
        size = max(sum(map(len, restarts.values())), len(snapshot.workloads), 1)
        self.affordable = max(WORK // size, FEWEST_CHANGES)  # changes to judge

    def loss_in(self, changed: Snapshot) -> Cause | None:
        lost = sorted(nodes_in(smallest(survey(changed, self._absorbed).lacks)))
        return (
            Cause(Failover.LOSES_HEADROOM, nodes=lost[:MOST_NODES], nodes_count=len(lost)) if lost else None
        )

    def judged(
        self, best_first: Iterable[tuple[str, Reason | None]], arrived_on: Callable[[str], Snapshot]
    ) -> Iterator[tuple[str, Reason | None]]:
        """Nodes for a new workload with their refusals, to which it adds that of losing headroom.

        In a large cluster only the best are judged. Another never comes first for want of that.
        """
        surveys, found = 0, False
        for node, given in best_first:
            refusal = given
            if not given and surveys < self.affordable:
                surveys, refusal = surveys + 1, self.loss_in(arrived_on(node))
            elif not given and not found:
                refusal = Cause(Failover.BETTER_LOSE_HEADROOM)
            found |= not refusal
            yield node, refusal


def lost_without(
    nodes: Collection[str], after: Snapshot, at_once: int, before: Snapshot | None, most: int | None = None
) -> dict[Failure, Lack]:
    """The failures that `after` could not absorb with these nodes off, less those that `before` could not.

    With `most`, only so many of the largest failures are tried.
    """
    off = (replace(node, state="offline") if node.name in nodes else node for node in after.nodes)
    after = replace(after, nodes=tuple(off))
    tried = [each for each in failures_of(after, at_once).tried if not any(name in nodes for name in each)]
    if most is not None:
        size = {node.name: node.capacity.get("memory", 0) for node in after.nodes}
        tried = sorted(tried, key=lambda failure: -sum(size[name] for name in failure))[:most]
    lacks = survey(after, tried).lacks
    excused = survey(before, lacks).lacks if before and lacks else {}
    return smallest({failure: lack for failure, lack in lacks.items() if failure not in excused})
