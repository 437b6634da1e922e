"""The host's hardware and directories that are passed through to a VM."""

import re
from dataclasses import dataclass

from trimtab.simulation.cluster import Cluster, Guest, Mapping, Node
from trimtab.simulation.guest_config import config_of, options_of
from trimtab.simulation.machines import machine_version_of

DEVICE_KEY = re.compile(r"(hostpci|usb|serial|parallel|virtiofs)\d+|ivshmem")
MAPPING_KINDS = {"hostpci": "pci", "usb": "usb", "virtiofs": "dir"}


@dataclass(frozen=True)
class PassedDevice:
    """A device that is passed through to a simulated guest."""

    key: str
    mapping: str | None
    mdev: str | None
    host: str

    @property
    def kind(self) -> str | None:
        return MAPPING_KINDS.get(self.key.rstrip("0123456789"))

    def mapping_in(self, cluster: Cluster) -> Mapping | None:
        return next(
            (one for one in cluster.mappings if (one.kind, one.name) == (self.kind, self.mapping)), None
        )

    def is_mapped_on(self, cluster: Cluster, node: str) -> bool:
        mapping = self.mapping_in(cluster)
        return mapping is not None and node in mapping.nodes

    def migrates_live(self, cluster: Cluster) -> bool:
        mapping = self.mapping_in(cluster)
        return mapping is not None and mapping.kind == "pci" and mapping.live_migration


def devices_of(guest: Guest) -> list[PassedDevice]:
    found = []
    for key, line in config_of(guest).items():
        if DEVICE_KEY.fullmatch(key):
            options = options_of(line)
            host = options.get("") or options.get("host") or options.get("dirid", "")
            mapping = host if key.startswith("virtiofs") else options.get("mapping")
            if mapping or host.lower() not in ("spice", "socket"):
                found.append(PassedDevice(key, mapping, options.get("mdev"), host))
    return found


def local_resources(cluster: Cluster, guest: Guest) -> list[str]:
    """As Proxmox lists them, which takes in most mapped devices too."""
    devices = devices_of(guest)
    found = [key for key in ("amd-sev", "intel-tdx") if guest.running and guest.config.get(key)]
    if guest.running and any(device.kind == "dir" for device in devices):
        found.append("virtiofs")
    return found + [
        device.key
        for device in devices
        if not (
            device.kind == "pci" and device.mapping and (device.migrates_live(cluster) or not guest.running)
        )
    ]


def clipboard_blocks(guest: Guest, node: Node) -> bool:
    uses_vnc = options_of(guest.config.get("vga", "")).get("clipboard") == "vnc"
    return guest.running and uses_vnc and machine_version_of(guest, node) < (10, 1)
