"""What moves against overload are expected to save."""

from enum import auto

from trimtab.model.cause import Kind


class Contended(Kind):
    """Why a workload leaves a node that is or may get overloaded, or why none does."""

    SAVES_OVERLOAD = auto()
    PLAN_SAVES_OVERLOAD = auto()
    NO_MOVE_SAVES_ENOUGH = auto()
