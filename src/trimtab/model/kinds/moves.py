"""What a move is for."""

from enum import auto

from trimtab.model.cause import Kind


class Motive(Kind):
    """Why a plan makes a move, and what the move gives up."""

    RETURNS = auto()
    RESTARTS_ELSEWHERE = auto()
    NODE_SPARED = auto()
    JOINS_GROUP = auto()
    LEAVES_GROUP = auto()
    MAKES_ROOM = auto()
    MAKES_ROOM_FOR_DRAIN = auto()
    BALANCES = auto()
    KEEPS_BALANCE = auto()
    MAKES_WAY = auto()
    RESTORES_HEADROOM = auto()
    ROUND_TRIP = auto()
    DETOUR = auto()
    VIOLATES_PIN = auto()
    VIOLATES_SOFT_RULE = auto()


class Stays(Kind):
    """Why a plan does not move a workload that it could move."""

    NO_OTHER_NODE = auto()
    BALANCING_OFF = auto()
    NOT_UNDER_PRESSURE = auto()
    THRESHOLD_NOT_REACHED = auto()
    NOT_WORTH_ITS_COST = auto()
    OTHER_MOVES_SUFFICE = auto()
    BALANCED_ALREADY = auto()
