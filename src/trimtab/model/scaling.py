"""The values that pass between scaling policies and the systems that they read and resize."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Series:
    """One element of a query's result. A scalar result is one series without labels."""

    value: float  # NaN and infinities as they came
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def usable(self) -> bool:
        return math.isfinite(self.value)


@dataclass(frozen=True, slots=True)
class Answer:
    """What one query gave. No series and no error is an empty result, which is not a failure."""

    series: tuple[Series, ...] = ()
    error: str | None = None  # why it failed, in the server's words where it gave any

    @classmethod
    def of(cls, value: float) -> "Answer":
        return cls((Series(value),))


@dataclass(frozen=True, slots=True)
class Member:
    """A node of a group that can take work."""

    name: str
    address: str = ""  # the first that the node reports
    aliases: tuple[str, ...] = ()  # what else a rule may drop it by: other addresses, the orchestrator's id


@dataclass(frozen=True, slots=True)
class Metric:
    """A figure that an advisor should keep between two thresholds."""

    name: str
    lowest: float
    highest: float


@dataclass(frozen=True, slots=True)
class AdvisorSetup:
    """What an advisor is told once. Names are without their `m_opt_` prefixes."""

    constants: Mapping[str, Any]
    min_nodes: int
    max_nodes: int
    inputs: tuple[str, ...]
    targets: tuple[Metric, ...]


@dataclass(frozen=True, slots=True)
class Sample:
    """One round's figures for an advisor. Those without a usable value are left out."""

    time: float
    nodes: int
    inputs: Mapping[str, float]
    targets: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Advice:
    valid: bool
    nodes: int  # the count advised, not a change
    phase: Literal["training", "production"] = "training"
    reliability: float = 0  # from 0 to 100
    error: str | None = None  # why it is not valid
