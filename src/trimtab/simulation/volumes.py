"""The volumes that a guest names anywhere: in its config, its pending changes or its snapshots."""

import itertools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from trimtab.simulation.cluster import MIB, Cluster, Guest, Storage
from trimtab.simulation.guest_config import config_of, options_of, snapshots_of

DISK_KEY = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused|mp)\d+|rootfs|vmstate")
SIZE = re.compile(r"([\d.]+)([KMGT]?)")
FILE = re.compile(r"([\w.-]+):((?:iso|snippets|vztmpl)/[^,]+)")
FILE_TYPES = ("dir", "nfs", "cifs", "btrfs", "glusterfs", "cephfs")
IMAGE_FORMATS = ("raw", "qcow2", "vmdk")
CLOUDINIT_SIZE = 4 * MIB


@dataclass
class GuestVolume:
    """A disk, mount point or saved memory of a simulated guest, with all the places that name it."""

    volid: str
    key: str  # the first that names it
    options: dict[str, str]  # of that line
    size: int = 0  # the real one
    stated_size: int = 0
    cdrom: bool = True  # in every place
    marked_shared: bool = False
    replicate: bool = False
    attached: bool = False
    unused: bool = False
    pending: bool = False
    snapshots: list[str] = field(default_factory=list)

    @property
    def storage(self) -> str | None:
        """None for a path on the host, or a physical drive."""
        return None if self.volid.startswith("/") or ":" not in self.volid else self.volid.partition(":")[0]

    @property
    def name(self) -> str:
        return self.volid.partition(":")[2]

    @property
    def content(self) -> str:
        folder = self.name.partition("/")[0]
        return folder if folder in ("iso", "snippets", "vztmpl", "import") else "images"

    @property
    def format(self) -> str:
        if (suffix := self.name.rpartition(".")[2]) in (*IMAGE_FORMATS, "subvol"):
            return suffix
        return "subvol" if self.name.rpartition("/")[2].startswith(("subvol-", "basevol-")) else "raw"

    @property
    def owner(self) -> int | None:
        found = re.search(r"(?:^|/)(\d+)/[^/]+$", self.name) or re.search(
            r"(?:^|/)\w+-(\d+)-[^/]+$", self.name
        )
        return int(found[1]) if found and self.content == "images" else None

    @property
    def base(self) -> str | None:
        """The name of the image of which it is a linked clone."""
        found = re.search(r"(?:^|/)(base(?:vol)?-\d+-[^/]+)/", self.name)
        return found[1] if found else None

    @property
    def mount_type(self) -> str:
        """Of a container's path on the host."""
        return "device" if self.volid.startswith("/dev/") else "bind"

    @property
    def is_cloudinit(self) -> bool:
        return bool(re.search(r"[:/](vm-\d+-)?cloudinit(\.\w+)?$", self.volid))

    @property
    def is_unallocated(self) -> bool:
        """A container's pending mount point, as in `local-lvm:8`."""
        return bool(re.fullmatch(r"[\d.]+", self.name))

    def is_shared(self, cluster: Cluster) -> bool:
        if self.storage is None:
            return self.marked_shared
        return self.storage in cluster.storages and cluster.storages[self.storage].is_shared


def volumes_of(guest: Guest) -> list[GuestVolume]:
    found: dict[str, GuestVolume] = {}
    for volume, key in _note_lines(found, config_of(guest)):
        volume.unused |= key.startswith("unused")
        volume.attached |= not volume.unused
    for volume, _ in _note_lines(found, guest.pending):
        volume.pending = True
    for name, lines in snapshots_of(guest).items():
        for volume, _ in _note_lines(found, lines):
            volume.snapshots.append(name)
    for volume in found.values():
        volume.size = guest.sizes.get(volume.volid) or volume.stated_size or _usual_size(guest, volume)
    return list(found.values())


def _note_lines(found: dict[str, GuestVolume], lines: Mapping[str, object]) -> list[tuple[GuestVolume, str]]:
    noted = []
    for key in filter(DISK_KEY.fullmatch, lines):
        options = options_of(lines[key])
        volid = options.get("") or options.get("file") or options.get("volume", "none")
        if volid == "none":
            continue
        volume = found.setdefault(volid, GuestVolume(volid, key, options))
        volume.stated_size = volume.stated_size or _size(options.get("size", ""))
        volume.cdrom &= options.get("media") == "cdrom"
        volume.marked_shared |= is_on(options.get("shared"))
        volume.replicate |= is_on(options.get("replicate", "1"))
        noted.append((volume, key))
    return noted


def is_on(flag: object) -> bool:
    return str(flag).lower() in ("1", "on", "yes", "true")


def _size(text: str) -> int:
    match = SIZE.fullmatch(text)
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0


def _usual_size(guest: Guest, volume: GuestVolume) -> int:
    if volume.key == "vmstate":
        return 2 * guest.memory + 500 * MIB
    return CLOUDINIT_SIZE if volume.is_cloudinit else guest.disk if volume.unused else 0


def space_taken(guest: Guest, volume: GuestVolume, storage: Storage) -> int:
    is_thin = storage.type != "lvm" and (volume.attached or volume.unused)
    return guest.written.get(volume.key, volume.size) if is_thin else volume.size


def formats_of(storage: Storage) -> tuple[str, ...]:
    """Those that it can hold, its default first."""
    if storage.type == "lvm" and is_on(storage.options.get("snapshot-as-volume-chain")):
        return ("qcow2", "raw")
    if storage.type in ("zfspool", "btrfs"):
        return ("raw", "subvol")
    if storage.type == "dir":
        return (*IMAGE_FORMATS, "subvol")
    return IMAGE_FORMATS if storage.type in FILE_TYPES else ("raw",)


def volid_on(storage: Storage, vmid: int, stem: str, image_format: str) -> str:
    if storage.type in FILE_TYPES:
        return f"{storage.name}:{vmid}/{stem}.{image_format}"
    return f"{storage.name}:{stem}{'.qcow2' if image_format == 'qcow2' else ''}"


def free_volid(storage: Storage, guest: Guest, image_format: str, taken: Collection[str]) -> str:
    """The name of a newly allocated volume."""
    prefixes = ("subvol", "basevol") if image_format == "subvol" else ("vm", "base")
    stems = (f"{prefixes[guest.template]}-{guest.vmid}-disk-{number}" for number in itertools.count())
    return next(
        volid for stem in stems if (volid := volid_on(storage, guest.vmid, stem, image_format)) not in taken
    )


def rename(guest: Guest, new_names: Mapping[str, str]) -> None:
    """Wherever the guest names these volumes."""

    def renamed(line: object) -> str:
        return re.sub(r"[^,=]+", lambda part: new_names.get(part[0], part[0]), str(line))

    guest.config |= {key: new for key, old in config_of(guest).items() if (new := renamed(old)) != str(old)}
    guest.pending |= {key: new for key, old in guest.pending.items() if (new := renamed(old)) != str(old)}
    for lines in guest.snapshots.values():
        lines |= {key: new for key, old in lines.items() if (new := renamed(old)) != str(old)}
    guest.sizes = {new_names.get(volid, volid): size for volid, size in guest.sizes.items()}


def put_files_in_place(cluster: Cluster) -> None:
    """The ISOs and snippets that a guest names lie on its node."""
    for guest in cluster.guests.values():
        parts: list[Mapping[str, object]] = [guest.config, guest.pending, *guest.snapshots.values()]
        for name, file in FILE.findall(",".join(str(line) for part in parts for line in part.values())):
            if storage := cluster.storages.get(name):
                files = storage.files if storage.is_shared else storage.files_on.setdefault(guest.node, {})
                files.setdefault(file, MIB)
