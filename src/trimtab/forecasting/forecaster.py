"""Remembers the recent past of some series, in steps, and forecasts those that it has learnt."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from trimtab.forecasting.regression import Fit, Floats, Question, fit, predict
from trimtab.model.clock import DAY
from trimtab.model.forecast import Samples

Key = TypeVar("Key", bound=Hashable)

REMEMBERED = 15 * DAY  # a week to learn from, each step with the same one a week before
REFIT_SECONDS = 3 * 3600
MOST_SERIES = 10_000  # 55 MiB in steps of half an hour; further ones get no forecast


class Forecaster(Generic[Key]):
    """Steps end at `start` and at whole steps from it."""

    def __init__(self, question: Question, start: float) -> None:
        self._question, self._start = question, start
        self._rows: dict[Key, int] = {}
        self._history: Floats = np.empty((0, round(REMEMBERED / question.step)))
        self._ended = -1  # the step of the history's last column
        self._gathered: dict[Key, tuple[float, int]] = {}  # sums and counts of the step after that
        self._fit: Fit | None = None
        self._fitted = 0
        self._forecasts: Mapping[Key, float] | None = None

    def note(self, moment: float, values: Mapping[Key, float]) -> None:
        """Leave out what is unknown."""
        position = round((moment - self._start) / self._question.step, 6)
        self._end_steps(math.ceil(position) - 1)
        for key, value in values.items():
            total, count = self._gathered.get(key, (0.0, 0))
            self._gathered[key] = (total + value, count + 1)
        self._end_steps(math.floor(position))

    def recall(self, key: Key, samples: Samples) -> None:
        """Fills in steps that have passed unseen. Samples are oldest first, each the mean since the last."""
        self._add([key])
        if key not in self._rows or len(samples) < 2:
            return
        moments, values = np.array(samples, dtype=float).T
        length, step = self._history.shape[1], self._question.step
        edges = self._start + step * np.arange(self._ended - length, self._ended + 1)
        seconds = np.diff(moments, prepend=moments[0])
        seconds[(seconds > 1.5 * np.median(seconds[1:])) | ~np.isfinite(values)] = 0  # gaps stay gaps
        covered = np.diff(np.interp(edges, moments, seconds.cumsum()))
        amounts = np.diff(np.interp(edges, moments, (seconds * np.where(seconds > 0, values, 0)).cumsum()))
        row = self._history[self._rows[key]]
        np.divide(amounts, covered, out=row, where=np.isnan(row) & (covered >= step / 2))
        self._fit = None

    @property
    def forecasts(self) -> Mapping[Key, float]:
        """Only of series on whose past it beats the naive forecast, and that were known in the last step."""
        if self._forecasts is None:
            self._forecasts = self._forecast() if self._rows else {}
        return self._forecasts

    def _forecast(self) -> dict[Key, float]:
        if self._fit is None or (self._ended - self._fitted) * self._question.step >= REFIT_SECONDS:
            self._forget_the_vanished()
            oldest = int(np.isfinite(self._history).any(axis=0).argmax())
            self._fit, self._fitted = fit(self._history[:, oldest:], self._question), self._ended
        values = predict(self._fit, self._history[: len(self._fit.weights)], self._question)
        return {
            key: value
            for key, value in zip(self._rows, values.tolist(), strict=False)
            if not math.isnan(value)
        }

    def _end_steps(self, last: int) -> None:
        if last <= self._ended:
            return
        self._add(list(self._gathered))
        length = self._history.shape[1]
        passed = min(last - self._ended, length)
        self._history[:, : length - passed] = self._history[:, passed:]
        self._history[:, length - passed :] = np.nan
        for key, (total, count) in self._gathered.items():
            if key in self._rows:
                self._history[self._rows[key], length - passed] = total / count
        self._ended, self._gathered, self._forecasts = last, {}, None

    def _add(self, keys: Sequence[Key]) -> None:
        if new := [key for key in keys if key not in self._rows][: MOST_SERIES - len(self._rows)]:
            self._rows |= {key: row for row, key in enumerate(new, len(self._rows))}
            blank = np.full((len(new), self._history.shape[1]), np.nan)
            self._history = np.concatenate([self._history, blank])

    def _forget_the_vanished(self) -> None:
        seen = np.isfinite(self._history[:, -self._question.day :]).sum(axis=1) > 0
        self._rows = {key: row for row, key in enumerate(key for key, old in self._rows.items() if seen[old])}
        self._history = self._history[seen]
