"""Causes about what kubectl's flags choose: the context, the pods, and how long to go on."""

from enum import auto

from trimtab.model.cause import Kind


class Chosen(Kind):
    """What a command was pointed at."""

    CONTEXT_USED = auto()
    ASKED_IN_CONTEXT = auto()
    POD_NOT_SELECTED = auto()
    TIMEOUT_PASSED = auto()
    WOULD_UNDRAIN = auto()
    NOT_DRAINED = auto()
