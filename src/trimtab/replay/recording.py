"""Named series on one even grid of time."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from trimtab.forecaster import Floats
from trimtab.model.clock import DAY
from trimtab.model.errors import InputError
from trimtab.model.platform import Samples
from trimtab.model.wording import duration_text

Key = TypeVar("Key", bound=Hashable)

SHORTEST_STEP = 15
MOST_DAYS = 400
MOST_CELLS = 50_000_000


@dataclass(frozen=True)
class Recording(Generic[Key]):
    """A value holds for one step from its time on. NaN is unknown."""

    start: float
    step: float
    series: Mapping[Key, Floats]

    @property
    def length(self) -> int:
        return len(next(iter(self.series.values())))

    @property
    def end(self) -> float:
        return self.start + self.length * self.step

    def index(self, moment: float) -> int:
        return min(max(int((moment - self.start) / self.step + 1e-9), 0), self.length - 1)

    def before(self, key: Key, moment: float) -> Samples:
        """The steps that have ended by then, each at its end."""
        count = max(int((moment - self.start) / self.step + 1e-9), 0)
        values = self.series[key][:count].tolist()
        return [(self.start + self.step * number, value) for number, value in enumerate(values, 1)]

    def after_warm_up(self, days: float) -> float:
        if self.start + days * DAY + self.step > self.end:
            raise InputError(
                f"--warm-up leaves nothing of the {duration_text(self.end - self.start)} recorded"
            )
        return self.start + round(days * DAY / self.step) * self.step


def recorded(samples: Mapping[Key, Samples], source: str) -> Recording[Key]:
    """The step is the usual one between a series' samples. Those that share a step are averaged."""
    arrays = {key: np.array(one, dtype=float).reshape(-1, 2) for key, one in samples.items()}
    gaps = np.concatenate([np.empty(0), *(np.diff(np.sort(one[:, 0])) for one in arrays.values())])
    if not len(gaps):
        raise InputError(f"{source}: needs samples from at least two moments")
    step = max(round(float(np.median(gaps))), SHORTEST_STEP)
    moments = np.concatenate([one[:, 0] for one in arrays.values()])
    start, span = float(moments.min()), float(np.ptp(moments))
    length = round(span / step) + 1
    if span + step > MOST_DAYS * DAY:
        raise InputError(f"{source}: spans {span / DAY:,.0f} days, and the limit is {MOST_DAYS}")
    if length * len(arrays) > MOST_CELLS:
        raise InputError(f"{source}: its series times its steps are more than the limit of {MOST_CELLS:,}")
    return Recording(start, step, {key: _on_grid(one, start, step, length) for key, one in arrays.items()})


def _on_grid(samples: Floats, start: float, step: float, length: int) -> Floats:
    moments, values = samples[np.isfinite(samples[:, 1])].T
    places = np.rint((moments - start) / step).astype(int)
    counts = np.bincount(places, minlength=length)
    return np.bincount(places, values, length) / np.where(counts > 0, counts, np.nan)
