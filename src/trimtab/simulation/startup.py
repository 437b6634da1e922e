"""Why a guest does not start on a node. Nothing checks these before a migration."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trimtab.simulation.cluster import Bridge, Cluster, Guest, Node
from trimtab.simulation.devices import PassedDevice, devices_of
from trimtab.simulation.guest_config import config_of, lines_of, pending_deletions, snapshots_of, vcpus_of
from trimtab.simulation.machines import machine_of, machine_version_of, newest_machine
from trimtab.simulation.qemu import qemu_failures
from trimtab.simulation.volumes import FILE, GuestVolume, free_volid, is_on, volumes_of

USUAL_MTU = 1500


def apply_pending(cluster: Cluster, guest: Guest) -> None:
    """A new mount point is allocated now, and stays pending if its storage is not there."""
    volumes, waiting = volumes_of(guest), {}
    taken = {volume.volid for volume in volumes}
    for volume in (one for one in volumes if one.pending and one.is_unallocated):
        line = str(guest.pending.pop(volume.key))
        if cluster.storage_problem(volume.storage or "", guest.node, mounted=True):
            waiting[volume.key] = line
            continue
        storage = cluster.storages[volume.storage or ""]
        taken.add(
            volid := free_volid(storage, guest, "subvol" if storage.type == "zfspool" else "raw", taken)
        )
        guest.pending[volume.key] = f"{line.replace(volume.volid, volid, 1)},size={volume.name}G"
    if guest.pending:
        old_lines = snapshots_of(guest).items()
        guest.snapshots = {name: dict.fromkeys(guest.pending) | lines for name, lines in old_lines}
        guest.config |= {key: line for key, line in guest.pending.items() if key != "delete"}
        guest.config |= dict.fromkeys(pending_deletions(guest))
    guest.pending = dict(waiting)


def start_cold(cluster: Cluster, guest: Guest) -> str | None:
    """Start it where it is, with its pending changes, or say why that fails."""
    apply_pending(cluster, guest)
    guest.running_machine, guest.running_mtus = None, {}
    problem = next(Startup(cluster, guest, cluster.nodes[guest.node]).problems(), None)
    guest.running, guest.run_state = problem is None, "running"
    return problem


def as_running(cluster: Cluster, guest: Guest) -> Guest:
    """A copy that states what the VM took from its node at its start, and keeps through live migrations."""
    node = cluster.nodes[guest.node]
    bridges, mtus = cluster.bridges_on(node.name), {}
    for key, card in lines_of(guest, "net").items():
        if _is_virtio(card) and (bridge := bridges.get(card.get("bridge", ""))):
            stated = int(card.get("mtu", 0))
            mtu = stated if stated > 1 else bridge.mtu
            is_told = mtu != USUAL_MTU or machine_version_of(guest, node) >= (10, 0, 1)
            mtus[key] = mtu if (is_told if node.release >= (9, 0) else stated) else 0
    return replace(guest, running_machine=machine_of(guest, node), running_mtus=mtus | guest.running_mtus)


def _is_virtio(card: dict[str, str]) -> bool:
    return "virtio" in card or "virtio" in (card.get(""), card.get("model"))


def _numbers(ranges: str) -> set[int]:
    found = re.findall(r"(\d+)(?:-(\d+))?", ranges)
    return {number for first, last in found for number in range(int(first), int(last or first) + 1)}


@dataclass(frozen=True)
class Startup:
    """The start of a guest's process on a node."""

    cluster: Cluster
    guest: Guest
    node: Node
    incoming: bool = False  # to receive a live migration

    def problems(self) -> Iterator[str]:
        if self.guest.kind == "lxc":
            yield from self._passed_paths()
            yield from self._bridges()
            yield from self._volumes()
            yield from self._hookscript()
        else:
            yield from () if self.incoming else self._cloudinit()
            yield from self._hookscript()
            yield from self._volumes()
            yield from self._machine()
            yield from self._devices()
            yield from qemu_failures(self.cluster, self.guest, self.node)
            yield from self._processors()
            yield from self._bridges()
        yield from self._vlans()

    def _has(self, volid: str) -> bool:
        name, _, file = volid.partition(":")
        return name in self.cluster.storages and self.cluster.storages[name].has(self.node.name, file)

    def _hookscript(self) -> Iterator[str]:
        if (script := self.guest.config.get("hookscript")) and not self._has(str(script)):
            yield f"hookscript error for {self.guest.vmid} on pre-start: script '{script}' does not exist"

    def _cloudinit(self) -> Iterator[str]:
        if any(volume.is_cloudinit and volume.attached for volume in volumes_of(self.guest)):
            for found in FILE.finditer(str(self.guest.config.get("cicustom", ""))):
                if not self._has(found[0]):
                    yield f"volume '{found[0]}' does not exist"

    def _passed_paths(self) -> Iterator[str]:
        for device in lines_of(self.guest, "dev").values():
            if (path := device.get("path") or device.get("")) in self.node.missing_paths:
                yield f"Device {path} does not exist"

    def _volumes(self) -> Iterator[str]:
        for volume in volumes_of(self.guest):
            if volume.attached and not volume.is_unallocated:
                yield from self._volume(volume)

    def _volume(self, volume: GuestVolume) -> Iterator[str]:
        if volume.storage is None:
            if volume.volid in self.node.missing_paths:
                yield f"'{volume.volid}' does not exist"
        elif problem := self.cluster.storage_problem(volume.storage, self.node.name, mounted=True):
            yield problem
        elif self.guest.kind == "qemu" and not self.cluster.storages[volume.storage].takes(volume.content):
            yield f"storage '{volume.storage}' does not support content-type '{volume.content}'"
        elif volume.content != "images" and not self._has(volume.volid):
            yield f"volume '{volume.volid}' does not exist"

    def _machine(self) -> Iterator[str]:
        newest, machine = newest_machine(self.node), machine_of(self.guest, self.node)
        if machine_version_of(self.guest, self.node) > newest:
            yield (
                f"Installed QEMU version '{newest.major}.{newest.minor}.0' is too old to run machine type "
                f"'{machine}', please upgrade node '{self.node.name}'"
            )
        if machine_version_of(self.guest, self.node).major < self.node.oldest_machine:
            yield f"kvm: unsupported machine type: '{machine}'"

    def _devices(self) -> Iterator[str]:
        others = (one for one in self.cluster.guests_on(self.node.name) if one.vmid != self.guest.vmid)
        own = devices_of(self.guest)
        running = (device for one in others if one.running for device in devices_of(one)) if own else ()
        used = Counter((device.mapping, device.mdev) for device in running if device.kind == "pci")
        for device in own:
            used[device.mapping, device.mdev] += device.kind == "pci"
            if device.mapping is None:
                if device.host in self.node.missing_paths and device.kind != "usb":
                    yield f"no such device '{device.host}' for {device.key}"
            elif not device.is_mapped_on(self.cluster, self.node.name):
                yield f"{str(device.kind).upper()} device mapping not found for '{device.mapping}'"
            elif device.kind == "pci" and used[device.mapping, device.mdev] > self._instances(device):
                yield (
                    "could not create mediated device"
                    if device.mdev
                    else f"could not find a free device for '{device.key}'"
                )

    def _instances(self, device: PassedDevice) -> int:
        mapping = device.mapping_in(self.cluster)
        if mapping is None:
            return 0
        each = mapping.mediated.get(device.mdev, 0) if device.mdev else 1
        return each * mapping.devices.get(self.node.name, 1)

    def _processors(self) -> Iterator[str]:
        config, node = config_of(self.guest), self.node
        if vcpus_of(self.guest) > node.whole_threads:
            yield f"MAX {node.whole_threads} vcpus allowed per VM on this node"
        if is_on(config.get("numa")):
            cells = lines_of(self.guest, "numa").values()
            needed = {number for cell in cells for number in _numbers(cell.get("hostnodes", ""))}
            if not cells and config.get("hugepages"):
                needed = set(range(int(config.get("sockets", 1))))
            for number in sorted(needed - set(range(node.numa_nodes or node.sockets))):
                yield f"host NUMA node{number} doesn't exist"
        # The kernel ignores the CPUs that it lacks, as long as one is left.
        if min(_numbers(str(config.get("affinity", ""))), default=0) >= node.whole_threads:
            yield "taskset: failed to set pid's affinity: Invalid argument"

    def _cards(self) -> Iterator[tuple[str, dict[str, str], Bridge | None]]:
        bridges = self.cluster.bridges_on(self.node.name)
        for key, card in lines_of(self.guest, "net").items():
            if "bridge" in card:
                yield key, card, bridges.get(card["bridge"])

    def _bridges(self) -> Iterator[str]:
        for key, card, bridge in self._cards():
            mtu = int(card.get("mtu", 0))
            if bridge is None or not bridge.active:
                yield f"bridge '{card['bridge']}' does not exist"
            elif self.guest.kind == "lxc":
                if mtu > bridge.mtu:
                    yield f"{key}: MTU size '{mtu}' is bigger than bridge MTU '{bridge.mtu}'"
            elif _is_virtio(card) and (mtu or self.node.release >= (9, 0)):
                mtu = self.guest.running_mtus.get(key, mtu)
                if mtu > bridge.mtu:
                    yield f"netdev {key}: MTU '{mtu}' is bigger than the bridge MTU '{bridge.mtu}'"

    def _vlans(self) -> Iterator[str]:
        for _, card, bridge in self._cards():
            is_unplugged = self.guest.kind == "lxc" and is_on(card.get("link_down"))
            if bridge is None or bridge.vlan_aware or bridge.ovs or is_unplugged:
                continue
            if bridge.zone and card.keys() & {"tag", "trunks"}:
                yield f"vm vlans are not allowed on vnet {bridge.name}"
            elif "trunks" in card:
                yield "vlan aware feature need to be enabled to use trunks"
            elif "tag" in card and not bridge.ports:
                yield f"no physical interface on bridge '{bridge.name}'"
