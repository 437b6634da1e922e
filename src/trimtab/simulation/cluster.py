"""What a simulated Proxmox VE cluster consists of. Build it directly, and change it while it is served.

    cluster = Cluster().add(
        Node("a"),
        Node("b", version="8.4", bridges={"vmbr0", "vmbr1"}),
        Guest(100, "a", memory_used=10 * GIB, tags=["plb_pin_a"], config={"usb0": "host=1-2"}),
        Storage("fast-a", "lvmthin", nodes={"a"}),
    )
    cluster.ha[100] = HaResource()
    cluster.nodes["b"].online = False

Sizes are bytes and CPU use is in cores. As on a real cluster, a change of use or run state, or a new guest,
shows only with the next statistics sample; location, lock, tags, pool and config show at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from trimtab.simulation.ceph_config import Ceph
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity, ResourceAffinity

MIB = 2**20
GIB = 2**30
ROOT = "root@pam"
PASSWORD = "demo"
TOKEN_ID = "demo"
TOKEN_SECRET = "00000000-0000-4000-8000-000000000000"
AUDITOR = frozenset({"Datastore.Audit", "Mapping.Audit", "Pool.Audit", "SDN.Audit", "Sys.Audit", "VM.Audit"})
EVERY_PRIVILEGE = AUDITOR | {
    "Datastore.Allocate",
    "Datastore.AllocateSpace",
    "Pool.Allocate",
    "SDN.Use",
    "Sys.Console",
    "Sys.Modify",
    "Sys.PowerMgmt",
    "VM.Allocate",
    "VM.Clone",
    "VM.Config.CPU",
    "VM.Config.Cloudinit",
    "VM.Config.Disk",
    "VM.Config.Memory",
    "VM.Config.Options",
    "VM.Migrate",
    "VM.PowerMgmt",
}

SHARED_TYPES = ("nfs", "cifs", "rbd", "cephfs", "glusterfs", "iscsi", "iscsidirect", "zfs", "drbd", "pbs")

# A constant, or a function of the seconds since the simulator started. History asks for negative times.
Usage = float | Callable[[float], float]
# By ACL path. The longest path that covers an object decides. An empty set is the role NoAccess.
Privileges = dict[str, set[str] | frozenset[str]]


class NotPropagated(frozenset[str]):
    """Privileges that hold on their own path, and not below it."""


@dataclass
class Node:
    """A simulated node."""

    name: str
    memory: int = 100 * GIB
    threads: float = 32  # a fraction is unreal, but keeps the loads of a snapshot that has one
    version: str = "9.2"  # 8.4, 9.0, 9.1 or 9.2
    cpu_model: str = "AMD EPYC 7313 16-Core Processor"
    cpu_vendor: str = "AuthenticAMD"
    cpu_flags: str = (
        "fpu cx16 lahf_lm popcnt pni ssse3 sse4_1 sse4_2 aes avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"
    )
    bridges: set[str] = field(default_factory=lambda: {"vmbr0"})  # plain ones; see Bridge for others
    sockets: int = 1
    numa_nodes: int | None = None  # None is one for each socket. The API does not show them
    qemu: str | None = None  # as in "10.0". None is that of its release
    oldest_machine: int = 5  # the major version; QEMU drops those that are six years old
    missing_paths: set[str] = field(default_factory=set)  # devices and directories that guests pass through
    memory_overhead: Usage = 0
    cpu_overhead: Usage = 0
    zfs_arc: Usage = 0  # counted as used memory; only the history of PVE 9 tells it apart
    disk: int = 100 * GIB  # the root filesystem
    disk_used: int = 10 * GIB
    pressure: dict[str, Usage] = field(default_factory=dict)  # percent, by "cpusome", "iofull", ...
    online: bool = True
    maintenance: bool = False  # of HA
    stalled: bool = False  # pvestatd has stopped reporting
    votes: int = 1
    clock_ahead: float = 0  # seconds
    wakeonlan: str | None = None  # as in its config. None is a MAC made from its name, and "" is none
    hears_wakeonlan: bool = True  # its firmware and network card listen

    @property
    def release(self) -> tuple[int, int]:
        major, minor = self.version.split(".")[:2]
        return int(major), int(minor)

    @property
    def whole_threads(self) -> int:
        return math.ceil(self.threads)


@dataclass
class Guest:
    """A simulated VM or container."""

    vmid: int
    node: str
    name: str = ""
    kind: Literal["qemu", "lxc"] = "qemu"
    running: bool = True
    template: bool = False
    run_state: str = "running"  # of a running VM: also "paused", "io-error", ...
    vcpus: float = 2  # a fraction becomes a container's cpulimit
    max_cpu: float | None = None  # reported instead of the config's size, to keep the loads of a snapshot
    memory: int = 4 * GIB
    disk: int = 32 * GIB
    cpu_used: Usage = 0
    memory_used: Usage = GIB  # what it costs a host that neither shares nor swaps it
    memory_shared: int = 0  # the part of that which KSM saves, until it moves
    memory_swapped: int = 0  # and the part that is in swap
    memory_seen: Usage | None = None  # the guest's own view, where its balloon driver reports one
    disk_used: int = 0  # only containers show it
    written: dict[str, int] = field(default_factory=dict)  # of thin disks, by key; the others are full
    pressure: dict[str, Usage] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    pool: str | None = None
    lock: str | None = None
    # Raw lines, laid over a scsi0 or rootfs on the storage "shared" and a net0 on vmbr0. None removes one.
    config: dict[str, str | int | None] = field(default_factory=dict)
    pending: dict[str, str | int] = field(default_factory=dict)  # also {"delete": "net1,ide2"}
    # By name, oldest first: raw lines, laid over the config. A `parent` in the config alone implies one.
    snapshots: dict[str, dict[str, str | int | None]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # real ones by volume ID, as of unused disks
    running_machine: str | None = None  # as in "pc-q35-9.2+pve1". None is what a start on its node gives
    running_mtus: dict[str, int] = field(default_factory=dict)  # by key; set by a live migration
    migration_seconds: float = 10

    def __post_init__(self) -> None:
        self.running = self.running and not self.template

    @property
    def label(self) -> str:
        return "VM" if self.kind == "qemu" else "CT"

    @property
    def sid(self) -> str:
        return f"{self.label.lower()}:{self.vmid}"


@dataclass
class Storage:
    """A simulated storage."""

    name: str
    type: str = "dir"
    shared: bool = False  # as declared; network types are shared anyway
    nodes: set[str] | None = None  # None is all
    content: str = "images,rootdir"
    size: int = 2**50
    used: int = 0  # the guests' disks included. It follows their moves
    size_on: dict[str, int] = field(default_factory=dict)  # of a local storage, where a node's differs
    used_on: dict[str, int] = field(default_factory=dict)
    disabled: bool = False
    dead_on: set[str] = field(default_factory=set)  # nodes where it is enabled, but not mounted
    options: dict[str, str | int] = field(default_factory=dict)  # of storage.cfg, as in {"krbd": 1}
    # Sizes by name, as in "snippets/hook.sh". What a guest names at the start lies on its node anyway.
    files: dict[str, int] = field(default_factory=dict)  # on every node
    files_on: dict[str, dict[str, int]] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)  # files that are gone, though a guest names them

    @property
    def is_shared(self) -> bool:
        return self.shared or self.type in SHARED_TYPES

    def space_on(self, node: str) -> tuple[int, int]:
        """Size and use."""
        return self.size_on.get(node, self.size), self.used_on.get(node, self.used)

    def is_on(self, node: str) -> bool:
        return not self.disabled and (self.nodes is None or node in self.nodes)

    def takes(self, content: str) -> bool:
        return content in self.content.split(",")

    def listed(self, node: str) -> dict[str, int]:
        """The files on that node, with their sizes."""
        files = self.files | self.files_on.get(node, {})
        return {name: size for name, size in files.items() if name not in self.deleted}

    def has(self, node: str, file: str) -> bool:
        is_there = file in self.listed(node) or (self.is_shared and file not in self.deleted)
        return is_there and self.is_on(node) and node not in self.dead_on


@dataclass
class Bridge:
    """A bridge or, with a zone, a vnet of SDN. It replaces a node's plain bridge of the same name."""

    name: str
    nodes: set[str] | None = None  # None is all
    active: bool = True  # False is configured, but not applied
    mtu: int = 1500
    vlan_aware: bool = False
    ports: str = "eno1"
    ovs: bool = False
    zone: str | None = None


@dataclass
class Pool:
    """A simulated resource pool."""

    name: str  # "a/b" is nested
    comment: str = ""


@dataclass
class Replication:
    """A job that replicates a guest's disks to another node."""

    vmid: int
    target: str
    disabled: bool = False
    syncing: bool = False  # a migration waits for its lock, then fails
    removing: bool = False


@dataclass
class Mapping:
    """A resource mapping of PCI or USB devices, or of a directory."""

    name: str
    nodes: set[str]
    kind: Literal["pci", "usb", "dir"] = "pci"
    live_migration: bool = False
    devices: dict[str, int] = field(default_factory=dict)  # of the nodes that have other than one
    mediated: dict[str, int] = field(default_factory=dict)  # by type, the instances that one device holds
    first_bus: int = 1  # a node's devices are at 0000:01:00.0, 0000:02:00.0 and so on


@dataclass
class QDevice:
    """Corosync's external voter."""

    algorithm: Literal["ffsplit", "lms"] = "ffsplit"
    connected: bool = True
    stopped_on: set[str] = field(default_factory=set)  # nodes that do not run its daemon


@dataclass
class BackupJob:
    """A scheduled backup of some guests."""

    name: str
    schedule: str = "02:00"
    vmids: list[int] | None = None  # None is all, unless there is a pool
    enabled: bool = True
    pool: str | None = None
    exclude: list[int] = field(default_factory=list)
    node: str | None = None
    storage: str | None = None
    repeat_missed: bool = False
    seconds: float = 60  # for each guest

    def includes(self, guest: Guest) -> bool:
        """Whether or not it is enabled."""
        if self.node not in (None, guest.node):
            return False
        if self.pool:
            return guest.pool == self.pool
        return guest.vmid not in self.exclude if self.vmids is None else guest.vmid in self.vmids


@dataclass
class Token:
    """A user's API token."""

    secret: str
    privileges: Privileges | None = None  # None is the user's; otherwise both must allow


@dataclass
class User:
    """A user, with a password, privileges and tokens."""

    name: str
    password: str = PASSWORD
    privileges: Privileges = field(default_factory=lambda: {"/": EVERY_PRIVILEGE})
    tokens: dict[str, Token] = field(default_factory=dict)


Part = (
    Node
    | Guest
    | Storage
    | Bridge
    | Pool
    | User
    | HaGroup
    | NodeAffinity
    | ResourceAffinity
    | Replication
    | Mapping
    | BackupJob
)


def _usual_storages() -> dict[str, Storage]:
    return {
        "shared": Storage("shared", "rbd"),
        "local": Storage("local", "dir", content="iso,vztmpl,backup"),
        "local-lvm": Storage("local-lvm", "lvmthin"),
    }


def _usual_users() -> dict[str, User]:
    return {ROOT: User(ROOT, tokens={TOKEN_ID: Token(TOKEN_SECRET)})}


@dataclass
class Cluster:
    """The description of a simulated cluster."""

    name: str | None = "simulated"  # None is a standalone node
    authority: str = "simulated"  # the key of its root CA is made from this
    quorate: bool = True
    qdevice: QDevice | None = None
    ceph: Ceph | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    guests: dict[int, Guest] = field(default_factory=dict)
    storages: dict[str, Storage] = field(default_factory=_usual_storages)
    bridges: list[Bridge] = field(default_factory=list)
    pools: dict[str, Pool] = field(default_factory=dict)
    users: dict[str, User] = field(default_factory=_usual_users)
    ha: dict[int, HaResource] = field(default_factory=dict)  # by VMID
    ha_groups: dict[str, HaGroup] = field(default_factory=dict)
    ha_rules: list[NodeAffinity | ResourceAffinity] = field(default_factory=list)
    ha_disarmed: Literal["freeze", "ignore"] | None = None
    ha_refuses_worse_nodes: bool = True  # on 9.2. With HA 5.2.0 a guest still goes there, and comes back
    crs: dict[str, str | int] = field(default_factory=dict)  # {"ha": "dynamic", "ha-auto-rebalance": 1}
    replications: list[Replication] = field(default_factory=list)
    mappings: list[Mapping] = field(default_factory=list)
    backup_jobs: list[BackupJob] = field(default_factory=list)

    def add(self, *parts: Part) -> Self:
        """File each part where it belongs. A guest's pool and its parents come into being with it."""
        by_name: dict[type, dict[str, Any]] = {
            Node: self.nodes,
            Storage: self.storages,
            Pool: self.pools,
            User: self.users,
            HaGroup: self.ha_groups,
        }
        in_order: dict[type, list[Any]] = {
            Bridge: self.bridges,
            NodeAffinity: self.ha_rules,
            ResourceAffinity: self.ha_rules,
            Replication: self.replications,
            Mapping: self.mappings,
            BackupJob: self.backup_jobs,
        }
        for part in parts:
            match part:
                case Guest():
                    self._add_guest(part)
                case Node() | Storage() | Pool() | User() | HaGroup():
                    by_name[type(part)][part.name] = part
                case _:
                    in_order[type(part)].append(part)
        return self

    def _add_guest(self, guest: Guest) -> None:
        self.guests[guest.vmid] = guest
        pool = guest.pool
        while pool:
            self.pools.setdefault(pool, Pool(pool))
            pool = pool.rpartition("/")[0]

    def guests_on(self, node: str) -> list[Guest]:
        return [guest for guest in self.guests.values() if guest.node == node]

    def bridges_on(self, node: str) -> dict[str, Bridge]:
        plain = {name: Bridge(name) for name in self.nodes[node].bridges}
        return plain | {one.name: one for one in self.bridges if one.nodes is None or node in one.nodes}

    def address_of(self, node: str) -> str:
        return f"192.0.2.{list(self.nodes).index(node) + 1}"

    def storage_problem(self, name: str, node: str, mounted: bool = False) -> str | None:
        """Most of Proxmox's checks read only the configuration, and miss a storage that is not mounted."""
        if (storage := self.storages.get(name)) is None:
            return f"storage '{name}' does not exist"
        if storage.disabled:
            return f"storage '{name}' is disabled"
        if not storage.is_on(node):
            return f"storage '{name}' is not available on node '{node}'"
        return f"storage '{name}' is not online" if mounted and node in storage.dead_on else None

    @property
    def oldest_release(self) -> tuple[int, int]:
        return min(node.release for node in self.nodes.values())
