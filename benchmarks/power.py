"""Replays power saving on daily cycles and public traces, beside hindsight, two thresholds and always-on."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import traces
from plans import header, row

from tests.support.daily_load import SHAPES, daily_load, host
from trimtab.cli.commands.replay.balancing import variant
from trimtab.config.settings import Settings
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.replay.balancing import Deeds, ReplayedCluster, VirtualClock, next_poll, replay_balancing
from trimtab.replay.hindsight import hindsight
from trimtab.replay.scores import OVERLOADED, scored
from trimtab.replay.sources import Usage
from trimtab.workflows.power.switching_off import power_goal

TRACES = {"bitbrains": traces.bitbrains, "google": traces.google}
THRESHOLDS = ((85, 81), (80, 70))  # trimtab's own, and a more careful pair
RESOURCES = ("memory", "cpu")
Case = tuple[str, Snapshot, Usage, float]


class TwoThresholds:
    """Wakes a host above one mean load, and empties one if the others would stay below another.

    It goes by the latest sample and has no rate limit. It fills a woken host, and relieves any above 90%.
    """

    def __init__(self, snapshot: Snapshot, usage: Usage, settings: Settings, start: float) -> None:
        self._usage, self._start, self._names = usage, start, list(snapshot.node_by_name)
        self._clock = VirtualClock(next_poll(usage, start, start))
        self._cluster = ReplayedCluster(snapshot, usage, self._clock, (), settings.power.saving.boot_time)
        self._failover, node = power_goal(settings).failover, snapshot.nodes[0]
        self._size, self._overhead = (
            np.array([amounts.get(name, 0) for name in RESOURCES])
            for amounts in (node.capacity, node.overhead)
        )

    def run(self, wake_above: float, sleep_below: float) -> Deeds:
        on, booting, off = list(range(len(self._names))), [], []
        fewest = len(on) // 2 + 1 + self._failover
        while self._clock.now < self._usage.end:
            self._guests = self._cluster.observe().workloads
            self._use = (
                100 * np.array([[one.used[name] for name in RESOURCES] for one in self._guests]) / self._size
            )
            self._homes = np.array([self._names.index(one.node) for one in self._guests])
            is_new, on, booting = bool(booting), on + booting, []
            while off and self._mean(len(on) + len(booting)).max() > wake_above:
                booting.append(off.pop(0))
                self._cluster.wake(self._names[booting[-1]])
            self._spread(on, self._mean(len(on)).max() + 3 if is_new else OVERLOADED)
            absorbs = self._mean(max(len(on) - 1 - self._failover, 1))[0] <= 100
            if not booting and len(on) > fewest and absorbs and self._mean(len(on) - 1).max() < sleep_below:
                off.append(self._empty_one(on))
            self._clock.now = next_poll(self._usage, self._start, self._clock.now)
        return Deeds(self._cluster.migrations, self._cluster.sleeps)

    def _mean(self, hosts: int) -> np.ndarray:
        return self._use.sum(axis=0) / hosts + 100 * self._overhead / self._size

    def _load(self, node: int) -> np.ndarray:
        return self._use[self._homes == node].sum(axis=0) + 100 * self._overhead / self._size

    def _spread(self, on: list[int], line: float) -> None:
        while self._load(source := max(on, key=lambda node: self._load(node).max())).max() > line:
            target = min(on, key=lambda node: self._load(node).max())
            guests = np.flatnonzero(self._homes == source)
            worst = np.maximum(self._load(source) - self._use[guests], self._load(target) + self._use[guests])
            if worst.max(axis=1).min() > self._load(source).max() - 1:
                return
            self._move(guests[worst.max(axis=1).argmin()], target)

    def _empty_one(self, on: list[int]) -> int:
        on.remove(source := min(on, key=lambda node: self._load(node).max()))
        for guest in sorted(np.flatnonzero(self._homes == source), key=lambda one: -self._use[one].max()):
            self._move(guest, min(on, key=lambda node: (self._load(node) + self._use[guest]).max()))
        self._clock.now = max([self._clock.now, *(one.ended for one in self._cluster.migrations[-50:])])
        self._cluster.shut_down(self._names[source])
        return source

    def _move(self, guest: int, target: int) -> None:
        source, self._homes[guest] = self._homes[guest], target
        self._cluster.start(
            Move(workload=self._guests[guest].id, source=self._names[source], target=self._names[target])
        )


def _daily(args: argparse.Namespace) -> Iterator[Case]:
    for name in args.shapes:
        for history in args.history:
            for seed in args.seeds:
                yield (
                    f"{name}, {history} days known, seed {seed}",
                    *daily_load(SHAPES[name], seed, args.days, history),
                )


def _public(args: argparse.Namespace) -> Iterator[Case]:
    for name in args.traces if args.data else ():
        whole, sizes = TRACES[name](args.data)
        usage, start = traces.part(whole, args.half)
        steps = usage.index(start) + round(args.days * 86400 / usage.step)
        usage = replace(usage, series={key: one[:steps] for key, one in usage.series.items()})
        for resource in RESOURCES:
            snapshot = traces.cluster_for(usage, sizes, resource, 8, start, seed=1)
            nodes = tuple(host(node.name, node.capacity, {}) for node in snapshot.nodes)
            yield f"{name}, {resource}", replace(snapshot, nodes=nodes), usage, start


def _compare(case: Case, settings: Settings, *, baselines: bool) -> None:
    name, snapshot, usage, start = case
    runs = {"trimtab": replay_balancing(snapshot, usage, settings, start)}
    if baselines:
        for pair in THRESHOLDS:
            runs["thresholds {}/{}".format(*pair)] = TwoThresholds(snapshot, usage, settings, start).run(
                *pair
            )
        always_on = variant(settings, "power.saving.enabled=false")
        runs["always on"] = replay_balancing(snapshot, usage, always_on, start)
    whole, bound = 8 * (usage.end - start) / 3600, hindsight(snapshot, usage, settings, start)
    for label, deeds in runs.items():
        score = scored(snapshot, usage, RESOURCES, deeds, start)[0]
        saved = whole - score.host_hours
        shares = (
            saved / max(whole - one, 1e-9) for one in (bound.host_hours, bound.host_hours_without_limits)
        )
        counts = f"{score.overloaded_percent:.1f}%", score.migrations, score.power_cycles
        row(name, label, f"{saved:.0f} of {whole:.0f}", *(f"{share:.0%}" for share in shares), *counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of the public traces")
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12])
    parser.add_argument("--history", nargs="+", type=int, default=[0, 7], help="days known beforehand")
    parser.add_argument("--days", type=float, default=1)
    parser.add_argument("--traces", nargs="+", choices=TRACES, default=list(TRACES))
    parser.add_argument("--half", type=int, choices=(1, 2), default=2)
    parser.add_argument("--try", dest="changes", default="", help="as for trimtab replay")
    parser.add_argument("--no-baselines", dest="baselines", action="store_false")
    args = parser.parse_args()
    settings = variant(Settings(), f"power.saving.enabled=true {args.changes}")
    titles = "Host-hours saved", "Of hindsight's", "Without its limits", "Time overloaded"
    header("Load", "Policy", *titles, "Migrations", "Power cycles")
    for case in (*_daily(args), *_public(args)):
        _compare(case, settings, baselines=args.baselines)


if __name__ == "__main__":
    main()
