"""The volumes on a storage, and moving one to another."""

from collections.abc import Iterator
from functools import partial

from trimtab.simulation.api.routes import Call, Route, boolean, count, one_of, quantity, text
from trimtab.simulation.api.rows import digest
from trimtab.simulation.cluster import Guest, Storage
from trimtab.simulation.disk_moves import FILE_TYPES, DiskMove
from trimtab.simulation.faults import RefusedMigration
from trimtab.simulation.guest_config import Volume, config_of, space_taken, volumes_of
from trimtab.simulation.messages import ApiError, Row
from trimtab.simulation.obstacles import NO_QUORUM, lock_message

CONFIG_DISK = ("VM.Config.Disk", "/vms/{vmid}")
CONTENT = {"qemu": "images", "lxc": "rootdir"}
FORMATS = ("raw", "qcow2", "vmdk")


def _storage(call: Call) -> Storage:
    name = call.values["storage"]
    if (storage := call.cluster.storages.get(name)) is None:
        raise ApiError(f"storage '{name}' does not exist")
    if not storage.is_on(call.node.name) or call.node.name in storage.dead_on:
        raise ApiError(f"storage '{name}' is not available on node '{call.node.name}'")
    return storage


def _format_of(volume: Volume) -> str:
    return next((name for name in FORMATS if volume.volid.endswith(f".{name}")), "raw")


def content(call: Call) -> list[Row]:
    """Only storages of files say how much of a volume is written."""
    storage = _storage(call)
    return [
        {"volid": volume.volid, "vmid": guest.vmid, "content": CONTENT[guest.kind]}
        | {"format": _format_of(volume), "size": volume.size}
        | ({"used": space_taken(guest, volume, storage)} if storage.type in FILE_TYPES else {})
        for guest in call.cluster.guests.values()
        if call.values.get("content") in (None, CONTENT[guest.kind])
        and (storage.is_shared or guest.node == call.node.name)
        and call.caller.may("VM.Config.Disk", f"/vms/{guest.vmid}", guest.pool)
        for volume in volumes_of(guest, call.cluster)
        if volume.storage == storage.name and not volume.cdrom
    ]


def move(kind: str, call: Call) -> str:
    guest, key = call.guest(kind), call.values.get("disk") or call.values.get("volume")
    call.caller.require("Datastore.AllocateSpace", f"/storage/{call.values['storage']}")
    target = _storage(call)
    volume = next((one for one in volumes_of(guest, call.cluster) if one.key == key and one.storage), None)
    if volume is None:
        raise ApiError(f"disk '{key}' does not exist")
    wanted = call.values.get("format", _format_of(volume)) if target.type in FILE_TYPES else "raw"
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
    if call.values.get("digest") not in (None, "", digest(config_of(guest))):
        yield "detected modified configuration - file changed by other user? Try again."
    if volume.cdrom:
        yield "you can't move a cdrom"
    if guest.kind == "lxc" and guest.running:
        yield "cannot move volumes of a running container"
    if volume.storage == target.name and requested.format == _format_of(volume):
        yield "you can't move to the same storage with same format"
    if CONTENT[guest.kind] not in target.content.split(","):
        yield f"storage '{target.name}' does not support the content type {CONTENT[guest.kind]}"
    if requested.delete and "parent" in guest.config:
        yield "you can't move a disk with snapshots and delete the source"
    if fault := call.state.faults.for_guest(RefusedMigration, guest.vmid):
        yield fault.message


ROUTES = [
    Route(
        "GET",
        "/nodes/{node}/storage/{storage}/content",
        content,
        ("Datastore.Audit", "/storage/{storage}"),
        optional={"content": text},
    ),
    Route(
        "POST",
        "/nodes/{node}/qemu/{vmid}/move_disk",
        partial(move, "qemu"),
        CONFIG_DISK,
        required={"disk": text, "storage": text},
        optional={"delete": boolean, "digest": text, "format": one_of(*FORMATS), "bwlimit": count},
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
