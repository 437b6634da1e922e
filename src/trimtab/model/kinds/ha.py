"""Proxmox HA's own maintenance mode."""

from enum import auto

from trimtab.model.cause import Kind


class HaPlan(Kind):
    """What HA's maintenance means for a plan."""

    HA_COMMAND_NEEDED = auto()
    HA_COMMAND_LACKING = auto()
    HA_PROGRAM_MISSING = auto()
    HA_WILL_CHOOSE = auto()
    HA_HAS_NO_TARGET = auto()
    HA_WILL_MOVE = auto()
    HA_WOULD_TAKE_OTHERS = auto()
    HA_MAINTENANCE_PLANNED = auto()
    HA_MAINTENANCE_IN_TURN = auto()
    HA_RESTARTS_TWICE = auto()
    HA_TARGETS_ESTIMATED = auto()


class HaMaintenance(Kind):
    """Entering and leaving it, and what HA does meanwhile."""

    HA_ENTERED_BY_TRIMTAB = auto()
    HA_LEFT_AS_FOUND = auto()
    HA_UNTIL_UNDRAIN = auto()
    HA_ENTERING = auto()
    HA_LEAVING = auto()
    HA_NOT_ENTERED = auto()
    HA_NOT_LEFT = auto()
    HA_LEFT = auto()
    HA_NO_COMMAND = auto()
    HA_NODE_NAME_UNSAFE = auto()
    HA_COMMAND_FAILED = auto()
    HA_COMMAND_TIMED_OUT = auto()
    HA_COMMAND_NOT_STARTED = auto()
    HA_SHOWS_NO_CHANGE = auto()
    HA_MOVES_IT = auto()
    HA_BRINGS_IT_BACK = auto()
    HA_NOT_SETTLED = auto()
    HA_LRM_NOT_BACK = auto()
    HA_RETURN_RESTARTS = auto()
