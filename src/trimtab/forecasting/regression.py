"""Fits each series a correction to the naive forecast, which is its last value.

A history has a row for each series and a column for each step, oldest first. NaN is unknown.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.model.clock import DAY

Floats = NDArray[np.floating[Any]]
Steps = NDArray[np.int64]

SPANS = (2, 4, 10, 30, 90)  # steps over which recent means are taken
CALM_SPAN, NOISE_SPAN = 10, 60
TESTED_SHARE = 0.3  # the newest part of the past, on which a fit must beat the naive forecast
FEWEST_TESTS = 12
RIDGE = 4
SERIES_AT_ONCE = 500  # bounds memory


@dataclass(frozen=True, slots=True)
class Question:
    step: float  # seconds
    ahead: int  # steps
    peak: bool  # the most in those steps; otherwise their mean

    @property
    def day(self) -> int:
        return round(DAY / self.step)


@dataclass(frozen=True, slots=True)
class Fit:
    weights: Floats  # series by features
    error_ratio: Floats  # of its error to the naive one's on held-out steps; NaN without enough of them


def fit(history: Floats, question: Question) -> Fit:
    firsts = range(0, max(len(history), 1), SERIES_AT_ONCE)
    parts = [_fit(_Past(history[first : first + SERIES_AT_ONCE], question)) for first in firsts]
    return Fit(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


def predict(fitted: Fit, history: Floats, question: Question) -> Floats:
    """For each series the forecast, or NaN unless it has earned trust."""
    past = _Past(history, question, reach=max(question.day, *SPANS) + 1)
    now = np.array([past.length - 1])
    value = np.maximum(history[:, -1] + _correction(past.features(now), fitted.weights)[:, 0], 0)
    return np.where(fitted.error_ratio < 1, value, np.nan)


class _Past:
    """What could be known at a step, and what came after it."""

    def __init__(self, history: Floats, question: Question, reach: int | None = None) -> None:
        """With `reach`, means are taken only of that many of the newest steps."""
        self.question, self.values, self.length = question, history, history.shape[1]
        first = max(self.length - (reach or self.length), 0)
        self._levels = _RunningMeans(history[:, first:], first)
        self._jumps = _RunningMeans(np.abs(history[:, first + 1 :] - history[:, first:-1]), first + 1)

    def outcome(self, origins: Steps) -> Floats:
        """Unknown for an origin before the history."""
        windows = self.values[:, np.maximum(origins + np.arange(1, self.question.ahead + 1)[:, None], 0)]
        summed_up = windows.max(axis=1) if self.question.peak else windows.mean(axis=1)
        return np.where(origins >= 0, summed_up, np.nan)

    def noise(self, origins: Steps) -> Floats:
        return _or_zero(self._jumps.before(origins, [NOISE_SPAN])[0])

    def features(self, origins: Steps) -> Floats:
        """Series by origins by features. One that is unknown suggests no correction."""
        last, day = self.values[:, origins], self.question.day
        columns: list[Floats] = [*(self._levels.before(origins, [*SPANS, day]) - last)]
        if self.question.peak:  # noise lifts a peak
            columns += [*self._jumps.before(origins, [CALM_SPAN, NOISE_SPAN])]
        daily, weekly = (self._as_then(origins - period, last) for period in (day, 7 * day))
        columns += [*daily, *np.where(np.isnan(weekly), daily, weekly)]
        return _or_zero(np.array(columns)).transpose(1, 2, 0)

    def _as_then(self, origins: Steps, last: Floats) -> Floats:
        """The corrections to reach the same level as after those steps, and to rise as much."""
        then = self.outcome(origins)
        return np.array([then - last, then - self.values[:, np.maximum(origins, 0)]])


class _RunningMeans:
    def __init__(self, values: Floats, first: int) -> None:
        self._first = first  # the step of the first value
        known = np.isfinite(values)
        self._sums, self._counts = np.zeros((2, len(values), values.shape[1] + 1))
        np.cumsum(np.where(known, values, 0), axis=1, out=self._sums[:, 1:])
        np.cumsum(known, axis=1, out=self._counts[:, 1:])

    def before(self, origins: Steps, spans: list[int]) -> Floats:
        """Spans by series by origins: the mean of the known values in the span that ends at the origin."""
        end = origins[None, :] + 1 - self._first
        first = np.maximum(end - np.array(spans)[:, None], 0)
        counts = self._counts[:, end] - self._counts[:, first]
        means: Floats = (self._sums[:, end] - self._sums[:, first]) / np.where(counts > 0, counts, np.nan)
        return means.transpose(1, 0, 2)


def _or_zero(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0, values)


def _fit(past: _Past) -> tuple[Floats, Floats]:
    ahead = past.question.ahead
    origins = np.arange(1, max(past.length - ahead, 1))
    change: Floats = past.outcome(origins) - past.values[:, origins]
    usable = np.isfinite(change)
    change, features, noise = _or_zero(change), past.features(origins), past.noise(origins)

    # Each series is split by its own age. The gap keeps tested outcomes out of what is learnt.
    rank, count = usable.cumsum(axis=1), usable.sum(axis=1, keepdims=True)
    tested = usable & (rank > count * (1 - TESTED_SHARE))
    learnt = usable & (rank <= count * (1 - TESTED_SHARE) - ahead)
    scale = noise + (noise * usable).sum(axis=1, keepdims=True) / np.maximum(count, 1)
    scale = np.where(scale > 0, scale, 1)  # so that loud hours do not drown quiet ones

    trial = _weights(features, change, learnt / scale, ahead)
    miss = (change - _correction(features, trial)) * tested
    naive = np.sqrt(((change * tested) ** 2).sum(axis=1))
    judged = (tested.sum(axis=1) >= FEWEST_TESTS) & (naive > 0)
    ratio = np.sqrt((miss**2).sum(axis=1)) / np.where(judged, naive, np.nan)
    return _weights(features, change, usable / scale, ahead), ratio


def _correction(features: Floats, weights: Floats) -> Floats:
    """Never beyond what some feature suggests by itself, so that a burst never seen is not amplified."""
    lowest, highest = features.min(axis=2, initial=0), features.max(axis=2, initial=0)
    correction: Floats = np.clip(np.einsum("sof,sf->so", features, weights), lowest, highest)
    return correction


def _weights(features: Floats, change: Floats, emphasis: Floats, ahead: int) -> Floats:
    """Ridge regression. The fewer separate outcomes it saw, the nearer it stays to the naive forecast."""
    inputs = features * emphasis[:, :, None]
    gram = inputs.transpose(0, 2, 1) @ inputs
    moments = inputs.transpose(0, 2, 1) @ (change * emphasis)[:, :, None]
    shrinkage = 1e-4 + RIDGE * ahead / np.maximum((emphasis > 0).sum(axis=1, keepdims=True), 1)
    diagonal = np.arange(features.shape[2])
    gram[:, diagonal, diagonal] += shrinkage * gram[:, diagonal, diagonal].mean(axis=1, keepdims=True) + 1e-12
    return np.linalg.solve(gram, moments)[:, :, 0]
