"""The past of a series, as platforms give it to the forecaster and to replays."""

from collections.abc import Sequence

Samples = Sequence[tuple[float, float]]  # seconds since the epoch, and a value
