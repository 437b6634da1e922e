"""Label selectors, node selectors, taints and tolerations, matched as the scheduler matches them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Labels = Mapping[str, str]
INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


@dataclass(frozen=True, slots=True)
class Requirement:
    """One expression of a selector: a key, an operator and values."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @property
    def is_equality(self) -> bool:
        return self.operator == "In" and len(self.values) == 1

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return len(self.values) == 1 and _compares(value or "", self.operator, self.values[0])

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if self.is_equality:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True, slots=True)
class Selector:
    """All requirements must hold, so an empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(each.matches(labels) for each in self.requirements)

    def plus(self, more: Iterable[Requirement]) -> "Selector":
        return Selector(tuple(dict.fromkeys((*self.requirements, *more))))

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements)) or "any labels"


EVERYTHING = Selector()


@dataclass(frozen=True, slots=True)
class NodeTerm:
    """One term of a node affinity."""

    labels: Selector
    fields: Selector = EVERYTHING
    weight: int = 0  # of a preference

    @property
    def is_empty(self) -> bool:
        return not self.labels.requirements and not self.fields.requirements

    def matches(self, name: str, labels: Labels) -> bool:
        if self.is_empty:
            return False
        return self.labels.matches(labels) and self.fields.matches({"metadata.name": name})

    def __str__(self) -> str:
        return ",".join(map(str, (*self.labels.requirements, *self.fields.requirements))) or "an empty term"


@dataclass(frozen=True, slots=True)
class Taint:
    """A node's taint."""

    key: str
    value: str
    effect: str

    @property
    def is_hard(self) -> bool:
        return self.effect != "PreferNoSchedule"

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


@dataclass(frozen=True, slots=True)
class Toleration:
    """A pod's toleration of taints."""

    key: str
    operator: str
    value: str
    effect: str
    expires: bool = False  # it has tolerationSeconds

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator == "Equal":
            return self.value == taint.value
        return self.operator == "Exists" or _compares(taint.value, self.operator, self.value)


def selector_of(row: Mapping[str, Any] | None) -> Selector | None:
    """None, which matches nothing, for an absent one."""
    if row is None:
        return None
    return equal_to(row.get("matchLabels")).plus(_requirements(row.get("matchExpressions")))


def equal_to(labels: Labels | None) -> Selector:
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items())))


def node_term_of(row: Mapping[str, Any], weight: int = 0) -> NodeTerm:
    labels, fields = (Selector(_requirements(row.get(key))) for key in ("matchExpressions", "matchFields"))
    return NodeTerm(labels, fields, weight)


def node_terms_of(row: Mapping[str, Any] | None) -> tuple[NodeTerm, ...] | None:
    return None if row is None else tuple(map(node_term_of, row.get("nodeSelectorTerms") or ()))


def _requirements(rows: Iterable[Mapping[str, Any]] | None) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(row["key"], row["operator"], tuple(row.get("values") or ())) for row in rows or ()
    )


def _compares(left: str, operator: str, right: str) -> bool:
    if not (INTEGER.fullmatch(left) and INTEGER.fullmatch(right)):
        return False
    return {"Gt": int(left) > int(right), "Lt": int(left) < int(right)}.get(operator, False)
