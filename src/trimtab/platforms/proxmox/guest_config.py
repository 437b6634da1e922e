"""The parts of a guest's configuration that bear on migrating it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from trimtab.model.snapshot import Startup
from trimtab.platforms.proxmox.api_values import Row, flag, number, options, version_in, words
from trimtab.platforms.proxmox.bridges import NetworkCard, cards_in
from trimtab.platforms.proxmox.cpu_models import VirtualCpu, virtual_cpu
from trimtab.platforms.proxmox.volumes import Volume, memory_in, merged, volumes_in

DEVICE_KEY = re.compile(r"(hostpci|usb|serial|parallel|dev|virtiofs)\d+|hostpci|hostusb|ivshmem")
MAC_ADDRESS = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")
NOT_LIVE_KEY = re.compile(r"virtiofs\d+|amd-sev|intel-tdx")
ON_EVERY_NODE = re.compile(
    r"(/dev/(net|net/tun|fuse|kmsg|kvm|null|zero|full|u?random)|(/usr)?/lib/modules)/?"
)
HOST_FILE_KEY = re.compile(
    r"lxc\.(hook\.(?!version).+|include|idmap|(seccomp|apparmor)\.profile|mount\.fstab)"
)
STOCK_PROFILE = re.compile(
    r"unconfined|unchanged|generated|lxc-container-default(-cgns|-with-mounting|-with-nesting)?"
)
# A container's keys, and options of its cards and mount points, with the first release that always has them.
NEW_SETTINGS = {
    "entrypoint": (9, 1),
    "env": (9, 1),
    "host-managed": (9, 1),
    "keepattrs": (9, 2),
    "idmap": (9, 2),
}


@dataclass(frozen=True, slots=True)
class Device:
    """A device or directory of the host that is passed through to a guest."""

    key: str
    mapping: str | None  # "pci/NAME", "usb/NAME" or "dir/NAME"
    mediated: str | None = None  # the type of the part of a device that it takes
    addresses: frozenset[str] = frozenset()  # of one that is not mapped


@dataclass(frozen=True, slots=True, order=True)
class Snippet:
    """A file that a guest needs in order to start."""

    key: str
    storage: str
    name: str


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
    cards: frozenset[NetworkCard]
    snippets: frozenset[Snippet]
    host_files: tuple[str, ...]  # a container's raw keys that rest on files of its node
    numa_nodes: int  # how many its host must have
    threads: float  # likewise
    newest_setting: str | None  # of NEW_SETTINGS
    needs_kvm: bool
    not_live: tuple[str, ...]  # keys that rule out a live migration
    vnc_clipboard: bool
    machine: tuple[int, int] | None  # QEMU's machine version; None if it is the node's newest, or unknown
    has_snapshots: bool
    protected: bool
    startup: Startup
    uuid: str | None
    mac_addresses: frozenset[str]  # in lower case


def split_pending(rows: Iterable[Row]) -> tuple[Row, Row]:
    """The values in force, and the changes that wait for a start. A deletion is None."""
    current, pending = {}, {}
    for row in rows:
        if "value" in row:
            current[str(row.get("key"))] = row["value"]
        if row.get("delete") or "pending" in row:
            pending[str(row.get("key"))] = None if row.get("delete") else row["pending"]
    return current, pending


def own_volumes(current: Row, pending: Row) -> list[Volume]:
    found = list(volumes_in(current))
    known = {(volume.storage, volume.name, volume.shared) for volume in found}
    waiting = volumes_in({key: value for key, value in pending.items() if value is not None}, "pending")
    return found + [one for one in waiting if (one.storage, one.name, one.shared) not in known]


def parse_config(
    current: Row, pending: Row, snapshots: Mapping[str, Iterable[Volume]], *, is_vm: bool, live: bool
) -> GuestConfig:
    """Only a `live` migration leaves the pending changes waiting. Any other guest starts with them."""
    row = current if live else {key: value for key, value in (current | pending).items() if value is not None}
    volumes = merged(own_volumes(current, pending), snapshots)
    cores, raw = number(row.get("cores")), _raw_settings(row)
    vcpus = (cores or 1) * (number(row.get("sockets")) or 1) if is_vm else cores
    return GuestConfig(
        name=str(current.get("name") or current.get("hostname") or ""),
        template=flag(row.get("template")),
        memory=memory_in(current),
        vcpus=vcpus,
        cpu=virtual_cpu(row) if is_vm else VirtualCpu(),
        hugepages=bool(row.get("hugepages")),
        allows_ksm=is_vm and flag(row.get("allow-ksm", 1)),
        volumes=volumes,
        devices=(*_devices(current if is_vm else row), *_raw_devices(raw)),
        cards=frozenset(cards_in(row, is_vm)),
        snippets=frozenset(_snippets(row, volumes)),
        host_files=tuple(sorted({key for key, value in raw if _names_host_file(key, value)})),
        numa_nodes=_numa_nodes(row) if is_vm else _cpuset_size(raw, "mems"),
        threads=_threads(row, vcpus or 0) if is_vm else _cpuset_size(raw, "cpus"),
        newest_setting=None if is_vm else _newest_setting(row),
        needs_kvm=is_vm and flag(row.get("kvm", 1)),
        not_live=tuple(sorted(filter(NOT_LIVE_KEY.fullmatch, row))),
        vnc_clipboard=options(row.get("vga", "")).get("clipboard") == "vnc",
        machine=version_in(row.get("machine")),
        has_snapshots=bool(snapshots),
        protected=flag(row.get("protection")),
        startup=_startup(current),
        uuid=options(current.get("smbios1", "")).get("uuid"),
        mac_addresses=frozenset(_mac_addresses(current)),
    )


def addresses_in(kind: str, written: str) -> frozenset[str]:
    """In one spelling: a PCI address may lack its domain."""
    parts = words(written.lower())
    return frozenset(f"0000:{part}" if kind == "pci" and part.count(":") == 1 else part for part in parts)


def _mac_addresses(row: Row) -> Iterator[str]:
    for key, value in row.items():
        if re.fullmatch(r"net\d+", key):
            yield from MAC_ADDRESS.findall(str(value).lower())


def _startup(row: Row) -> Startup:
    given = options(row.get("startup", ""), "order")
    order, up, down = (
        min(int(value), 10**9) if (value := given.get(key, "")).isdecimal() else None
        for key in ("order", "up", "down")
    )
    return Startup(on_boot=flag(row.get("onboot")) or None, order=order, up=up, down=down)


def _devices(row: Row) -> Iterator[Device]:
    for key in sorted(filter(DEVICE_KEY.fullmatch, row)):
        given = options(row[key], "host")
        kind, host = "usb" if "usb" in key else "pci", given.get("host") or given.get("path", "")
        if key.startswith("virtiofs"):
            yield Device(key, f"dir/{given.get('dirid', host)}")
        elif mapping := given.get("mapping"):
            yield Device(key, f"{kind}/{mapping}", given.get("mdev"))
        elif host.lower() not in ("spice", "socket") and not (key.startswith("dev") and _is_common(host)):
            yield Device(key, None, addresses=addresses_in(kind, host))


def _raw_settings(row: Row) -> list[tuple[str, str]]:
    return [(str(pair[0]), str(pair[-1])) for pair in row.get("lxc") or ()]


def _raw_devices(raw: Iterable[tuple[str, str]]) -> list[Device]:
    """How containers were given devices before devN, and still are given a network card of the host."""
    keys = (
        key
        for key, value in raw
        if re.fullmatch(r"lxc\.net\.\d+\.link", key)
        or (key == "lxc.mount.entry" and value.startswith("/") and not _is_common(value.split()[0]))
    )
    return [Device(key, None) for key in dict.fromkeys(keys)]


def _names_host_file(key: str, value: str) -> bool:
    is_stock = key == "lxc.apparmor.profile" and STOCK_PROFILE.fullmatch(value)
    return bool(HOST_FILE_KEY.fullmatch(key)) and not is_stock


def _newest_setting(row: Row) -> str | None:
    lines = (options(value) for key, value in row.items() if re.fullmatch(r"(net|mp)\d+|rootfs", key))
    used = NEW_SETTINGS.keys() & set(row).union(*lines)
    return max(sorted(used), key=NEW_SETTINGS.__getitem__, default=None)


def _is_common(path: str) -> bool:
    return bool(ON_EVERY_NODE.fullmatch(path))


def _snippets(row: Row, volumes: Iterable[Volume]) -> Iterator[Snippet]:
    has_drive = any(volume.is_cloud_init and volume.origin != "snapshot" for volume in volumes)
    custom = options(row["cicustom"]).values() if has_drive and row.get("cicustom") else ()
    for key, volume in (("hookscript", row.get("hookscript")), *(("cicustom", one) for one in custom)):
        if volume:
            storage, _, name = str(volume).partition(":")
            yield Snippet(key, storage, name)


def _threads(row: Row, vcpus: float) -> float:
    """Of a VM's affinity, one thread is enough."""
    return max(vcpus, min(_numbers_in(row.get("affinity")), default=0) + 1)


def _cpuset_size(raw: Iterable[tuple[str, str]], part: str) -> int:
    """The kernel refuses a container's whole cpuset for one member that the host lacks."""
    return max(_numbers_in(dict(raw).get(f"lxc.cgroup2.cpuset.{part}")), default=-1) + 1


def _numa_nodes(row: Row) -> int:
    cells = [options(value) for key, value in row.items() if re.fullmatch(r"numa\d+", key)]
    if not flag(row.get("numa")):
        return 0
    if row.get("hugepages") and not cells:  # each socket then takes its pages from the node of its number
        return int(number(row.get("sockets")) or 1)
    return max((index + 1 for cell in cells for index in _numbers_in(cell.get("hostnodes"))), default=0)


def _numbers_in(spans: object) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", str(spans or ""))]
