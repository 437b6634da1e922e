"""What is wrong with Ceph, and what it could not do without."""

from trimtab.model.kinds.ceph import CephNeed, CephOutlook, CephTrouble
from trimtab.text.sentences import Sentences

ABSENT = "[, as {absent} cannot be counted on]"

SENTENCES: Sentences = {
    CephTrouble.CEPH_UNREAD: "Ceph's state could not be read:",
    CephTrouble.CEPH_NO_MANAGER: "No Ceph manager is active",
    CephTrouble.CEPH_DAEMONS_DOWN: "{daemons} {daemons:is/are} down[ on {nodes}]",
    CephTrouble.CEPH_NOT_CLEAN: "{count} of {total:count placement group} {count:is/are} {states:or}",
    CephTrouble.CEPH_ERROR: "Ceph reports the error {code}[ ({message})]",
    CephTrouble.CEPH_WARNING: (
        "Ceph warns of {code}[ ({message})]",
        "If that is harmless, run `ceph health mute {code}`",
    ),
    CephNeed.CEPH_MIN_SIZE: (
        "The pool {pool} could be left with {left} of {size} copies, and stops I/O below {min_size}" + ABSENT
    ),
    CephNeed.CEPH_MONITORS: "Its quorum needs {needed} of {total:count monitor} and would have {left}"
    + ABSENT,
    CephNeed.CEPH_NO_STANDBY: "No standby would be left to take over from {daemons}" + ABSENT,
    CephNeed.CEPH_ONE_AT_A_TIME: "Nothing proves that it can do without {hosts} at the same time",
    CephNeed.CEPH_NOT_OK_TO_STOP: "{daemon} is not ok-to-stop",
    CephNeed.CEPH_NOT_ASKED: "It is not known whether {daemons} {daemons:is/are} ok-to-stop",
    CephNeed.CEPH_UNPLACED: (
        "It is not known which node runs {daemons}",
        "Name each CRUSH host after its node",
    ),
    CephOutlook.CEPH_WELL: (
        "Ceph is healthy, with {osds:count OSD} and {monitors:count monitor}[, apart from {warnings}]"
    ),
    CephOutlook.CEPH_UNWELL: "Ceph needs attention",
    CephOutlook.CEPH_NOOUT_IS_SET: "Its noout flag is set",
    CephOutlook.CEPH_WOULD_STOP: "Ceph would stop",
    CephOutlook.CEPH_MAY_STOP: "Ceph may stop",
    CephOutlook.NOOUT_NOT_GRANTED: (
        "A roll cannot set noout, as {login} lacks Sys.Modify on /. "
        "Ceph would copy the data of a node that is down for over 10 minutes",
        "To allow it, as root on any node:",
    ),
    CephOutlook.NOOUT_OUT_OF_REACH: (
        "A roll cannot set noout, as no host in {KEY:proxmox.hosts} has Ceph",
        "Add {nodes:or} there",
    ),
}
