"""Why the daemon leaves a workload or a node alone for a while."""

from enum import auto

from trimtab.model.cause import Kind


class Reprieved(Kind):
    """What keeps optional moves away, and until when."""

    MOVED_BY_HAND = auto()
    EMPTIED_BY_HAND = auto()
    ON_PROBATION = auto()
