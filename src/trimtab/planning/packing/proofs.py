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


def lasting_obstacle(outage: PackingProblem) -> Obstacle | None:
    """Quick, whatever the size of the cluster."""
    return next((each for each in _overall(outage) if each.lasting), None)


def obstacles(outage: PackingProblem, candidates: Flags) -> Iterator[Obstacle]:
    for unit in np.flatnonzero(~candidates.any(axis=1)).tolist():
        yield why_nowhere(outage, unit)
    yield from _overall(outage)
    yield from _too_few_domains(outage, candidates)
    # Those that can only go where this one can must all fit there.
    counts = candidates.sum(axis=1)
    for unit in np.unique(counts, return_index=True)[1][:MOST_NODE_SETS]:
        confined = np.flatnonzero(~(candidates & ~candidates[unit]).any(axis=1)).tolist()
        yield from _too_little_room(outage, confined, candidates[unit])


def _overall(outage: PackingProblem) -> Iterator[Obstacle]:
    units = list(range(len(outage.need)))
    if not outage.targets.any():
        yield Obstacle(Cause(Failover.NO_NODE_LEFT, workloads=outage.named(units)), units, lasting=True)
    largest = outage.need.argmax(axis=0).tolist()
    for unit in dict.fromkeys([*outage.ties, *largest]):
        if not _homes(outage, unit).any():
            yield why_nowhere(outage, unit)
    yield from _too_little_room(outage, units, outage.targets)
    yield from _too_few_domains(outage, None)


def _homes(outage: PackingProblem, unit: int) -> Flags:
    """The nodes that could take it, were they empty."""
    nodes: Flags = outage.targets & (outage.need[unit] <= outage.room.when_empty).all(axis=1)
    for tie in outage.ties.get(unit, ()):
        if tie.lasting:
            nodes &= tie.nodes
    return nodes


def why_nowhere(outage: PackingProblem, unit: int) -> Obstacle:
    room, nodes, causes = outage.room, outage.targets, []
    for tie in outage.ties.get(unit, ()):
        if (nodes & ~tie.nodes).any():
            causes.append(tie.reason)
            nodes = nodes & tie.nodes
    if nodes.any():
        lacking = np.maximum(outage.need[unit] - room.free, 0) / room.scale
        nearest = sorted(np.flatnonzero(nodes).tolist(), key=lacking.sum(axis=1).__getitem__)[:3]
        shortages = (_shortages(outage, outage.need[unit], np.arange(len(nodes)) == node) for node in nearest)
        names = (room.snapshot.nodes[node].name for node in nearest)
        causes.append(
            room_needed({name: [*one.values()] for name, one in zip(names, shortages, strict=True)})
        )
    reason = Cause(Failover.NOWHERE_TO_RESTART, *dict.fromkeys(causes), workloads=outage.named([unit]))
    return Obstacle(reason, [unit], lasting=not _homes(outage, unit).any())


def _too_little_room(outage: PackingProblem, units: list[int], nodes: Flags) -> Iterator[Obstacle]:
    room, everything = outage.room, len(units) == len(outage.need)
    for column, shortage in _shortages(outage, outage.need[units].sum(axis=0), nodes).items():
        # A move changes what has to restart and the room for it alike, unless the workload is stopped.
        lasting = everything and bool((nodes == outage.targets).all()) and not room.held_when_stopped[column]
        names = room.names(nodes)
        reason = Cause(
            Failover.NO_ROOM_TO_RESTART,
            workloads=outage.named(units),
            mode=shortage.mode,
            resource=shortage.resource,
            short_by=shortage.amount,
            nodes=names[:MOST_NODES],
            nodes_count=len(names),
        )
        yield Obstacle(reason, units, lasting)


def _too_few_domains(outage: PackingProblem, candidates: Flags | None) -> Iterator[Obstacle]:
    """Without `candidates`, counts the domains of all targets."""
    known = outage.room.snapshot.workload_by_id
    for group in outage.groups:
        units, rule = list(group.heads), group.rule
        nodes = outage.targets if candidates is None else candidates[units].any(axis=0)
        if group.slots is None:
            continue
        if (places := int(group.slots[np.unique(group.domain[nodes])].sum())) < group.heads.total():
            lasting = candidates is None and all(known[key].running for key in rule.workloads)
            reason = Cause(
                Failover.TOO_FEW_PLACES, rule=rule.name, places=places, workloads=outage.named(units)
            )
            yield Obstacle(reason, units, lasting)


def _shortages(outage: PackingProblem, need: Floats, nodes: Flags) -> dict[int, Shortage]:
    room = outage.room
    missing = need - room.free[nodes].sum(axis=0)
    # Without the slack for rounding, 1 GiB would read as 1,024 MiB.
    slack = 2 * (SLACK - 1) * room.limit[nodes].sum(axis=0)
    return {
        column: Shortage(*room.dimensions[column], float(missing[column] + slack[column]))
        for column in np.flatnonzero(missing > 0).tolist()
    }
