"""Why a scaling policy decided on a count."""

from enum import auto

from trimtab.model.cause import Kind


class MissingData(Kind):
    """What a round could not read or use, and what follows from that."""

    QUERY_FAILED = auto()
    QUERY_UNANSWERED = auto()
    QUERY_EMPTY = auto()
    QUERY_NAN = auto()
    QUERY_INFINITE = auto()
    QUERY_NOT_NUMERIC = auto()
    SEVERAL_SERIES = auto()
    MEMBERS_UNREAD = auto()
    COUNT_UNREAD = auto()
    NOTHING_REMOVED = auto()
    COUNTS_AS_IDLE = auto()


class RuleVerdict(Kind):
    """What a scaling rule asked for."""

    RULE_KEEPS = auto()
    RULE_ASKS = auto()
    RULE_DROPS = auto()
    RULE_DROPS_NONE = auto()
    DROPS_IGNORED = auto()


class RuleFault(Kind):
    """Why a scaling rule gave no count."""

    RULE_RAISED = auto()
    RULE_TOO_SLOW = auto()
    RULE_TOO_LARGE = auto()
    SANDBOX_FAILED = auto()
    OUTPUT_TOO_LONG = auto()
    OUTPUT_NOT_PLAIN = auto()
    COUNT_NOT_A_NUMBER = auto()
    DROPS_NOT_A_LIST = auto()


class TargetNeed(Kind):
    """What a target needs, and what slows it on its way there."""

    TARGET_NEEDS = auto()
    TARGET_MET = auto()
    ONLY_SCHEDULES = auto()
    NEED_TOO_RECENT = auto()
    GROWTH_PACED = auto()
    SHRINKING_PACED = auto()


class CountLimit(Kind):
    """The limits that a policy sets to a group's count."""

    AT_MINIMUM = auto()
    AT_MAXIMUM = auto()
    ONLY_LIMITS = auto()
