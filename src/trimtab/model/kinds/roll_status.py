"""A roll as others see it: in `status`, and on the page."""

from enum import auto

from trimtab.model.cause import Kind


class RollIs(Kind):
    """How an unfinished roll stands."""

    ROLL_DRAINS = auto()
    ROLL_RUNS_COMMAND = auto()
    ROLL_AWAITS_RESTART = auto()
    ROLL_AWAITS_RECOVERY = auto()
    ROLL_BALANCES = auto()
    ROLL_HAS_STOPPED = auto()
    ROLL_WAS_KILLED = auto()
    ROLL_ENDS_AT = auto()
    ROLL_UNREAD = auto()
