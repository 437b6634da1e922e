"""rrddata and the metrics export. Their steps are real seconds, whatever the speed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from trimtab.simulation.api.routes import (
    NODE_AUDIT,
    SYS_AUDIT,
    VM_AUDIT,
    Call,
    Route,
    boolean,
    integer,
    one_of,
    text,
)
from trimtab.simulation.api.rows import GUEST_PRESSURES, IO_BYTES_PER_SECOND, IO_KEYS, guest_figures, within
from trimtab.simulation.cluster import Guest, Node, Usage
from trimtab.simulation.messages import ApiError, Row
from trimtab.simulation.statistics import GuestState, amount

MINUTE, HOUR = 60, 3600
# Step and number of rows on PVE 8, then on PVE 9.
TIMEFRAMES = {
    "hour": ((MINUTE, 70), (MINUTE, 60)),
    "day": ((30 * MINUTE, 70), (MINUTE, 1440)),
    "week": ((3 * HOUR, 70), (30 * MINUTE, 336)),
    "month": ((12 * HOUR, 70), (30 * MINUTE, 1440)),
    "year": ((7 * 24 * HOUR, 70), (6 * HOUR, 1440)),
}
READINGS_PER_LONG_STEP = 6
EXPORT_STEP, EXPORT_ROWS = 10, 180
EXPORT_TIMEOUT = 20  # for each peer in turn, during which a worker of pveproxy serves nobody else
NODE_PRESSURES = tuple(name for name in GUEST_PRESSURES if name != "cpufull")
EXPORTED = {
    "cpu": "cpu_current",
    "maxcpu": "cpu_max",
    "mem": "mem_used",
    "memused": "mem_used",
    "maxmem": "mem_total",
    "memtotal": "mem_total",
    "maxdisk": "disk_total",
    "roottotal": "disk_total",
    "disk": "disk_used",
    "rootused": "disk_used",
    "loadavg": "cpu_avg1",
    "iowait": "cpu_iowait",
    "swapused": "swap_used",
    "swaptotal": "swap_total",
}
EXPORTED_COUNTERS = {
    "netin": "net_in",
    "netout": "net_out",
    "diskread": "disk_read",
    "diskwrite": "disk_write",
}

Readings = Callable[[Sequence[float]], list[Row]]


def _pressures(call: Call, host: str, names: Sequence[str], known: dict[str, Usage], time: float) -> Row:
    if min(call.node.release, call.cluster.nodes.get(host, call.node).release) < (9, 0):
        return {}
    return {f"pressure{name}": amount(known.get(name, 0), time) for name in names}


def _node_readings(call: Call, node: Node, times: Sequence[float]) -> list[Row]:
    statistics, rows = call.state.statistics, []
    for time, use in zip(times, statistics.node_use(node.name, times), strict=True):
        row: Row = {}
        if state := statistics.reporting_node_at(node.name, time):
            cpu, memory = within(node, use)
            row = {"cpu": cpu, "maxcpu": node.threads, "iowait": 0, "loadavg": use.cpu}
            row |= {"memtotal": node.memory, "memused": memory, "swaptotal": 0, "swapused": 0}
            row |= {"roottotal": node.disk, "rootused": node.disk_used}
            row |= dict.fromkeys(("netin", "netout"), IO_BYTES_PER_SECOND)
            if pressures := _pressures(call, node.name, NODE_PRESSURES, state.pressure, time):
                row |= pressures | {"memavailable": node.memory - memory, "arcsize": amount(state.arc, time)}
        rows.append(row)
    return rows


def _guest_readings(call: Call, guest: Guest, times: Sequence[float]) -> list[Row]:
    statistics = call.state.statistics
    rows: list[Row] = []
    steady: GuestState | None = None
    for time in times:
        state = statistics.guest_at(guest.vmid, time)
        if state is None or not statistics.reporting_node_at(state.node, time):
            row, steady = {}, None
        elif state is not steady:  # otherwise the row before still holds, which is what keeps this cheap
            row = _guest_reading(call, guest, state, time)
            varies = any(
                map(callable, (state.cpu, state.memory, state.memory_seen, *state.pressure.values()))
            )
            steady = None if varies else state
        rows.append(row)
    return rows


def _guest_reading(call: Call, guest: Guest, state: GuestState, time: float) -> Row:
    row = guest_figures(call, guest, state, time)
    if state.status == "stopped":
        return {key: row[key] for key in ("maxcpu", "maxmem", "maxdisk", "disk")}
    if guest.kind == "lxc":
        row.pop("memhost", None)
    pressures = _pressures(call, state.node, GUEST_PRESSURES, state.pressure, time)
    return row | dict.fromkeys(IO_KEYS, IO_BYTES_PER_SECOND) | pressures


def _series(call: Call, read: Readings) -> list[Row]:
    """The newest row's interval is still open, so it holds nothing but its time."""
    timeline = call.state.timeline
    step, length = TIMEFRAMES[call.values["timeframe"]][call.node.release >= (9, 0)]
    newest = int(timeline.epoch // step + 1) * step
    stamps = range(newest - (length - 1) * step, newest, step)
    each = 1 if step == MINUTE else READINGS_PER_LONG_STEP
    rows = read(
        [stamp - timeline.started_at - step * part / each for stamp in stamps for part in range(each)]
    )
    if each > 1:
        merge = max if call.values.get("cf") == "MAX" else fmean
        rows = [_merged(rows[start : start + each], merge) for start in range(0, len(rows), each)]
    return [*({"time": stamp} | row for stamp, row in zip(stamps, rows, strict=True)), {"time": newest}]


def _merged(rows: list[Row], merge: Callable[[list[float]], float]) -> Row:
    if rows.count(rows[0]) == len(rows):
        return rows[0]
    return {key: merge([row[key] for row in rows if key in row]) for key in max(rows, key=len)}


def node_history(call: Call) -> list[Row]:
    call.state.statistics.look()
    if (node := call.cluster.nodes.get(call.values["node"])) is None:
        raise _no_history(call.values["node"])
    return _series(call, partial(_node_readings, call, node))


def guest_history(call: Call) -> list[Row]:
    """Neither the node nor the kind in the path is checked."""
    if (guest := call.cluster.guests.get(call.values["vmid"])) is None:
        raise _no_history(call.values["vmid"])
    return _series(call, partial(_guest_readings, call, guest))


def _no_history(name: object) -> ApiError:
    return ApiError(f"RRD error: opening '/var/lib/rrdcached/db/{name}': No such file or directory")


def export(call: Call) -> Row:
    statistics, timeline = call.state.statistics, call.state.timeline
    statistics.look()
    newest = int(timeline.epoch // EXPORT_STEP) * EXPORT_STEP
    ages = reversed(range(EXPORT_ROWS if call.values.get("history") else 1))
    stamps = [
        stamp for age in ages if (stamp := newest - age * EXPORT_STEP) > call.values.get("start-time", 0)
    ]
    times = [stamp - timeline.started_at for stamp in stamps]
    asked = [call.node.name] if call.values.get("local-only") else call.cluster.nodes
    wanted = call.values["node-list"].replace(";", ",").split(",") if "node-list" in call.values else asked
    answering = {name for name in asked if name in wanted and call.cluster.nodes[name].online}
    call.entry.delay = EXPORT_TIMEOUT * len(answering & call.state.faults.hung_nodes)
    answering -= call.state.faults.hung_nodes
    points: list[Row] = []
    for name in sorted(answering):
        rows = _node_readings(call, call.cluster.nodes[name], times)
        for stamp, time, row in zip(stamps, times, rows, strict=True):
            points += _points(f"node/{name}", stamp, row, statistics.node_uptime(name, time))
    for guest in call.cluster.guests.values():
        for stamp, time, row in zip(stamps, times, _guest_readings(call, guest, times), strict=True):
            if (state := statistics.guest_at(guest.vmid, time)) and state.node in answering:
                uptime = 0 if state.status == "stopped" else statistics.guest_uptime(guest.vmid, time)
                points += _points(f"{guest.kind}/{guest.vmid}", stamp, row, uptime)
    return {"data": points}


def _points(owner: str, stamp: int, row: Row, uptime: int) -> Iterator[Row]:
    def point(metric: str, value: float, kind: str = "gauge") -> Row:
        return {"id": owner, "metric": metric, "timestamp": stamp, "type": kind, "value": value}

    for key, value in row.items():
        if key in EXPORTED_COUNTERS:
            yield point(EXPORTED_COUNTERS[key], value * uptime, "derive")
        elif key in EXPORTED and not (key == "disk" and owner.startswith("qemu")):
            yield point(EXPORTED[key], value)
    if "loadavg" in row:
        yield from (point(metric, row["loadavg"]) for metric in ("cpu_avg5", "cpu_avg15"))
    if row:
        yield point("uptime", uptime)


def _rrd_route(owner: str, answer: Callable[[Call], list[Row]], needs: tuple[str, str]) -> Route:
    timeframe, merge = {"timeframe": one_of(*TIMEFRAMES)}, {"cf": one_of("AVERAGE", "MAX")}
    return Route("GET", f"{owner}/rrddata", answer, needs, required=timeframe, optional=merge)


ROUTES = [
    _rrd_route("/nodes/{node}/qemu/{vmid}", guest_history, VM_AUDIT),
    _rrd_route("/nodes/{node}/lxc/{vmid}", guest_history, VM_AUDIT),
    _rrd_route("/nodes/{node}", node_history, NODE_AUDIT),
    Route(
        "GET",
        "/cluster/metrics/export",
        export,
        SYS_AUDIT,
        optional={"history": boolean, "local-only": boolean, "start-time": integer},
        optional_on_9={"node-list": text},
    ),
]
