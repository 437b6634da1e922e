"""How far a requested move has come, as its platform sees it."""

from dataclasses import dataclass
from typing import Literal

Blame = Literal[
    "workload",  # it would have failed on the way to any node
    "node",  # the one that it was to arrive on
]
Disruption = Literal[
    "restarted",  # it was stopped or evicted, and runs again
    "down",  # and does not
    "removed",  # and its owner wants no replacement
]


@dataclass(frozen=True, slots=True)
class Progress:
    """`arrived` and `failed` are final, and are given only once the workload's place has been read again.

    `absent` answers a look without a handle: the request left no trace, so it never took effect.
    """

    state: Literal["running", "arrived", "failed", "absent"]
    node: str | None = None  # where the workload is; None if it is gone or not known
    detail: str = ""  # the stage, or the platform's own words for what went wrong
    blame: Blame | None = None  # for a failure, where the evidence shows it
    disruption: Disruption | None = None  # what a failure did to the workload
