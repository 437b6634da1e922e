"""What `status` and `check` conclude."""

from enum import auto

from trimtab.model.cause import Kind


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
