"""Prints the cost and time of plans beside the floor, the last release and the peers, in Markdown."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from statistics import median

from cases import FAMILIES, Json, make_case, production_case
from environments import HERE, RELEASE, WORK, json_from, python_with, released_source
from referee import judge

NAMES = [*list(FAMILIES)[:-2], "production", "fleet", "limit"]
TRIES = 2  # in turn, of which the fastest counts, as a shared machine is noisy
LARGE = ("fleet", "limit")
PEER_SETTINGS = {
    "rebalancer": [[], ["--swaps"], ["--weight", "0.01"]],
    "proxlb": [[], ["--larger-first"], ["--runs", "1"]],
    "proxlb-solver": [[]],
}


@dataclass(frozen=True)
class Result:
    verdict: Json
    solved: bool
    seconds: float
    mebibytes: float = 0
    processor_seconds: float = 0

    @property
    def cost(self) -> float:
        return float(self.verdict["cost"])

    def __str__(self) -> str:
        if not self.solved:
            return f"unsolved, {self.seconds:.1f} s" + (", unsafe" if self.verdict["faults"] else "")
        unsafe = ", unsafe as listed" if self.verdict["faults"] else ""
        return f"{self.cost:,.1f} ({self.verdict['moves']:,}), {self.seconds:.1f} s{unsafe}"


class Case:
    def __init__(
        self,
        name: str,
        seed: int,
        production: Path | None,
        tolerance: float | None = None,
        change: Callable[[Json], None] | None = None,
    ) -> None:
        variant = f"-{change.__name__}" if change else ""
        self.name, self._path = name, WORK / "cases" / f"{name}-{seed}{variant}.json"
        if production and name == "production":
            self._snapshot, self._balance, self._tolerance = production_case(production), "cpu", 10.0
        else:
            family = FAMILIES[name]
            self._snapshot, self._balance, self._tolerance = (
                make_case(family, seed),
                family.balance,
                family.tolerance,
            )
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
        result = self._judged(json.loads(output), seconds, usage.ru_maxrss / 1024)
        return replace(result, processor_seconds=usage.ru_utime + usage.ru_stime)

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


def against_the_floor(names: list[str], seeds: list[int], production: Path | None) -> None:
    header(
        "Family", "Solved safely", "Cost over floor: median (range)", "Median moves", "Longest time", "Memory"
    )
    for name in names:
        ratios, results = [], []
        for seed in seeds[:1] if name == "limit" else seeds:
            case = Case(name, 0 if name == "production" else seed, production)
            results.append(case.ours("--seed", str(seed)) if name == "production" else case.ours())
            if case.floor:  # a cluster that is level already has no ratio
                ratios.append(results[-1].cost / case.floor)
        row(
            name,
            f"{sum(each.solved and not each.verdict['faults'] for each in results)} of {len(results)}",
            f"{median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})",
            f"{median(each.verdict['moves'] for each in results):,.0f}",
            f"{max(each.seconds for each in results):.1f} s",
            f"{max(each.mebibytes for each in results):.0f} MiB",
        )


def against_the_release(names: list[str], seeds: list[int], production: Path | None) -> None:
    """The release knows no ceilings, so it plans the same cluster without them."""
    titles = (f"{what} over {RELEASE}{how}" for how in ("", ", with ceilings") for what in ("Cost", "Time"))
    header("Family", *titles, "Solved with ceilings")
    for name in names:
        runs = []
        for seed in seeds[:1] if name == "limit" else seeds:
            flags, seed = (("--seed", str(seed)), 0) if name == "production" else ((), seed)
            plain = Case(name, seed, production)
            bounded = Case(name, seed, production, change=_add_ceilings)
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


def against_the_peers(names: list[str], production: Path | None) -> None:
    header("Family", "trimtab", "Rebalancer", "ProxLB", "proxlb-solver")
    races = []
    for name in names:
        case, cells = Case(name, 0 if name == "production" else 1, production), []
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
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--release-only", action="store_true", help="only the table beside the last release")
    args = parser.parse_args()
    names = [name for name in args.families if args.production or name != "production"]
    if names != args.families:
        print("production is left out: it needs --production FOLDER", file=sys.stderr)
    against_the_release(names, args.seeds, args.production)
    if args.release_only:
        return
    against_the_floor(names, args.seeds, args.production)
    if not args.no_peers:
        against_the_peers(names, args.production)


if __name__ == "__main__":
    main()
