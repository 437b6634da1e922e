"""What a Proxmox VE cluster says of its guests, nodes, storages and disks."""

from enum import auto

from trimtab.model.cause import Kind


class NoMigration(Kind):
    """Why not even a drain migrates a guest."""

    MIGRATION_POLICY = auto()
    OWN_CONTAINER = auto()
    LIVE_MIGRATION_OFF = auto()
    MIGRATION_UNDER_WAY = auto()
    DISK_MOVE_UNDER_WAY = auto()
    GUEST_LOCKED = auto()
    BACKUP_PENDING = auto()
    HA_DISARMED = auto()
    HA_STATE = auto()
    CONFIG_UNREAD = auto()
    HOST_DRIVE = auto()
    HOST_PATH = auto()
    STORAGE_UNSEEN = auto()
    LOCAL_ISO = auto()
    LOCAL_LINKED_CLONE = auto()
    ISO_GONE = auto()
    HOOKSCRIPT_GONE = auto()
    CONTENT_TYPE_OFF = auto()
    SOURCE_STORAGE_INACTIVE = auto()
    STORAGE_TYPE_NOT_COPIED = auto()
    FORMAT_NOT_COPIED = auto()
    FOREIGN_DISK = auto()
    DISK_IN_USE = auto()
    DISK_ALIASED = auto()
    PATH_BESIDE_LOCAL_DISKS = auto()
    SNAPSHOTS_NOT_COPIED = auto()
    HELD_BY_SNAPSHOT = auto()
    HELD_BY_PENDING_CHANGE = auto()
    NO_USABLE_REPLICA = auto()
    REPLICATION_ENDING = auto()
    NOT_REPLICABLE = auto()
    LOCAL_DISKS_OFF = auto()
    HOST_DEVICE = auto()
    MAPPING_UNSEEN = auto()
    MAPPING_NOT_LIVE = auto()
    FEATURE_NOT_LIVE = auto()
    LOCAL_SNAPSHOTS = auto()
    VNC_CLIPBOARD = auto()


class NoBalancing(Kind):
    """Why only a drain migrates a guest."""

    TEMPLATE = auto()
    GUEST_NOT_RUNNING = auto()
    OWN_GUEST = auto()
    PROXMOX_BALANCES = auto()
    LARGE_LOCAL_DISK = auto()
    SIZE_UNKNOWN = auto()
    REPLICATION_FAILED = auto()
    DRAIN_POLICY = auto()
    CONTAINER_RESTARTS = auto()


class NoDowntime(Kind):
    """Why a guest must not go down. What passes through from its node is under `NoMigration`."""

    LOCAL_DISK = auto()
    HA_FORCES_OFF = auto()


class GuestPin(Kind):
    """Why a guest may run on some nodes only."""

    NEEDS_STORAGE = auto()
    MAP_WOULD_HELP = auto()
    NEEDS_MAPPED_STORAGE = auto()
    MAP_DROPPED_BY_HA = auto()
    MAP_NOT_FOR_REPLICA = auto()
    MAP_NOT_PERMITTED = auto()
    MAP_CANNOT_CONVERT = auto()
    NEEDS_MIGRATION_NETWORK = auto()
    BRIDGE_NOT_APPLIED = auto()
    NEEDS_MTU = auto()
    NEEDS_VLAN = auto()
    NEEDS_TRUNKS = auto()
    NEEDS_SNIPPET = auto()
    SNIPPET_UNSEEN = auto()
    NEEDS_HOST_FILES = auto()
    NEEDS_NUMA = auto()
    NEEDS_KVM = auto()
    NEEDS_MACHINE = auto()
    MACHINE_DROPPED = auto()
    REPLICATION_FAILS = auto()
    NEEDS_BRIDGE = auto()
    NEEDS_MAPPING = auto()
    NEEDS_CPUS = auto()
    NEEDS_REPLICA = auto()
    NEEDS_VERSION = auto()
    SETTING_NEEDS_VERSION = auto()
    NEEDS_CPU_VENDOR = auto()
    NEEDS_CPU_FLAGS = auto()
    HA_RESTRICTS = auto()
    HA_NODES_GONE = auto()
    HA_FAILBACK = auto()


class RuleSource(Kind):
    """Where a rule among guests comes from."""

    FROM_HA_RULE = auto()


class ProxmoxNode(Kind):
    """Why a node takes no guests."""

    HA_MAINTENANCE = auto()
    HA_FENCING = auto()
    NODE_SILENT = auto()
    NODE_UNREAD = auto()
    NO_STATISTICS = auto()


class Privilege(Kind):
    """What the login cannot see or do."""

    PRIVILEGE_MISSING = auto()
    NODES_UNSEEN = auto()
    MIGRATIONS_REFUSED = auto()
    STORAGES_UNSEEN = auto()
    BRIDGES_UNCHECKED = auto()
    POOLS_UNSEEN = auto()
    POOL_RULE_UNSEEN = auto()
    GUESTS_UNSEEN = auto()
    ACL_UNSEEN = auto()
    PERMISSIONS_UNREAD = auto()
    POOL_NO_ACCESS = auto()
    HA_GUEST_UNSEEN = auto()


class Corosync(Kind):
    """What is in doubt about the votes."""

    QDEVICE_IN_DOUBT = auto()
    QDEVICE_DAEMON_MISSING = auto()
    QDEVICE_STATE = auto()
    QDEVICE_NO_VOTE = auto()
    QDEVICE_UNEQUAL_VOTES = auto()
    QUORATE_BY_OTHER_MEANS = auto()
    WORST_CASE_QUORUM = auto()


class ProxmoxWarning(Kind):
    """What a read lacks, and settings that do less than they seem to."""

    CONFIGS_UNREAD = auto()
    MDEVS_UNREAD = auto()
    CPU_HISTORY_UNREAD = auto()
    SINGLE_CPU_SAMPLE = auto()
    PRESSURE_NOT_RECORDED = auto()
    PRESSURE_UNREAD = auto()
    RUNNING_VMS_STAY = auto()
    BANDWIDTH_NOT_FOR_HA = auto()
    IGNORED_NOT_DRAINED = auto()
    RESERVE_TOO_LARGE = auto()
    STORAGE_MAP_UNMATCHED = auto()
    SIZES_ESTIMATED = auto()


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
    NEEDS_IO_URING = auto()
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
