"""Prints the cost and time of plans beside their bounds, the last release and the peers, in Markdown."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from statistics import median

from cases import FAMILIES, Json, make_case, mixed_case, production_case, real_sizes_case
from environments import HERE, RELEASE, WORK, json_from, python_with, released_source
from referee import judge

MIXED: dict[str, Callable[[int], Json]] = {"mixed": mixed_case, "mixed-full": partial(mixed_case, fill=0.85)}
REAL = {"real-sizes": "real_sizes", "production": "production", "production-memory": "production"}  # by flag
NAMES = [*list(FAMILIES)[:-2], *MIXED, *REAL, "fleet", "limit"]
TRIES = 2  # in turn, of which the fastest counts, as a shared machine is noisy
LARGE = ("fleet", "limit")
PEER_SETTINGS = {
    "rebalancer": [[], ["--swaps"], ["--weight", "0.01"]],
    "proxlb": [[], ["--larger-first"], ["--runs", "1"]],
    "proxlb-solver": [[]],
}
Folders = Mapping[str, Path]  # by family


@dataclass(frozen=True)
class Result:
    verdict: Json
    solved: bool
    seconds: float
    mebibytes: float = 0
    processor_seconds: float = 0
    bound: float | None = None  # as the plan gives it

    @property
    def cost(self) -> float:
        return float(self.verdict["cost"])

    def __str__(self) -> str:
        if not self.solved:
            return f"unsolved, {self.seconds:.1f} s" + (", unsafe" if self.verdict["faults"] else "")
        unsafe = ", unsafe as listed" if self.verdict["faults"] else ""
        return f"{self.cost:,.1f} ({self.verdict['moves']:,}), {self.seconds:.1f} s{unsafe}"


def _cluster_and_goal(name: str, seed: int, folders: Folders) -> tuple[Json, str, float]:
    if name in FAMILIES:
        return make_case(FAMILIES[name], seed), FAMILIES[name].balance, FAMILIES[name].tolerance
    if name in MIXED:
        return MIXED[name](seed), "cpu", 10
    if name == "real-sizes":
        return real_sizes_case(folders[name], seed), "cpu", 10
    return production_case(folders[name]), "cpu" if name == "production" else "memory", 10


def _seeded(name: str, seed: int) -> tuple[int, tuple[str, ...]]:
    """The cluster's seed, and flags. A real placement has no seed, so there it goes to the search."""
    return (0, ("--seed", str(seed))) if name.startswith("production") else (seed, ())


class Case:
    def __init__(
        self,
        name: str,
        seed: int,
        folders: Folders,
        tolerance: float | None = None,
        change: Callable[[Json], None] | None = None,
    ) -> None:
        variant = f"-{change.__name__}" if change else ""
        self.name, self._path = name, WORK / "cases" / f"{name}-{seed}{variant}.json"
        self._snapshot, self._balance, self._tolerance = _cluster_and_goal(name, seed, folders)
        if tolerance is not None:
            self._tolerance = tolerance
        if change:
            change(self._snapshot)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(json.dumps(self._snapshot))
        self._goal = ["--balance", self._balance, "--tolerance", str(self._tolerance)]

    @cached_property
    def floor(self) -> float:
        """Kept on disk, as it takes longer than the plans and does not depend on trimtab."""
        kept = self._path.with_suffix(".floor")
        if not kept.exists():
            seconds = 600 if self.name in LARGE else 20
            found = json_from(
                python_with("scipy"), HERE / "floor.py", self._path, *self._goal, "--seconds", seconds
            )
            kept.write_text(str(found["floor"]))
        return float(kept.read_text())

    def ours(self, *flags: str, source: Path | None = None) -> Result:
        """The whole program is timed, from its start to its last line of output."""
        command = [
            sys.executable,
            "-m",
            "trimtab",
            "plan",
            "--snapshot",
            self._path,
            *self._goal,
            "--json",
            *flags,
        ]
        started, env = time.monotonic(), os.environ | ({"PYTHONPATH": str(source)} if source else {})
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env) as process:
            assert process.stdout
            output = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.monotonic() - started
        plan = json.loads(output)
        result = self._judged(plan, seconds, usage.ru_maxrss / 1024)
        return replace(result, processor_seconds=usage.ru_utime + usage.ru_stime, bound=plan.get("floor"))

    def peer(self, name: str, flags: list[str]) -> Result:
        seconds = 60 if self.name in LARGE else 15
        plan = json_from(
            python_with(name),
            HERE / "peer_plan.py",
            name,
            self._path,
            *self._goal,
            "--seconds",
            seconds,
            *flags,
        )
        return self._judged(plan, plan["seconds"])

    def _judged(self, plan: Json, seconds: float, mebibytes: float = 0) -> Result:
        verdict = judge(self._snapshot, plan, self._balance.split(","))
        solved = not verdict["open"] and max(verdict["spread_after"].values()) <= self._tolerance
        return Result(verdict, solved, seconds, mebibytes)


def against_the_bounds(names: list[str], seeds: list[int], folders: Folders, with_floor: bool) -> None:
    titles = ("Cost over its bound: median (range)", "Over the simple floor", "Median moves")
    header("Family", "Solved safely", *titles, "Most processor time", "Memory")
    for name in names:
        results, floors = [], []
        for seed in seeds[:1] if name == "limit" else seeds:
            cluster, flags = _seeded(name, seed)
            case = Case(name, cluster, folders)
            results.append(case.ours(*flags))
            floors.append(case.floor if with_floor and results[-1].solved else None)
        row(
            name,
            f"{sum(each.solved and not each.verdict['faults'] for each in results)} of {len(results)}",
            _cost_over(results, [each.bound for each in results]),
            _cost_over(results, floors),
            f"{median(each.verdict['moves'] for each in results):,.0f}",
            f"{max(each.processor_seconds for each in results):.1f} s",
            f"{max(each.mebibytes for each in results):.0f} MiB",
        )


def _cost_over(results: list[Result], bounds: list[float | None]) -> str:
    """A cluster that is level already, or is not levelled, has no ratio."""
    ratios = [one.cost / bound for one, bound in zip(results, bounds, strict=True) if bound and one.solved]
    return f"{median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})" if ratios else ""


def against_the_release(names: list[str], seeds: list[int], folders: Folders) -> None:
    """The release knows no ceilings, so it plans the same cluster without them."""
    titles = (f"{what} over {RELEASE}{how}" for how in ("", ", with ceilings") for what in ("Cost", "Time"))
    header("Family", *titles, "Solved with ceilings")
    for name in names:
        runs = []
        for seed in seeds[:1] if name == "limit" else seeds:
            cluster, flags = _seeded(name, seed)
            plain = Case(name, cluster, folders)
            bounded = Case(name, cluster, folders, change=_add_ceilings)
            rivals = (partial(plain.ours, source=released_source()), plain.ours, bounded.ours)
            tries = [[plan(*flags) for plan in rivals] for _ in range(TRIES)]
            runs.append([min(each, key=attrgetter("processor_seconds")) for each in zip(*tries, strict=True)])
        old, *ours = zip(*runs, strict=True)
        ratios = (
            sum(getattr(each, what) for each in new) / sum(getattr(each, what) for each in old)
            for new in ours
            for what in ("cost", "processor_seconds")
        )
        solved = sum(each.solved and not each.verdict["faults"] for each in ours[1])
        row(name, *(f"{ratio:.3f}" for ratio in ratios), f"{solved} of {len(runs)}")


def _add_ceilings(snapshot: Json) -> None:
    """As the reader of Proxmox VE writes them by default."""
    for node in snapshot["nodes"]:
        size = node["capacity"]
        node["ceilings"] = {
            "optional": {name: 0.9 * amount for name, amount in size.items()},
            "drain": {"memory": 0.95 * size["memory"]},
            "overcommitted_above": size["memory"],
        }


def against_the_peers(names: list[str], folders: Folders) -> None:
    header("Family", "trimtab", "Rebalancer", "ProxLB", "proxlb-solver")
    races = []
    for name in names:
        case, cells = Case(name, _seeded(name, 1)[0], folders), []
        for peer, settings in PEER_SETTINGS.items():
            if reason := _why_not_run(peer, name):
                cells.append(reason)
                continue
            results = [case.peer(peer, flags) for flags in (settings[:1] if name in LARGE else settings)]
            cells.append(min(results, key=lambda each: (not each.solved, each.cost)))
            if peer == "rebalancer" and name in ("datacenter", "production"):
                races.append((name, results[0], case.ours("--seconds", str(results[0].seconds))))
        row(name, case.ours(), *cells)
    header("Family", "Rebalancer with single moves", "trimtab with that time as `--seconds`")
    for race in races:
        row(*race)


def _why_not_run(peer: str, name: str) -> str | None:
    if peer == "proxlb" and name in FAMILIES and "," in FAMILIES[name].balance:
        return "one resource only"
    if peer == "proxlb-solver" and NAMES.index(name) >= NAMES.index("datacenter"):
        return "not run"
    return None


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13, 14, 15])
    parser.add_argument("--production", type=Path, help="the folder of the ByteDance M3 tables")
    parser.add_argument("--real-sizes", type=Path, help="the folder of Alibaba's tables of nodes and pods")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--release-only", action="store_true", help="only the table beside the last release")
    parser.add_argument("--bound-only", action="store_true", help="only plans beside their own bounds")
    args = parser.parse_args()
    folders = {name: folder for name, flag in REAL.items() if (folder := getattr(args, flag))}
    names = [name for name in args.families if name in folders or name not in REAL]
    for name in (name for name in args.families if name not in names):
        print(f"{name} is left out: it needs --{REAL[name].replace('_', '-')} FOLDER", file=sys.stderr)
    if not args.bound_only:
        against_the_release(names, args.seeds, folders)
    if args.release_only:
        return
    against_the_bounds(names, args.seeds, folders, with_floor=not args.bound_only)
    if not args.no_peers and not args.bound_only:
        against_the_peers(names, folders)


if __name__ == "__main__":
    main()
