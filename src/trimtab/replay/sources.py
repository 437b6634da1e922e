"""Where recordings come from: CSV files, and the cluster's own history."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from trimtab.control.platform import HasPast
from trimtab.model.errors import InputError
from trimtab.model.forecast import Samples
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed, suggestion
from trimtab.replay.recording import Key, Recording, recorded
from trimtab.replay.table import TIME_COLUMNS, Table

Usage = Recording[tuple[str, str]]  # by workload and resource


def usage_in(table: Table, snapshot: Snapshot) -> tuple[Usage, list[str]]:
    """A row for each time and workload, and a column for each resource. Also returns warnings."""
    time, workload = table.required(*TIME_COLUMNS), table.required("workload")
    offered = dict.fromkeys(name for node in snapshot.nodes for name in node.capacity)
    columns = {name: column for name in offered if (column := table.column(name)) is not None}
    if not columns:
        raise InputError(f"{table.source}: needs a column for a resource: {listed(offered, 'or')}")
    ids, strangers = _ids_by_name(snapshot), dict[str, None]()
    samples: dict[tuple[str, str], dict[float, float]] = defaultdict(dict)
    for row in table.rows():
        if (key := ids.get(row[workload])) is None:
            strangers[f"'{row[workload]:.40}'"] = None
            continue
        moment = table.moment(row, time)
        for name, column in columns.items():
            if (value := table.number(row, column)) < 0:
                raise table.problem(f"{name} is negative")
            _add(samples[key, name], moment, value, table)
    if strangers and not samples:
        raise InputError(f"{table.source}: no workload of the cluster is called {listed(strangers, 'or')}")
    warnings = _unread(table, [time, workload, *columns.values()], offered)
    if strangers:
        warnings.append(f"left out {listed(strangers)}, as that is not the id or unique name of a workload")
    return recorded(_listed(samples), table.source), warnings


def usage_of(platform: HasPast, snapshot: Snapshot, since: float) -> Usage:
    samples = {
        (workload.id, name): [sample for sample in past if sample[0] >= since]
        for workload in snapshot.workloads
        for name, past in platform.past_use(workload).items()
    }
    return recorded(samples, "the cluster's history")


def series_in(
    table: Table, names: Collection[str], optional: Collection[str] = ()
) -> tuple[Recording[str], list[str]]:
    """A row for each time, and a column for each name. A single column stands for a single name."""
    time = table.required(*TIME_COLUMNS)
    columns = {name: column for name in optional if (column := table.column(name)) is not None}
    if len(names) == 1 and len(table.header) == 2 and not columns:
        columns = dict.fromkeys(names, 1 - time)
    else:
        columns |= {name: table.required(name) for name in sorted(names)}
    samples: dict[str, dict[float, float]] = {name: {} for name in columns}
    for row in table.rows():
        moment = table.moment(row, time)
        for name, column in columns.items():
            _add(samples[name], moment, table.number(row, column), table)
    return recorded(_listed(samples), table.source), _unread(table, [time, *columns.values()], optional)


def _add(series: dict[float, float], moment: float, value: float, table: Table) -> None:
    if moment in series:
        raise table.problem("an earlier line has the same time; where clocks change, write the zone too")
    series[moment] = value


def _listed(samples: Mapping[Key, Mapping[float, float]]) -> dict[Key, Samples]:
    return {key: list(series.items()) for key, series in samples.items()}


def _ids_by_name(snapshot: Snapshot) -> dict[str, str]:
    uses = Counter(workload.name for workload in snapshot.workloads)
    named = {one.name: one.id for one in snapshot.workloads if one.name and uses[one.name] == 1}
    return named | {one.id: one.id for one in snapshot.workloads}


def _unread(table: Table, read: Collection[int], known: Collection[str]) -> list[str]:
    names = [name[:40] for column, name in enumerate(table.header) if name and column not in read]
    return (
        [f"{table.source}: no use is made of {listed(names)}{suggestion(names[0], known)}"] if names else []
    )
