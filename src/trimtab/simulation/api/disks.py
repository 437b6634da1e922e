"""The volumes on a storage, and moving one to another."""

from collections.abc import Iterator
from functools import partial

from trimtab.simulation.api.guests import config_digest
from trimtab.simulation.api.routes import Call, Route, boolean, count, one_of, quantity, text, vmid
from trimtab.simulation.cluster import Guest, Storage
from trimtab.simulation.disk_moves import DiskMove
from trimtab.simulation.faults import RefusedMigration
from trimtab.simulation.messages import ApiError, Row, bad_parameters, present
from trimtab.simulation.obstacles import NO_QUORUM, lock_message
from trimtab.simulation.volumes import (
    FILE_TYPES,
    IMAGE_FORMATS,
    GuestVolume,
    formats_of,
    space_taken,
    volumes_of,
)

CONFIG_DISK = ("VM.Config.Disk", "/vms/{vmid}")
CONTENT = {"qemu": "images", "lxc": "rootdir"}
OPEN_CONTENT = ("iso", "vztmpl", "import")
FILE_FORMATS = {"iso": "iso", "snippets": "snippet", "vztmpl": "tzst"}


def _storage(call: Call, mounted: bool) -> Storage:
    if problem := call.cluster.storage_problem(call.values["storage"], call.node.name, mounted):
        raise ApiError(problem)
    return call.cluster.storages[call.values["storage"]]


def content(call: Call) -> list[Row]:
    """What the caller may not use is left out in silence: for an auditor, all disks and snippets."""
    storage = _storage(call, mounted=True)
    rows = {row["volid"]: row for row in (*_files(call, storage), *_disks(call, storage))}
    return [
        row
        for row in rows.values()
        if call.values.get("content") in (None, row["content"])
        and call.values.get("vmid") in (None, row.get("vmid"))
        and storage.takes(row["content"])
        and _may_use(call, storage, row)
    ]


def _may_use(call: Call, storage: Storage, row: Row) -> bool:
    if call.caller.may("Datastore.Allocate", f"/storage/{storage.name}") or row["content"] in OPEN_CONTENT:
        return True
    owner = call.cluster.guests.get(row.get("vmid", 0))
    return "vmid" in row and call.caller.may(
        "VM.Config.Disk", f"/vms/{row['vmid']}", (owner and owner.pool) or None
    )


def _files(call: Call, storage: Storage) -> Iterator[Row]:
    for name, size in storage.listed(call.node.name).items():
        volume = GuestVolume(f"{storage.name}:{name}", "", {}, size)
        row = _row(call, storage, volume)
        yield row | {"format": FILE_FORMATS.get(volume.content, volume.format)}


def _disks(call: Call, storage: Storage) -> Iterator[Row]:
    """With the replicas. Only storages of files say how much of a volume is written."""
    node = call.node.name
    replicated = {
        job.vmid for job in call.cluster.replications if job.target == node and storage.type == "zfspool"
    }
    for guest in call.cluster.guests.values():
        is_here = storage.is_shared or guest.node == node
        for volume in volumes_of(guest) if is_here or guest.vmid in replicated else ():
            is_disk = volume.storage == storage.name and volume.owner
            if is_disk and (is_here or (volume.replicate and not volume.cdrom)):
                used = space_taken(guest, volume, storage) if storage.type in FILE_TYPES else None
                yield present(_row(call, storage, volume) | {"used": used})


def _row(call: Call, storage: Storage, volume: GuestVolume) -> Row:
    owner = call.cluster.guests.get(volume.owner or 0)
    row = {"volid": volume.volid, "format": volume.format, "size": volume.size, "vmid": volume.owner}
    created = int(call.state.timeline.started_at)
    row["ctime"] = created if storage.type in FILE_TYPES else str(created) if "lvm" in storage.type else None
    return present(row | {"content": CONTENT[owner.kind] if owner else volume.content})


def move(kind: str, call: Call) -> str:
    guest, key = call.guest(kind), call.values.get("disk") or call.values.get("volume")
    call.caller.require("Datastore.AllocateSpace", f"/storage/{call.values['storage']}")
    target = _storage(call, mounted=False)
    lines = (one for one in volumes_of(guest) if one.attached or one.unused)
    volume = next((one for one in lines if one.key == key and one.storage), None)
    if volume is None:
        raise ApiError(f"disk '{key}' does not exist")
    if kind == "qemu" and not target.takes("images"):
        raise bad_parameters({"storage": f"storage '{target.name}' does not support vm images"})
    wanted = call.values.get("format", volume.format)
    if kind == "lxc":
        wanted = "subvol" if target.type == "zfspool" else "raw"
    elif wanted not in formats_of(target):
        wanted = formats_of(target)[0]
    requested = DiskMove(guest, volume, target, wanted, call.values.get("delete", False))
    if refusal := next(_refusals(call, guest, requested), None):
        raise ApiError(refusal)
    return call.state.disk_moves.start(requested, call.caller.login).upid


def _refusals(call: Call, guest: Guest, requested: DiskMove) -> Iterator[str]:
    volume, target = requested.volume, requested.target
    if not call.cluster.quorate:
        yield NO_QUORUM
    if guest.lock:
        yield lock_message(guest)
    if call.values.get("digest") not in (None, "", config_digest(guest)):
        yield "detected modified configuration - file changed by other user? Try again."
    if volume.cdrom and not volume.is_cloudinit:
        yield "you can't move a cdrom"
    if guest.kind == "lxc" and guest.running:
        yield "cannot move volumes of a running container"
    if guest.kind == "lxc" and volume.unused:
        yield f"cannot move volume '{volume.key}', only configured volumes can be moved to another storage"
    if (
        guest.kind == "qemu"
        and volume.storage == target.name
        and call.values.get("format") in (None, volume.format)
    ):
        yield "you can't move to the same storage with same format"
    if requested.delete and volume.snapshots:
        what = "disk" if guest.kind == "qemu" else "volume"
        yield f"you can't move a {what} with snapshots and delete the source"
    if fault := call.state.faults.for_guest(RefusedMigration, guest.vmid):
        yield fault.message


ROUTES = [
    Route(
        "GET",
        "/nodes/{node}/storage/{storage}/content",
        content,
        ("Datastore.Audit", "/storage/{storage}"),
        optional={"content": text, "vmid": vmid},
    ),
    Route(
        "POST",
        "/nodes/{node}/qemu/{vmid}/move_disk",
        partial(move, "qemu"),
        CONFIG_DISK,
        required={"disk": text, "storage": text},
        optional={"delete": boolean, "digest": text, "format": one_of(*IMAGE_FORMATS), "bwlimit": count},
    ),
    Route(
        "POST",
        "/nodes/{node}/lxc/{vmid}/move_volume",
        partial(move, "lxc"),
        CONFIG_DISK,
        required={"volume": text, "storage": text},
        optional={"delete": boolean, "digest": text, "bwlimit": quantity},
    ),
]
