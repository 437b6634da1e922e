"""What is wrong with Ceph, and what it could not do without."""

from enum import auto

from trimtab.model.cause import Kind


class CephTrouble(Kind):
    """Why Ceph has not recovered, whatever node is to go."""

    CEPH_UNREAD = auto()
    CEPH_NO_MANAGER = auto()
    CEPH_DAEMONS_DOWN = auto()
    CEPH_NOT_CLEAN = auto()
    CEPH_ERROR = auto()
    CEPH_WARNING = auto()


class CephNeed(Kind):
    """Why a Ceph that is well cannot spare some nodes."""

    CEPH_MIN_SIZE = auto()
    CEPH_MONITORS = auto()
    CEPH_NO_STANDBY = auto()
    CEPH_ONE_AT_A_TIME = auto()
    CEPH_NOT_OK_TO_STOP = auto()
    CEPH_NOT_ASKED = auto()
    CEPH_UNPLACED = auto()


class CephOutlook(Kind):
    """What `status`, `check` and `doctor` say of Ceph."""

    CEPH_WELL = auto()
    CEPH_UNWELL = auto()
    CEPH_NOOUT_IS_SET = auto()
    CEPH_WOULD_STOP = auto()
    CEPH_MAY_STOP = auto()
    NOOUT_NOT_GRANTED = auto()
    NOOUT_OUT_OF_REACH = auto()
