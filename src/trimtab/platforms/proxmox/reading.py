"""All that was read from the cluster at one moment. The reader fills it in, and pure code does the rest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from trimtab.model.cause import Cause, Named
from trimtab.model.snapshot import Pin, Pressure
from trimtab.platforms.proxmox.api_values import Row, flag, number, words
from trimtab.platforms.proxmox.bridges import Bridge
from trimtab.platforms.proxmox.cpu_history import CpuAverages
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.ha import HighAvailability
from trimtab.platforms.proxmox.privileges import Granted
from trimtab.platforms.proxmox.replication import Replica
from trimtab.platforms.proxmox.tasks import Task
from trimtab.platforms.proxmox.votes import Voting

GUEST_CONTENT = frozenset({"images", "rootdir"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Guest:
    """A row of /cluster/resources. Its place, lock, tags and pool are current; its figures lag."""

    vmid: str
    kind: str  # qemu or lxc
    node: str
    name: str
    status: str
    template: bool
    lock: str
    tags: str
    pool: str
    in_ha: bool
    max_memory: float | None
    max_cpu: float | None
    max_disk: float | None
    memory: float | None  # a VM's own view, if it has a balloon driver
    host_memory: float | None
    cpu: float | None  # a fraction of max_cpu
    uptime: float | None

    @property
    def is_vm(self) -> bool:
        return self.kind == "qemu"

    @property
    def running(self) -> bool:
        """One of unknown status may well be."""
        return self.status != "stopped"

    @property
    def moves_live(self) -> bool:
        return self.is_vm and self.running

    @property
    def disk_content(self) -> str:
        """What a storage calls its disks."""
        return "images" if self.is_vm else "rootdir"


def guests_in(rows: Iterable[Row]) -> dict[str, Guest]:
    guests = (
        Guest(
            vmid=str(row["vmid"]),
            kind=row["type"],
            node=str(row["node"]),
            name=str(row.get("name", "")),
            status=str(row.get("status", "unknown")),
            template=flag(row.get("template")),
            lock=str(row.get("lock") or ""),
            tags=str(row.get("tags") or ""),
            pool=str(row.get("pool") or ""),
            in_ha=row.get("hastate") not in (None, "ignored"),
            max_memory=number(row.get("maxmem")),
            max_cpu=number(row.get("maxcpu")),
            max_disk=number(row.get("maxdisk")),
            memory=number(row.get("mem")),
            host_memory=number(row.get("memhost")) or None,
            cpu=number(row.get("cpu")),
            uptime=number(row.get("uptime")),
        )
        for row in rows
        if row.get("type") in ("qemu", "lxc") and "vmid" in row and "node" in row
    )
    return {guest.vmid: guest for guest in sorted(guests, key=lambda guest: guest.vmid.zfill(9))}


@dataclass(frozen=True, slots=True, kw_only=True)
class Storage:
    """As one node has it."""

    type: str
    shared: bool
    active: bool
    content: frozenset[str]
    size: float | None
    used: float | None
    free: float | None = None  # known only on the spot
    location: str = ""  # its directory, pool or volume group, which two storages may share
    chains_snapshots: bool = False  # it keeps them in volumes of their own
    krbd: bool = False
    server: str = ""  # the name or address that it is mounted from

    @property
    def holds_guests(self) -> bool:
        return bool(self.content & GUEST_CONTENT)


Storages = Mapping[str, Mapping[str, Storage]]  # by node, then by name
Listings = Mapping[tuple[str, str], Mapping[str, Row]]  # by node ("" if shared) and storage, then by volume


def host_in(server: str) -> str:
    """Without the port that a portal may have."""
    if server.startswith("["):
        return server[1:].partition("]")[0]
    return server.partition(":")[0] if server.count(":") == 1 else server


def storages_in(rows: Iterable[Row], definitions: Iterable[Row]) -> dict[str, dict[str, Storage]]:
    """Of /cluster/resources and /storage."""
    defined = {row.get("storage"): row for row in definitions}
    found: dict[str, dict[str, Storage]] = defaultdict(dict)
    for row in rows:
        if row.get("type") == "storage":
            given = defined.get(row.get("storage"), {})
            below = defined.get(str(given.get("base")).partition(":")[0], given)  # as of LVM on iSCSI
            found[str(row.get("node"))][str(row.get("storage"))] = Storage(
                type=str(row.get("plugintype")),
                shared=flag(row.get("shared")),
                active=row.get("status") == "available",
                content=frozenset(words(row.get("content"))),
                size=number(row.get("maxdisk")),
                used=number(row.get("disk")),
                location=next(
                    (f"{key} {given[key]}" for key in ("path", "pool", "vgname") if key in given), ""
                ),
                chains_snapshots=flag(given.get("snapshot-as-volume-chain")),
                krbd=flag(given.get("krbd")),
                server=host_in(below.get("server") or below.get("portal") or ""),
            )
    return found


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    """What a node says of itself when asked."""

    release: tuple[int, int]
    threads: float
    memory: float
    cpu_vendor: str
    cpu_flags: frozenset[str]
    cpu_model: str
    sockets: float
    bridges: Mapping[str, Bridge]
    memory_overhead: float | None  # below 0 where guests' figures count shared pages several times
    measured_with: Mapping[str, float] = field(default_factory=dict)  # the guests' figures at that moment
    container_swap: Mapping[str, float] | None = None
    shared_memory: float = 0  # what KSM saves
    swapped_memory: float = 0


@dataclass(frozen=True, slots=True)
class MachineRange:
    """The machine versions that a node's QEMU runs."""

    oldest: tuple[int, int]
    newest: tuple[int, int]


@dataclass(frozen=True, slots=True)
class DeviceMapping:
    """A resource mapping, and the devices that each node has for it."""

    devices: Mapping[str, Sequence[frozenset[str]]]  # by node, each with its addresses
    live: bool
    available: Mapping[str, Mapping[str, float]]  # mediated devices that could be added, by node and type
    trouble: str | None  # why some of those are missing


@dataclass(frozen=True, slots=True)
class Stalls:
    """Pressure by resource. What is absent is unknown."""

    nodes: Mapping[str, Mapping[str, Pressure]] = field(default_factory=dict)
    guests: Mapping[str, Mapping[str, Pressure]] = field(default_factory=dict)
    troubles: Mapping[str, str] = field(default_factory=dict)  # why a node's could not be read


@dataclass(frozen=True, kw_only=True)
class ProxmoxReading:
    """All that was read from a Proxmox VE cluster at one moment."""

    nodes: Mapping[str, Row]
    hosts: Mapping[str, Host]  # the nodes that answered
    silent: Mapping[str, str]  # why the other online nodes did not
    guests: Mapping[str, Guest]
    memory: Mapping[str, float | None]  # what each guest costs its host
    configs: Mapping[str, GuestConfig]
    names: Mapping[str, str] = field(default_factory=dict)  # of guests with no statistics and no config
    unread: Mapping[str, str]  # why a guest's configuration is missing
    storages: Storages
    served: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by node: the storages that it exports
    listings: Listings
    machines: Mapping[str, MachineRange]  # by node, where known
    off_migration_network: frozenset[str]  # the nodes that have no address in it
    pools: Collection[str]
    mappings: Mapping[str, DeviceMapping]
    replicas: Mapping[str, Mapping[str, Replica]]  # by guest and target
    ha: HighAvailability
    cpu: CpuAverages
    moving: Mapping[str, str | None]  # guests under way, with their targets where known
    copying: Collection[str]  # guests of which a disk is on its way to another storage
    running_tasks: Collection[str]  # their UPIDs
    migrations: Sequence[Task] = ()  # each node's latest
    stalls: Stalls
    own_mac_addresses: frozenset[str] = frozenset()  # of the machine that read it
    login: str
    granted: Granted
    hidden: Cause | None  # why there may be more guests
    voting: Voting
    warnings: tuple[Cause, ...]

    @cached_property
    def residents(self) -> Mapping[str, list[Guest]]:
        found: dict[str, list[Guest]] = {name: [] for name in self.nodes}
        for guest in self.guests.values():
            found[guest.node].append(guest)
        return found

    @cached_property
    def online(self) -> list[str]:
        """The nodes that the cluster sees, whether or not they answer."""
        return [name for name, row in self.nodes.items() if row.get("status") != "offline"]

    def name_of(self, guest: Guest) -> str:
        """A row without statistics has no name."""
        config = self.configs.get(guest.vmid)
        return guest.name or (config.name if config else self.names.get(guest.vmid, ""))

    def named(self, vmid: str) -> Named:
        return Named(vmid, self.name_of(self.guests[vmid]))

    def is_template(self, guest: Guest) -> bool:
        config = self.configs.get(guest.vmid)
        return guest.template or bool(config and config.template)

    def is_active(self, node: str, storage: str) -> bool:
        """A node without statistics shows none as active, so there being enabled is enough."""
        found = self.storages.get(node, {}).get(storage)
        return found is not None and (found.active or self.nodes.get(node, {}).get("status") != "online")

    def is_gone(self, storage: str, file: str) -> bool:
        """From a shared storage. Proxmox lists no file of a type if the login may not see them."""
        listed, folder = self.listings.get(("", storage), {}), file.partition("/")[0]
        return file not in listed and any(name.startswith(f"{folder}/") for name in listed)

    def with_own(self, own: str, nodes: Iterable[str]) -> tuple[str, ...]:
        """For a pin. A guest's own node always passes, or the planner would move it off."""
        allowed = {*nodes, own}
        return tuple(node for node in self.nodes if node in allowed)

    def binding(self, *pins: Pin) -> tuple[Pin, ...]:
        """What bars no node is no pin."""
        return tuple(dict.fromkeys(pin for pin in pins if self.hosts.keys() - pin.nodes))
