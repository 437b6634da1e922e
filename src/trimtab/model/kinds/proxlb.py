"""What the stand-in for ProxLB logs beyond the daemon's lines."""

from enum import auto

from trimtab.model.cause import Kind


class ProxlbNote(Kind):
    """Where a ProxLB user would expect something else."""

    STOPGAP_JOURNAL = auto()
    NEEDS_STATE_DIRECTORY = auto()
    FLAG_WITHOUT_EFFECT = auto()
    NOBODY_IS_MASTER = auto()
    RUN_MOVED_NOTHING = auto()
    INVENTORY_MISSING = auto()
