"""A guest's configuration file, with its snapshots and pending changes."""

import math
import re

from trimtab.simulation.cluster import MIB, Guest, Node
from trimtab.simulation.messages import Row, plain_number, present

SNAPSHOT_TIME = 1_790_000_000
NOT_IN_SNAPSHOTS = re.compile(r"unused\d+|lock|parent|description")


def config_of(guest: Guest) -> Row:
    hardware = _vm_hardware(guest) if guest.kind == "qemu" else _container_hardware(guest)
    marks = {
        "tags": ";".join(guest.tags) or None,
        "lock": guest.lock,
        "parent": next(reversed(guest.snapshots), None),
        "template": 1 if guest.template else None,
    }
    return present(hardware | marks | guest.config)


def snapshots_of(guest: Guest) -> dict[str, Row]:
    """The whole config of each."""
    parent = guest.config.get("parent")
    if not (own_lines := guest.snapshots or ({str(parent): {}} if parent else {})):
        return {}
    kept = {key: line for key, line in config_of(guest).items() if not NOT_IN_SNAPSHOTS.fullmatch(key)}
    return {
        name: present(kept | {"snaptime": SNAPSHOT_TIME, "parent": before} | lines)
        for before, (name, lines) in zip([None, *own_lines], own_lines.items(), strict=False)
    }


def pending_deletions(guest: Guest) -> list[str]:
    return re.findall(r"[\w-]+", str(guest.pending.get("delete", "")))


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


def lines_of(guest: Guest, prefix: str) -> dict[str, dict[str, str]]:
    """The options of net0, net1 and so on."""
    pattern = re.compile(rf"{prefix}\d+")
    return {key: options_of(line) for key, line in config_of(guest).items() if pattern.fullmatch(key)}


def cpu_type_of(guest: Guest) -> str:
    options = options_of(guest.config.get("cpu", ""))
    return options.get("cputype") or options.get("", "")


def vcpus_of(guest: Guest) -> float:
    if guest.kind == "lxc":
        return float(cores if (cores := guest.config.get("cores")) is not None else guest.vcpus)
    return int(guest.config.get("sockets") or 1) * int(guest.config.get("cores") or math.ceil(guest.vcpus))


def max_cpu_of(guest: Guest, host: Node) -> float:
    """What the API's `cpu` is a fraction of."""
    if guest.kind == "lxc":
        count = vcpus_of(guest) or host.threads
    else:
        count = int(guest.config.get("vcpus") or min(vcpus_of(guest), host.whole_threads))
    return plain_number(guest.max_cpu or count)
