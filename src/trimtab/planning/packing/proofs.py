"""Simple arguments that the units of a packing problem cannot all be placed, each with its cause.

They take all other workloads to stay where they are. explain/counting_proofs.py argues about whole plans,
in which any may move.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trimtab.model.cause import Cause
from trimtab.model.kinds.failover import Failover
from trimtab.planning.packing.problem import PackingProblem
from trimtab.planning.rules.capacity import SLACK, Shortage, room_needed
from trimtab.planning.rules.constraint import MOST_NODES
from trimtab.planning.search.arrays import Flags, Floats

MOST_NODE_SETS = 32


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why some units cannot all be placed."""

    reason: Cause
    units: list[int]
    lasting: bool = False  # no moves beforehand would clear it
    proven: bool = True  # as opposed to no way being found


def lasting_obstacle(problem: PackingProblem) -> Obstacle | None:
    """Quick, whatever the size of the cluster."""
    return next((each for each in _overall(problem) if each.lasting), None)


def obstacles(problem: PackingProblem, candidates: Flags) -> Iterator[Obstacle]:
    for unit in np.flatnonzero(~candidates.any(axis=1)).tolist():
        yield why_nowhere(problem, unit)
    yield from _overall(problem)
    yield from _too_few_domains(problem, candidates)
    # Those that can only go where this one can must all fit there.
    counts = candidates.sum(axis=1)
    for unit in np.unique(counts, return_index=True)[1][:MOST_NODE_SETS]:
        confined = np.flatnonzero(~(candidates & ~candidates[unit]).any(axis=1)).tolist()
        yield from _too_little_room(problem, confined, candidates[unit])


def _overall(problem: PackingProblem) -> Iterator[Obstacle]:
    units = list(range(len(problem.need)))
    if not problem.targets.any():
        yield Obstacle(Cause(Failover.NO_NODE_LEFT, workloads=problem.named(units)), units, lasting=True)
    largest = problem.need.argmax(axis=0).tolist()
    for unit in dict.fromkeys([*problem.filters, *largest]):
        if not _homes(problem, unit).any():
            yield why_nowhere(problem, unit)
    yield from _too_little_room(problem, units, problem.targets)
    yield from _too_few_domains(problem, None)


def _homes(problem: PackingProblem, unit: int) -> Flags:
    """The nodes that could take it, were they empty."""
    nodes: Flags = problem.targets & (problem.need[unit] <= problem.room.when_empty).all(axis=1)
    for node_filter in problem.filters.get(unit, ()):
        if node_filter.lasting:
            nodes &= node_filter.nodes
    return nodes


def why_nowhere(problem: PackingProblem, unit: int) -> Obstacle:
    room, nodes, causes = problem.room, problem.targets, []
    for node_filter in problem.filters.get(unit, ()):
        if (nodes & ~node_filter.nodes).any():
            causes.append(node_filter.reason)
            nodes = nodes & node_filter.nodes
    if nodes.any():
        lacking = np.maximum(problem.need[unit] - room.free, 0) / room.scale
        nearest = sorted(np.flatnonzero(nodes).tolist(), key=lacking.sum(axis=1).__getitem__)[:3]
        shortages = (
            _shortages(problem, problem.need[unit], np.arange(len(nodes)) == node) for node in nearest
        )
        names = (room.snapshot.nodes[node].name for node in nearest)
        causes.append(
            room_needed({name: [*one.values()] for name, one in zip(names, shortages, strict=True)})
        )
    reason = Cause(Failover.NOWHERE_TO_RESTART, *dict.fromkeys(causes), workloads=problem.named([unit]))
    return Obstacle(reason, [unit], lasting=not _homes(problem, unit).any())


def _too_little_room(problem: PackingProblem, units: list[int], nodes: Flags) -> Iterator[Obstacle]:
    room, everything = problem.room, len(units) == len(problem.need)
    for column, shortage in _shortages(problem, problem.need[units].sum(axis=0), nodes).items():
        # A move changes what has to restart and the room for it alike, unless the workload is stopped.
        lasting = everything and bool((nodes == problem.targets).all()) and not room.held_when_stopped[column]
        names = room.names(nodes)
        reason = Cause(
            Failover.NO_ROOM_TO_RESTART,
            workloads=problem.named(units),
            mode=shortage.mode,
            resource=shortage.resource,
            short_by=shortage.amount,
            nodes=names[:MOST_NODES],
            nodes_count=len(names),
        )
        yield Obstacle(reason, units, lasting)


def _too_few_domains(problem: PackingProblem, candidates: Flags | None) -> Iterator[Obstacle]:
    """Without `candidates`, counts the domains of all targets."""
    known = problem.room.snapshot.workload_by_id
    for group in problem.groups:
        units, rule = list(group.heads), group.rule
        nodes = problem.targets if candidates is None else candidates[units].any(axis=0)
        if group.slots is None:
            continue
        if (places := int(group.slots[np.unique(group.domain[nodes])].sum())) < group.heads.total():
            lasting = candidates is None and all(known[key].running for key in rule.workloads)
            reason = Cause(
                Failover.TOO_FEW_PLACES, rule=rule.name, places=places, workloads=problem.named(units)
            )
            yield Obstacle(reason, units, lasting)


def _shortages(problem: PackingProblem, need: Floats, nodes: Flags) -> dict[int, Shortage]:
    room = problem.room
    missing = need - room.free[nodes].sum(axis=0)
    # Without the slack for rounding, 1 GiB would read as 1,024 MiB.
    slack = 2 * (SLACK - 1) * room.limit[nodes].sum(axis=0)
    return {
        column: Shortage(*room.dimensions[column], float(missing[column] + slack[column]))
        for column in np.flatnonzero(missing > 0).tolist()
    }
