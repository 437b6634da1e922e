"""Whether a disk may leave its storage, and for which others."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain

from trimtab.config.settings import Settings
from trimtab.model.snapshot import Node, Pin
from trimtab.model.wording import listed
from trimtab.planning.rules.mobility import state_of
from trimtab.platforms.proxmox.guest_config import GuestConfig, Volume
from trimtab.platforms.proxmox.guest_rules import GuestRules
from trimtab.platforms.proxmox.privileges import holds
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading, Storage
from trimtab.text.say import say

FILES = frozenset({"dir", "nfs", "cifs", "glusterfs"})
WITH_SNAPSHOTS = frozenset({"rbd", "zfs"})  # of their own, for raw disks
THICK = frozenset({"lvm"})
KNOWN = FILES | WITH_SNAPSHOTS | THICK
DATA_KEY = re.compile(r"(ide|sata|scsi|virtio|mp)\d+|rootfs")
THIN_BELOW = 0.9  # of its size


def format_of(volume: Volume) -> str:
    if volume.name.rpartition("/")[2].startswith("subvol-"):
        return "subvol"
    return next((name for name in ("qcow2", "vmdk") if volume.name.endswith(f".{name}")), "raw")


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
        if volume.storage is not None and volume.storage in storages and not volume.is_disc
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
        self._wishes = GuestRules(reading, settings.guests)
        self._uses = Counter((one.storage, one.name) for c in reading.configs.values() for one in c.volumes)
        self._within_reach = cache(self._reachable)

    def obstacle(self, disk: Disk) -> str | None:
        return next(
            chain(self._of_volume(disk), self._lasting(disk.guest, disk.config), self._passing(disk.guest)),
            None,
        )

    def pins(self, disk: Disk, used: float) -> Iterator[Pin]:
        """Its own storage always passes, or the planner would evict it."""
        storages, guest = self._storages, disk.guest
        content, present = "images" if guest.is_vm else "rootdir", format_of(disk.volume)
        source, needed = (
            storages[disk.storage].type,
            frozenset(v.storage for v in disk.config.volumes if v.storage),
        )
        thin = used < THIN_BELOW * disk.volume.size
        conditions = {
            f"the content type {content}": [name for name, one in storages.items() if content in one.content],
            "a way to keep its format, or its ability to have snapshots": [
                name for name, one in storages.items() if format_after(present, source, one.type, guest.is_vm)
            ],
            "thin provisioning, without which it would grow to its full size": [
                name for name, one in storages.items() if not (thin and one.type in THICK)
            ],
            "an active mount on every node that its guest could run on": self._within_reach(
                guest.node, needed
            ),
        }
        for what, having in conditions.items():
            allowed = tuple(name for name in storages if name in having or name == disk.storage)
            if len(allowed) < len(storages):
                verb = "has" if len(allowed) == 1 else "have"
                yield Pin(nodes=allowed, reason=f"only {listed(allowed)} {verb} {what}")

    def _reachable(self, home: str, needed: frozenset[str]) -> list[str]:
        """A drain or HA must find as many nodes afterwards. For a node that is off, the config counts."""
        reading = self._reading
        nodes = {home, *(node for node, there in reading.storages.items() if needed <= there.keys())}
        return [
            name
            for name in self._storages
            if all(
                (one := reading.storages.get(node, {}).get(name))
                and (one.active or reading.nodes.get(node, {}).get("status") != "online")
                for node in nodes
            )
        ]

    def _of_volume(self, disk: Disk) -> Iterator[str]:
        volume = disk.volume
        if volume.key.startswith("unused"):
            yield "it is detached from its guest"
        if volume.is_cloud_init or not DATA_KEY.fullmatch(volume.key):
            yield "it holds firmware, TPM or cloud-init state, which is too small to matter"
        if disk.guest.template or disk.config.template:
            yield "its guest is a template, which clones may depend on"
        if volume.is_linked_clone:
            yield "it is a linked clone, which a move would turn into a full copy"
        if not volume.size:
            yield "its size is unknown"
        # The move deletes the original, so nobody else may have a claim on it.
        owned = re.search(rf"(^|/)(vm|subvol)-{disk.guest.vmid}-", volume.name)
        if not owned or volume.shared or self._uses[volume.storage, volume.name] > 1:
            yield "another guest owns it or may use it too"

    def _lasting(self, guest: Guest, config: GuestConfig) -> Iterator[str]:
        reading = self._reading
        if reason := self._wishes.why_ignored(guest):
            yield f"its guest is ignored: {reason}"
        key = "move_vms" if guest.is_vm else "move_containers"
        if getattr(self._settings, key) == "never":
            yield f"guests.{key} is never"
        if not holds(reading.granted, "VM.Config.Disk", f"/vms/{guest.vmid}"):
            yield f"the login lacks VM.Config.Disk on /vms/{guest.vmid}"
        if config.protected:
            yield "its guest is protected, and a move deletes the original"
        if config.has_snapshots:
            yield "its guest has snapshots, which a move would leave behind"
        if guest.vmid in reading.replicas:
            yield "its guest is replicated"

    def _passing(self, guest: Guest) -> Iterator[str]:
        reading, host = self._reading, self._hosts[guest.node]
        if guest.running and not guest.is_vm:
            yield "its container would have to be stopped"
        if guest.vmid in reading.moving:
            yield "its guest is migrating"
        if guest.vmid in reading.copying:
            yield "a disk of its guest is being moved"
        if guest.lock:
            yield f"its guest is locked ({guest.lock})"
        if guest.status not in ("running", "stopped"):
            yield f"its guest's status is {guest.status}"
        if reason := reading.ha.why_stuck(guest.vmid):
            yield f"its guest is held by HA: {reason}"
        if host.state != "online":  # a copy would hold up the drain
            yield f"its guest's node {say(state_of(host))}"
        if guest.node not in reading.hosts:
            yield f"its guest's node {guest.node} does not answer"
