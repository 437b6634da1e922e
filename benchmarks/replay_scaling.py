"""Replays public demand under a target with a forecast, beside a model of the default HPA algorithm."""

import argparse
import json
import math
from collections import deque
from pathlib import Path

import numpy as np
import traces
from plans import header, row

from trimtab.autoscaling.policy.loader import load_policy
from trimtab.autoscaling.policy.rule_runner import Helpers
from trimtab.autoscaling.policy.sandbox import Sandbox
from trimtab.replay.scaling import Fleet, PolicyRun, ScalingScore, Trial, first_count, run

UTILISATION, TOLERANCE, DOWN_WINDOW = 0.8, 0.1, 300  # the defaults of Kubernetes
START_UP, INTERVAL = 300, 60


def hpa(trial: Trial) -> ScalingScore:
    """Every 15 seconds it may double, or add four, so within a round growth is not held back."""
    fleet, wishes = Fleet(max(first_count(trial), 1), trial.start_up), deque()
    demands = trial.recording.series[trial.demand]

    def decide(now: float, known_at: float) -> None:
        need = demands.item(trial.recording.index(known_at)) / (trial.capacity * UTILISATION)
        wish = fleet.ordered if abs(need / fleet.ordered - 1) <= TOLERANCE else max(math.ceil(need), 1)
        wishes.append((now, wish))
        while wishes[0][0] < now - DOWN_WINDOW:
            wishes.popleft()
        fleet.resize(max(wish, min(fleet.ordered, max(count for _, count in wishes))), now)

    return run(trial, fleet, decide)[0]


def ours(trial: Trial) -> ScalingScore:
    forecast = {"ahead": START_UP, "capacity": trial.capacity}
    target = {"query": "LOAD", "per_instance": trial.capacity * UTILISATION, "forecast": forecast}
    service = {"name": "web", "min_instances": 1, "max_instances": 10_000, "target": target}
    policy = load_policy(
        json.dumps({"data": {"queries": {"LOAD": "load"}}, "scaling": {"services": [service]}}).encode()
    )
    with Sandbox() as sandbox:
        replay = PolicyRun(policy, policy.services[0], (), trial, Helpers(sandbox))
        return run(trial, replay.fleet, replay.decide)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the traces")
    parser.add_argument("--half", type=int, choices=(1, 2), default=2)
    parser.add_argument("--traces", nargs="+", choices=traces.DEMANDS, default=list(traces.DEMANDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[5, 20], help="replicas at the median demand")
    args = parser.parse_args()
    header(
        "Trace",
        "Size",
        "Minutes short: HPA, trimtab",
        "Ratio",
        "Replica-hours",
        "Ratio",
        "Changes of direction",
    )
    for name in args.traces:
        whole = traces.demand(args.data, name)
        median = float(np.median(whole.series["LOAD"][: whole.length // 2]))
        recording, start = traces.part(whole, args.half)
        for size in args.sizes:
            capacity = median / size / UTILISATION
            trial = Trial(
                recording=recording,
                demand="LOAD",
                capacity=capacity,
                start_up=START_UP,
                interval=INTERVAL,
                start=start,
            )
            theirs, mine = hpa(trial), ours(trial)
            row(
                name,
                size,
                f"{theirs.minutes_short:,.0f}, {mine.minutes_short:,.0f}",
                f"{mine.minutes_short / theirs.minutes_short:.2f}",
                f"{theirs.replica_hours:,.0f}, {mine.replica_hours:,.0f}",
                f"{mine.replica_hours / theirs.replica_hours:.3f}",
                f"{theirs.direction_changes:,}, {mine.direction_changes:,}",
            )


if __name__ == "__main__":
    main()
