"""What the planner says: why a workload moves or stays, and what a plan leaves undone."""

from enum import auto

from trimtab.model.cause import Kind


class NodeIs(Kind):
    """The state of a node. Its own reason is behind it."""

    IN_MAINTENANCE = auto()
    NODE_STATE = auto()
    LEFT_ALONE = auto()
    LOAD_UNKNOWN = auto()
    NOT_RANKED = auto()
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
    GROWS = auto()
    ABOVE_CEILING = auto()
    OVERCOMMITS = auto()
    NO_SUCH_RESOURCE = auto()
    NODE_TOO_SMALL = auto()
    PARTNER_BARRED = auto()
    PARTNER_AFFECTED = auto()


class Motive(Kind):
    """Why a plan makes a move, and what the move gives up."""

    RETURNS = auto()
    RESTARTS_ELSEWHERE = auto()
    AWAITS_RESTART_BY_HAND = auto()
    NODE_SPARED = auto()
    JOINS_GROUP = auto()
    LEAVES_GROUP = auto()
    MAKES_ROOM = auto()
    MAKES_ROOM_FOR_DRAIN = auto()
    BALANCES = auto()
    KEEPS_BALANCE = auto()
    MAKES_WAY = auto()
    RESTORES_HEADROOM = auto()
    ROUND_TRIP = auto()
    DETOUR = auto()
    VIOLATES_PIN = auto()
    VIOLATES_SOFT_RULE = auto()


class Stays(Kind):
    """Why a plan does not move a workload that it could move."""

    NO_OTHER_NODE = auto()
    BALANCING_OFF = auto()
    NOT_UNDER_PRESSURE = auto()
    THRESHOLD_NOT_REACHED = auto()
    NOT_WORTH_ITS_COST = auto()
    OTHER_MOVES_SUFFICE = auto()
    BALANCED_ALREADY = auto()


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
    WOULD_OVERLOAD = auto()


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


class Summary(Kind):
    """One sentence of a plan's verdict."""

    MOVES_PLANNED = auto()
    RESTARTS_PLANNED = auto()
    NOTHING_TO_MOVE = auto()
    NO_MOVE_HELPS = auto()
    NOTHING_MOVED = auto()
    NODES_EMPTIED = auto()
    CANNOT_LEAVE = auto()
    SPREAD_UNKNOWN = auto()
    SPREAD_WITHIN = auto()
    SPREAD_ABOVE = auto()
    LIMITS_EXCEEDED = auto()
    CONSTRAINTS_VIOLATED = auto()
    NOT_RETURNED = auto()
    WITHOUT_HEADROOM = auto()
    CUT_SHORT = auto()
    PLAN_AGAIN = auto()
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


class Stall(Kind):
    """Where pressure is too high, and what can be done about it."""

    NODE_PRESSURE = auto()
    WORKLOAD_PRESSURE = auto()
    PRESSURE_READING = auto()
    PRESSURE_UNKNOWN = auto()
    UNDER_PRESSURE = auto()
    PRESSURE_WILL_CHANGE = auto()
    NOT_CLEARLY_LOWER = auto()
    NO_TARGET = auto()
    NOTHING_CAN_LEAVE = auto()
    NOTHING_RUNS = auto()
    NOT_TRIED = auto()
    JUST_MOVED = auto()
    DESPITE_PRESSURE = auto()
    NO_PRESSURE_LIMITS = auto()
    PRESSURE_EASED = auto()
    PRESSURE_STAYS = auto()
    PRESSURE_WITHIN = auto()


class Layer(Kind):
    """How the layers are matched, and what one means for the other."""

    HOST_UNKNOWN = auto()
    NO_GUEST_MATCHES = auto()
    GUEST_CLAIMED_TWICE = auto()
    GUESTS_ALIKE = auto()
    OTHER_UUID = auto()
    KNOWN_HOSTS_ONLY = auto()
    INNER_UNREAD = auto()
    HELD_WHILE_UNREAD = auto()
    MOVE_WOULD_RESTART_NODE = auto()
    MOVE_MAY_RESTART_NODE = auto()
    GUEST_STRANDED = auto()
    REPLICA_OF = auto()
    HOLD_ALL_REPLICAS = auto()
    SHARE_A_ROLE = auto()
    MOVES_ONLY_GUESTS = auto()
    NO_HOST_DRAINED = auto()


class Shutdown(Kind):
    """What becomes of a guest that cannot leave a drained host."""

    NODE_NOT_DRAINABLE = auto()
    NODE_MUST_STAY = auto()
    SHUTDOWN_FORBIDDEN = auto()
    OTHERS_MUST_RUN = auto()
    SHUTDOWN_NOT_ASKED = auto()
    RUNS_TRIMTAB = auto()
    WILL_SHUT_DOWN = auto()
    NODE_GETS_DRAINED = auto()
    UNDER_HA = auto()
    PEERS_DOWN = auto()
    STAYS_OFF = auto()
    STARTS_ON_BOOT = auto()
    GUEST_ELSEWHERE = auto()
    GUEST_UNSETTLED = auto()
    INNER_NOT_READ = auto()
