"""Whether the workloads of failed nodes could restart, and what `status` and `check` conclude."""

from enum import auto

from trimtab.model.cause import Kind


class Failover(Kind):
    """What is missing for N+1, and what a check had to assume."""

    IF_FAILED = auto()
    NO_MOVE_GIVES_HEADROOM = auto()
    HEADROOM_GIVEN_UP = auto()
    LOSES_HEADROOM = auto()
    BALANCE_LOSES_HEADROOM = auto()
    HEADROOM_NOT_JUDGED = auto()
    BETTER_LOSE_HEADROOM = auto()
    NO_HEADROOM_KEPT = auto()
    FAILURES_SAMPLED = auto()
    ONLY_SERVER = auto()
    DOWN_ALREADY = auto()
    NODE_BOUND = auto()
    BOUND_BY_DISK_OR_PIN = auto()
    NO_NODE_LEFT = auto()
    NOWHERE_TO_RESTART = auto()
    NO_ROOM_TO_RESTART = auto()
    TOO_FEW_PLACES = auto()
    NO_PACKING = auto()
    NO_PACKING_FOUND = auto()
    RULE_CONFINES = auto()
    APART_AND_TOGETHER = auto()
    UNMEASURED_TARGETS = auto()
    USE_GUESSED = auto()
    GROWTH_UNKNOWN = auto()
    NOT_RESTARTED = auto()
    RESTART_ASSUMED = auto()
    NO_LIMITS = auto()
    HIDDEN_LEFT_OUT = auto()
    NEEDS_QUORUM = auto()
    CANNOT_RESTART = auto()


class Conclusion(Kind):
    """The parts of their verdicts."""

    CLUSTER_SIZE = auto()
    OPEN_PROBLEMS = auto()
    NO_OPEN_PROBLEM = auto()
    NODES_WITH_HEADROOM = auto()
    SETS_WITHOUT_HEADROOM = auto()
    NO_SET_WITHOUT_HEADROOM = auto()
    NODES_DOWN = auto()
    RESTARTS_BY_HAND = auto()
    VIOLATIONS = auto()
    NO_VIOLATION = auto()
    HOST_IS_SINGLE_POINT = auto()
    NO_HOST_IS_SINGLE_POINT = auto()
