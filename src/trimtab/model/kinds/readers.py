"""What the readers of all platforms say alike."""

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
    UNMATCHED_POOL = auto()
    UNMATCHED_STORAGE = auto()
