"""What some migrations did for a cluster's recorded load, whoever chose them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.forecaster import Floats
from trimtab.model.clock import DAY
from trimtab.model.snapshot import Snapshot
from trimtab.replay.balancing import ReplayedMigration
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


@dataclass(frozen=True, slots=True)
class LoadHistory:
    """Each value holds from its moment until the next."""

    moments: Floats
    highest: Mapping[str, Floats]  # the load of the fullest node, by resource
    spread: Mapping[str, Floats]


def scored(
    snapshot: Snapshot,
    usage: Usage,
    resources: Sequence[str],
    migrations: Sequence[ReplayedMigration],
    start: float,
) -> tuple[BalanceScore, LoadHistory]:
    """A workload counts on its source until its migration ends."""
    ends = [one.ended for one in migrations if one.ended < usage.end]
    moments = np.unique([*np.arange(start, usage.end, usage.step), *ends])
    minutes = np.diff(moments, append=usage.end) / 60
    overloaded = np.zeros((len(snapshot.nodes), len(moments)), dtype=bool)
    online = np.array([node.state == "online" for node in snapshot.nodes])
    highest, spread = {}, {}
    for resource in resources:
        loads = _loads(snapshot, usage, resource, migrations, moments)
        overloaded |= loads > OVERLOADED
        compared = loads[online & np.isfinite(loads[:, 0])]
        highest[resource] = compared.max(axis=0, initial=0)
        spread[resource] = highest[resource] - compared.min(axis=0) if len(compared) else highest[resource]
    score = BalanceScore(
        migrations=len(migrations),
        bytes_moved=round(sum(one.memory for one in migrations)),
        bounces=_bounces(migrations),
        overloaded_node_minutes=round(float(overloaded.sum(axis=0) @ minutes), 1),
        mean_spread={name: round(float(np.average(one, weights=minutes)), 2) for name, one in spread.items()},
    )
    return score, LoadHistory(moments, highest, spread)


def _loads(
    snapshot: Snapshot, usage: Usage, resource: str, migrations: Sequence[ReplayedMigration], moments: Floats
) -> Floats:
    """Percent, of nodes by moments. NaN for a node without the resource."""
    steps = np.array([usage.index(moment) for moment in moments.tolist()])
    rows = {node.name: row for row, node in enumerate(snapshot.nodes)}
    totals = np.array([[node.overhead.get(resource) or 0.0] for node in snapshot.nodes]).repeat(
        len(steps), axis=1
    )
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
