"""What an eviction waits for, and how it went."""

from enum import auto

from trimtab.model.cause import Kind


class Unsteerable(Kind):
    """Why a pod's replacement would not land on its target."""

    TARGET_INFEASIBLE = auto()
    TOO_MANY_NODES = auto()
    MIN_DOMAINS = auto()
    SCHEDULER_PREFERS_OTHER = auto()
    WEBHOOK_TOO_WEAK = auto()
    TAINTS_TOO_WEAK = auto()
    TAINTS_NOT_ALLOWED = auto()
    TOLERATES_ALL_TAINTS = auto()
    WOULD_COME_BACK = auto()
    TOLERATES_CORDON = auto()


class EvictionWaits(Kind):
    """Why an eviction is put off."""

    CORDON_TAINT_LINGERS = auto()
    OTHER_POD_STEERED = auto()
    PDB_EXHAUSTED = auto()
