"""For how long each look in a row has found something."""

from collections.abc import Hashable, Iterable

from trimtab.model.clock import Clock

ROUNDING = 1e-6  # seconds


class Streaks:
    def __init__(self, clock: Clock, sustain: float) -> None:
        self._clock, self._sustain = clock, sustain
        self._since: dict[Hashable, float] = {}

    def note(self, found: Iterable[Hashable]) -> None:
        now = self._clock.monotonic()
        self._since = {key: self._since.get(key, now) for key in found}

    def forget(self) -> None:
        self._since.clear()

    def age(self, key: Hashable) -> float | None:
        return self._clock.monotonic() - self._since[key] if key in self._since else None

    def has_lasted(self, key: Hashable) -> bool:
        age = self.age(key)
        return age is not None and age >= self._sustain - ROUNDING
