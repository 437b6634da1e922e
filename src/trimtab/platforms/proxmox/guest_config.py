"""The parts of a guest's configuration that bear on moving it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.platforms.proxmox.api_values import Row, flag, number, options, version_in, words
from trimtab.platforms.proxmox.cpu_models import VirtualCpu, virtual_cpu

MIB = 2**20
DEFAULT_MEMORY_MIB = 512
VOLUME_KEY = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused|mp)\d+|rootfs")
DEVICE_KEY = re.compile(r"(hostpci|usb|serial|parallel|dev)\d+|ivshmem")
NOT_LIVE_KEY = re.compile(r"virtiofs\d+|amd-sev|intel-tdx")


@dataclass(frozen=True, slots=True)
class Volume:
    """A disk or mount point in a guest's config."""

    key: str
    storage: str | None  # None for a path or a drive of the host
    name: str
    size: float  # 0 where the configuration gives none, as for unused disks
    is_cdrom: bool
    shared: bool = False  # marked as used by other guests too

    @property
    def is_cloud_init(self) -> bool:
        return bool(re.search(r"vm-\d+-cloudinit", self.name))

    @property
    def is_disc(self) -> bool:
        """Unlike a cloud-init drive, a disc is not copied."""
        return self.is_cdrom and not self.is_cloud_init

    @property
    def is_linked_clone(self) -> bool:
        return bool(re.search(r"base(vol)?-\d+-[^/]+/", self.name))


@dataclass(frozen=True, slots=True)
class Device:
    """A host device that is passed through to a guest."""

    key: str
    mapping: str | None  # "pci/NAME" or "usb/NAME"
    mediated: str | None = None  # the type of the part of a device that it takes
    addresses: frozenset[str] = frozenset()  # of one that is not mapped


@dataclass(frozen=True, slots=True, kw_only=True)
class GuestConfig:
    """A guest's config, as far as it bears on migration."""

    name: str
    template: bool
    memory: float | None
    vcpus: float | None  # the most it can have; None for a container without a limit
    cpu: VirtualCpu
    hugepages: bool
    allows_ksm: bool
    volumes: tuple[Volume, ...]
    devices: tuple[Device, ...]
    bridges: frozenset[str]
    not_live: tuple[str, ...]  # keys that rule out a live move
    vnc_clipboard: bool
    machine: tuple[int, int] | None  # QEMU's machine version, unless it is left to be the newest
    has_snapshots: bool
    protected: bool
    uuid: str | None


def parse_config(row: Row, is_vm: bool) -> GuestConfig:
    memory = number(options(row.get("memory", DEFAULT_MEMORY_MIB), "current").get("current"))
    cores = number(row.get("cores"))
    cards = (options(value) for key, value in row.items() if re.fullmatch(r"net\d+", key))
    return GuestConfig(
        name=str(row.get("name") or row.get("hostname") or ""),
        template=flag(row.get("template")),
        memory=memory and memory * MIB,
        vcpus=(cores or 1) * (number(row.get("sockets")) or 1) if is_vm else cores,
        cpu=virtual_cpu(row) if is_vm else VirtualCpu(),
        hugepages=bool(row.get("hugepages")),
        allows_ksm=is_vm and flag(row.get("allow-ksm", 1)),
        volumes=tuple(_volumes(row)),
        devices=tuple(_devices(row)),
        bridges=frozenset(card["bridge"] for card in cards if "bridge" in card),
        not_live=tuple(sorted(filter(NOT_LIVE_KEY.fullmatch, row))),
        vnc_clipboard=options(row.get("vga", "")).get("clipboard") == "vnc",
        machine=version_in(row.get("machine")),
        has_snapshots="parent" in row,
        protected=flag(row.get("protection")),
        uuid=options(row.get("smbios1", "")).get("uuid"),
    )


def _volumes(row: Row) -> Iterator[Volume]:
    for key in sorted(filter(VOLUME_KEY.fullmatch, row)):
        given = options(row[key], "volume")
        volume = given.get("volume") or given.get("file", "none")
        is_cdrom = given.get("media") == "cdrom"
        if ":" in volume and not volume.startswith("/"):
            storage, _, name = volume.partition(":")
            yield Volume(
                key, storage, name, _size(given.get("size", "")), is_cdrom, flag(given.get("shared"))
            )
        elif volume != "none" and not flag(given.get("shared")):
            yield Volume(key, None, volume, 0, is_cdrom)


def _size(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", text)
    return float(match[1]) * 2.0 ** (10 * " KMGT".index(match[2] or " ")) if match else 0


def addresses_in(kind: str, written: str) -> frozenset[str]:
    """In one spelling: a PCI address may lack its domain."""
    parts = words(written.lower())
    return frozenset(f"0000:{part}" if kind == "pci" and part.count(":") == 1 else part for part in parts)


def _devices(row: Row) -> Iterator[Device]:
    for key in sorted(filter(DEVICE_KEY.fullmatch, row)):
        given = options(row[key], "host")
        kind = "usb" if key.startswith("usb") else "pci"
        if mapping := given.get("mapping"):
            yield Device(key, f"{kind}/{mapping}", given.get("mdev"))
        elif given.get("host", "").lower() not in ("spice", "socket"):
            yield Device(key, None, addresses=addresses_in(kind, given.get("host", "")))
    if "lxc.mount.entry" in str(row.get("lxc")):  # how containers were given devices before devN
        yield Device("lxc.mount.entry", None)
