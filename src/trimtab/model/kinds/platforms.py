"""What all platforms say alike: of what they read, and of how far a move has come."""

from enum import auto

from trimtab.model.cause import Kind


class Marked(Kind):
    """What a person has asked of a node."""

    NODE_IGNORED = auto()
    LISTED_FOR_MAINTENANCE = auto()
    DRAINED_BY_COMMAND = auto()


class Unmatched(Kind):
    """An entry of the config that has no effect."""

    UNMATCHED_NODE = auto()
    UNMATCHED_GUEST = auto()
    UNMATCHED_STORAGE = auto()


class TaskStage(Kind):
    """What a migration, a disk move, a start or a shutdown on Proxmox VE is doing."""

    TASK_SOUGHT = auto()
    ASKING_HA = auto()
    WAITING_FOR_HA = auto()
    WAITING_FOR_HA_START = auto()
    MIGRATING = auto()
    COPYING = auto()
    GUEST_STARTING = auto()
    GUEST_SHUTTING_DOWN = auto()


class TaskResult(Kind):
    """What went wrong with one, beyond what its log says."""

    HA_DID_NOT_ACT = auto()
    GUEST_GONE = auto()
    DISK_GONE = auto()
    TASK_MISSED_TARGET = auto()
    DOWN_ON_ARRIVAL = auto()
    GUEST_STATE = auto()
    GUEST_DID_NOT_START = auto()
    GUEST_DID_NOT_STOP = auto()
    ORIGINAL_MAY_REMAIN = auto()


class EvictionStage(Kind):
    """What an eviction and its replacement pod have come to."""

    REQUEST_IN_TRANSIT = auto()
    NO_REPLACEMENT_YET = auto()
    REPLACEMENT_UNSCHEDULED = auto()
    REPLACEMENT_NOT_READY = auto()
    REPLACEMENT_NOT_AVAILABLE = auto()
    OLD_POD_REMAINS = auto()


class EvictionResult(Kind):
    """What went wrong with an eviction."""

    POD_STILL_THERE = auto()
    EVICTION_TIMED_OUT = auto()
    REPLICA_FAILURE = auto()
    REPLICA_SET_SCALED_DOWN = auto()
    NEW_POD_SCALED_DOWN = auto()
    REPLACEMENT_ON_SOURCE = auto()
