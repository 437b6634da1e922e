"""One HTML file with a table and charts, which needs no script and loads nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from itertools import groupby

import numpy as np
from jinja2 import Environment, StrictUndefined
from numpy.typing import ArrayLike

WIDTH, HEIGHT = 900, 220
COLUMNS = 450  # a line shows the highest value in each


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    colour: int  # the row of the table that it belongs to; -1 for none
    moments: ArrayLike
    values: ArrayLike


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    lines: Sequence[Line]
    mark: float | None = None  # a level to show
    reach: float = 0  # of the axis at least, so that charts can be compared


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    title: str
    start: float
    end: float
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    charts: Sequence[Chart]
    notes: Sequence[str]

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
