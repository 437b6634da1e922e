"""Runs `trimtab apply`, and judges it by the audit log and a watch on pods rather than by its report."""

import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from kubernetes_baseline import cordon_and_delete
from kubernetes_cases import Case, gap, lopsided, wide
from plans import header, row

from tests.platforms.kubernetes.bed import Bed
from tests.platforms.kubernetes.moving_rig import Rig
from tests.support.command import command_line

TOLERANCE = 10  # trimtab's default
METRICS_LAG = 2
METHODS = ("trimtab, nothing installed", "trimtab with the webhook", "Cordon and delete")


@dataclass(frozen=True, kw_only=True)
class Result:
    before: float
    after: float
    evictions: int
    breaches: int
    landed: int | None = None
    again: int | None = None  # the evictions of a second run

    def __str__(self) -> str:
        missed = 0 if self.landed is None else self.evictions - self.landed
        faults = {"missed": missed, "in a second run": self.again, "budgets breached": self.breaches}
        notes = [f"{count} {fault}" for fault, count in faults.items() if count]
        return ", ".join([f"{self.evictions} to {self.after:.1f}", *notes])


def beside_the_baseline(bed: Bed, seeds: Sequence[int]) -> None:
    header("Seed", "Gap", *(f"{method}: evictions, gap" for method in METHODS))
    rows = []
    for seed in seeds:
        case = lopsided(seed)
        rows.append((_ours(bed, case, webhook=False), _ours(bed, case, webhook=True), _baseline(bed, case)))
        row(seed, f"{rows[-1][0].before:.1f}", *rows[-1])
    columns = list(zip(*rows, strict=True))
    header("", *METHODS)
    for title, cell in {
        "Within tolerance": lambda all_: f"{sum(one.after <= TOLERANCE for one in all_)} of {len(all_)}",
        "Widest gap left": lambda all_: f"{max(one.after for one in all_):.1f}",
        "Evictions": lambda all_: sum(one.evictions for one in all_),
        "Budgets breached": lambda all_: sum(one.breaches for one in all_),
    }.items():
        row(title, *map(cell, columns))
    for title, cell in {
        "Cases with fewer, as many, more than the baseline": lambda all_: _compared(all_, columns[-1]),
        "Landed where planned": _landed,
        "Evictions of a second run": lambda all_: sum(one.again for one in all_),
    }.items():
        row(title, *map(cell, columns[:-1]), "")


def among_300_nodes(bed: Bed, moves: int) -> None:
    result = _ours(bed, wide(11, 300, 3000), webhook=True, moves=moves)
    header("Nodes", "Landed where planned", "Gap before", "Gap after", "Budgets breached")
    row(300, _landed([result]), f"{result.before:.1f}", f"{result.after:.1f}", result.breaches)


def _ours(bed: Bed, case: Case, *, webhook: bool, moves: int | None = None) -> Result:
    """With `moves` the first run may be cut short, so there is no second."""
    case.build(bed)
    before = gap(bed)
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(bed, Path(folder))
        rig.lag_metrics(METRICS_LAG)
        with rig.webhook() if webhook else nullcontext():
            targets = _apply(rig, *(["--max-moves", moves] if moves else []))
            evictions, after = bed.record.evictions(), gap(bed)
            arrivals = bed.record.arrivals()
            if not moves:
                _apply(rig)
    return Result(
        before=before,
        after=after,
        evictions=len(evictions),
        breaches=case.breaches(bed),
        landed=sum(arrivals[each.workload].pop(0) == targets[f"default/{each.pod}"] for each in evictions),
        again=len(bed.record.evictions()) - len(evictions),
    )


def _apply(rig: Rig, *flags: object) -> dict[str, str]:
    """Returns each pod's planned node. A miss makes it exit 1, and is counted rather than raised."""
    command = command_line("apply", "-c", rig.config, "--yes", "--json", *flags)
    result = subprocess.run(command, capture_output=True, text=True, timeout=3600)
    if not result.stdout:
        raise RuntimeError(result.stderr)
    return {each["move"]["workload"]: each["move"]["to"] for each in json.loads(result.stdout)["moves"]}


def _baseline(bed: Bed, case: Case) -> Result:
    case.build(bed)
    before = gap(bed)
    deletions = cordon_and_delete(bed, case, TOLERANCE)
    return Result(before=before, after=gap(bed), evictions=deletions, breaches=case.breaches(bed))


def _landed(results: Sequence[Result]) -> str:
    landed, evictions = sum(one.landed for one in results), sum(one.evictions for one in results)
    return f"{landed} of {evictions} ({landed / max(evictions, 1):.1%})"


def _compared(ours: Sequence[Result], theirs: Sequence[Result]) -> str:
    pairs = [(one.evictions, other.evictions) for one, other in zip(ours, theirs, strict=True)]
    signs = Counter((one > other) - (one < other) for one, other in pairs)
    return f"{signs[-1]}, {signs[0]}, {signs[1]}"
