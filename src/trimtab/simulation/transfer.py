"""What a migration does with a guest's local volumes, once the guest is locked and a container is down."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.simulation.cluster import Storage
from trimtab.simulation.obstacles import Attempt
from trimtab.simulation.volumes import (
    FILE_TYPES,
    GuestVolume,
    formats_of,
    free_volid,
    is_on,
    space_taken,
    volid_on,
    volumes_of,
)

MIGRATABLE_TYPES = ("dir", "btrfs", "zfspool", "lvmthin", "lvm")
SCAN_FAILED = "Problem found while scanning volumes - "


@dataclass(frozen=True)
class VolumeCopy:
    """One volume on its way to the target. A replicated one is there already."""

    volume: GuestVolume
    source: Storage
    target: Storage
    new_volid: str
    is_mirrored: bool  # by QEMU while the VM runs, and not as a stream from storage to storage


class VolumeTransfer:
    """The local volumes of one migration. Make it after the task's first checks have passed."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._cluster, self._guest = attempt, attempt.cluster, attempt.guest
        self._is_vm, self._is_live = attempt.guest.kind == "qemu", attempt.is_live
        self._volumes = volumes_of(attempt.guest)
        self._local = sorted(filter(self._is_local, self._volumes), key=lambda volume: volume.volid)
        job = attempt.replication
        self._replicates = job is not None and not job.removing
        self.copies: list[VolumeCopy] = []

    def scan(self, log: list[str]) -> str | None:
        """Why the volumes cannot go. The telling lines are added to the log, without `ERROR:`."""
        objections = {one.volid: text for one in self._local if (text := next(self._objections(one), None))}
        if aliases := self._aliases():
            return f"{SCAN_FAILED * self._is_vm}detected not supported aliased volumes: {aliases}"
        log += self._findings()
        word = "disk" if self._is_vm else "volume"
        for volid, text in objections.items():
            log.append(text if volid == "cdrom" else f"can't migrate local {word} '{volid}': {text}")
        if objections:
            return f"{SCAN_FAILED * self._is_vm}can't migrate {self._guest.label} - check log"
        for volume in self._local if self._is_vm else ():
            if (kind := self._storage(volume).type) not in MIGRATABLE_TYPES:
                return f"{SCAN_FAILED}can't migrate '{volume.volid}' - storage type '{kind}' not supported"
            if volume.base:
                return f"{SCAN_FAILED}can't migrate '{volume.volid}' as it's a clone of '{volume.base}'"
        return self._replicate(log) or self._plan_copies(log)

    def mirror_problems(self) -> Iterator[str]:
        """Found on the target, as it allocates the disks to mirror into."""
        if not any(self._is_mirrored(volume) for volume in self._local):
            return
        for volume in self._volumes:
            if volume.attached and volume.storage is None and not volume.cdrom and volume.key != "tpmstate0":
                yield f"unable to parse volume ID '{volume.volid}'"

    def overflowing(self) -> VolumeCopy | None:
        """The first copy for which its storage has no room."""
        needed: defaultdict[str, int] = defaultdict(int)
        for copy in self.copies:
            size, used = copy.target.space_on(self._attempt.target.name)
            needed[copy.target.name] += space_taken(self._guest, copy.volume, copy.target)
            if used + needed[copy.target.name] > size:
                return copy
        return None

    def undeletable(self) -> Iterator[str]:
        """Nothing keeps a container's template from leaving its linked clones."""
        for volume in (copy.volume for copy in self.copies):
            if self._has_clones(volume):
                cause = f"base volume '{volume.name}' is still in use by linked clones"
                yield f"removing local copy of '{volume.volid}' failed - {cause}"

    def _is_local(self, volume: GuestVolume) -> bool:
        if self._is_vm:
            return not volume.is_shared(self._cluster)
        if volume.storage is None or volume.is_unallocated:
            return False
        is_unreachable = self._cluster.storage_problem(volume.storage, self._attempt.source.name)
        return bool(is_unreachable) or not volume.is_shared(self._cluster)

    def _storage(self, volume: GuestVolume) -> Storage:
        return self._cluster.storages[volume.storage or ""]

    def _is_mirrored(self, volume: GuestVolume) -> bool:
        return self._is_live and volume.attached and not volume.cdrom and volume.key != "tpmstate0"

    def _is_replicated(self, volume: GuestVolume) -> bool:
        return (
            self._replicates and self._wants_replication(volume) and self._storage(volume).type == "zfspool"
        )

    def _wants_replication(self, volume: GuestVolume) -> bool:
        is_seen = self._is_vm or volume.attached or volume.unused or bool(volume.snapshots)
        is_own = volume.storage is None or volume.owner == self._guest.vmid
        return is_seen and is_own and volume.replicate and not volume.cdrom

    def _has_clones(self, volume: GuestVolume) -> bool:
        if not (name := volume.name.rpartition("/")[2]).startswith("base"):
            return False
        guests = self._cluster.guests_on(self._attempt.source.name)
        return any((one.storage, one.base) == (volume.storage, name) for g in guests for one in volumes_of(g))

    def _objections(self, volume: GuestVolume) -> Iterator[str]:
        if volume.volid == "cdrom":
            yield "can't migrate local cdrom drive"
        elif volume.storage is None:
            yield "local file/device"
        else:
            yield from self._vm_objections(volume) if self._is_vm else self._container_objections(volume)

    def _vm_objections(self, volume: GuestVolume) -> Iterator[str]:
        storage = self._storage(volume)
        if problem := self._cluster.storage_problem(storage.name, self._attempt.source.name, mounted=True):
            yield problem
        if volume.cdrom:
            yield from () if volume.is_cloudinit else ["local cdrom image"]
            return
        if self._is_mirrored(volume) and not self._attempt.parameters.get("with-local-disks"):
            yield "can't live migrate attached local disks without with-local-disks option"
        if volume.owner != self._guest.vmid:
            yield f"owned by other VM (owner = VM {volume.owner or ''})"
        if volume.snapshots and volume.key != "vmstate":
            if self._is_live and not self._is_replicated(volume):
                yield "online storage migration not possible if non-replicated snapshot exists"
            in_file = volume.format == "qcow2" and not is_on(storage.options.get("snapshot-as-volume-chain"))
            if not (
                in_file or storage.type == "zfspool" or (storage.type, volume.format) == ("btrfs", "raw")
            ):
                yield "non-migratable snapshot exists"
        if self._has_clones(volume):
            yield "referenced by linked clone(s)"

    def _container_objections(self, volume: GuestVolume) -> Iterator[str]:
        attempt = self._attempt
        ends = ((volume.storage or "", attempt.source), (attempt.storage_for(volume), attempt.target))
        yield from filter(None, (self._cluster.storage_problem(name, node.name) for name, node in ends))
        kind = self._storage(volume).type
        if volume.owner != self._guest.vmid:
            yield f"owned by other guest (owner = {volume.owner or ''})"
        if volume.snapshots and kind not in ("zfspool", "btrfs"):
            yield "non-migratable snapshot exists"
        if kind not in MIGRATABLE_TYPES:
            yield f"storage type '{kind}' not supported"
        if volume.base:
            yield f"clone of '{volume.base}'"

    def _aliases(self) -> str | None:
        """Two storages may be the same place."""
        by_path = defaultdict(list)
        for volume in self._local:
            if volume.storage in self._cluster.storages and volume.owner == self._guest.vmid:
                options = self._storage(volume).options
                place = options.get("path") or options.get("pool") or options.get("vgname") or volume.storage
                by_path[place, volume.name].append(f"'{volume.volid}'")
        return next((", ".join(volids) for volids in by_path.values() if len(volids) > 1), None)

    def _findings(self) -> Iterator[str]:
        if self._is_vm:
            yield from (self._vm_finding(volume) for volume in self._local if volume.storage)
            return
        for volume in self._volumes:
            is_current = volume.attached or volume.unused or volume.pending
            if volume in self._local:
                place = "in current VM config" if is_current else "referenced by snapshot(s)"
                yield f"found local volume '{volume.volid}' ({place})"
            elif is_current and volume.storage is None:
                yield f"ignoring shared '{volume.mount_type}' mount point '{volume.key}' ('{volume.volid}')"
            elif volume.is_unallocated:
                yield f"volume '{volume.volid}' does not exist (pending change?)"
            elif is_current:
                yield f"volume '{volume.volid}' is on shared storage '{volume.storage}'"

    def _vm_finding(self, volume: GuestVolume) -> str:
        if volume.key == "tpmstate0" or (volume.cdrom and volume.is_cloudinit):
            return f"found generated disk '{volume.volid}' (in current VM config)"
        places = {
            "attached": volume.attached,
            "unused": volume.unused,
            "referenced by snapshot(s)": bool(volume.snapshots),
            "pending change": volume.pending,
        }
        kind = "local, replicated" if self._is_replicated(volume) else "local"
        return f"found {kind} disk '{volume.volid}' ({next(filter(places.get, places))})"

    def _replicate(self, log: list[str]) -> str | None:
        if self._replicates and self._is_vm:
            keys = (one.key for one in self._local if self._is_mirrored(one) and self._is_replicated(one))
            log += (f"{key}: start tracking writes using block-dirty-bitmap 'repl_{key}'" for key in keys)
            log.append("replicating disk images")
        return next(self._replication_problems(), None) if self._replicates else None

    def _replication_problems(self) -> Iterator[str]:
        """The job is run once more, and knows nothing of a storage map."""
        for volume in filter(self._wants_replication, self._volumes):
            if volume.storage is None:
                what = (
                    f"local file/device '{volume.volid}'"
                    if self._is_vm
                    else f"mountpoint type '{volume.mount_type}'"
                )
                yield f"unable to replicate {what}"
            elif volume.is_shared(self._cluster):
                continue
            elif self._storage(volume).type != "zfspool":
                yield f"missing replicate feature on volume '{volume.volid}'"
            elif problem := self._cluster.storage_problem(
                volume.storage, self._attempt.target.name, mounted=True
            ):
                yield problem

    def _plan_copies(self, log: list[str]) -> str | None:
        node = self._attempt.target.name
        volumes = [volume for volume in self._local if not self._is_replicated(volume)]
        if self._is_vm and not all(map(self._is_mirrored, volumes)):
            log.append("copying local disk images")
        for volume in sorted(volumes, key=self._is_mirrored):
            source, target = self._storage(volume), self._cluster.storages[self._attempt.storage_for(volume)]
            mirrored = self._is_mirrored(volume)
            if not mirrored and (problem := next(self._stream_problems(volume, source, target), None)):
                return f"storage migration for '{volume.volid}' to storage '{target.name}' failed - {problem}"
            taken = {copy.new_volid for copy in self.copies} | {
                f"{target.name}:{name}" for name in target.listed(node)
            }
            taken |= {
                one.volid for one in self._volumes if one.is_shared(self._cluster) or self._is_replicated(one)
            }
            image_format = volume.format if volume.format in formats_of(target) else formats_of(target)[0]
            volid = self._streamed_name(volume, source, target)
            if mirrored or volid in taken:
                volid = free_volid(target, self._guest, image_format, taken)
            self.copies.append(VolumeCopy(volume, source, target, volid, mirrored))
            if not mirrored:
                log.append(f"volume '{volume.volid}' is '{volid}' on the target")
        return None

    def _streamed_name(self, volume: GuestVolume, source: Storage, target: Storage) -> str:
        if source.type == target.type:
            return f"{target.name}:{volume.name}"
        stem = volume.name.rpartition("/")[2].removesuffix(f".{volume.format}")
        return volid_on(target, self._guest.vmid, stem, volume.format)

    def _stream_problems(self, volume: GuestVolume, source: Storage, target: Storage) -> Iterator[str]:
        attempt = self._attempt
        if source.type != target.type and volume.format not in formats_of(target):
            yield f"unsupported format '{volume.format}' for storage type {target.type}"
        with_snapshots = bool(volume.snapshots) and volume.key != "vmstate" and not volume.cdrom
        with_snapshots |= self._is_vm and volume.format in ("qcow2", "vmdk")
        sent = _stream_format(source.type, volume.format, with_snapshots)
        if sent is None or sent not in _accepted_streams(target.type, volume.format, with_snapshots):
            yield f"cannot migrate from storage type '{source.type}' to '{target.type}'"
        name = self._streamed_name(volume, source, target).partition(":")[2]
        if target.type == "lvm" and name.startswith("base-"):
            yield f"unable to parse lvm volume name '{name}'"
        ends = ((source, attempt.source), (target, attempt.target))
        yield from filter(
            None, (self._cluster.storage_problem(one.name, at.name, mounted=True) for one, at in ends)
        )
        keeps_name = volume.key == "vmstate" or (volume.is_cloudinit and attempt.source.release >= (9, 0))
        if keeps_name and name in target.listed(attempt.target.name):
            yield f"volume '{name}' already exists"


def _stream_format(kind: str, image_format: str, with_snapshots: bool) -> str | None:
    """What a type of storage exports."""
    if kind == "zfspool":
        return "zfs"
    if with_snapshots and kind == "btrfs":
        return "btrfs" if image_format in ("raw", "subvol") else None
    if with_snapshots:
        return f"{image_format}+size" if kind in FILE_TYPES and image_format in ("qcow2", "vmdk") else None
    return "tar+size" if image_format == "subvol" else "raw+size"


def _accepted_streams(kind: str, image_format: str, with_snapshots: bool) -> set[str | None]:
    imports = kind in (*MIGRATABLE_TYPES, *FILE_TYPES, "rbd")
    return {_stream_format(kind, image_format, with_snapshots)} if imports else set()
