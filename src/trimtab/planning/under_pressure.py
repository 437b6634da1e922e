"""Which nodes and workloads are under pressure."""

from collections import defaultdict
from dataclasses import dataclass

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Stall
from trimtab.model.pressure import PressureGoal, is_hot, pressure_on, severity
from trimtab.model.snapshot import Node, Pressure, Snapshot, Workload


@dataclass(frozen=True, slots=True)
class Source:
    """A node that is under pressure or holds a workload that is, with the worst resource."""

    node: Node
    resource: str
    pressure: Pressure
    is_stalled: bool
    stalled_workloads: tuple[Workload, ...]  # the worst first

    @property
    def cause(self) -> Cause:
        worst = None if self.is_stalled else self.stalled_workloads[0]
        pressure = (worst and pressure_on(worst, self.resource)) or self.pressure
        return Cause(
            Stall.WORKLOAD_PRESSURE if worst else Stall.NODE_PRESSURE,
            workload=worst.named if worst else None,
            node=self.node.name,
            resource=self.resource,
            some=pressure.some,
            full=pressure.full,
            spikes=severity(pressure)[0],
        )


class NodePressure:
    """Judges the stalls of a snapshot's nodes and workloads by the goal's limits."""

    def __init__(self, snapshot: Snapshot, goal: Goal) -> None:
        self._snapshot = snapshot
        self._limits = goal.pressure or PressureGoal()
        self.resources = self._limits.watched(goal.balance)
        self._serving = [node for node in snapshot.nodes if node.state in ("online", "cordoned")]

    def stalled_resources(self, node: Node) -> list[str]:
        limits = self._limits.nodes
        return [name for name in self.resources if is_hot(pressure_on(node, name), limits.get(name))]

    def unknown(self) -> list[str]:
        return [
            node.name for node in self._serving if any(not pressure_on(node, name) for name in self.resources)
        ]

    def sources(self) -> list[Source]:
        """The worst first. A node whose own pressure is unknown is none: nothing is known to be better."""
        suffering: dict[tuple[str, str], list[Workload]] = defaultdict(list)
        for workload in self._snapshot.workloads:
            for name in self.resources:
                if is_hot(pressure_on(workload, name), self._limits.guests.get(name)):
                    suffering[workload.node, name].append(workload)
        found = []
        for node in self._serving:
            stalled = self.stalled_resources(node)
            options = [
                Source(node, name, pressure, name in stalled, by_suffering(suffering[node.name, name], name))
                for name in self.resources
                if (pressure := pressure_on(node, name)) and (name in stalled or suffering[node.name, name])
            ]
            found += sorted(options, key=_urgency, reverse=True)[:1]
        return sorted(found, key=_urgency, reverse=True)


def by_suffering(workloads: list[Workload], resource: str) -> tuple[Workload, ...]:
    """The worst first, and last those of which it is unknown. Of equals, the one that uses most."""

    def suffering(workload: Workload) -> tuple[object, ...]:
        pressure = pressure_on(workload, resource)
        return severity(pressure) if pressure else (), workload.used.get(resource) or 0, -workload.cost

    return tuple(sorted(workloads, key=suffering, reverse=True))


def _urgency(source: Source) -> tuple[bool, tuple[float, ...]]:
    return source.is_stalled, severity(source.pressure)
