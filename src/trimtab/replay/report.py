"""Lays the results of replays side by side, also as one HTML file that needs no script and loads nothing."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from itertools import groupby

import numpy as np
from jinja2 import Environment, StrictUndefined
from numpy.typing import ArrayLike

from trimtab.model.wording import amount_text, duration_text, listed, number_text
from trimtab.replay import scaling, scores
from trimtab.replay.balancing import ReplayedMigration

WIDTH, HEIGHT = 900, 220
COLUMNS = 450  # a line shows the highest value in each
# How every report begins, since the first release. A file that does not is never replaced.
OPENING = re.compile(
    rb"<!doctype html>\s+<html [^>]+>\s+<head>\s+(<meta [^>]+>\s+){2}<meta http-equiv=[^>]+>\s+"
    rb"<title>Replay of (balancing|scaling)</title>\s+<style>"
)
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
    summary: str
    start: float
    end: float
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    terms: Mapping[str, str]  # what the columns and rows mean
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
            times=[_time_text(comparison.start + span * part / 4) for part in range(5)],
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
        summary=(
            "What trimtab would have done with the load that was recorded. Nothing was changed. "
            "Lower figures are better."
        ),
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
        terms=_balancing_terms(resources, saves=saves, has_hindsight=bool(findings)),
        charts=[*charts, Chart("Migrations so far", so_far)],
        notes=[*notes, "Every move takes its estimated time and succeeds."],
        findings=findings,
    )


def _balancing_terms(resources: Sequence[str], *, saves: bool, has_hindsight: bool) -> dict[str, str]:
    line = f"{scores.OVERLOADED}%"
    terms = {
        "Settings": (
            "“Doing nothing” leaves every workload where it is, and “as configured” runs the daemon with "
            "your config. Each further row changes the settings that it names."
        ),
        "Migrations": "How often a workload was moved to another node.",
        "Moved": "The memory that the workloads were using as they were moved.",
        "Bounces": "Migrations of a workload that had been moved within the day before.",
        f"Node-minutes above {line}": (
            f"How long nodes were overloaded: above {line} of their {listed(resources, 'or')}. Two nodes for "
            "five minutes count as 10. The dashed line in the charts is that level."
        ),
    }
    for name in resources:
        terms[f"Mean {name} spread"] = (
            f"The fullest node's {name} use less the emptiest's, averaged over time. With 70% and 40%, the "
            "spread is 30 points."
        )
    terms["Host-hours"] = "How long hosts were on, booting and shutting down included: 3 for a day make 72."
    if saves:
        terms["Power cycles"] = "How often a host was switched off."
        terms["Time overloaded"] = (
            f"The share of the time in which any node was above {line} of memory or CPU."
        )
    if has_hindsight:
        terms["Hindsight"] = (
            "A bound on the saving. It knows the load, and keeps on at each moment the fewest hosts "
            f"whose sum holds it within {line}."
        )
        terms["Quorum, N+1"] = (
            "Quorum is the majority of hosts that a cluster needs to work. N+1 is room to restart the "
            "workloads of any one host that fails."
        )
    return terms


def compare_scaling(runs: Mapping[str, Scaled], trial: scaling.Trial, notes: Sequence[str]) -> Comparison:
    charts, shortages = [], []
    most = max(max(course.ready) for _, course in runs.values()) * trial.capacity
    for colour, (label, (_, course)) in enumerate(runs.items()):
        capacity = np.array(course.ready) * trial.capacity
        lines = [
            Line("demand", -1, course.moments, course.demand),
            Line("capacity", colour, course.moments, capacity),
        ]
        charts.append(Chart(f"Demand and capacity under {label}", lines, reach=most))
        short = np.cumsum(np.array(course.demand) > capacity) * trial.interval / 60
        shortages.append(Line(label, colour, course.moments, short))
    return Comparison(
        title="Replay of scaling",
        summary=(
            "What each policy would have done with the demand that was recorded. Nothing was changed. "
            "Lower figures are better."
        ),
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
        terms={
            "Policy": "The file whose rules decided how many instances to run.",
            "Minutes short": "How long the demand was above the capacity.",
            "Replica-hours": "What was paid for: 3 instances for a day make 72.",
            "Changes of direction": "How often it scaled in after scaling out, or the reverse.",
            "Demand": f"The total work that was recorded, as {trial.demand}.",
            "Capacity": "How much of that the instances that were up could serve.",
        },
        charts=[*charts, Chart("Minutes short so far", shortages)],
        notes=[
            *notes,
            f"An instance serves {trial.capacity:g} of {trial.demand}. "
            f"It takes {duration_text(trial.start_up)} to start, and is paid for meanwhile.",
        ],
    )
