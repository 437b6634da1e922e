"""The daemon's status for Prometheus. docs/daemon.md lists the names."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from trimtab.control.daemon.status import Result, Role, Status
from trimtab.model.load import compared_loads, loads, spread
from trimtab.model.plan import Purpose
from trimtab.model.snapshot import Mode, NodeState, Snapshot

ENDINGS = ("arrived", "failed", "refused", "unsent", "stale")


def exposition(status: Status, now: float) -> bytes:
    return generate_latest(_Collector(status, now))


class _Collector(Collector):
    def __init__(self, status: Status, now: float) -> None:
        self._status, self._now = status, now

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield GaugeMetricFamily("trimtab_healthy", "1 if /healthz says ok.", status.health(self._now) == "ok")
        roles = GaugeMetricFamily("trimtab_role", "1 for what this instance is doing.", labels=["role"])
        for role in get_args(Role):
            roles.add_metric([role], role == status.role)
        cycles = CounterMetricFamily("trimtab_cycles", "Verdicts.", labels=["result"])
        for result in get_args(Result):
            cycles.add_metric([result], status.cycles.get(result, 0))
        # Every series is there from the start, or `increase` would miss the first failure.
        moves = CounterMetricFamily("trimtab_moves", "Moves that ended.", labels=["purpose", "state"])
        for purpose, state in product(get_args(Purpose), ENDINGS):
            moves.add_metric([purpose, state], status.moves.get((purpose, state), 0))
        yield from (roles, cycles, moves)
        yield GaugeMetricFamily("trimtab_moves_running", "Moves in flight.", len(status.flying))
        if status.verdict_at is not None:
            name = "trimtab_last_cycle_timestamp_seconds"
            yield GaugeMetricFamily(name, "When the last verdict was given.", status.verdict_at)
        if status.snapshot:
            yield from _cluster(status.snapshot, status.mode)


def _cluster(snapshot: Snapshot, mode: Mode) -> Iterator[Metric]:
    states = GaugeMetricFamily("trimtab_node_state", "1 for the node's state.", labels=["node", "state"])
    for node, state in product(snapshot.nodes, get_args(NodeState)):
        states.add_metric([node.name, state], state == node.state)
    load = GaugeMetricFamily("trimtab_node_load_percent", "Absent if unknown.", labels=["node", "resource"])
    spreads = GaugeMetricFamily("trimtab_spread_points", "Highest less lowest load.", labels=["resource"])
    for resource in sorted({name for node in snapshot.nodes for name in node.capacity}):
        for name, percent in loads(snapshot, mode, resource).items():
            if percent is not None:
                load.add_metric([name, resource], percent)
        spreads.add_metric([resource], spread(compared_loads(snapshot, mode, resource)))
    yield from (states, load, spreads)
