"""What the forecaster takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass

Samples = Sequence[tuple[float, float]]  # seconds since the epoch, and a value


@dataclass(frozen=True, slots=True)
class Forecast:
    value: float
    error: float  # how far off it typically is, at the series' present noise
