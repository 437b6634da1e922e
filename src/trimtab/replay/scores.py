"""What some migrations did for a cluster's recorded load, whoever chose them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.forecaster import Floats
from trimtab.model.clock import DAY, HOUR
from trimtab.model.snapshot import Snapshot
from trimtab.planning.power_saving.need import RESOURCES
from trimtab.replay.balancing import Deeds, ReplayedMigration
from trimtab.replay.sources import Usage

OVERLOADED = 90  # percent


@dataclass(frozen=True, slots=True)
class BalanceScore:
    """How balanced a replay kept the cluster, and at what cost."""

    migrations: int
    bytes_moved: int
    bounces: int
    overloaded_node_minutes: float
    mean_spread: Mapping[str, float]
    host_hours: float
    power_cycles: int
    overloaded_percent: float  # of the time, in which any node was, in memory or CPU or what is balanced


@dataclass(frozen=True, slots=True)
class LoadHistory:
    """Each value holds from its moment until the next."""

    moments: Floats
    highest: Mapping[str, Floats]  # the load of the fullest node, by resource
    spread: Mapping[str, Floats]
    hosts_on: Floats


def scored(
    snapshot: Snapshot,
    usage: Usage,
    resources: Sequence[str],
    deeds: Deeds,
    start: float,
) -> tuple[BalanceScore, LoadHistory]:
    """A workload counts on its source until its migration ends."""
    migrations, rows = deeds.migrations, {node.name: row for row, node in enumerate(snapshot.nodes)}
    switches = [moment for one in deeds.sleeps for moment in (one.asked, one.off, one.woken, one.up)]
    changes = [moment for moment in (*(one.ended for one in migrations), *switches) if moment < usage.end]
    moments = np.unique([*np.arange(start, usage.end, usage.step), *changes])
    minutes = np.diff(moments, append=usage.end) / 60
    online = np.array([[node.state == "online"] for node in snapshot.nodes]).repeat(len(moments), axis=1)
    hosts_on = np.full(len(moments), float(sum(not node.is_off for node in snapshot.nodes)))
    for one in deeds.sleeps:
        online[rows[one.node], (one.asked <= moments) & (moments < one.up)] = False
        hosts_on -= (one.off <= moments) & (moments < one.woken)
    loads = {name: _loads(snapshot, usage, name, migrations, moments) for name in {*resources, *RESOURCES}}
    overloaded = np.zeros(online.shape, dtype=bool)
    highest, spread = {}, {}
    for resource in resources:
        overloaded |= loads[resource] > OVERLOADED
        compared = online & np.isfinite(loads[resource])
        highest[resource] = loads[resource].max(axis=0, initial=0, where=compared)
        lowest = loads[resource].min(axis=0, initial=np.inf, where=compared)
        spread[resource] = highest[resource] - np.minimum(lowest, highest[resource])
    any_overloaded = np.any([one > OVERLOADED for one in loads.values()], axis=(0, 1))
    score = BalanceScore(
        migrations=len(migrations),
        bytes_moved=round(sum(one.memory for one in migrations)),
        bounces=_bounces(migrations),
        overloaded_node_minutes=round(float(overloaded.sum(axis=0) @ minutes), 1),
        mean_spread={name: round(float(np.average(one, weights=minutes)), 2) for name, one in spread.items()},
        host_hours=round(float(hosts_on @ minutes) * 60 / HOUR, 1),
        power_cycles=len(deeds.sleeps),
        overloaded_percent=round(100 * float(np.average(any_overloaded, weights=minutes)), 2),
    )
    return score, LoadHistory(moments, highest, spread, hosts_on)


def _loads(
    snapshot: Snapshot, usage: Usage, resource: str, migrations: Sequence[ReplayedMigration], moments: Floats
) -> Floats:
    """Percent, of nodes by moments. NaN for a node without the resource."""
    steps = np.array([usage.index(moment) for moment in moments.tolist()])
    rows = {node.name: row for row, node in enumerate(snapshot.nodes)}
    overheads = np.array([[node.overhead.get(resource) or 0] for node in snapshot.nodes], dtype=float)
    totals = overheads.repeat(len(steps), axis=1)
    stays = {workload.id: [(0, workload.node)] for workload in snapshot.workloads}
    for one in migrations:
        stays[one.move.workload].append((int(np.searchsorted(moments, one.ended)), one.move.target))
    for workload in snapshot.workloads:
        series = usage.series.get((workload.id, resource))
        use = np.full(len(steps), workload.used.get(resource) or 0) if series is None else series[steps]
        untils = [first for first, _ in stays[workload.id][1:]]
        for (first, node), until in zip(stays[workload.id], [*untils, len(steps)], strict=True):
            totals[rows[node], first:until] += use[first:until]
    loads: Floats = 100 * totals / [[node.capacity.get(resource) or np.nan] for node in snapshot.nodes]
    return loads


def _bounces(migrations: Sequence[ReplayedMigration]) -> int:
    count, last = 0, dict[str, float]()
    for one in migrations:
        count += one.began - last.get(one.move.workload, -np.inf) < DAY
        last[one.move.workload] = one.began
    return count
