"""Balancing by pressure stalls. The figures are percent of time."""

from enum import auto

from trimtab.model.cause import Kind


class Stall(Kind):
    """Where pressure is too high, and what can be done about it."""

    NODE_PRESSURE = auto()
    WORKLOAD_PRESSURE = auto()
    PRESSURE_READING = auto()
    PRESSURE_UNKNOWN = auto()
    UNDER_PRESSURE = auto()
    PRESSURE_WILL_CHANGE = auto()
    NOT_CLEARLY_LOWER = auto()
    NO_TARGET = auto()
    NOTHING_CAN_LEAVE = auto()
    NOTHING_RUNS = auto()
    NOT_TRIED = auto()
    JUST_MOVED = auto()
    DESPITE_PRESSURE = auto()
    NO_PRESSURE_LIMITS = auto()
    PRESSURE_EASED = auto()
    PRESSURE_STAYS = auto()
    PRESSURE_WITHIN = auto()
