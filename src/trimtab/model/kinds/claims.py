"""What keeps a plan from claiming too much: its own assumptions, and what holds it back only for now."""

from enum import auto

from trimtab.model.cause import Kind


class Assumed(Kind):
    """Of a node that is in maintenance only in the plan."""

    TO_BE_DRAINED = auto()
    HAS_TO_LEAVE = auto()


class HeldBack(Kind):
    """Of a problem that a later plan may solve with nothing changed."""

    HELD_BACK = auto()
    IS_HELD_BACK = auto()
    CLOSED_FOR_NOW = auto()


class Mend(Kind):
    """The step that removes a cause, where no setting does."""

    FREE_THE_WORKLOADS = auto()
    CUT_THE_OVERHEAD = auto()
    CLEAR_THE_WAY = auto()
