"""Drains and undrains, of one cluster or of a stack, and the questions before a change."""

from enum import auto

from trimtab.model.cause import Kind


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
