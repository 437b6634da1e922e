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
    NoMigration.MIGRATION_POLICY: (
        "{KEY:{setting}} does not allow it to migrate",
        "To let a drain migrate it, {remedy}",
    ),
    NoMigration.OWN_CONTAINER: (
        "trimtab runs in this container, and a migration would restart it",
        "Migrate it yourself, or run trimtab on another machine",
    ),
    NoMigration.LIVE_MIGRATION_OFF: (
        "It is running, and {KEY:moves.live} is off. trimtab shuts no VM down",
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
    NoMigration.HOOKSCRIPT_GONE: (
        "Its hookscript {volume} no longer exists, so it would not start on another node",
        "Restore the file, or remove the setting",
    ),
    NoMigration.ISO_GONE: (
        "Its {disk} holds the image {storage}:{volume}, which no longer exists",
        "Eject the image",
    ),
    NoMigration.CONTENT_TYPE_OFF: (
        "Its {disk} is on the storage {storage}, which does not allow the content type {content}",
        "Allow that content on {storage}",
    ),
    NoMigration.SOURCE_STORAGE_INACTIVE: "Its {disk} is on the local storage {storage}, which is not active",
    NoMigration.STORAGE_TYPE_NOT_COPIED: (
        ("Its {disk} is on the local storage {storage}, and Proxmox copies nothing from the type {type}"),
        "Move the disk to another storage",
    ),
    NoMigration.FORMAT_NOT_COPIED: (
        "Its {disk} is a {format} volume on the local storage {storage}, which cannot export that",
        "Move the disk to another storage",
    ),
    NoMigration.FOREIGN_DISK: (
        "Its {disk} is the local volume {volume}, which is not its own[ but that of guest {owner}]",
        "Detach it, or move it to shared storage",
    ),
    NoMigration.DISK_IN_USE: "Its {disk} is local, and {workloads} {workloads:needs/need} it on this node",
    NoMigration.DISK_ALIASED: (
        "It has the volume of {disk} under two names, on {storages}",
        "Remove one of them from its configuration",
    ),
    NoMigration.PATH_BESIDE_LOCAL_DISKS: (
        "Proxmox cannot copy local disks live while {disk} is a path on the host"
    ),
    NoMigration.SNAPSHOTS_NOT_COPIED: (
        "Its {disk} has snapshots ({snapshots}) on the local storage {storage}, which cannot copy them",
        "Delete the snapshots first",
    ),
    NoMigration.HELD_BY_SNAPSHOT: (
        "Proxmox also checks its snapshots ({snapshots})",
        "As that is in a snapshot, delete the snapshot or edit its section of the config file",
    ),
    NoMigration.HELD_BY_PENDING_CHANGE: (
        "Proxmox also checks its pending changes",
        "As that is a pending change, you can also revert it",
    ),
    NoMigration.NO_USABLE_REPLICA: "A replicated VM migrates live only to a replica",
    NoMigration.REPLICATION_ENDING: "Its replication job to {node} is being removed",
    NoMigration.NOT_REPLICABLE: (
        "Its {disk} cannot be replicated, so a migration to a replica fails",
        "Set replicate=0 on it",
    ),
    NoMigration.LOCAL_DISKS_OFF: (
        "Its {disk} is on the local storage {storage}, and {KEY:moves.local_disks} is off"
    ),
    NoMigration.HOST_DEVICE: "Its {device} passes through a device of its node",
    NoMigration.MAPPING_UNSEEN: "Its resource mapping {mapping} is gone, or hidden for lack of Mapping.Audit",
    NoMigration.MAPPING_NOT_LIVE: "It cannot migrate live with the mapped device {mapping} ({device})",
    NoMigration.FEATURE_NOT_LIVE: "It cannot migrate live with {features}",
    NoMigration.LOCAL_SNAPSHOTS: (
        "It cannot migrate live, as its local {disk} has snapshots ({snapshots})",
        "Delete the snapshots first",
    ),
    NoMigration.VNC_CLIPBOARD: "It cannot migrate live with the VNC clipboard",
    NoBalancing.TEMPLATE: "It is a template, so only a drain migrates it",
    NoBalancing.GUEST_NOT_RUNNING: "It is {status}, so only a drain migrates it",
    NoBalancing.OWN_GUEST: "trimtab runs in it, so only a drain migrates it",
    NoBalancing.PROXMOX_BALANCES: "Proxmox's own balancer manages it, so only a drain migrates it",
    NoBalancing.LARGE_LOCAL_DISK: (
        "It has {size:bytes} of local disk to copy, so only a drain migrates it",
        "To balance it too, {remedy}",
    ),
    NoBalancing.SIZE_UNKNOWN: "The size of its local {disks} is unknown, so only a drain migrates it",
    NoBalancing.REPLICATION_FAILED: "Its last replication to {node} failed, so only a drain migrates it",
    NoBalancing.DRAIN_POLICY: (
        "{KEY:{setting}} is drain, so only a drain migrates it",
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
    GuestPin.MAP_WOULD_HELP: (
        "{KEY:moves.storage_map} can name the storages that stand in for it on other nodes"
    ),
    GuestPin.NEEDS_MAPPED_STORAGE: "Only {nodes} can take its volumes from the storage {storage}",
    GuestPin.MAP_DROPPED_BY_HA: "HA migrates without moves.storage_map",
    GuestPin.MAP_NOT_FOR_REPLICA: "moves.storage_map does not hold for a replicated guest",
    GuestPin.MAP_NOT_PERMITTED: "moves.storage_map needs more privileges",
    GuestPin.MAP_CANNOT_CONVERT: "Proxmox cannot copy a {format} volume of it from {source} to {target}",
    GuestPin.NEEDS_MIGRATION_NETWORK: "Only {nodes} {nodes:has/have} an address in the migration network",
    GuestPin.BRIDGE_NOT_APPLIED: "It is configured on {nodes}, but not applied",
    GuestPin.NEEDS_MTU: "Only {nodes} {nodes:has/have} an MTU of {mtu:plain} or more on bridge {bridge}",
    GuestPin.NEEDS_VLAN: "Only {nodes} {nodes:allows/allow} VLAN {vlan:plain} on bridge {bridge}",
    GuestPin.NEEDS_SNIPPET: (
        "Only {nodes} {nodes:has/have} its {setting} {volume}, without which it does not start"
    ),
    GuestPin.SNIPPET_UNSEEN: (
        "It does not start without its {setting} {volume}, which is not seen on other nodes",
        "Put the file on shared storage",
    ),
    GuestPin.NEEDS_HOST_FILES: (
        "Its {settings} {settings:rests/rest} on files of its node, which the API does not show on others"
    ),
    GuestPin.NEEDS_NUMA: (
        "Only {nodes} {nodes:is/are} known to have the {count:count NUMA node} that it is bound to"
    ),
    GuestPin.NEEDS_KVM: "Only {nodes} {nodes:has/have} hardware virtualization turned on",
    GuestPin.NEEDS_MACHINE: (
        "Only {nodes} {nodes:has/have} a QEMU that is new enough for its machine version {version}"
    ),
    GuestPin.MACHINE_DROPPED: (
        "Only {nodes} {nodes:has/have} a QEMU that still runs its machine version {version}",
        "Give it a newer one, and restart it",
    ),
    GuestPin.SETTING_NEEDS_VERSION: (
        "Only {nodes} {nodes:has/have} Proxmox VE {version} or later, which its setting {setting} needs"
    ),
    GuestPin.NEEDS_TRUNKS: (
        "Only {nodes} {nodes:has/have} a VLAN-aware bridge {bridge}, which its trunks need"
    ),
    GuestPin.REPLICATION_FAILS: (
        "Its replication to {node} has failed {count} times, and a migration would stop it for another try"
    ),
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
    GuestPin.HA_FAILBACK: "HA [group {group}][rule {rule}] prefers {nodes:or}, and HA would migrate it back",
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
    Privilege.POOL_RULE_UNSEEN: "It may be in a pool that {setting} names",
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
        "{KEY:balance.pressure} needs Proxmox VE 9, so no load moves to or from {nodes}. "
        "Drains and repairs go on"
    ),
    ProxmoxWarning.PRESSURE_UNREAD: "The pressure on {node} could not be read",
    ProxmoxWarning.RUNNING_VMS_STAY: (
        "{KEY:moves.live} is off, so running VMs stay where they are, even in a drain"
    ),
    ProxmoxWarning.BANDWIDTH_NOT_FOR_HA: (
        "moves.bandwidth does not hold for the {count:count guest} under HA, which uses the datacenter's "
        "limit"
    ),
    ProxmoxWarning.IGNORED_NOT_DRAINED: (
        "{node} is not drained, as {KEY:nodes.ignore} overrides {KEY:nodes.maintenance}"
    ),
    ProxmoxWarning.RESERVE_TOO_LARGE: (
        "{KEY:nodes.reserve}: {reserve:amount} would leave {node} no {resource}, so it is ignored"
    ),
    ProxmoxWarning.STORAGE_MAP_UNMATCHED: (
        "moves.storage_map: '{name}' matches no local storage[. Did you mean '{closest}'?]"
    ),
    ProxmoxWarning.SIZES_ESTIMATED: (
        (
            "{workloads} {workloads:has/have} local volumes of unknown size, which count as all that "
            "their storage holds besides"
        ),
        "Delete unused disks, or grant VM.Config.Disk, which shows their size",
    ),
    # Shared storages, and the disks on them.
    NoDiskMove.DISK_DETACHED: "It is detached from its guest",
    NoDiskMove.STATE_DISK: "It holds firmware, TPM or cloud-init state, which is too small to matter",
    NoDiskMove.TEMPLATE_DISK: "Its guest is a template, which clones may depend on",
    NoDiskMove.LINKED_CLONE: "It is a linked clone, which a move would turn into a full copy",
    NoDiskMove.DISK_SIZE_UNKNOWN: "Its size is unknown",
    NoDiskMove.DISK_SHARED: "Another guest owns it, or may use it too",
    NoDiskMove.DISK_POLICY: "{KEY:{setting}} does not allow it to move",
    NoDiskMove.GUEST_PROTECTED: "Its guest is protected, and a move deletes the original",
    NoDiskMove.GUEST_HAS_SNAPSHOTS: "Its guest has snapshots, which a move would leave behind",
    NoDiskMove.GUEST_REPLICATED: "Its guest is replicated",
    NoDiskMove.CONTAINER_RUNNING: "Its container would have to be stopped",
    NoDiskMove.GUEST_STATUS: "Its guest's status is {status}",
    NoDiskMove.HELD_BY_GUEST: "Its guest holds it back:",
    NoDiskMove.HELD_BY_NODE: "Its guest's node holds it back:",
    DiskPin.NEEDS_CONTENT_TYPE: "Only {nodes} {nodes:takes/take} the content type {content}",
    DiskPin.NEEDS_FORMAT: "Only {nodes} can keep its format, or its ability to have snapshots",
    DiskPin.NEEDS_IO_URING: (
        "It is open with io_uring, so only {nodes} can take it while its VM runs",
        "Give it another `aio`, and restart the VM",
    ),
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
