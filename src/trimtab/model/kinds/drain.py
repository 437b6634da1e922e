"""What a drain that a person asks for does with pods that cannot simply move."""

from enum import auto

from trimtab.model.cause import Kind


class DrainNeeds(Kind):
    """The flag without which a pod holds the drain up."""

    NEEDS_FORCE = auto()
    NEEDS_DELETE_EMPTYDIR_DATA = auto()


class PodOutlook(Kind):
    """What a plan says will become of a pod."""

    WAITS_FOR_NODE = auto()
    NO_OTHER_NODE_OPEN = auto()
    LEFT_TO_SCHEDULER = auto()
    PREEMPTS_PLACEHOLDERS = auto()
    RUNS_TO_ITS_END = auto()
    HOST_PATH_STAYS = auto()
    MAY_COME_BACK = auto()
    OPERATOR_DECIDES = auto()
    ASKED_UNTIL_DEADLINE = auto()


class DrainSummary(Kind):
    """One sentence of a drain's verdict."""

    PODS_WILL_WAIT = auto()
    PODS_WILL_END = auto()
    PODS_WILL_FINISH = auto()
    PODS_DEPEND = auto()
    PODS_NEED_FLAG = auto()
    PODS_CAME_BACK = auto()
    PODS_NOT_RUNNING = auto()
    DRY_RUN_PASSED = auto()
    LAST_ROOM_USED = auto()


class DrainStep(Kind):
    """Why an eviction of a drain waits, or how it ended."""

    JOB_STILL_RUNS = auto()
    LAST_READY_REPLICA = auto()
    NO_OTHER_REPLICA = auto()
    WOULD_NOW_WAIT = auto()
    LEFT_BY_ITSELF = auto()
    CAME_BACK = auto()
    REPLACEMENT_PENDING = auto()
    NOT_REPLACED = auto()
    REPLICAS_NOT_BACK = auto()
