"""Reads pressure stalls (PSI), which only Proxmox VE 9 records, and only one object to a request."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean

from trimtab.model.clock import HOUR, Clock
from trimtab.model.errors import PlatformError
from trimtab.model.pressure import PressureGoal, is_hot
from trimtab.model.snapshot import Pressure
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, number
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import Guest, Host, Stalls
from trimtab.platforms.proxmox.tasks import Task, migration_tasks, tasks_on

FIRST_RELEASE = (9, 0)
KEYS = {"memory": "pressurememory", "cpu": "pressurecpu", "disk": "pressureio"}
STEP = 60
SPIKE_SAMPLES, FEWEST_SAMPLES = 6, 3
MOST_GUESTS_PER_NODE = 16
LAST_HOUR = {"timeframe": "hour", "cf": "AVERAGE"}  # at this step the mean is also the maximum


@dataclass(slots=True)
class _History:
    """Of one node and the guests on it that may matter."""

    time: float
    rows: list[Row] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    guests: dict[str, list[Row]] = field(default_factory=dict)
    trouble: str = ""


class PressureReader:
    """Reads the pressure stall figures of nodes and guests."""

    def __init__(self, client: ProxmoxClient, clock: Clock, goal: PressureGoal) -> None:
        self._client = client
        self._clock = clock
        self._goal = goal
        self._watched = goal.watched(tuple(KEYS))
        self._histories: dict[str, _History] = {}

    def read(
        self,
        hosts: Mapping[str, Host],
        guests: Mapping[str, Guest],
        tasks: list[Task],
        busy: Collection[str],
        reuse: bool,
    ) -> Stalls:
        """`busy` nodes have a guest arriving or leaving. With `reuse`, nothing is asked."""
        able = [name for name, host in hosts.items() if host.release >= FIRST_RELEASE]
        now = self._clock.monotonic()
        kept = {
            name: history
            for name, history in self._histories.items()
            if name in able and (reuse or now - history.time < STEP)
        }
        due = [] if reuse else [name for name in able if name not in kept]
        fresh = self._client.each(lambda name: self._history(name, guests), due)
        self._histories = kept | dict(zip(due, fresh, strict=True))
        changed = _last_changes([*tasks, *(t for one in self._histories.values() for t in one.tasks)], guests)
        of_nodes, of_guests = {}, {}
        for name, history in self._histories.items():
            since = self._clock.time() if name in busy else changed.get(name, 0)
            of_nodes[name] = self._summary(history.rows, since)
            for vmid, rows in history.guests.items():
                if vmid in guests and guests[vmid].node == name:
                    of_guests[vmid] = self._summary(rows, since)
        troubles = {name: one.trouble for name, one in self._histories.items() if one.trouble}
        return Stalls(of_nodes, of_guests, troubles)

    def _history(self, node: str, guests: Mapping[str, Guest]) -> _History:
        now, since = self._clock.monotonic(), int(self._clock.time()) - HOUR
        try:
            rows = self._client.rows(path_of("nodes", node, "rrddata"), LAST_HOUR)
            tasks = migration_tasks(tasks_on(self._client, node, since=since))
            running = [guest for guest in guests.values() if guest.node == node and guest.running]
            suspects = self._suspects(node, self._summary(rows, 0), running)
        except PlatformError as error:
            return _History(now, trouble=str(error))
        history = _History(now, rows, tasks)
        for guest in suspects:
            with suppress(PlatformError):  # it then ranks last
                where = path_of("nodes", node, guest.kind, guest.vmid, "rrddata")
                history.guests[guest.vmid] = self._client.rows(where, LAST_HOUR)
        return history

    def _suspects(self, node: str, own: Mapping[str, Pressure], running: list[Guest]) -> list[Guest]:
        """A guest's stalls are also its node's, and the node's lists show those of the last ten seconds."""
        goal = self._goal
        limits = {name: goal.guests[name] for name in self._watched if name in goal.guests}
        troubled = any(is_hot(own.get(name), goal.nodes.get(name)) for name in self._watched) or any(
            (own[name].some or 0) >= one.some or (own[name].some_spikes or 0) >= one.spikes
            for name, one in limits.items()
            if name in own
        )
        if not troubled and not limits:
            return []
        stalls = {
            str(row.get("vmid")): max(number(row.get(f"{KEYS[name]}some")) or 0 for name in self._watched)
            for kind in sorted({guest.kind for guest in running})
            for row in self._client.rows(path_of("nodes", node, kind))
        }
        least = 0 if troubled else min(min(one.some, one.spikes) for one in limits.values())
        found = [guest for guest in running if stalls.get(guest.vmid, 0) >= least]
        return sorted(found, key=lambda guest: -stalls.get(guest.vmid, 0))[:MOST_GUESTS_PER_NODE]

    def _summary(self, rows: list[Row], since: float) -> dict[str, Pressure]:
        """A row covers the step before its time."""
        rows = [row for row in rows if (number(row.get("time")) or 0) - STEP >= since]
        lately = self._clock.time() - 2 * SPIKE_SAMPLES * STEP  # older samples say nothing about now
        found = {}
        for resource, key in KEYS.items():
            some, some_spikes = _mean_and_peak(rows, f"{key}some", lately)
            full, full_spikes = _mean_and_peak(rows, f"{key}full", lately)
            if some is not None:
                found[resource] = Pressure(
                    some=some, full=full, some_spikes=some_spikes, full_spikes=full_spikes
                )
        return found


def _mean_and_peak(rows: list[Row], key: str, lately: float) -> tuple[float | None, float | None]:
    samples = [
        (number(row.get("time")) or 0, value) for row in rows if (value := number(row.get(key))) is not None
    ]
    if len(samples) < FEWEST_SAMPLES or samples[-1][0] < lately:
        return None, None
    values = [value for _, value in samples]
    return round(fmean(values), 6), round(max(values[-SPIKE_SAMPLES:]), 6)


def _last_changes(tasks: Iterable[Task], guests: Mapping[str, Guest]) -> dict[str, float]:
    """When a guest last left or reached each node. Stalls before that were those of other guests."""
    changed: dict[str, float] = {}
    for task in tasks:
        place = guests[task.vmid].node if task.vmid in guests else task.node
        if task.ended and not task.is_request and (task.succeeded or place != task.node):
            for node in (task.node, place):
                changed[node] = max(changed.get(node, 0), task.ended)
    return changed
