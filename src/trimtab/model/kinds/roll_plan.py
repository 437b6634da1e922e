"""What the plan of a roll says."""

from enum import auto

from trimtab.model.cause import Kind


class RollPlan(Kind):
    """How nodes are grouped, and why some are in no group."""

    ROLL_SINGLY = auto()
    ROLL_IN_GROUPS = auto()
    NO_NODE_TO_ROLL = auto()
    NODES_BLOCKED = auto()
    FILL_LIMITS_ROLL = auto()
    SHUT_DOWN_IN_TURN = auto()
    NO_PLACE_FOUND = auto()
    NODE_NEEDED = auto()
