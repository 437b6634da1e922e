"""What the daemon says of itself, of its cycles and of people's requests, also in place of ProxLB."""

from enum import auto

from trimtab.model.cause import Kind


class DaemonState(Kind):
    """What the daemon as a whole is doing."""

    STARTED_ACTING = auto()
    STARTED_ASKING = auto()
    STARTED_OBSERVING = auto()
    CYCLE_INTERVAL = auto()
    HIGHEST_LOAD = auto()
    DAEMON_STOPPED = auto()
    STANDING_BY = auto()
    DAEMON_FAILS = auto()
    RECOVERED = auto()
    RELOADED = auto()
    NOT_RELOADED = auto()
    LISTENING = auto()
    ADMITTING = auto()
    SCALING_NEEDS_RESTART = auto()
    NOBODY_CAN_APPROVE = auto()
    NEEDS_RESTART = auto()


class Throttled(Kind):
    """Why the daemon does not move, or not everything."""

    HOLDING = auto()
    QUIET_HOURS = auto()
    RATE_LIMITED = auto()
    SETTLING = auto()
    IMBALANCE_TOO_RECENT = auto()
    PRESSURE_TOO_RECENT = auto()
    MOVED_BY_HAND = auto()
    EMPTIED_BY_HAND = auto()
    EMPTIED_BY_APPLY = auto()
    ON_PROBATION = auto()
    ONLY_URGENT = auto()
    NOT_PLANNED_YET = auto()
    COOLDOWN = auto()
    OWNER_IN_COOLDOWN = auto()
    BACKOFF = auto()
    IN_COOLDOWN = auto()
    IN_BACKOFF = auto()


class Withheld(Kind):
    """Why a plan with moves is only shown."""

    OBSERVING = auto()
    AWAITING_APPROVAL = auto()
    PAUSED = auto()
    REJECTED_LATELY = auto()
    WOULD_MAKE = auto()


class Interruption(Kind):
    """Why the daemon cuts a run short."""

    SETTINGS_CHANGED = auto()
    MORE_TO_DRAIN = auto()
    UNDRAIN_REQUESTED = auto()


class RequestResult(Kind):
    """What came of a person's request."""

    PLAN_APPROVED = auto()
    PLAN_REJECTED = auto()
    PREVIEWED = auto()
    PREVIEW_DISCARDED = auto()
    RETURN_PREVIEWED = auto()
    NOTHING_TO_RETURN = auto()
    RETURN_NEEDS_NODE = auto()
    CYCLE_DUE = auto()
    NOW_PAUSED = auto()
    RESUMED = auto()
    PAUSE_UNSAVED = auto()
    LEADER_NOT_PAUSED = auto()
    NOT_ACTING = auto()
    RESUME_FIRST = auto()
    OVERTAKEN = auto()
    NO_LONGER_WAITING = auto()


class ProxlbNote(Kind):
    """Where a ProxLB user would expect something else."""

    STOPGAP_JOURNAL = auto()
    NEEDS_STATE_DIRECTORY = auto()
    FLAG_WITHOUT_EFFECT = auto()
    NOBODY_IS_MASTER = auto()
    RUN_MOVED_NOTHING = auto()
    INVENTORY_MISSING = auto()
