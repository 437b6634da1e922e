"""Why a plan leaves a problem as it is."""

from enum import auto

from trimtab.model.cause import Kind


class Left(Kind):
    """What is known of a problem that stays, and what would lift it."""

    IMPOSSIBLE = auto()
    IMPOSSIBLE_WITH_OTHERS = auto()
    NO_SAFE_WAY = auto()
    NO_MOVE_WORTH_IT = auto()
    OVER_BUDGET = auto()
    OUT_OF_TIME = auto()
    AWAITS_MOVE = auto()
    REPAIR_OFF = auto()
    RELAXING_HELPS = auto()
    COULD_BE_SOFT = auto()
    TOLERANCE_TOO_LOW = auto()
    DRAIN_CEILING = auto()
    MAINTENANCE_CEILING = auto()
    OPTIONAL_CEILING = auto()
    NO_OVERCOMMIT = auto()
    ONE_DISK_EACH = auto()
    CANNOT_RETURN = auto()
    EASIEST_TO_MOVE = auto()
    MOVES_AS_GROUP = auto()
    CANNOT_MOVE = auto()
    HELD_UP_BY = auto()
    HELD_UP_BY_OVERHEAD = auto()
    TOO_LARGE_A_SHARE = auto()
    SMALLEST_STEP = auto()


class Proven(Kind):
    """One step of a proof that no plan could do it."""

    CONFLICTS_WITH_RULE = auto()
    CONFLICTS_WITH_PIN = auto()
    CONFLICTS_WITH_FIXED = auto()
    CONFLICTS_WITH_LIMIT = auto()
    DOMAINS_FULL = auto()
    TOO_FEW_DOMAINS = auto()
    TOO_LARGE = auto()
    NO_NODE_FITS = auto()
    NO_OPEN_NODE = auto()
    CONFINED = auto()
    OVERHEAD_OVER_LIMIT = auto()
    NO_ROOM_IN_SUM = auto()
    NO_ARRANGEMENT = auto()
