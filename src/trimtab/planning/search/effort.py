"""The search's randomness and its deadline. Its length is counted in sweeps, so that it can be repeated."""

from collections.abc import Callable, Iterator

import numpy as np

TimeLeft = Callable[[], float]

LAG = 0.05  # how far a stage may fall behind its time before it skips ahead


class Effort:
    """A search's random numbers and its deadline."""

    def __init__(self, seed: int, time_left: TimeLeft | None) -> None:
        self._seed = seed
        self._time_left = time_left
        self.hurried = False  # the deadline has changed the search
        self.restart()

    def restart(self) -> None:
        """From here on, the same problem gives the same answer as it would in a new search."""
        self.rng = np.random.default_rng(self._seed)

    def seconds(self, share: float = 1) -> float:
        return np.inf if self._time_left is None else max(self._time_left(), 0) * share

    def progress(self, sweeps: int, share: float, *, evenly: bool = True) -> Iterator[float]:
        """From 0 towards 1 in that many steps, within this share of the time left.

        If they would outlast it, steps are left out: `evenly`, or else the last ones.
        """
        start, done = self.seconds(), 0.0
        while done < 1:
            if start < np.inf:
                elapsed = (start - self.seconds()) / (start * share) if start else np.inf
                if elapsed >= 1:
                    self.hurried = True
                    return
                if evenly and elapsed > done + LAG:
                    self.hurried, done = True, elapsed - LAG
            yield done
            done += 1 / sweeps
