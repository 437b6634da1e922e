"""The host-hours that would have been enough with the load known, and switches and moves for free."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from trimtab.config.settings import Settings
from trimtab.forecaster import Floats
from trimtab.model.clock import HOUR
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.power_saving.need import RESOURCES, Bar, Demand, shortfall
from trimtab.planning.search.arrays import Flags
from trimtab.replay.hosts import may_sleep
from trimtab.replay.scores import OVERLOADED
from trimtab.replay.sources import Usage
from trimtab.workflows.power.switching_off import power_goal


@dataclass(frozen=True, slots=True)
class Hindsight:
    """At each moment the fewest hosts whose sum holds the load below the overload line."""

    host_hours: float  # with quorum, N+1, `min_hosts` and the hosts that stay on
    host_hours_without_limits: float


def hindsight(snapshot: Snapshot, usage: Usage, settings: Settings, start: float) -> Hindsight:
    """Of unequal hosts, those with the most memory stay on. Workloads are taken to be divisible."""
    sleepy, failover = may_sleep(snapshot, settings), power_goal(settings).failover
    by_size = sorted(
        (node for node in snapshot.nodes if not node.is_off), key=lambda node: -node.capacity.get("memory", 0)
    )
    totals = {name: _total(snapshot, usage, name)[usage.index(start) :] for name in RESOURCES}
    ordered = sorted(by_size, key=lambda node: node.name in sleepy)
    bar = Bar(load=100, failover=failover, min_hosts=settings.power.saving.min_hosts)
    limited, free = np.full((2, len(totals["memory"])), len(by_size))
    for count in range(len(by_size) - 1, 0, -1):
        free[_hold(by_size[:count], totals, OVERLOADED)] = count
        staying, names = ordered[:count], [node.name for node in ordered[:count]]
        if ordered[count].name in sleepy and not shortfall(snapshot, names, Demand({}), bar):
            survivors = [node for node in by_size if node.name in names][failover:]
            absorbs = _hold(survivors, {"memory": totals["memory"]}, 100)
            limited[_hold(staying, totals, OVERLOADED) & absorbs] = count
    return Hindsight(*(round(float(hosts.sum()) * usage.step / HOUR, 1) for hosts in (limited, free)))


def _total(snapshot: Snapshot, usage: Usage, resource: str) -> Floats:
    total = np.zeros(usage.length)
    for one in snapshot.workloads:
        if not snapshot.node_by_name[one.node].is_off:
            total += usage.series.get((one.id, resource), one.used.get(resource) or 0)
    return total


def _hold(nodes: Collection[Node], totals: dict[str, Floats], percent: float) -> Flags:
    holds = np.ones(len(totals["memory"]), dtype=bool)
    for name, total in totals.items():
        if capacity := sum(node.capacity.get(name, 0) for node in nodes):
            overhead = sum(node.known_overhead("used", name) for node in nodes)
            holds &= total + overhead <= capacity * percent / 100
    return holds
