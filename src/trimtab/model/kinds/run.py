"""What a run says of its moves and of how it ended; drains; and who else may change the cluster."""

from enum import auto

from trimtab.model.cause import Kind


class MoveEvent(Kind):
    """One move, as it begins, waits or ends. The platform's own words are behind it."""

    MOVE_PLANNED = auto()
    MOVE_STARTED = auto()
    MOVE_ADOPTED = auto()
    MOVE_WAITS = auto()
    MOVE_RUNS = auto()
    MOVE_ARRIVED = auto()
    MOVE_FAILED = auto()
    MOVE_REFUSED = auto()
    MOVE_UNSENT = auto()
    MOVE_STALE = auto()
    POWER_REQUESTED = auto()
    POWER_DONE = auto()
    POWER_UNCONFIRMED = auto()
    POWER_FAILED = auto()


class MoveDetail(Kind):
    """What trimtab itself found out about a move."""

    FOUND_THERE = auto()
    LEFT_NO_TRACE = auto()
    REQUESTS_INEFFECTIVE = auto()
    ENDED_ELSEWHERE = auto()
    NOW_ON = auto()
    LEFT_DOWN = auto()
    RESTARTED = auto()
    OVERDUE = auto()
    NOT_FOLLOWED = auto()
    TASK_LOST = auto()
    KEEPS_ITS_SLOT = auto()


class NotMoved(Kind):
    """Why a run has left a workload where it is."""

    ITS_MOVE_FAILED = auto()
    ITS_MOVE_REFUSED = auto()
    ITS_MOVE_SKIPPED = auto()
    ITS_MOVE_NOT_STARTED = auto()
    TRIED_ENOUGH = auto()
    NO_MOVE_PLANNED = auto()
    STILL_MOVING = auto()
    HELD_AFTER_HARM = auto()
    NEEDS_CONSENT = auto()


class Braked(Kind):
    """What earlier failures forbid."""

    NODE_BARRED = auto()
    NODE_BARRED_FOR_HARM = auto()
    STOPPED_WHILE_DOWN = auto()
    STOPPED_WHILE_LOCKED = auto()
    DOWNTIME_NOT_REPEATED = auto()


class Stale(Kind):
    """Why a plan that was made earlier is not carried out."""

    PLAN_STALE = auto()
    WOULD_RESTART = auto()
    SPREAD_WORSE = auto()
    MAINTENANCE_OVER = auto()
    NEWCOMERS = auto()
    DUTY_MET = auto()
    BALANCED_WITHOUT_IT = auto()
    SAVES_NO_OVERLOAD = auto()
    ADDS_OVERLOAD = auto()


class RunEnd(Kind):
    """Why a run ended early."""

    STOPPED_ON_REQUEST = auto()
    INTERRUPTED = auto()
    STOPPED_BY_ERROR = auto()
    STOPPED_BY_HARM = auto()
    TOO_MANY_PLANS = auto()
    DRAIN_TIMED_OUT = auto()


class RunSummary(Kind):
    """One sentence of a report's verdict."""

    WORKLOADS_STAY = auto()
    NODES_EMPTY = auto()
    EMPTY_BUT_NEEDED = auto()
    MOVES_MADE = auto()
    NO_MOVE_MADE = auto()
    NO_MOVE_COMPLETED = auto()
    EVICTED_IN_VAIN = auto()
    MOVES_STALE = auto()
    MOVES_NOT_STARTED = auto()
    SPREAD_CHANGE = auto()
    NONE_LEFT_RUNNING = auto()
    NOTHING_CHANGED = auto()
    IN_LAYER = auto()


class RunNotice(Kind):
    """What a run tells while it goes on, or warns of."""

    WAITING = auto()
    WAIT_CUT_SHORT = auto()
    RETRYING = auto()
    JOURNAL_SKIPPED = auto()
    PLANNED_AGAIN = auto()
    MORE_TO_DO = auto()
    DRAIN_INCOMPLETE = auto()
    FINISHING_GROUP = auto()
    AWAITING_METRICS = auto()
    METRICS_LATE = auto()
    AWAITING_OTHERS = auto()
    AWAITING_TERMINATION = auto()
    MARK_REMOVED = auto()
    MARKS_MAY_REMAIN = auto()
    BUG = auto()


class Maintenance(Kind):
    """How a node's maintenance begins, lasts and ends."""

    DRAIN_NOT_BEGUN = auto()
    STILL_OPEN = auto()
    DRAINED_LOCALLY = auto()
    DRAIN_NOT_SHARED = auto()
    WINDOW_OPEN = auto()
    WINDOW_UNMATCHED = auto()
    DRAINED_UNTIL_UNDRAIN = auto()
    CORDONED_UNTIL_UNDRAIN = auto()
    DRAIN_ENDED = auto()
    NO_DRAIN_TO_END = auto()
    FAILURES_EXCUSED = auto()
    STILL_IN_MAINTENANCE = auto()
    STILL_CORDONED = auto()
    NOT_BY_TRIMTAB = auto()
    CAN_RETURN = auto()
    DRAIN_BEFORE_SWITCH_OFF = auto()


class HostDrainStep(Kind):
    """What a host's drain means for the guests that are nodes of the inner cluster."""

    INNER_UNREADABLE = auto()
    GUESTS_OFF_PLAN = auto()
    LABELS_OUTDATED = auto()
    SHUTS_DOWN_FOR_DRAIN = auto()
    STARTS_AFTER_DRAIN = auto()
    KEEPS_RUNNING = auto()
    OTHERS_NOT_GONE = auto()
    SHUT_DOWN_UNTIL_UNDRAIN = auto()
    HELD_WHILE_SHUT_DOWN = auto()
    STILL_SHUT_DOWN = auto()
    RUNNING_AGAIN = auto()
    NOT_READY_YET = auto()
    STILL_DRAINED = auto()


class Prompt(Kind):
    """A question before a change, and the answer no."""

    ASK_TO_MOVE = auto()
    ASK_TO_DRAIN = auto()
    ASK_TO_UNDRAIN = auto()
    ASK_TO_RETURN = auto()
    ASK_TO_ROLL = auto()
    ASK_TO_ABANDON = auto()
    NOT_CONFIRMED = auto()


class Leader(Kind):
    """Why this process may not act now, or cannot keep others from acting."""

    OTHER_COMMAND = auto()
    CLUSTER_TAKEN = auto()
    COMMAND_ACTS = auto()
    SCALER_ACTS = auto()
    DAEMON_ACTS = auto()
    OWN_MOVES_FIRST = auto()
    OTHER_DAEMON = auto()
    OTHER_SCALER = auto()
    NAME_TAKEN = auto()
    LEASE_UNREAD = auto()
    WAITED_IN_VAIN = auto()
    NO_HA_MASTER = auto()
    NOT_HA_MASTER = auto()
    NO_COMMAND_LEASE = auto()
    NO_DAEMON_LEASE = auto()
    NO_SCALER_LEASE = auto()
