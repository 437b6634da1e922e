"""Whether a disk may leave its storage, and for which others."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain

from trimtab.config.settings import Settings
from trimtab.model.cause import Cause, Remedy
from trimtab.model.kinds.proxmox import DiskPin, NoDiskMove, ProxmoxNode
from trimtab.model.snapshot import Node, Pin
from trimtab.planning.rules.mobility import state_of
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.io_uring import can_move_live
from trimtab.platforms.proxmox.privileges import holds, lacks
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading, Storage
from trimtab.platforms.proxmox.volumes import Volume
from trimtab.platforms.proxmox.workloads import move_policy, operations_on

FILES = frozenset({"dir", "nfs", "cifs", "glusterfs"})
WITH_SNAPSHOTS = frozenset({"rbd", "zfs"})  # of their own, for raw disks
THICK = frozenset({"lvm"})
KNOWN = FILES | WITH_SNAPSHOTS | THICK
DATA_KEY = re.compile(r"(ide|sata|scsi|virtio|mp)\d+|rootfs")
THIN_BELOW = 0.9  # of its size


def format_after(present: str, source: str, target: str, is_vm: bool) -> str | None:
    """Between two types of storage. None if the disk would lose its format, or the use of snapshots."""
    if present == "qcow2" or (present == "raw" and source in WITH_SNAPSHOTS):
        if target in WITH_SNAPSHOTS:
            return "raw"
        return "qcow2" if is_vm and target in FILES else None
    return present if present == "raw" or (present == "vmdk" and target in FILES) else None


@dataclass(frozen=True, slots=True)
class Disk:
    """A guest's volume on a storage."""

    guest: Guest
    config: GuestConfig
    volume: Volume
    storage: str

    @property
    def id(self) -> str:
        return f"{self.guest.vmid}/{self.volume.key}"


def disks_on(reading: ProxmoxReading, storages: Mapping[str, Storage]) -> list[Disk]:
    return [
        Disk(guest, config, volume, volume.storage)
        for guest in reading.guests.values()
        if (config := reading.configs.get(guest.vmid))
        for volume in config.volumes
        if volume.storage is not None
        and volume.storage in storages
        and not volume.is_disc
        and volume.origin == "config"
    ]


class DiskConstraints:
    """Tells whether a disk may move, and to which storages."""

    def __init__(
        self,
        reading: ProxmoxReading,
        settings: Settings,
        hosts: Mapping[str, Node],
        storages: Mapping[str, Storage],
    ) -> None:
        self._reading = reading
        self._settings = settings.guests
        self._hosts = hosts
        self._storages = storages
        self._uses = Counter((one.storage, one.name) for c in reading.configs.values() for one in c.volumes)
        self._within_reach = cache(self._reachable)

    def obstacle(self, disk: Disk) -> Cause | None:
        return next(
            chain(self._of_volume(disk), self._lasting(disk.guest, disk.config), self._passing(disk.guest)),
            None,
        )

    def pins(self, disk: Disk, used: float) -> Iterator[Pin]:
        """What bars no storage is no pin."""
        return (pin for pin in self._pins(disk, used) if len(pin.nodes) < len(self._storages))

    def _pins(self, disk: Disk, used: float) -> Iterator[Pin]:
        storages, guest = self._storages, disk.guest

        def where(suits: Callable[[str], object]) -> tuple[str, ...]:
            """Its own storage always passes, or the planner would move it off."""
            return tuple(name for name in storages if name == disk.storage or suits(name))

        content = guest.disk_content
        nodes = where(lambda name: content in storages[name].content)
        yield Pin(nodes=nodes, reason=Cause(DiskPin.NEEDS_CONTENT_TYPE, nodes=nodes, content=content))

        present, source = disk.volume.format, storages[disk.storage].type
        nodes = where(lambda name: format_after(present, source, storages[name].type, guest.is_vm))
        yield Pin(nodes=nodes, reason=Cause(DiskPin.NEEDS_FORMAT, nodes=nodes, format=present))

        if used < THIN_BELOW * disk.volume.size:
            nodes = where(lambda name: storages[name].type not in THICK)
            yield Pin(nodes=nodes, reason=Cause(DiskPin.NEEDS_THIN_PROVISIONING, nodes=nodes))

        if guest.moves_live:
            is_new = guest.node in self._reading.hosts and self._reading.hosts[guest.node].release >= (9, 0)
            machine, own = disk.config.machine if is_new else None, storages[disk.storage]
            nodes = where(lambda name: can_move_live(disk.volume, own, storages[name], machine))
            yield Pin(nodes=nodes, reason=Cause(DiskPin.NEEDS_IO_URING, nodes=nodes))

        needed = frozenset(volume.storage for volume in disk.config.volumes if volume.storage)
        nodes = where(lambda name: name in self._within_reach(guest.node, needed))
        yield Pin(nodes=nodes, reason=Cause(DiskPin.NEEDS_MOUNTS, nodes=nodes))

    def _reachable(self, home: str, needed: frozenset[str]) -> list[str]:
        """A drain or HA must find as many nodes afterwards. For a node that is off, the config counts."""
        reading = self._reading
        nodes = {home, *(node for node, there in reading.storages.items() if needed <= there.keys())}
        return [name for name in self._storages if all(reading.is_active(node, name) for node in nodes)]

    def _of_volume(self, disk: Disk) -> Iterator[Cause]:
        volume = disk.volume
        if volume.key.startswith("unused"):
            yield Cause(NoDiskMove.DISK_DETACHED)
        if volume.is_cloud_init or not DATA_KEY.fullmatch(volume.key):
            yield Cause(NoDiskMove.STATE_DISK)
        if disk.guest.template or disk.config.template:
            yield Cause(NoDiskMove.TEMPLATE_DISK)
        if volume.base:
            yield Cause(NoDiskMove.LINKED_CLONE)
        if not volume.size:
            yield Cause(NoDiskMove.DISK_SIZE_UNKNOWN)
        # The move deletes the original, so nobody else may have a claim on it.
        if volume.owner != disk.guest.vmid or volume.shared or self._uses[volume.storage, volume.name] > 1:
            yield Cause(NoDiskMove.DISK_SHARED)

    def _lasting(self, guest: Guest, config: GuestConfig) -> Iterator[Cause]:
        reading, (key, policy) = self._reading, move_policy(self._settings, guest)
        if policy == "never":
            yield Cause(NoDiskMove.DISK_POLICY, setting=key, remedies=[Remedy(key, "disks")])
        if not holds(reading.granted, "VM.Config.Disk", f"/vms/{guest.vmid}"):
            yield lacks(reading.login, "VM.Config.Disk", f"/vms/{guest.vmid}")
        if config.protected:
            yield Cause(NoDiskMove.GUEST_PROTECTED)
        if config.has_snapshots:
            yield Cause(NoDiskMove.GUEST_HAS_SNAPSHOTS)
        if guest.vmid in reading.replicas:
            yield Cause(NoDiskMove.GUEST_REPLICATED)

    def _passing(self, guest: Guest) -> Iterator[Cause]:
        reading, host = self._reading, self._hosts[guest.node]
        if guest.running and not guest.is_vm:
            yield Cause(NoDiskMove.CONTAINER_RUNNING)
        yield from (Cause(NoDiskMove.HELD_BY_GUEST, one) for one in operations_on(reading, guest))
        if guest.status not in ("running", "stopped"):
            yield Cause(NoDiskMove.GUEST_STATUS, status=guest.status)
        if reason := reading.ha.why_stuck(guest.vmid):
            yield Cause(NoDiskMove.HELD_BY_GUEST, reason)
        if host.state != "online":  # a copy would hold up the drain
            yield Cause(NoDiskMove.HELD_BY_NODE, state_of(host))
        if guest.node not in reading.hosts:
            yield Cause(NoDiskMove.HELD_BY_NODE, Cause(ProxmoxNode.NODE_SILENT, node=guest.node))
