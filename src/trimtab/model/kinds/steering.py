"""Why a pod's replacement is not steered, and what steering means for other pods."""

from enum import auto

from trimtab.model.cause import Kind


class Unsteerable(Kind):
    """Why a pod's replacement cannot be led to its target."""

    TARGET_INFEASIBLE = auto()
    TARGET_TAINTED = auto()
    TARGET_ALONE_IN_DOMAIN = auto()
    TOO_MANY_NODES = auto()
    MIN_DOMAINS = auto()
    SCHEDULER_UNKNOWN = auto()
    OLD_POD_REPELS = auto()
    PLACED_LATE = auto()
    TAINTS_OFF = auto()
    TAINTS_REFUSED = auto()
    TOLERATES_ALL_TAINTS = auto()
    WOULD_COME_BACK = auto()
    TOLERATES_CORDON = auto()


class Bystanders(Kind):
    """Other pods that steering taints would draw to the target, or did."""

    PODS_EXPECTED = auto()
    POD_UNSCHEDULED = auto()
    DRAWN_ALONG = auto()
