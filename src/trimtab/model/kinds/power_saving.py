"""Why the daemon wakes a host, switches one off, or leaves them as they are."""

from enum import auto

from trimtab.model.cause import Kind


class Needed(Kind):
    """What hosts are needed for."""

    FOR_LOAD = auto()
    FOR_QUORUM = auto()
    FOR_MIN_HOSTS = auto()
    FOR_FAILOVER = auto()
    FOR_FAILURE = auto()
    FOR_MAINTENANCE = auto()
    FOR_ROOM = auto()
    FOR_AWAKE_HOURS = auto()
    OUTSIDE_SLEEP_HOURS = auto()
    SAVING_DISABLED = auto()
    QUORUM_IS_LOST = auto()
    CLUSTER_UNSEEN = auto()


class StaysOn(Kind):
    """Why no host is switched off, although the load may allow it."""

    STILL_WATCHING = auto()
    WOKEN_LATELY = auto()
    FAILED_LATELY = auto()
    HOSTS_SWITCHING = auto()
    HOSTS_UNSETTLED = auto()
    NONE_PROVED = auto()
    NO_CANDIDATE = auto()
    ONE_AT_A_TIME = auto()
    NEVER_RESTARTS = auto()
    HOLDS_WORKLOAD = auto()
    NO_ROOM_ELSEWHERE = auto()


class PowerMove(Kind):
    """What power saving does."""

    WAKING_HOST = auto()
    WAKE_WITHHELD = auto()
    NEXT_IS_TRIED = auto()
    WAKE_UNANSWERED = auto()
    BEYOND_WAKING = auto()
    HOST_NOT_NEEDED = auto()
    EMPTIED_TO_SLEEP = auto()
    CROWDED = auto()
    NOT_CROWDED = auto()
    WOULD_SWITCH_OFF = auto()
    SLEEPING_NOW = auto()
    NONE_SWITCHED_OFF = auto()
    NO_MORE_SWITCHED_OFF = auto()
