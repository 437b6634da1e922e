"""Why Proxmox will not move a guest, in its own words and at the stage where it notices."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.simulation.cluster import Cluster, Guest, Mapping, Node
from trimtab.simulation.guest_config import (
    Device,
    Volume,
    bridges_of,
    cpu_type_of,
    devices_of,
    options_of,
    vcpus_of,
    volumes_of,
)
from trimtab.simulation.messages import Row
from trimtab.simulation.qemu import qemu_failures

NO_QUORUM = "cluster not ready - no quorum?"
NO_SSH = "Can't connect to destination address using public key"


def mapping_of(device: Device, cluster: Cluster) -> Mapping | None:
    kind = "usb" if device.key.startswith("usb") else "pci"
    return next((m for m in cluster.mappings if (m.kind, m.name) == (kind, device.mapping)), None)


def lock_message(guest: Guest) -> str:
    return f"{'VM' if guest.kind == 'qemu' else 'CT'} is locked ({guest.lock})"


def missing_config(node: str, kind: str, vmid: int) -> str:
    folder = "qemu-server" if kind == "qemu" else "lxc"
    return f"Configuration file 'nodes/{node}/{folder}/{vmid}.conf' does not exist"


@dataclass(frozen=True)
class Attempt:
    """A requested migration, to be checked as Proxmox VE would."""

    cluster: Cluster
    guest: Guest
    source: Node
    target: Node
    parameters: Row

    @property
    def storage_map(self) -> dict[str, str]:
        """Source storage to target storage. The entry "" is for all others."""
        text = self.parameters.get("targetstorage") or self.parameters.get("target-storage") or "1"
        pairs = (part.rpartition(":") for part in text.split(",") if part != "1")
        return {source: target for source, _, target in pairs}

    @property
    def local_volumes(self) -> list[Volume]:
        return [volume for volume in volumes_of(self.guest, self.cluster) if not volume.shared]

    def storage_for(self, volume: Volume) -> str | None:
        if volume.shared or volume.storage is None:
            return volume.storage
        return self.storage_map.get(volume.storage) or self.storage_map.get("", volume.storage)

    def refusals(self) -> Iterator[str]:
        """Answered at once, with no task."""
        guest = self.guest
        if guest.kind == "lxc":
            if guest.running and not (self.parameters.get("online") or self.parameters.get("restart")):
                yield "can't migrate running container without --online or --restart"
            return
        if guest.lock:
            yield lock_message(guest)
        if guest.running and not self.parameters.get("online"):
            yield "can't migrate running VM without --online"
        targets = {job.target for job in self.cluster.replications if job.vmid == guest.vmid}
        if guest.running and targets and self.target.name not in targets and not self.parameters.get("force"):
            yield "Cannot live-migrate replicated VM to node which is not a replication target - use 'force'"
        yield from self._missing_storages()

    def failed_checks(self) -> Iterator[str]:
        """Found by the task before it locks the guest."""
        if self.guest.node != self.source.name:
            yield missing_config(self.source.name, self.guest.kind, self.guest.vmid)
        if self.guest.lock:
            yield lock_message(self.guest)
        if not self.target.online:
            yield NO_SSH
        yield from self._missing_storages()
        yield from self._vm_checks() if self.guest.kind == "qemu" else self._container_checks()

    def unmovable_volumes(self) -> Iterator[str]:
        """Found only once the guest is locked and, if it is a container, shut down."""
        guest = self.guest
        word = "disk" if guest.kind == "qemu" else "volume"
        for volume in self.local_volumes:
            storage = self.cluster.storages.get(volume.storage or "")
            if volume.cdrom or storage is None:
                continue
            sends_snapshots = storage.type in ("zfspool", "btrfs") or volume.volid.endswith(".qcow2")
            if "parent" in guest.config and not sends_snapshots:
                yield f"can't migrate local {word} '{volume.volid}': non-migratable snapshot exists"

    def failures_to_start(self) -> Iterator[str]:
        """Found only when the guest is started on the target."""
        guest, target = self.guest, self.target
        if not guest.running:
            return
        for bridge in sorted(bridges_of(guest) - target.bridges):
            yield f"bridge '{bridge}' does not exist"
        if guest.kind == "lxc":
            return
        yield from qemu_failures(self.cluster, guest, target)
        if vcpus_of(guest) > target.whole_threads:
            yield f"MAX {target.whole_threads} vcpus allowed per VM on this node"
        if target.release < self.source.release:
            yield "Installed QEMU version is too old to run machine type 'pc+pve0', please upgrade this node"

    @property
    def crashes_on_arrival(self) -> bool:
        """Nothing checks the CPU: the task succeeds, and the guest then misses an instruction."""
        source, target = self.source, self.target
        differs = source.cpu_vendor != target.cpu_vendor or set(source.cpu_flags.split()) - set(
            target.cpu_flags.split()
        )
        return self.guest.kind == "qemu" and cpu_type_of(self.guest) in ("host", "max") and bool(differs)

    def _missing_storages(self) -> Iterator[str]:
        needed = "images" if self.guest.kind == "qemu" else "rootdir"
        for volume in volumes_of(self.guest, self.cluster):
            if (name := self.storage_for(volume)) is None:
                continue
            storage = self.cluster.storages.get(name)
            if storage is None:
                yield f"storage '{name}' does not exist"
            elif not storage.is_on(self.target.name):
                yield f"storage '{name}' is not available on node '{self.target.name}'"
            elif not volume.cdrom and needed not in storage.content.split(","):
                yield f"content type '{needed}' is not available on storage '{name}'"

    def _container_checks(self) -> Iterator[str]:
        if self.guest.running and self.parameters.get("online"):
            yield "lxc live migration is currently not implemented"
        for volume in self.local_volumes:
            if volume.storage is None:
                kind = "device" if volume.volid.startswith("/dev/") else "bind"
                yield f"cannot migrate local {kind} mount point '{volume.key}'"

    def _vm_checks(self) -> Iterator[str]:
        yield from self._device_checks()
        for volume in self.local_volumes:
            if volume.cdrom:
                yield "can't migrate local cdrom drive" if volume.storage is None else "local cdrom image"
            elif volume.storage is None:
                yield f"can't migrate local disk '{volume.volid}': local file/device"
            elif "base-" in volume.volid and "/vm-" in volume.volid:
                yield f"can't migrate local disk '{volume.volid}': it is a linked clone"
            elif self._needs_local_disks_option(volume):
                yield "can't live migrate attached local disks without with-local-disks option"
        if self.guest.running:
            yield from self._live_checks()

    def _needs_local_disks_option(self, volume: Volume) -> bool:
        copied_offline = volume.key.startswith(("unused", "tpmstate")) or "cloudinit" in volume.volid
        return self.guest.running and not copied_offline and not self.parameters.get("with-local-disks")

    def _device_checks(self) -> Iterator[str]:
        devices = devices_of(self.guest)
        local = [device.key for device in devices if device.mapping is None]
        if local and (self.guest.running or not self.parameters.get("force")):
            yield f"can't migrate VM which uses local devices: {', '.join(local)}"
        for device in devices:
            if device.mapping is None:
                continue
            mapping = mapping_of(device, self.cluster)
            if mapping is None or self.target.name not in mapping.nodes:
                yield f"can't migrate to '{self.target.name}': missing mapped devices {device.key}"
            elif self.guest.running and not (mapping.kind == "pci" and mapping.live_migration):
                yield f"can't live migrate running VM which uses following mapped devices: {device.key}"

    def _live_checks(self) -> Iterator[str]:
        for key in self.guest.config:
            if key.startswith("virtiofs") or key in ("amd-sev", "intel-tdx"):
                yield f"can't live migrate VM which uses {key}"
        replicated = any(job.vmid == self.guest.vmid for job in self.cluster.replications)
        if "parent" in self.guest.config and self.local_volumes and not replicated:
            yield "online storage migration not possible if non-replicated snapshot exists"
        clipboard = options_of(self.guest.config.get("vga", "")).get("clipboard")
        if clipboard == "vnc" and self._machine_version() < (10, 1):
            yield "VMs with 'clipboard' set to 'vnc' are not live migratable"

    def _machine_version(self) -> tuple[int, int]:
        """The one that the config names, or else the newest that the node's QEMU knows."""
        if named := re.search(r"-(\d+)\.(\d+)", str(self.guest.config.get("machine", ""))):
            return int(named[1]), int(named[2])
        return (10, 1) if self.source.release >= (9, 1) else (9, 2)
