"""Times `trimtab plan` and `kubectl get pods` in turns, on a small cluster and on one ten times its size."""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from kubernetes_cases import wide
from plans import header, row

from tests.platforms.kubernetes.bed import Bed
from tests.platforms.kubernetes.bed.control_plane import PROGRAMS
from tests.platforms.kubernetes.moving_rig import Rig
from tests.support.command import command_line

SMALL, LARGE, PODS_PER_NODE = 500, 5000, 50
KUBECTL, PLAN, WHOLE_PLAN = "kubectl get pods -A -o json", "trimtab plan", "trimtab plan --max-moves 5000"
# Linux counts a parent's memory in its child's peak, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def beside_kubectl(small: Bed, large: Bed, repeats: int) -> None:
    beds = {SMALL: small, LARGE: large}
    for pods, bed in beds.items():
        wide(11, pods // PODS_PER_NODE, pods).build(bed)
    _compare(beds, repeats)


def _compare(beds: Mapping[int, Bed], repeats: int) -> None:
    costs, results = defaultdict(list), {}
    for _ in range(repeats + 1):
        for pods, bed in beds.items():
            for name in (KUBECTL, PLAN, WHOLE_PLAN):
                cost, results[pods, name] = _measured(bed, name)
                costs[pods, name].append(cost)
    costs = {key: each[1:] for key, each in costs.items()}  # the first round warms the server's caches

    header("Pods", "Command", "Result", "Time", "CPU time", "Memory", "Time over kubectl's")
    for (pods, name), each in costs.items():
        seconds, cpu_seconds, mebibytes = map(median, zip(*each, strict=True))
        cells = f"{seconds:.2f} s", f"{cpu_seconds:.2f} s", f"{mebibytes:.0f} MiB"
        ratio = "" if name == KUBECTL else _ratio(each, costs[pods, KUBECTL], "seconds")
        row(f"{pods:,}", f"`{name}`", results[pods, name], *cells, ratio)
    header("Ten times the pods", "Times the time", "Times the memory")
    for name in (KUBECTL, PLAN, WHOLE_PLAN):
        pair = costs[LARGE, name], costs[SMALL, name]
        row(f"`{name}`", _ratio(*pair, "seconds"), _ratio(*pair, "mebibytes"))


def _measured(bed: Bed, name: str) -> tuple[Cost, str]:
    """Also says what the command found, so that a quick failure cannot pass for speed."""
    arguments = name.split()[1:]
    with tempfile.TemporaryDirectory() as folder:
        if name == KUBECTL:
            cache = bed.kubeconfig.with_name("cache")
            command = [PROGRAMS / "kubectl", *arguments, "--kubeconfig", bed.kubeconfig, "--cache-dir", cache]
        else:
            command = command_line(*arguments, "--json", "-c", Rig(bed, Path(folder)).config)
        output = Path(folder, "output.json")
        figures = subprocess.check_output(
            [sys.executable, "-S", "-c", MEASURE, output, *command], timeout=600
        )
        found = json.loads(output.read_bytes())
    result = f"{len(found['items']):,} pods" if name == KUBECTL else f"{sum(map(len, found['waves']))} moves"
    return Cost(*map(float, figures.split())), result


def _ratio(these: Sequence[Cost], those: Sequence[Cost], field: str) -> str:
    """Of each round by itself, as the machine's load drifts."""
    ratios = [getattr(one, field) / getattr(other, field) for one, other in zip(these, those, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
