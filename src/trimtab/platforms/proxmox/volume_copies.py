"""What a migration does with a guest's volumes: which it copies, how large they are, and which it refuses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from trimtab.config.settings import MoveSettings
from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import NoDowntime, NoMigration
from trimtab.platforms.proxmox.api_values import number
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading, Storage
from trimtab.platforms.proxmox.storage_map import StorageMap
from trimtab.platforms.proxmox.volumes import Volume

MIGRATABLE = frozenset({"dir", "btrfs", "zfspool", "lvm", "lvmthin"})


@dataclass(frozen=True, slots=True)
class Export:
    """A volume that is copied by its storage, and not by a running QEMU, which can convert anything."""

    type: str
    format: str
    has_snapshots: bool
    is_base: bool

    def fits(self, target: str) -> bool:
        """Whether a storage of that type can import it."""
        if "zfspool" in (self.type, target):
            return self.type == target
        if self.format in ("qcow2", "vmdk"):
            return self.type == target == "dir"
        if self.has_snapshots:
            return self.type == target == "btrfs"
        if self.format == "subvol":
            return target in ("dir", "btrfs")
        return target in MIGRATABLE and not (self.is_base and target == "lvm")


@dataclass(frozen=True, slots=True)
class Copy:
    """A local volume that a migration copies in full."""

    volume: Volume
    size: float
    is_estimate: bool
    resource: str


class VolumeCopies:
    """Judges the volumes of the guests of one read."""

    def __init__(self, reading: ProxmoxReading, settings: MoveSettings) -> None:
        self._reading = reading
        self.map = StorageMap(settings.storage_map, reading.storages)

    def local(self, guest: Guest) -> list[Volume]:
        found = {
            (volume.storage, volume.name): volume
            for volume, storage in reversed(list(self._stored(guest)))
            if not storage.shared and not volume.is_disc
        }
        return list(reversed(found.values()))

    def copies(self, guest: Guest) -> list[Copy]:
        """What is replicated is on its targets already."""
        if not (volumes := self.local(guest)):
            return []
        jobs = [self._reading.replicas[guest.vmid][node] for node in self.replica_nodes(guest)]
        is_current = bool(jobs) and all(job.is_current for job in jobs)
        copies = []
        for volume in volumes:
            if not (is_current and self._is_replicated(guest, volume)):
                name, size = volume.storage or "", self._size(guest.node, volume)
                estimate = size or self._estimates[guest.node, name]
                copies.append(Copy(volume, estimate, not size, self.map.resource_of(name)))
        return copies

    def replica_nodes(self, guest: Guest) -> list[str]:
        """The targets of its jobs to which Proxmox would migrate it."""
        jobs = self._reading.replicas.get(guest.vmid, {})
        return [node for node in jobs if not self.why_no_replica(guest, node)]

    def why_no_replica(self, guest: Guest, node: str) -> Cause | None:
        if self._reading.replicas[guest.vmid][node].is_being_removed:
            return Cause(NoMigration.REPLICATION_ENDING, node=node)
        config = self._reading.configs.get(guest.vmid)
        paths = (volume for volume in (config.volumes if config else ()) if volume.storage is None)
        for volume in (*self.local(guest), *paths):
            # A job passes over a container's pending mount points.
            is_seen = guest.is_vm or volume.origin != "pending" or volume.snapshots
            is_due = is_seen and volume.replicate and not volume.is_cdrom
            if is_due and not self._is_replicated(guest, volume):
                return Cause(NoMigration.NOT_REPLICABLE, disk=volume.key)
        return None

    def export_of(self, guest: Guest, volume: Volume) -> Export | None:
        """None for a volume that no storage has to export."""
        storage = self._reading.storages[guest.node][volume.storage or ""]
        is_mirrored = guest.moves_live and volume.is_attached and not volume.is_cdrom
        if storage.shared or volume.is_disc or volume.is_planned:
            return None
        if is_mirrored and not volume.key.startswith("tpmstate"):
            return None
        return Export(storage.type, volume.format, _has_snapshots(volume), volume.is_base)

    def may_be_mapped(self, guest: Guest) -> bool:
        """HA drops the map from a request, and a replica keeps its storage's name."""
        return guest.vmid not in self._reading.ha.resources and guest.vmid not in self._reading.replicas

    def renames(self, guest: Guest, node: str) -> dict[str, str]:
        """The storages that have another name on that node."""
        names = {one.storage or "" for one in self.local(guest)} if self.may_be_mapped(guest) else set()
        targets = {name: self.map.target_on(node, name, guest.disk_content) for name in sorted(names)}
        return {name: target for name, target in targets.items() if target and target != name}

    def node_bonds(self, guest: Guest) -> Iterator[Cause]:
        """What would be lost with its node."""
        for volume in (copy.volume for copy in self.copies(guest)):
            if volume.origin == "config" and not volume.is_cloud_init:
                yield Cause(NoDowntime.LOCAL_DISK, disk=volume.key, storage=volume.storage)
        for volume in self._reading.configs[guest.vmid].volumes:
            if volume.storage is None and volume.is_attached and not volume.shared:
                yield _on_host(volume)

    def obstacles(self, guest: Guest) -> Iterator[Cause]:
        storages = self._reading.storages.get(guest.node, {})
        for volume in self._reading.configs[guest.vmid].volumes:
            if volume.storage is None:
                found = self._of_path(guest, volume)
            elif volume.storage not in storages:
                found = Cause(NoMigration.STORAGE_UNSEEN, disk=volume.key, storage=volume.storage)
            else:
                found = next(self._of_volume(guest, volume, storages[volume.storage]), None)
            if found:
                yield _wherever(volume, found)
        for one in self._reading.configs[guest.vmid].snippets:
            if guest.running and one.key == "hookscript" and self._reading.is_gone(one.storage, one.name):
                yield Cause(NoMigration.HOOKSCRIPT_GONE, volume=f"{one.storage}:{one.name}")
        jobs = self._reading.replicas.get(guest.vmid)
        if guest.moves_live and jobs and not self.replica_nodes(guest):
            reasons = Cause.all(*(self.why_no_replica(guest, node) for node in jobs))
            yield Cause(NoMigration.NO_USABLE_REPLICA, reasons)

    def _of_path(self, guest: Guest, volume: Volume) -> Cause | None:
        if not guest.is_vm and volume.origin == "snapshot":  # only a replication job looks at those
            return None
        if not volume.shared:
            return _on_host(volume)
        # The target takes every drive for a volume when it prepares to receive local disks.
        mirrors = any(not self.export_of(guest, one) for one in self.local(guest))
        if guest.moves_live and mirrors and volume.is_attached and not volume.is_cdrom:
            return Cause(NoMigration.PATH_BESIDE_LOCAL_DISKS, disk=volume.key)
        return None

    def _of_volume(self, guest: Guest, volume: Volume, storage: Storage) -> Iterator[Cause]:
        reading, name = self._reading, volume.storage or ""
        if volume.is_disc and not storage.shared:
            yield Cause(NoMigration.LOCAL_ISO, disk=volume.key, storage=name, volume=volume.name)
        content = content_of(guest, volume)
        has_way_out = guest.is_vm and self.may_be_mapped(guest) and len(self.map.group_of(name)) > 1
        if content and content not in storage.content and not has_way_out:
            yield Cause(NoMigration.CONTENT_TYPE_OFF, disk=volume.key, storage=name, content=content)
        if storage.shared:
            is_open = guest.moves_live and volume.is_attached and content == "iso"
            if is_open and reading.is_gone(name, volume.name):
                yield Cause(NoMigration.ISO_GONE, disk=volume.key, storage=name, volume=volume.name)
        elif not volume.is_planned:
            yield from self._of_local(guest, volume, storage)

    def _of_local(self, guest: Guest, volume: Volume, storage: Storage) -> Iterator[Cause]:
        reading, name, disk = self._reading, volume.storage or "", volume.key
        if not storage.active and reading.nodes[guest.node].get("status") == "online":
            yield Cause(NoMigration.SOURCE_STORAGE_INACTIVE, disk=disk, storage=name)
        if storage.type not in MIGRATABLE:
            yield Cause(NoMigration.STORAGE_TYPE_NOT_COPIED, disk=disk, storage=name, type=storage.type)
        if volume.base:
            yield Cause(NoMigration.LOCAL_LINKED_CLONE, disk=disk, storage=name)
        if volume.owner != guest.vmid and not volume.is_cloud_init:
            yield Cause(
                NoMigration.FOREIGN_DISK, disk=disk, volume=f"{name}:{volume.name}", owner=volume.owner
            )
        users = self._users[guest.node, storage.location or name, volume.name]
        if others := sorted({vmid for vmid, _ in users} - {guest.vmid}):
            yield Cause(NoMigration.DISK_IN_USE, disk=disk, workloads=map(reading.named, others))
        if len(names := sorted({one for _, one in users})) > 1:
            yield Cause(NoMigration.DISK_ALIASED, disk=disk, storages=names)
        export = self.export_of(guest, volume)
        if _has_snapshots(volume):
            if guest.moves_live and not (
                guest.vmid in reading.replicas and self._is_replicated(guest, volume)
            ):
                yield Cause(NoMigration.LOCAL_SNAPSHOTS, disk=disk, snapshots=volume.snapshots)
            if not _keeps_snapshots(guest, volume, storage):
                yield Cause(
                    NoMigration.SNAPSHOTS_NOT_COPIED, disk=disk, storage=name, snapshots=volume.snapshots
                )
        if export and not export.fits(storage.type):
            yield Cause(NoMigration.FORMAT_NOT_COPIED, disk=disk, storage=name, format=volume.format)

    def _stored(self, guest: Guest) -> Iterator[tuple[Volume, Storage]]:
        config, storages = self._reading.configs.get(guest.vmid), self._reading.storages.get(guest.node, {})
        for volume in config.volumes if config else ():
            if storage := storages.get(volume.storage or ""):
                yield volume, storage

    def _is_replicated(self, guest: Guest, volume: Volume) -> bool:
        """If its guest has a job."""
        storage = self._reading.storages.get(guest.node, {}).get(volume.storage or "")
        is_zfs = storage is not None and storage.type == "zfspool"
        return is_zfs and volume.replicate and not (volume.is_cdrom or volume.is_planned)

    def _size(self, node: str, volume: Volume) -> float:
        listed = self._reading.listings.get((node, volume.storage or ""), {}).get(volume.name, {})
        return volume.size or number(listed.get("size")) or 0

    @cached_property
    def _estimates(self) -> dict[tuple[str, str], float]:
        """For a volume of unknown size: all that its storage holds beyond the others, or else its share."""
        reading = self._reading
        sizes: dict[tuple[str, str], list[float]] = defaultdict(list)
        for guest in reading.guests.values():
            for volume in self.local(guest):
                replicas = reading.replicas.get(guest.vmid, ()) if self._is_replicated(guest, volume) else ()
                for node in (guest.node, *replicas):
                    sizes[node, volume.storage or ""].append(self._size(guest.node, volume))
        found = {}
        for (node, name), known in sizes.items():
            storage = reading.storages.get(node, {}).get(name)
            used = storage.used or 0 if storage else 0
            found[node, name] = max(used - sum(known), used / len(known))
        return found

    @cached_property
    def _users(self) -> dict[tuple[str, str, str], set[tuple[str, str]]]:
        """By node, location and volume: the guests that need it, each with its name for the storage."""
        found: dict[tuple[str, str, str], set[tuple[str, str]]] = defaultdict(set)
        for guest in self._reading.guests.values():
            for volume, storage in self._stored(guest):
                name = volume.storage or ""
                for needed in filter(None, (volume.name, volume.base)):
                    found[guest.node, storage.location or name, needed].add((guest.vmid, name))
        return found


def content_of(guest: Guest, volume: Volume) -> str:
    """The type of content that its storage must take. Only a container's config is checked for it."""
    if guest.is_vm:
        return "iso" if volume.name.startswith("iso/") else "images"
    return "" if volume.origin == "snapshot" else "rootdir"


def _has_snapshots(volume: Volume) -> bool:
    return bool(volume.snapshots) and volume.key != "vmstate" and not volume.is_cdrom


def _keeps_snapshots(guest: Guest, volume: Volume, storage: Storage) -> bool:
    if storage.type == "zfspool" or not guest.is_vm:
        return storage.type in ("zfspool", "btrfs")
    if volume.format == "qcow2":
        return not storage.chains_snapshots
    return storage.type == "btrfs" and volume.format == "raw"


def _on_host(volume: Volume) -> Cause:
    if volume.is_disc:
        return Cause(NoMigration.HOST_DRIVE, disk=volume.key)
    return Cause(NoMigration.HOST_PATH, disk=volume.key, path=volume.name)


def _wherever(volume: Volume, cause: Cause) -> Cause:
    """One that the config no longer shows would otherwise be looked for in vain."""
    if volume.origin == "snapshot":
        return Cause(NoMigration.HELD_BY_SNAPSHOT, cause, snapshots=volume.snapshots)
    return Cause(NoMigration.HELD_BY_PENDING_CHANGE, cause) if volume.origin == "pending" else cause
