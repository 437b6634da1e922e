"""What goes into a round, and what comes out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from trimtab.model.scaling import Answer, Member
from trimtab.scaling.policy import Kind, Policy

Outcome = Literal["grow", "shrink", "steady", "waiting", "missing", "failed", "unread"]
TROUBLE: tuple[Outcome, ...] = ("missing", "failed", "unread")
DRY_MEMBERS = (Member("dummyID", "127.0.0.1"),)


@dataclass(frozen=True, slots=True)
class Inputs:
    """What could not be read is left out. It is never given as zero or empty."""

    now: float
    answers: Mapping[str, Answer] = field(default_factory=dict)  # by the query's name
    counts: Mapping[str, int] = field(default_factory=dict)  # by Group.key: those asked for, not those up
    members: Mapping[str, Sequence[Member]] = field(default_factory=dict)  # by the node group's name
    unread: Mapping[str, str] = field(default_factory=dict)  # by Group.key: why its count is left out
    forecasts: Mapping[tuple[str, float], float] = field(default_factory=dict)  # as in Group.forecasts

    def members_of(self, policy: Policy, group: str) -> Sequence[Member] | None:
        return self.members.get(group, DRY_MEMBERS if "k8s" in policy.dry_run else None)


@dataclass(frozen=True, slots=True)
class Decision:
    """Every field is JSON data."""

    time: float
    kind: Kind
    name: str
    outcome: Outcome
    before: int | None  # None only where the outcome is `unread`
    count: int | None
    reason: str
    wanted: int | None = None  # before limits, waits and missing data had their say
    drop: tuple[str, ...] = ()  # the nodes that a rule chose; otherwise the caller chooses
    inputs: Mapping[str, Any] = field(default_factory=dict)  # no constants: they may be secrets
    notes: tuple[str, ...] = ()
    printed: str = ""
    trouble_since: float | None = None  # since when every round has had an outcome in TROUBLE
    dry_run: bool = False

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def acts(self) -> bool:
        return self.count != self.before and not self.dry_run


@dataclass(slots=True)
class Proposal:
    """What a rule or a target makes of a group. The round turns it into a decision."""

    count: int
    reason: str
    hindrance: Literal["waiting", "missing", "failed"] | None = None
    wanted: int | None = None
    drop: tuple[str, ...] = ()
    inputs: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    printed: str = ""
