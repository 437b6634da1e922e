"""Begins the load chart with what the cluster remembers from before the daemon's first poll."""

import math
from array import array
from collections.abc import Mapping
from contextlib import suppress

from trimtab.daemon.reporter import Reporter
from trimtab.daemon.status import COARSE_STEP, KEPT, KEPT_WHOLE, Point, band_of, shown_resources
from trimtab.execution.platform import HasNodePast, Platform
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads
from trimtab.model.problem import condition_of
from trimtab.model.snapshot import Snapshot

NODES_AT_A_TIME = 8  # each costs a request for up to 1,440 rows

Use = Mapping[str, Mapping[float, float]]  # by resource and time


class PastLoad:
    """Reads a few nodes after each poll's work, and fills the chart once it has them all."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._read: dict[str, Use] = {}
        self.is_wanted = False  # only a page has use for it

    def recall(self, platform: Platform) -> None:
        status = self._reporter.status
        if not (self.is_wanted and status.snapshot and status.trend and status.mode == "used"):
            return
        if not isinstance(platform, HasNodePast):
            return
        unread = [name for name in status.snapshot.node_by_name if name not in self._read]
        # That node's line then begins with the first poll. The others wait, as each might time out too.
        with suppress(PlatformError):
            for name in unread[:NODES_AT_A_TIME]:
                self._read[name] = {}
                self._read[name] = {key: dict(samples) for key, samples in platform.last_day(name).items()}
        if self._read.keys() >= set(unread):
            past = _points(self._read, status.snapshot, status.goal, status.trend[0].time)
            self._reporter.update(trend=(*past, *status.trend))
            self._read, self.is_wanted = {}, False


def _points(read: Mapping[str, Use], snapshot: Snapshot, goal: Goal, until: float) -> list[Point]:
    """The bands are of the nodes that count for spread now, or would if they had not failed."""
    names, resources = tuple(snapshot.node_by_name), shown_resources(snapshot, goal)
    down = {node.name for node in snapshot.nodes if condition_of(node) == "down"}
    compared = {resource: {*compared_loads(snapshot, "used", resource), *down} for resource in resources}

    def point(time: float) -> Point:
        loads, bands = {}, {}
        for resource in resources:
            known = {
                node.name: 100 * use / node.capacity[resource]
                for node in snapshot.nodes
                if node.capacity.get(resource)
                and (use := read[node.name].get(resource, {}).get(time)) is not None
            }
            loads[resource] = array("f", (known.get(name, math.nan) for name in names))
            if counted := [load for name, load in known.items() if name in compared[resource]]:
                bands[resource] = band_of(counted)
        return Point(time, names, loads, bands)

    times = {time for use in read.values() for samples in use.values() for time in samples}
    return [point(t) for t in sorted(times) if 0 < until - t < (KEPT_WHOLE if t % COARSE_STEP else KEPT)]
