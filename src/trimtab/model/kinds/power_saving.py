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


class StaysOn(Kind):
    """Why no host is switched off, although the load may allow it."""

    ONE_AT_A_TIME = auto()
    NEVER_RESTARTS = auto()
    HOLDS_WORKLOAD = auto()
    NO_ROOM_ELSEWHERE = auto()


class PowerMove(Kind):
    """What power saving does."""

    HOST_NOT_NEEDED = auto()
    EMPTIED_TO_SLEEP = auto()
    WOULD_SWITCH_OFF = auto()
