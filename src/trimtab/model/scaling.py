"""The values that pass between scaling policies and the systems that they read and resize."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

JOIN_TIMEOUT = 900  # seconds that a new machine has by default to become a working node
MAX_ALERTS_BYTES = 4 * 2**20  # of one call from Alertmanager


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
    uuid: str = field(default="", compare=False)  # from SMBIOS

    @property
    def names(self) -> set[str]:
        """All that its machine may be known by, in lower case."""
        names = {self.name, self.address, self.uuid, *self.aliases}
        names |= {one.rpartition("/")[2] for one in self.aliases if "://" in one}  # of a provider id
        if not (host := self.name.partition(".")[0]).isdecimal():
            names.add(host)
        return {name.casefold() for name in names if name}


@dataclass(frozen=True, slots=True)
class Taint:
    """Keeps the pods that do not tolerate it off a node."""

    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedNode:
    """A node of the cluster, of any group or none."""

    member: Member
    group: str = ""  # by its label
    ready: bool = True
    unreachable: bool = False
    closed: bool = False  # it is cordoned, or somebody is removing it
    impaired: bool = False  # a condition keeps pods away, such as a full disk
    control_plane: bool = False
    state: str = ""  # changes whenever its readiness does
    version: str = ""  # of its object

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def takes_work(self) -> bool:
        return self.ready and not (self.closed or self.impaired)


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
class AdvisorSample:
    """One round's figures for an advisor. Those without a usable value are left out."""

    time: float
    nodes: int
    inputs: Mapping[str, float]
    targets: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Advice:
    """An advisor's count of nodes, and how far it can be trusted."""

    valid: bool
    nodes: int  # the count advised, not a change
    phase: Literal["training", "production"] = "training"
    reliability: float = 0  # from 0 to 100
    error: str | None = None  # why it is not valid


@dataclass(frozen=True, slots=True)
class AlertNotice:
    """One entry of Alertmanager's webhook. Several with one name differ in their other labels."""

    name: str
    firing: bool  # otherwise resolved
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Page:
    """The reply to an HTTP request, whatever its status."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case


@dataclass(frozen=True, slots=True)
class Instance:
    """One instance of a group, as its orchestrator knows it."""

    id: str
    aliases: tuple[str, ...] = ()  # its addresses, host names, provider's id and SMBIOS UUID
    broken: bool = False  # its creation failed half-way
    unmistakable: bool = False  # a node on it would be sure to match its aliases


@dataclass(frozen=True)
class NodeGroup:
    """A node group, as its orchestrator knows it."""

    machines: tuple[Instance, ...]
    target: int  # what the count will be once the orchestrator has finished
    minimum: int = 0  # the orchestrator's own limits
    maximum: int | None = None
    busy: bool = False  # a change is under way
    warning: str = ""  # of something that holds up no change

    def machines_like(self, member: Member) -> list[Instance]:
        found = {one.id: one for name in sorted(member.names) for one in self._by_alias.get(name, ())}
        return list(found.values())

    @cached_property
    def _by_alias(self) -> dict[str, list[Instance]]:
        found: dict[str, list[Instance]] = {}
        for machine in self.machines:
            for alias in machine.aliases:
                found.setdefault(alias.casefold(), []).append(machine)
        return found
