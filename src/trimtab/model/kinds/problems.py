"""What is wrong with a cluster as it stands."""

from enum import auto

from trimtab.model.cause import Kind


class Wrong(Kind):
    """A problem, before anything is said of why it stays."""

    ON_DRAINED_NODE = auto()
    ON_FAILED_NODE = auto()
    OVER_LIMIT = auto()
    MISPLACED = auto()
    NOT_PREFERRED = auto()
    RULE_VIOLATED = auto()
    MEMBERS_SPLIT = auto()
    MEMBERS_CROWDED = auto()
    MEMBERS_SKEWED = auto()
    MEMBERS_NOT_NEAR = auto()
    MEMBERS_TOO_NEAR = auto()
    IMBALANCE = auto()
    OVERLOADED = auto()
    OVERLOAD_EXPECTED = auto()
    WOULD_OVERLOAD = auto()
