"""What keeps a workload where it is, or off a node."""

from enum import auto

from trimtab.model.cause import Kind


class NodeIs(Kind):
    """The state of a node. Its own reason is behind it."""

    IN_MAINTENANCE = auto()
    NODE_STATE = auto()
    LOAD_UNKNOWN = auto()
    NO_SUCH_NODE = auto()
    ASSUMED_FAILED = auto()
    ARRIVALS_FAILED = auto()


class Held(Kind):
    """Why a workload stays where it is."""

    WORKLOAD_STAYS = auto()
    WORKLOAD_GONE = auto()
    ALREADY_MOVING = auto()
    ALREADY_THERE = auto()
    NOT_MOVABLE = auto()
    DRAIN_ONLY = auto()
    USE_UNKNOWN = auto()
    ASKED_DRAIN_ONLY = auto()
    NOT_NEEDED_FOR_DRAIN = auto()
    WAITS_FOR_SIBLING = auto()
    NOT_ON_FAILED_NODE = auto()
    NOT_IN_SPLIT_GROUP = auto()
    TOO_SMALL_TO_HELP = auto()
    OPTIONAL_MOVES_STOPPED = auto()
    NODES_IN_DOUBT = auto()
    OWNER_COOLDOWN = auto()
    STAYS_WITH = auto()


class Barred(Kind):
    """Why a workload may not go to a node."""

    PINNED = auto()
    ALLOWED_NOWHERE = auto()
    PIN_FORBIDS = auto()
    MOVES_ONLY_ONCE = auto()
    KEPT_OFF_FOR_HEADROOM = auto()
    ANTI_AFFINITY = auto()
    AFFINITY = auto()
    NOT_NEAR = auto()
    SKEW_KEEPS = auto()
    SKEW_FULL = auto()
    SKEW_IN_TURN = auto()
    RULE_FORBIDS = auto()
    WOULD_VIOLATE = auto()
    NEED_UNKNOWN = auto()
    NO_ROOM = auto()
    ABOVE_CEILING = auto()
    OVERCOMMITS = auto()
    NO_SUCH_RESOURCE = auto()
    NODE_TOO_SMALL = auto()
    PARTNER_BARRED = auto()
    PARTNER_AFFECTED = auto()
