"""CPU use averaged over the metrics export, which gives every guest's recent past in one reply."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from trimtab.platforms.proxmox.api_values import Row, number
from trimtab.platforms.proxmox.tasks import Task

SAMPLE_SECONDS = 10
METRICS = ("cpu_current", "cpu_max", "uptime")
SHORTEST_WINDOW, LONGEST_WINDOW = 60, 900
MOST_SAMPLES = 12_000  # in one reply; each comes as about 1 kB of JSON


class CpuSample(NamedTuple):
    """The cores in use at one time."""

    time: float
    cores: float
    telling: bool  # false while a guest is stopped or has only just started


Samples = Mapping[str, list[CpuSample]]  # by the ids of /cluster/resources, oldest first


@dataclass(frozen=True, slots=True)
class CpuAverages:
    """The recent CPU use of guests, and of nodes beyond their guests."""

    guests: Mapping[str, float] = field(default_factory=dict)
    overheads: Mapping[str, float] = field(default_factory=dict)


def seconds_in_one_reply(guests: int) -> float:
    return max(SAMPLE_SECONDS * MOST_SAMPLES / max(guests, 1), SHORTEST_WINDOW)


def is_first_reading(cpu: float, uptime: float | None) -> bool:
    """CPU use is the difference of two readings of one process, so it shows as 0 after a start or a move."""
    return cpu == 0 and uptime is not None and uptime <= SAMPLE_SECONDS


def extended(samples: Samples, points: Iterable[Row], since: float) -> Samples:
    """The samples that are newer than `since`, and those in these points of the export."""
    moments: dict[tuple[str, float], dict[str, float]] = defaultdict(dict)
    for point in points:
        if point.get("metric") in METRICS:
            time, value = number(point.get("timestamp")), number(point.get("value"))
            if time is not None and value is not None:
                moments[str(point.get("id")), time][point["metric"]] = value
    merged = defaultdict(dict, {owner: {one.time: one for one in past} for owner, past in samples.items()})
    for (owner, time), values in moments.items():
        if (cpu := values.get("cpu_current")) is not None and "cpu_max" in values:
            telling = not is_first_reading(cpu, values.get("uptime"))
            merged[owner][time] = CpuSample(time, cpu * values["cpu_max"], telling)
    kept = {owner: sorted(one for one in past.values() if one.time > since) for owner, past in merged.items()}
    return {owner: past for owner, past in kept.items() if past}


def averages(samples: Samples, places: Mapping[str, str], tasks: Iterable[Task]) -> CpuAverages:
    """A node's overhead is its use less that of the guests that it had at the time, wherever they are now."""
    departures = defaultdict(list)
    for task in tasks:
        if task.ended is not None and not task.is_request:
            departures[task.vmid].append((task.ended, task.node))
    guests, nodes = {}, {}
    of_guests: dict[str, float] = defaultdict(float)
    for owner, past in samples.items():
        kind, _, name = owner.partition("/")
        if kind == "node":
            nodes[name] = fmean(sample.cores for sample in past)
        elif name in places:
            if telling := [sample.cores for sample in past if sample.telling]:
                guests[name] = round(fmean(telling), 6)
            left = sorted(departures[name])
            for sample in past:
                # Whether or not a task succeeded, the guest was on its source until it ended.
                node = next((source for ended, source in left if ended >= sample.time), places[name])
                # It has no samples from while it was stopped, and its node has.
                of_guests[node] += sample.cores / max(len(past), len(samples.get(f"node/{node}", ())))
    return CpuAverages(guests, {name: round(max(use - of_guests[name], 0), 6) for name, use in nodes.items()})
