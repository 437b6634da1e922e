"""Lays the results of several replays side by side, for the terminal and the report."""

from collections.abc import Mapping, Sequence

import numpy as np

from trimtab.model.wording import amount_text, duration_text, number_text
from trimtab.replay import scaling, scoring
from trimtab.replay.cluster import Migration
from trimtab.replay.report import Chart, Comparison, Line

Balanced = tuple[scoring.BalanceScore, scoring.Course, Sequence[Migration]]
Scaled = tuple[scaling.ScalingScore, scaling.Course]


def compare_balancing(
    runs: Mapping[str, Balanced], start: float, end: float, notes: Sequence[str]
) -> Comparison:
    resources = list(next(iter(runs.values()))[0].mean_spread)
    numbered = [(label, colour, *run) for colour, (label, run) in enumerate(runs.items())]
    charts = []
    for name in resources:
        highest = [
            Line(label, at, course.moments, course.highest[name]) for label, at, _, course, _ in numbered
        ]
        spread = [
            Line(label, at, course.moments, course.spread[name]) for label, at, _, course, _ in numbered
        ]
        charts.append(Chart(f"The fullest node's {name}, in percent", highest, scoring.OVERLOADED))
        charts.append(Chart(f"The spread of {name}, in points", spread))
    so_far = [
        Line(label, at, course.moments, np.searchsorted([one.began for one in made], course.moments, "right"))
        for label, at, _, course, made in numbered
    ]
    return Comparison(
        title="Replay of balancing",
        start=start,
        end=end,
        columns=[
            *("Settings", "Migrations", "Moved", "Bounces", f"Node-minutes above {scoring.OVERLOADED}%"),
            *(f"Mean {name} spread" for name in resources),
        ],
        rows=[
            [
                label,
                f"{score.migrations:,}",
                amount_text("memory", score.bytes_moved),
                f"{score.bounces:,}",
                f"{score.overloaded_node_minutes:,.0f}",
                *(f"{points:.1f}" for points in score.mean_spread.values()),
            ]
            for label, (score, _, _) in runs.items()
        ],
        charts=[*charts, Chart("Migrations so far", so_far)],
        notes=[
            *notes,
            "A bounce is a workload moved again within a day. Moved is the memory that was in use.",
            "Every move takes its estimated time and succeeds.",
        ],
    )


def compare_scaling(runs: Mapping[str, Scaled], trial: scaling.Trial, notes: Sequence[str]) -> Comparison:
    charts, shortages = [], []
    most = max(max(course.ready) for _, course in runs.values()) * trial.capacity
    for colour, (label, (_, course)) in enumerate(runs.items()):
        capacity = np.array(course.ready) * trial.capacity
        lines = [
            Line("demand", -1, course.moments, course.demand),
            Line("capacity", colour, course.moments, capacity),
        ]
        charts.append(Chart(label, lines, reach=most))
        short = np.cumsum(np.array(course.demand) > capacity) * trial.interval / 60
        shortages.append(Line(label, colour, course.moments, short))
    return Comparison(
        title="Replay of scaling",
        start=trial.start,
        end=trial.recording.end,
        columns=["Policy", "Minutes short", "Replica-hours", "Changes of direction"],
        rows=[
            [
                label,
                number_text(score.minutes_short),
                number_text(score.replica_hours),
                f"{score.direction_changes:,}",
            ]
            for label, (score, _) in runs.items()
        ],
        charts=[*charts, Chart("Minutes short so far", shortages)],
        notes=[
            *notes,
            f"An instance serves {trial.capacity:g} of {trial.demand}. "
            f"It takes {duration_text(trial.start_up)} to start, and is paid for meanwhile.",
        ],
    )
