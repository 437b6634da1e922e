"""Shared storages, and the disks on them."""

from trimtab.model.kinds.storage import DiskPin, NoDiskMove, StorageIs, StorageWarning
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    NoDiskMove.DISK_DETACHED: "It is detached from its guest",
    NoDiskMove.STATE_DISK: "It holds firmware, TPM or cloud-init state, which is too small to matter",
    NoDiskMove.TEMPLATE_DISK: "Its guest is a template, which clones may depend on",
    NoDiskMove.LINKED_CLONE: "It is a linked clone, which a move would turn into a full copy",
    NoDiskMove.DISK_SIZE_UNKNOWN: "Its size is unknown",
    NoDiskMove.DISK_SHARED: "Another guest owns it, or may use it too",
    NoDiskMove.DISK_POLICY: "{setting} is never",
    NoDiskMove.GUEST_PROTECTED: "Its guest is protected, and a move deletes the original",
    NoDiskMove.GUEST_HAS_SNAPSHOTS: "Its guest has snapshots, which a move would leave behind",
    NoDiskMove.GUEST_REPLICATED: "Its guest is replicated",
    NoDiskMove.CONTAINER_RUNNING: "Its container would have to be stopped",
    NoDiskMove.GUEST_STATUS: "Its guest's status is {status}",
    NoDiskMove.HELD_BY_GUEST: "Its guest holds it back:",
    NoDiskMove.HELD_BY_NODE: "Its guest's node holds it back:",
    DiskPin.NEEDS_CONTENT_TYPE: "Only {nodes} {nodes:takes/take} the content type {content}",
    DiskPin.NEEDS_FORMAT: "Only {nodes} can keep its format, or its ability to have snapshots",
    DiskPin.NEEDS_THIN_PROVISIONING: (
        "Only {nodes} {nodes:is/are} thin-provisioned. Elsewhere it would grow to its full size"
    ),
    DiskPin.NEEDS_MOUNTS: "Only {nodes} {nodes:is/are} active on every node that its guest could run on",
    StorageIs.STORAGE_IGNORED: "storage.ignore lists it",
    StorageIs.STORAGE_INACTIVE: "It is active on no node",
    StorageWarning.TOO_FEW_STORAGES: (
        "There is nothing to balance with {count:count shared storage} for guests' disks"
    ),
    StorageWarning.STORAGE_TYPE_UNSUPPORTED: (
        "{storage} is left out, as trimtab moves no disks on storages of type {type}"
    ),
    StorageWarning.STORAGE_UNMEASURED: "{storage} could not be measured, so no disk moves to or from it",
    StorageWarning.STORAGES_CLOSED: "No disk moves to {nodes:or}",
    StorageWarning.DISKS_NOT_PERMITTED: "The disks of {workloads} stay",
    StorageWarning.DISKS_UNREAD: (
        "The disks of {workloads} stay, as {workloads:its/their} configuration could not be read"
    ),
}
