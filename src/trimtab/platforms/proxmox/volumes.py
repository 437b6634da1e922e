"""A guest's volumes as a migration finds them: in its config, its pending changes and its snapshots."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from trimtab.platforms.proxmox.api_values import Row, flag, number, options

MIB = 2**20
DEFAULT_MEMORY_MIB = 512
KEY = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused|mp)\d+|rootfs|vmstate")
STATE_DISK_BYTES = 4 * MIB  # of cloud-init, EFI and TPM, whose size may be left out

Origin = Literal["config", "pending", "snapshot"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Volume:
    """A disk, disc or mount point of a guest."""

    key: str
    storage: str | None  # None for a path or a drive of the host
    name: str
    size: float  # 0 where the configuration gives none, as for unused disks
    is_cdrom: bool = False
    shared: bool = False  # marked as used by other guests too or, of a path, as being on every node
    replicate: bool = True
    aio: str = ""
    cache: str = ""
    origin: Origin = "config"  # the first of the three that names it
    snapshots: tuple[str, ...] = ()

    @property
    def is_attached(self) -> bool:
        return self.origin == "config" and not self.key.startswith("unused")

    @property
    def is_cloud_init(self) -> bool:
        return bool(re.search(r"vm-\d+-cloudinit", self.name))

    @property
    def is_disc(self) -> bool:
        """Unlike a cloud-init drive, a disc is not copied."""
        return self.is_cdrom and not self.is_cloud_init

    @property
    def is_planned(self) -> bool:
        """A container's pending mount point is only a size, until its next start."""
        return self.origin == "pending" and number(self.name) is not None

    @property
    def is_base(self) -> bool:
        return self.name.rpartition("/")[2].startswith(("base-", "basevol-"))

    @property
    def base(self) -> str | None:
        """The volume of a template that it is a linked clone of."""
        match = re.match(r"((?:\d+/)?base(?:vol)?-\d+-[^/]+)/", self.name)
        return match[1] if match else None

    @property
    def owner(self) -> str | None:
        """On a storage of files it goes by the folder, and elsewhere by the name."""
        match = re.search(r"(?:^|/)(?:(\d+)/|(?:vm|base|subvol|basevol)-(\d+)-)[^/]+$", self.name)
        return (match[1] or match[2]) if match else None

    @property
    def format(self) -> str:
        if self.name.rpartition("/")[2].startswith(("subvol-", "basevol-")):
            return "subvol"
        return next((name for name in ("qcow2", "vmdk") if self.name.endswith(f".{name}")), "raw")


def memory_in(config: Row) -> float | None:
    mebibytes = number(options(config.get("memory", DEFAULT_MEMORY_MIB), "current").get("current"))
    return mebibytes and mebibytes * MIB


def volumes_in(config: Row, origin: Origin = "config") -> Iterator[Volume]:
    for key in sorted(filter(KEY.fullmatch, config)):
        given = options(config[key], "volume")
        storage, name = _split(given.get("volume") or given.get("file", "none"))
        if storage is None and name == "none":
            continue
        volume = Volume(
            key=key,
            storage=storage,
            name=name,
            size=_size(given.get("size", "")),
            is_cdrom=given.get("media") == "cdrom",
            shared=flag(given.get("shared")),
            replicate=flag(given.get("replicate", 1)),
            aio=given.get("aio", ""),
            cache=given.get("cache", ""),
            origin=origin,
        )
        yield volume if volume.size else replace(volume, size=_implied_size(volume, config))


def snapshot_volumes_in(precondition: Row) -> dict[str, list[Volume]]:
    """By snapshot, of the reply to GET .../migrate. It leaves out those on shared storage."""
    found: dict[str, list[Volume]] = {}
    for disk in precondition.get("local_disks") or ():
        storage, name = _split(str(disk.get("volid")))
        volume = Volume(
            key=str(disk.get("drivename") or ("vmstate" if flag(disk.get("is_vmstate")) else "unused")),
            storage=storage,
            name=name,
            size=number(disk.get("size")) or 0,
            is_cdrom=flag(disk.get("cdrom")),
            replicate=flag(disk.get("replicate", 1)),
            origin="snapshot",
        )
        for snapshot in disk.get("referenced_in_snapshot") or ():
            found.setdefault(snapshot, []).append(volume)
    return found


def merged(volumes: Iterable[Volume], snapshots: Mapping[str, Iterable[Volume]]) -> tuple[Volume, ...]:
    """Each with the snapshots that hold it, and then those that only snapshots still name."""
    found = list(volumes)
    for snapshot, held in snapshots.items():
        for volume in held:
            places = [
                n for n, one in enumerate(found) if (one.storage, one.name) == (volume.storage, volume.name)
            ]
            if not places:
                found.append(replace(volume, origin="snapshot", snapshots=(snapshot,)))
            for place in places:
                one = found[place]
                found[place] = replace(
                    one,
                    size=one.size or volume.size,
                    replicate=one.replicate or volume.replicate,
                    shared=one.shared or (volume.shared and one.origin == "snapshot"),
                    snapshots=(*one.snapshots, snapshot),
                )
    return tuple(found)


def _split(volume: str) -> tuple[str | None, str]:
    storage, colon, name = volume.partition(":")
    return (storage, name) if colon and not volume.startswith("/") else (None, volume)


def _size(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", text)
    return float(match[1]) * 2.0 ** (10 * " KMGT".index(match[2] or " ")) if match else 0


def _implied_size(volume: Volume, config: Row) -> float:
    if volume.is_cloud_init or volume.key.startswith(("efidisk", "tpmstate")):
        return STATE_DISK_BYTES
    if volume.key == "vmstate":  # what Proxmox sets aside for the RAM of a snapshot
        return 2 * (memory_in(config) or 0) + 500 * MIB
    return float(volume.name) * 2**30 if volume.is_planned else 0
