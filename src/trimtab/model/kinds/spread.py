"""What keeps optional moves from doing harm: a service's spread, preferences, and other controllers."""

from enum import auto

from trimtab.model.cause import Kind


class Replicas(Kind):
    """What is said of the spread of a service's replicas."""

    KEPT_SPREAD = auto()
    ALL_KEPT_SPREAD = auto()
    NOT_ON_ONE_NODE = auto()
    HEAP_PROTECTED = auto()
    MORE_HEAPS = auto()
    KEEP_NODES_ON = auto()
    WOULD_CROWD = auto()
    CROWDS = auto()
    ALREADY_REPLACED = auto()


class Preference(Kind):
    """The soft signal that a passive rule or pin comes from."""

    PREFERS_NODES = auto()
    SOFT_TAINT = auto()
    PREFERS_NEAR = auto()
    PREFERRED_BY_OTHERS = auto()
    PREFERS_APART = auto()
    PREFERS_SPREAD = auto()
    KEEP_MORE_NODES = auto()
    NODES_AVOIDED = auto()


class ImagePin(Kind):
    """Why a pod's image may not run on other nodes."""

    SAME_OS = auto()
    SAME_ARCHITECTURE = auto()
    MAY_NOT_START = auto()


class Avoided(Kind):
    """Why balancing leaves a node to another controller."""

    NODES_LEFT_ALONE = auto()
    REMOVAL_CANDIDATE = auto()
    NEARLY_EMPTY = auto()
    REBOOT_PENDING = auto()
    EMPTY_AND_TAINTED = auto()
