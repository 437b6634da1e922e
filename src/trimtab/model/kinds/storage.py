"""What Proxmox VE says of its shared storages and the disks on them."""

from enum import auto

from trimtab.model.cause import Kind


class NoDiskMove(Kind):
    """Why a disk stays on its storage."""

    DISK_DETACHED = auto()
    STATE_DISK = auto()
    TEMPLATE_DISK = auto()
    LINKED_CLONE = auto()
    DISK_SIZE_UNKNOWN = auto()
    DISK_SHARED = auto()
    DISK_POLICY = auto()
    GUEST_PROTECTED = auto()
    GUEST_HAS_SNAPSHOTS = auto()
    GUEST_REPLICATED = auto()
    CONTAINER_RUNNING = auto()
    GUEST_STATUS = auto()
    HELD_BY_GUEST = auto()
    HELD_BY_NODE = auto()


class DiskPin(Kind):
    """Why a disk may go to some storages only, which are its `nodes`."""

    NEEDS_CONTENT_TYPE = auto()
    NEEDS_FORMAT = auto()
    NEEDS_THIN_PROVISIONING = auto()
    NEEDS_MOUNTS = auto()


class StorageIs(Kind):
    """Why a storage takes no disks."""

    STORAGE_IGNORED = auto()
    STORAGE_INACTIVE = auto()


class StorageWarning(Kind):
    """What balancing the storages leaves out."""

    TOO_FEW_STORAGES = auto()
    STORAGE_TYPE_UNSUPPORTED = auto()
    STORAGE_UNMEASURED = auto()
    STORAGES_CLOSED = auto()
    DISKS_NOT_PERMITTED = auto()
    DISKS_UNREAD = auto()
