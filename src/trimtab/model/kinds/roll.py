"""A roll, planned and carried out. Only the command line runs one, so these may name its flags."""

from enum import auto

from trimtab.model.cause import Kind


class RollPlan(Kind):
    """How nodes are grouped, and why some are in no group."""

    ROLL_SINGLY = auto()
    ROLL_IN_GROUPS = auto()
    NO_NODE_TO_ROLL = auto()
    NODES_BLOCKED = auto()
    FILL_LIMITS_ROLL = auto()
    SHUT_DOWN_IN_TURN = auto()
    STOPPED_STAY = auto()
    MUST_STAY_WITH = auto()
    NOTHING_NEEDED = auto()
    ROLL_MAY_TAKE = auto()
    NO_PLACE_FOUND = auto()
    NODE_NEEDED = auto()


class RollProgress(Kind):
    """How far a roll has come."""

    ROLL_COMPLETE = auto()
    ROLL_NEEDLESS = auto()
    ROLL_STOPPED = auto()
    ROLL_NOT_BEGUN = auto()
    ROLL_UNFINISHED = auto()
    ROLL_ABANDONED = auto()
    NO_ROLL_UNFINISHED = auto()
    ROLL_TALLY = auto()
    ROLL_RESUMABLE = auto()
    ROLL_LEFT_OUT = auto()
    DRAINING_GROUP = auto()
    GROUP_SPLIT = auto()
    RUNNING_COMMAND = auto()
    AWAITING_RESTART = auto()
    AWAITING_HEALTH = auto()
    AWAITING_COMMAND = auto()
    TIME_LEFT = auto()
    WATCHING_CEPH = auto()
    NO_RESTART_NEEDED = auto()
    REBOOTING = auto()
    BALANCING_AGAIN = auto()
    BALANCED_AGAIN = auto()
    NOT_BALANCED = auto()
    LOGS_KEPT = auto()


class Noout(Kind):
    """What a roll has done to Ceph's flag."""

    NOOUT_SET = auto()
    NOOUT_NOT_SET = auto()
    NOOUT_CLEARED = auto()
    NOOUT_STILL_SET = auto()


class RollObstacle(Kind):
    """Why a roll waits or stops."""

    GROUP_TOO_LARGE = auto()
    CANNOT_BE_DRAINED = auto()
    SHUTDOWN_NOT_ANNOUNCED = auto()
    OUT_OF_SERVICE = auto()
    NOT_IN_CLUSTER = auto()
    NO_LOAD_REPORTED = auto()
    INNER_NODE_UNREADY = auto()
    QDEVICE_DOWN = auto()
    NOT_REBOOTED = auto()
    REBOOT_IGNORED = auto()
    NO_BOOT_PROOF = auto()


class RollCommand(Kind):
    """What became of the operator's command."""

    COMMAND_NOT_STARTED = auto()
    COMMAND_EXITED = auto()
    COMMAND_KILLED = auto()
    COMMAND_LEFT_RUNNING = auto()
    COMMAND_STILL_RUNS = auto()
    COMMAND_FAILED = auto()
    COMMAND_END_UNKNOWN = auto()
    CHECK_FAILED = auto()
    SSH_LOST = auto()
    RERUN_OR_MARK_DONE = auto()
    LET_IT_END = auto()


class RollWarning(Kind):
    """What to know before a roll goes on."""

    ROLL_DOWNTIME = auto()
    RUNS_ON_ROLLED_NODE = auto()
    COMMAND_CHANGED = auto()
    BOOT_ID_MISSING = auto()
    VIOLATES_SOFT = auto()
    OF_WORKLOAD = auto()
    NOT_REHEARSED = auto()
