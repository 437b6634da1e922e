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
from typing import Literal, Self

MIB = 2**20
GIB = 2**30
ROOT = "root@pam"
PASSWORD = "demo"
TOKEN_ID = "demo"
TOKEN_SECRET = "00000000-0000-4000-8000-000000000000"
AUDITOR = frozenset({"Datastore.Audit", "Mapping.Audit", "Pool.Audit", "SDN.Audit", "Sys.Audit", "VM.Audit"})
EVERY_PRIVILEGE = AUDITOR | {
    "Datastore.AllocateSpace",
    "Pool.Allocate",
    "Sys.Console",
    "Sys.Modify",
    "Sys.PowerMgmt",
    "VM.Config.Disk",
    "VM.Migrate",
    "VM.PowerMgmt",
}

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
    bridges: set[str] = field(default_factory=lambda: {"vmbr0"})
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
    # Raw keys, laid over a scsi0 or rootfs on the storage "shared" and a net0 on vmbr0.
    config: dict[str, str | int] = field(default_factory=dict)
    pending: dict[str, str | int] = field(default_factory=dict)  # hidden by current=1
    migration_seconds: float = 10

    def __post_init__(self) -> None:
        self.running = self.running and not self.template

    @property
    def sid(self) -> str:
        return f"{'vm' if self.kind == 'qemu' else 'ct'}:{self.vmid}"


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

    @property
    def is_shared(self) -> bool:
        return self.shared or self.type in ("nfs", "cifs", "rbd", "cephfs", "iscsi", "zfs", "pbs")

    def space_on(self, node: str) -> tuple[int, int]:
        """Size and use."""
        return self.size_on.get(node, self.size), self.used_on.get(node, self.used)

    def is_on(self, node: str) -> bool:
        return not self.disabled and (self.nodes is None or node in self.nodes)


@dataclass
class Pool:
    """A simulated resource pool."""

    name: str  # "a/b" is nested
    comment: str = ""


@dataclass
class HaResource:
    """A guest's entry with the HA manager."""

    state: Literal["started", "stopped", "disabled", "ignored", "error"] = "started"
    group: str | None = None
    failback: bool = True  # PVE 9; a group has its own
    auto_rebalance: bool = True  # PVE 9.2


@dataclass
class HaGroup:
    """Served while any node runs PVE 8."""

    name: str
    nodes: dict[str, int]  # with priorities
    restricted: bool = False
    nofailback: bool = False


@dataclass
class NodeAffinity:
    """An HA rule, served once every node runs PVE 9."""

    name: str
    vmids: list[int]
    nodes: dict[str, int]  # with priorities
    strict: bool = False
    negative: bool = False  # avoid these nodes
    disabled: bool = False
    conflicting: bool = False  # listed with errors, and not enforced


@dataclass
class ResourceAffinity:
    """An HA rule, served once every node runs PVE 9."""

    name: str
    vmids: list[int]
    affinity: Literal["positive", "negative"]
    disabled: bool = False
    conflicting: bool = False


@dataclass
class Replication:
    """A job that replicates a guest's disks to another node."""

    vmid: int
    target: str
    disabled: bool = False
    syncing: bool = False  # a migration waits for its lock, then fails


@dataclass
class Mapping:
    """A resource mapping of PCI or USB devices."""

    name: str
    nodes: set[str]
    kind: Literal["pci", "usb"] = "pci"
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
    vmids: list[int] | None = None  # None is all
    enabled: bool = True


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
    quorate: bool = True
    qdevice: QDevice | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    guests: dict[int, Guest] = field(default_factory=dict)
    storages: dict[str, Storage] = field(default_factory=_usual_storages)
    pools: dict[str, Pool] = field(default_factory=dict)
    users: dict[str, User] = field(default_factory=_usual_users)
    ha: dict[int, HaResource] = field(default_factory=dict)  # by VMID
    ha_groups: dict[str, HaGroup] = field(default_factory=dict)
    ha_rules: list[NodeAffinity | ResourceAffinity] = field(default_factory=list)
    ha_disarmed: Literal["freeze", "ignore"] | None = None
    crs: dict[str, str | int] = field(default_factory=dict)  # {"ha": "dynamic", "ha-auto-rebalance": 1}
    replications: list[Replication] = field(default_factory=list)
    mappings: list[Mapping] = field(default_factory=list)
    backup_jobs: list[BackupJob] = field(default_factory=list)

    def add(self, *parts: Part) -> Self:
        """File each part where it belongs. A guest's pool and its parents come into being with it."""
        for part in parts:
            match part:
                case Node():
                    self.nodes[part.name] = part
                case Guest():
                    self._add_guest(part)
                case Storage():
                    self.storages[part.name] = part
                case Pool():
                    self.pools[part.name] = part
                case User():
                    self.users[part.name] = part
                case HaGroup():
                    self.ha_groups[part.name] = part
                case NodeAffinity() | ResourceAffinity():
                    self.ha_rules.append(part)
                case Replication():
                    self.replications.append(part)
                case Mapping():
                    self.mappings.append(part)
                case BackupJob():
                    self.backup_jobs.append(part)
        return self

    def _add_guest(self, guest: Guest) -> None:
        self.guests[guest.vmid] = guest
        pool = guest.pool
        while pool:
            self.pools.setdefault(pool, Pool(pool))
            pool = pool.rpartition("/")[0]

    def guests_on(self, node: str) -> list[Guest]:
        return [guest for guest in self.guests.values() if guest.node == node]

    @property
    def oldest_release(self) -> tuple[int, int]:
        return min(node.release for node in self.nodes.values())
