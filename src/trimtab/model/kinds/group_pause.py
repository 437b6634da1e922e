"""A pause for one service or node group."""

from enum import auto

from trimtab.model.cause import Kind


class GroupPause(Kind):
    """That a group is paused, or no longer."""

    GROUP_PAUSED = auto()
    GROUP_RESUMED = auto()
    GROUP_WAS_NOT_PAUSED = auto()
    GROUP_PAUSED_ONLY_HERE = auto()
    GROUP_NOT_PAUSED = auto()
    GROUP_NOT_RESUMED = auto()
    GROUP_HAS_NO_SCALER = auto()
    PAUSES_OUT_OF_REACH = auto()
    PAUSES_UNREADABLE = auto()
    NO_SCALER_HERE = auto()
