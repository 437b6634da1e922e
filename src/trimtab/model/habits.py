"""The bounds that a platform asks of a run, where moves replace workloads."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Habits:
    most_moves: int  # unless the goal has a budget; what must leave a node comes on top
    drain_seconds: float
    measuring_seconds: float  # the longest wait for figures that show the last moves
    rest_after_miss: float
