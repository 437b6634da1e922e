"""A guest's configuration file, and the disks and devices that it names."""

import math
import re
from dataclasses import dataclass

from trimtab.simulation.cluster import MIB, Cluster, Guest, Node, Storage
from trimtab.simulation.messages import Row, plain_number, present

DISK_KEY = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused|mp)\d+|rootfs")
DEVICE_KEY = re.compile(r"(hostpci|usb|serial|parallel)\d+|ivshmem")
SIZE = re.compile(r"([\d.]+)([KMGT]?)")


@dataclass(frozen=True)
class Volume:
    """A disk or mount point of a simulated guest."""

    key: str
    volid: str
    storage: str | None  # None for a path on the host, or a physical drive
    size: int
    cdrom: bool
    shared: bool


@dataclass(frozen=True)
class Device:
    """A device that is passed through to a simulated guest."""

    key: str
    mapping: str | None
    mdev: str | None


def config_of(guest: Guest) -> Row:
    hardware = _vm_hardware(guest) if guest.kind == "qemu" else _container_hardware(guest)
    marks = {
        "tags": ";".join(guest.tags) or None,
        "lock": guest.lock,
        "template": 1 if guest.template else None,
    }
    return present(hardware | marks | guest.config)


def _vm_hardware(guest: Guest) -> Row:
    return {
        "name": guest.name or None,
        "cores": math.ceil(guest.vcpus),
        "sockets": 1,
        "memory": str(math.ceil(guest.memory / MIB)),
        "cpu": "x86-64-v2-AES",
        "ostype": "l26",
        "boot": "order=scsi0",
        "scsihw": "virtio-scsi-single",
        "scsi0": f"shared:{_disk_name(guest)},size={_size_text(guest.disk)}",
        "net0": f"virtio={_mac(guest)},bridge=vmbr0",
    }


def _container_hardware(guest: Guest) -> Row:
    whole = guest.vcpus == int(guest.vcpus)
    return {
        "hostname": guest.name or None,
        "cores": int(guest.vcpus) if whole else None,
        "cpulimit": None if whole else str(guest.vcpus),
        "memory": math.ceil(guest.memory / MIB),
        "arch": "amd64",
        "ostype": "debian",
        "rootfs": f"shared:{_disk_name(guest)},size={_size_text(guest.disk)}",
        "net0": f"name=eth0,bridge=vmbr0,hwaddr={_mac(guest)},type=veth",
    }


def _disk_name(guest: Guest) -> str:
    return f"{'base' if guest.template else 'vm'}-{guest.vmid}-disk-0"


def _mac(guest: Guest) -> str:
    return "BC:24:11:" + (guest.vmid % 2**24).to_bytes(3).hex(":").upper()


def _size_text(size: int) -> str:
    units = (("G", 2**30), ("M", 2**20), ("", 1))
    return next(f"{size // factor}{unit}" for unit, factor in units if size % factor == 0)


def options_of(value: object) -> dict[str, str]:
    """Of `first,key=value,...`. The part without a key is filed under ""."""
    parts = (part.partition("=") for part in str(value).split(","))
    return {key if equals else "": text if equals else key for key, equals, text in parts}


def volumes_of(guest: Guest, cluster: Cluster) -> list[Volume]:
    found = []
    for key, value in config_of(guest).items():
        if not DISK_KEY.fullmatch(key):
            continue
        options = options_of(value)
        volid = options.get("") or options.get("file") or options.get("volume", "none")
        if volid == "none":
            continue
        name = None if volid.startswith("/") or ":" not in volid else volid.partition(":")[0]
        storage = cluster.storages.get(name or "")
        shared = storage.is_shared if storage else options.get("shared") == "1"
        cdrom = options.get("media") == "cdrom" and "cloudinit" not in volid
        found.append(Volume(key, volid, name, _size(options.get("size", "")), cdrom, shared))
    return found


def space_taken(guest: Guest, volume: Volume, storage: Storage) -> int:
    return volume.size if storage.type == "lvm" else guest.written.get(volume.key, volume.size)


def _size(text: str) -> int:
    match = SIZE.fullmatch(text)
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0


def devices_of(guest: Guest) -> list[Device]:
    """Host hardware that is passed through."""
    devices = ((key, options_of(value)) for key, value in guest.config.items() if DEVICE_KEY.fullmatch(key))
    return [
        Device(key, options.get("mapping"), options.get("mdev"))
        for key, options in devices
        if options.get("", options.get("host")) not in ("spice", "socket")
    ]


def bridges_of(guest: Guest) -> set[str]:
    cards = (options_of(value) for key, value in config_of(guest).items() if re.fullmatch(r"net\d+", key))
    return {card["bridge"] for card in cards if "bridge" in card}


def cpu_type_of(guest: Guest) -> str:
    options = options_of(guest.config.get("cpu", ""))
    return options.get("cputype") or options.get("", "")


def vcpus_of(guest: Guest) -> float:
    if guest.kind == "lxc":
        return float(guest.config.get("cores", guest.vcpus))
    return int(guest.config.get("sockets", 1)) * int(guest.config.get("cores", math.ceil(guest.vcpus)))


def max_cpu_of(guest: Guest, host: Node) -> float:
    """What the API's `cpu` is a fraction of."""
    if guest.kind == "lxc":
        count = vcpus_of(guest) or host.threads
    else:
        count = int(guest.config.get("vcpus", min(vcpus_of(guest), host.whole_threads)))
    return plain_number(guest.max_cpu or count)
