"""What a Proxmox VE cluster says of its guests, nodes, storages and disks."""

from trimtab.model.kinds.proxmox import (
    Corosync,
    DiskPin,
    GuestPin,
    NoBalancing,
    NoDiskMove,
    NoDowntime,
    NoMigration,
    Privilege,
    ProxmoxNode,
    ProxmoxWarning,
    RuleSource,
    StorageIs,
    StorageWarning,
)
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    # The guests and nodes of Proxmox VE.
    NoMigration.MIGRATION_POLICY: ("{setting} is {policy}", "To let a drain migrate it, {remedy}"),
    NoMigration.OWN_CONTAINER: (
        "trimtab runs in this container (guests.own), and a migration would restart it"
    ),
    NoMigration.LIVE_MIGRATION_OFF: (
        "It is running, and moves.live is off. trimtab shuts no VM down",
        "Stop it, or {remedy}",
    ),
    NoMigration.MIGRATION_UNDER_WAY: "It is migrating",
    NoMigration.DISK_MOVE_UNDER_WAY: "One of its disks is being moved",
    NoMigration.GUEST_LOCKED: "It is locked ({lock})",
    NoMigration.BACKUP_PENDING: "A running backup job has yet to finish with it",
    NoMigration.HA_DISARMED: "HA is disarmed, and migrates nothing",
    NoMigration.HA_STATE: "Its HA state is {state}",
    NoMigration.CONFIG_UNREAD: "Its configuration could not be read",
    NoMigration.HOST_DRIVE: ("Its {disk} is the CD drive of its node", "Detach the drive"),
    NoMigration.HOST_PATH: "Its {disk} is {path} on its node",
    NoMigration.STORAGE_UNSEEN: "Its storage {storage} is disabled, or hidden for lack of Datastore.Audit",
    NoMigration.LOCAL_ISO: ("Its {disk} holds the local image {storage}:{volume}", "Eject the image"),
    NoMigration.LOCAL_LINKED_CLONE: "Its {disk} is a linked clone on the local storage {storage}",
    NoMigration.LOCAL_DISKS_OFF: "Its {disk} is on the local storage {storage}, and moves.local_disks is off",
    NoMigration.HOST_DEVICE: "Its {device} passes through a device of its node",
    NoMigration.MAPPING_UNSEEN: "Its resource mapping {mapping} is gone, or hidden for lack of Mapping.Audit",
    NoMigration.MAPPING_NOT_LIVE: "It cannot migrate live with the mapped device {mapping} ({device})",
    NoMigration.FEATURE_NOT_LIVE: "It cannot migrate live with {features}",
    NoMigration.LOCAL_SNAPSHOTS: "It cannot migrate live, as its local disks have snapshots",
    NoMigration.VNC_CLIPBOARD: "It cannot migrate live with the VNC clipboard",
    NoBalancing.TEMPLATE: "It is a template, so only a drain migrates it",
    NoBalancing.GUEST_NOT_RUNNING: "It is {status}, so only a drain migrates it",
    NoBalancing.OWN_GUEST: "trimtab runs in it (guests.own), so only a drain migrates it",
    NoBalancing.PROXMOX_BALANCES: "Proxmox's own balancer manages it, so only a drain migrates it",
    NoBalancing.LARGE_LOCAL_DISK: (
        "It has {size:bytes} of local disk to copy, so only a drain migrates it",
        "To balance it too, {remedy}",
    ),
    NoBalancing.DRAIN_POLICY: (
        "{setting} is drain, so only a drain migrates it",
        "To balance it too, {remedy}",
    ),
    NoBalancing.CONTAINER_RESTARTS: (
        "A migration restarts a container, so only a drain migrates it",
        "To balance it too, {remedy}",
    ),
    NoDowntime.LOCAL_DISK: "Its {disk} is on the local storage {storage}",
    NoDowntime.HA_FORCES_OFF: (
        "HA would force it off if it did not shut down in time",
        "To take it out of HA, run `ha-manager set vm:{vmid} --state ignored`",
    ),
    GuestPin.NEEDS_STORAGE: "Only {nodes} {nodes:has/have} storage {storage}",
    GuestPin.NEEDS_BRIDGE: "Only {nodes} {nodes:has/have} bridge {bridge}",
    GuestPin.NEEDS_MAPPING: "Only {nodes} {nodes:has/have} the mapped device {mapping}",
    GuestPin.NEEDS_CPUS: "Only {nodes} {nodes:has/have} the {cpus:count CPU} that it needs",
    GuestPin.NEEDS_REPLICA: "Only {nodes} {nodes:has/have} a replica of its disks",
    GuestPin.NEEDS_VERSION: (
        "It runs on Proxmox VE {version}, and only {nodes} {nodes:has/have} that or later"
    ),
    GuestPin.NEEDS_CPU_VENDOR: (
        "Only {nodes} {nodes:has/have} a CPU of the vendor that it runs on[ ({vendor})]"
    ),
    GuestPin.NEEDS_CPU_FLAGS: "Only {nodes} {nodes:has/have} every feature of its CPU type ({cpu_type})",
    GuestPin.HA_RESTRICTS: "HA [group {group}][rule {rule}] allows only {nodes:or}",
    GuestPin.HA_NODES_GONE: "HA [group {group}][rule {rule}] allows only nodes that are gone",
    GuestPin.HA_FAILBACK: (
        "HA [group {group}][rule {rule}] prefers {nodes:or}, and HA would migrate it back",
        "Turn failback off, or put {nodes} in HA maintenance",
    ),
    RuleSource.FROM_HA_RULE: "It is the HA rule {rule}",
    ProxmoxNode.HA_MAINTENANCE: "Proxmox HA has it in maintenance mode",
    ProxmoxNode.HA_FENCING: "HA is fencing it",
    ProxmoxNode.NODE_SILENT: "{node} does not answer",
    ProxmoxNode.NODE_UNREAD: "{node} could not be read, so it takes no guests",
    ProxmoxNode.NO_STATISTICS: "{node} or a guest on it reports no statistics, so it takes no guests",
    Privilege.PRIVILEGE_MISSING: "{login} lacks {privilege} on {paths}",
    Privilege.NODES_UNSEEN: "Nodes that the login cannot see take no guests",
    Privilege.MIGRATIONS_REFUSED: "Proxmox will refuse migrations",
    Privilege.STORAGES_UNSEEN: "Guests on storages that the login cannot see cannot migrate",
    Privilege.BRIDGES_UNCHECKED: "Targets are not checked for a guest's bridges",
    Privilege.POOLS_UNSEEN: "Pools may go unseen, and so may drains that other instances have recorded",
    Privilege.GUESTS_UNSEEN: "Any node may hold guests that the login cannot see, so none counts as empty",
    Privilege.ACL_UNSEEN: "An ACL that hides a guest would go unnoticed",
    Privilege.PERMISSIONS_UNREAD: "The login's permissions could not be read",
    Privilege.POOL_NO_ACCESS: "{login} has NoAccess on {paths}",
    Privilege.HA_GUEST_UNSEEN: "HA has the unseen guest {vmid}[ on {node}]",
    Corosync.QDEVICE_IN_DOUBT: "The QDevice is not counted on",
    Corosync.QDEVICE_DAEMON_MISSING: "corosync-qdevice does not run on every node",
    Corosync.QDEVICE_STATE: "Its state is '{state}'",
    Corosync.QDEVICE_NO_VOTE: "It casts no vote",
    Corosync.QDEVICE_UNEQUAL_VOTES: "It sides with half of the nodes, and these have unequal votes",
    Corosync.QUORATE_BY_OTHER_MEANS: (
        "The cluster is quorate with {votes} of {total:count vote}, by means that the API does not show. No"
        " further node may go down"
    ),
    Corosync.WORST_CASE_QUORUM: "The votes could not be read, so quorum is judged by the worst case",
    ProxmoxWarning.CONFIGS_UNREAD: (
        "{workloads} cannot migrate, as {workloads:its/their} configuration could not be read"
    ),
    ProxmoxWarning.MDEVS_UNREAD: (
        "A node counts as having no spare {mapping}, as its mediated devices could not be read"
    ),
    ProxmoxWarning.CPU_HISTORY_UNREAD: "The history of CPU use could not be read",
    ProxmoxWarning.SINGLE_CPU_SAMPLE: "CPU use on {nodes} is a single sample, for lack of history",
    ProxmoxWarning.PRESSURE_NOT_RECORDED: (
        "balance.pressure needs Proxmox VE 9, so no load moves to or from {nodes}. Drains and repairs go on"
    ),
    ProxmoxWarning.PRESSURE_UNREAD: "The pressure on {node} could not be read",
    ProxmoxWarning.RUNNING_VMS_STAY: "moves.live is off, so running VMs stay where they are, even in a drain",
    ProxmoxWarning.BANDWIDTH_NOT_FOR_HA: (
        "moves.bandwidth does not hold for the {count:count guest} under HA, which uses the datacenter's "
        "limit"
    ),
    ProxmoxWarning.IGNORED_NOT_DRAINED: "{node} is not drained, as nodes.ignore overrides nodes.maintenance",
    ProxmoxWarning.RESERVE_TOO_LARGE: (
        "nodes.reserve: {reserve:amount} would leave {node} no {resource}, so it is ignored"
    ),
    # Shared storages, and the disks on them.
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
