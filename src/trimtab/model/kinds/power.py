"""Hosts that are switched off and on."""

from enum import auto

from trimtab.model.cause import Kind


class HostIs(Kind):
    """Why a host is out of service."""

    BEING_SWITCHED_OFF = auto()
    OFF_BY_COMMAND = auto()
    OFF_BY_DAEMON = auto()
    BEING_WOKEN = auto()
    JUST_SWITCHED_ON = auto()


class PowerTrouble(Kind):
    """What a person must see to."""

    DID_NOT_WAKE = auto()
    STILL_POWERED = auto()
    ON_BUT_CLOSED = auto()
