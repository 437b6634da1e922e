"""Tells imbalance that lasts from a spike."""

from collections.abc import Iterator
from contextlib import suppress

from trimtab.control.platform import HasHistory, Platform
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads
from trimtab.model.snapshot import Snapshot
from trimtab.planning.problems import open_problems


class Imbalance:
    """It has lasted once every look for `sustain` seconds has found it."""

    def __init__(self, platform: Platform, goal: Goal, sustain: float, clock: Clock) -> None:
        self._platform, self._goal, self._sustain, self._clock = platform, goal, sustain, clock
        self._since: float | None = None
        self._has_looked = False

    def note(self, snapshot: Snapshot) -> None:
        if not self._sustain:
            return
        if not any(problem.purpose == "balance" for problem in open_problems(snapshot, self._goal)):
            self._since = None
        elif self._since is None:
            is_old = not self._has_looked and self._was_there_before(snapshot)
            self._since = self._clock.monotonic() - (self._sustain if is_old else 0)
        self._has_looked = True

    def forget(self) -> None:
        """After a time without looks, history has to tell again."""
        self._since, self._has_looked = None, False

    @property
    def young_for(self) -> float | None:
        """Its age in seconds, while that is too little to act on."""
        if self._since is None:
            return None
        age = self._clock.monotonic() - self._since
        return age if age < self._sustain - 1e-6 else None

    def _was_there_before(self, snapshot: Snapshot) -> bool:
        if self._goal.mode == "assigned":  # that changes only when somebody changes it
            return True
        if self._goal.pressure:  # the history is of load
            return False
        with suppress(PlatformError):
            return any(gap > self._goal.tolerance for gap in self._lasting_gaps(snapshot))
        return False

    def _lasting_gaps(self, snapshot: Snapshot) -> Iterator[float]:
        """For each resource, by how much one node has stayed above another all the time."""
        if not isinstance(self._platform, HasHistory):
            return
        for resource in self._goal.balance:
            ranges = self._platform.use_ranges(resource, self._sustain)
            lows, highs = [], []
            for name, load in compared_loads(snapshot, "used", resource).items():
                if name in ranges:
                    capacity = snapshot.node_by_name[name].capacity[resource]
                    lows.append(min(load, 100 * ranges[name][0] / capacity))
                    highs.append(max(load, 100 * ranges[name][1] / capacity))
            yield max(lows, default=0) - min(highs, default=0)
