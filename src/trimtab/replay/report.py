"""Lays the results of replays side by side, also as one HTML file that needs no script and loads nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from itertools import groupby

import numpy as np
from jinja2 import Environment, StrictUndefined
from numpy.typing import ArrayLike

from trimtab.model.wording import amount_text, duration_text, number_text
from trimtab.replay import scaling, scores
from trimtab.replay.balancing import ReplayedMigration

WIDTH, HEIGHT = 900, 220
COLUMNS = 450  # a line shows the highest value in each
Balanced = tuple[scores.BalanceScore, scores.LoadHistory, Sequence[ReplayedMigration]]
Scaled = tuple[scaling.ScalingScore, scaling.FleetHistory]


@dataclass(frozen=True, slots=True)
class Line:
    """One series in a chart."""

    label: str
    colour: int  # the row of the table that it belongs to; -1 for none
    moments: ArrayLike
    values: ArrayLike


@dataclass(frozen=True, slots=True)
class Chart:
    """One chart of a report."""

    title: str
    lines: Sequence[Line]
    mark: float | None = None  # a level to show
    reach: float = 0  # of the axis at least, so that charts can be compared


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """What a report shows: a table of scores, charts and notes."""

    title: str
    start: float
    end: float
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    charts: Sequence[Chart]
    notes: Sequence[str]
    findings: Sequence[str] = ()  # shown under the table

    @property
    def period(self) -> str:
        return f"{_time_text(self.start)} to {_time_text(self.end)} UTC"


def html_of(comparison: Comparison) -> str:
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    span = comparison.end - comparison.start
    return (
        Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(
            report=comparison,
            width=WIDTH,
            height=HEIGHT,
            times=[(WIDTH * part / 4, _time_text(comparison.start + span * part / 4)) for part in range(5)],
            charts=[_drawn(chart, comparison.start, span) for chart in comparison.charts],
        )
    )


def _drawn(chart: Chart, start: float, span: float) -> dict[str, object]:
    peaks = [_peaks(line, start, span) for line in chart.lines]
    values = (value for stretches in peaks for points in stretches for _, value in points)
    step = _round_step(max(chart.mark or 0, chart.reach, *values) or 1)
    top = 4 * step

    def height(value: float) -> float:
        return round(HEIGHT * (1 - value / top), 1)

    return {
        "title": chart.title,
        "levels": [(height(step * part), f"{step * part:,.12g}") for part in range(5)],
        "mark": chart.mark and height(chart.mark),
        "lines": [
            (line, [" ".join(f"{x:g},{height(value):g}" for x, value in points) for points in stretches])
            for line, stretches in zip(chart.lines, peaks, strict=True)
        ],
    }


def _peaks(line: Line, start: float, span: float) -> list[list[tuple[float, float]]]:
    """In stretches, so that a time without figures shows as a gap."""
    columns = np.clip((np.asarray(line.moments) - start) / span * COLUMNS, 0, COLUMNS).astype(int)
    peaks = np.full(COLUMNS + 1, np.nan)
    np.fmax.at(peaks, columns, np.asarray(line.values, dtype=float))
    points = ((at * WIDTH / COLUMNS, peaks.item(at)) for at in np.unique(columns).tolist())
    return [list(run) for known, run in groupby(points, lambda point: math.isfinite(point[1])) if known]


def _round_step(highest: float) -> float:
    """Four of them reach it."""
    power = 10.0 ** math.floor(math.log10(max(highest, 1e-9) / 4))
    return next(power * digit for digit in (1, 2, 2.5, 3, 4, 5, 10, 20) if 4 * power * digit >= highest)


def _time_text(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M")


def compare_balancing(
    runs: Mapping[str, Balanced], start: float, end: float, notes: Sequence[str], findings: Sequence[str] = ()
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
        charts.append(Chart(f"The fullest node's {name}, in percent", highest, scores.OVERLOADED))
        charts.append(Chart(f"The spread of {name}, in points", spread))
    so_far = [
        Line(label, at, course.moments, np.searchsorted([one.began for one in made], course.moments, "right"))
        for label, at, _, course, made in numbered
    ]
    saves = any(score.power_cycles for score, _, _ in runs.values())
    hosts = [Line(label, at, course.moments, course.hosts_on) for label, at, _, course, _ in numbered]
    charts += [Chart("Hosts that are on", hosts)] if saves else []
    return Comparison(
        title="Replay of balancing",
        start=start,
        end=end,
        columns=[
            *("Settings", "Migrations", "Moved", "Bounces", f"Node-minutes above {scores.OVERLOADED}%"),
            *(f"Mean {name} spread" for name in resources),
            "Host-hours",
            *(("Power cycles", "Time overloaded") if saves else ()),
        ],
        rows=[
            [
                label,
                f"{score.migrations:,}",
                amount_text("memory", score.bytes_moved),
                f"{score.bounces:,}",
                f"{score.overloaded_node_minutes:,.0f}",
                *(f"{points:.1f}" for points in score.mean_spread.values()),
                f"{score.host_hours:,.0f}",
                *((f"{score.power_cycles:,}", f"{score.overloaded_percent:.1f}%") if saves else ()),
            ]
            for label, (score, _, _) in runs.items()
        ],
        charts=[*charts, Chart("Migrations so far", so_far)],
        notes=[
            *notes,
            "A bounce is a workload moved again within a day. Moved is the memory that was in use.",
            "Every move takes its estimated time and succeeds.",
        ],
        findings=findings,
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
