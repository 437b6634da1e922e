"""What a plan says of itself as a whole."""

from enum import auto

from trimtab.model.cause import Kind


class Summary(Kind):
    """One sentence of a plan's verdict."""

    MOVES_PLANNED = auto()
    NOTHING_TO_MOVE = auto()
    NO_MOVE_HELPS = auto()
    NOTHING_MOVED = auto()
    NODES_EMPTIED = auto()
    CANNOT_LEAVE = auto()
    SPREAD_WITHIN = auto()
    SPREAD_ABOVE = auto()
    LIMITS_EXCEEDED = auto()
    CONSTRAINTS_VIOLATED = auto()
    NOT_RETURNED = auto()
    WITHOUT_HEADROOM = auto()
    CUT_SHORT = auto()
    BELOW_THRESHOLD = auto()
    NODES_BARRED = auto()
    REUNITES = auto()
    ALREADY_MADE = auto()
    CAN_SWITCH_OFF = auto()
    NONE_TO_SWITCH_OFF = auto()
    NO_MORE_MAY_GO = auto()
    NO_MORE_FOUND = auto()
    NODES_KEPT_ON = auto()


class Cost(Kind):
    """What a plan's moves cost, in seconds, beside the lower bound for reaching every goal."""

    COST_OPTIMAL = auto()
    COST_UNBOUNDED = auto()
    COST_PARTIAL = auto()
    COST_ABOVE_BOUND = auto()


class Caveat(Kind):
    """A warning of what a plan had to assume or leave out."""

    NODES_UNMEASURED = auto()
    TOPOLOGY_MISSING = auto()
    NODE_ADDED = auto()
    NODE_SIZED = auto()
    NODES_FAIL = auto()
