"""Asking whether a guest can migrate, and having it migrate."""

from functools import partial

from trimtab.simulation.api.routes import Call, Route, boolean, count, integer, one_of, quantity, text
from trimtab.simulation.cluster import ROOT, Guest
from trimtab.simulation.devices import clipboard_blocks, devices_of, local_resources
from trimtab.simulation.faults import RefusedMigration
from trimtab.simulation.ha_rules import companions, is_managed
from trimtab.simulation.messages import ApiError, Row, bad_parameters, present
from trimtab.simulation.obstacles import NO_QUORUM, Attempt, lock_message, storage_map
from trimtab.simulation.volumes import GuestVolume, volumes_of

VM_MIGRATE = ("VM.Migrate", "/vms/{vmid}")
ROOT_ONLY = ("force", "migration_type", "migration_network")


def _movable_guest(kind: str, call: Call) -> Guest:
    if not call.cluster.quorate:
        raise ApiError(NO_QUORUM)
    return call.guest(kind)


def preconditions(kind: str, call: Call) -> Row:
    """`target` changes nothing. For a container only HA's rules are looked at."""
    guest = _movable_guest(kind, call)
    if guest.lock:
        raise ApiError(lock_message(guest))
    objections = {name: _objections(call, guest, name) for name in call.cluster.nodes if name != guest.node}
    allowed = [name for name, found in objections.items() if not found]
    row: Row = {"running": int(guest.running)}
    if call.node.release >= (9, 0) and is_managed(call.cluster, guest.vmid):
        row["dependent-ha-resources"] = [other.sid for other in companions(call.cluster, guest.vmid)]
    if kind == "lxc":
        barred = {name: found for name, found in objections.items() if found}
        return row | {"allowed-nodes": allowed, "not-allowed-nodes": barred}
    row |= {"has-dbus-vmstate": 1} if call.node.release >= (9, 0) else {}
    return row | {"allowed_nodes": allowed, "not_allowed_nodes": objections} | _local_parts(call, guest)


def _objections(call: Call, guest: Guest, target: str) -> Row:
    """Only the storages of attached disks count, and their content types do not."""
    cluster, row = call.cluster, Row()
    if guest.kind == "qemu":
        names = {volume.storage for volume in volumes_of(guest) if volume.storage and volume.attached}
        row["unavailable_storages"] = sorted(name for name in names if cluster.storage_problem(name, target))
        mapped = (device for device in devices_of(guest) if device.mapping)
        row["unavailable-resources"] = [one.key for one in mapped if not one.is_mapped_on(cluster, target)]
    if call.node.release >= (9, 0) and is_managed(cluster, guest.vmid):
        row["blocking-ha-resources"] = call.state.ha.blockers(guest, target)
    return {key: value for key, value in row.items() if value}


def _local_parts(call: Call, guest: Guest) -> Row:
    cluster, volumes = call.cluster, volumes_of(guest)
    for volume in volumes:
        if volume.storage and volume.storage not in cluster.storages:
            raise ApiError(f"storage '{volume.storage}' does not exist")
    mapped = [device for device in devices_of(guest) if device.mapping]
    clipboard = ["clipboard=vnc"] if clipboard_blocks(guest, call.node) else []
    return {
        "local_disks": [
            _disk(call, one) for one in volumes if not (one.is_shared(cluster) or one.marked_shared)
        ],
        "local_resources": local_resources(cluster, guest) + clipboard,
        "mapped-resources": sorted(device.key for device in mapped),
        "mapped-resource-info": {
            device.key: {"name": device.mapping}
            | ({"live-migration": 1} if device.migrates_live(cluster) else {})
            for device in mapped
        },
    }


def _disk(call: Call, volume: GuestVolume) -> Row:
    """The size is the config's, so an unused disk has none."""
    return present(
        {
            "volid": volume.volid,
            "size": volume.stated_size or None,
            "drivename": None if volume.key.startswith(("unused", "vmstate")) else volume.key,
            "cdrom": int(volume.cdrom),
            "shared": 0,
            "replicate": int(volume.replicate),
            "is_attached": int(volume.attached),
            "is_unused": int(volume.unused),
            "is_vmstate": int(volume.key == "vmstate"),
            "is_tpmstate": int(volume.key == "tpmstate0"),
            "is_cloudinit": int(volume.is_cloudinit) if call.node.release >= (9, 0) else None,
            "referenced_in_pending": 1 if volume.pending else None,
            "referenced_in_snapshot": dict.fromkeys(volume.snapshots, 1) or None,
        }
    )


def migrate(kind: str, call: Call) -> str:
    options = {name: value for name, value in call.values.items() if name not in ("node", "vmid")}
    target = options["target"]
    if target == call.node.name:
        raise bad_parameters({"target": "target is local node."})
    if target not in call.cluster.nodes:
        raise ApiError(f"no such cluster node '{target}'")
    for name in ROOT_ONLY:
        if options.get(name) and call.caller.login != ROOT:
            raise bad_parameters({name: "Only root may use this option."})
    guest = _movable_guest(kind, call)
    attempt = call.state.migrations.attempt(guest, target, options)
    if refusal := next(attempt.refusals(), None):
        raise ApiError(refusal)
    _check_storage_map(call, attempt)
    if fault := call.state.faults.for_guest(RefusedMigration, guest.vmid):
        raise ApiError(fault.message)
    if is_managed(call.cluster, guest.vmid):
        return call.state.ha.request(guest, target, call.caller.login).upid
    return call.state.migrations.start(attempt, call.caller.login).task.upid


def _check_storage_map(call: Call, attempt: Attempt) -> None:
    """Every entry is checked, even one that the guest does not use, and even if HA will drop them all."""
    guest = attempt.guest
    content, words = ("images", "vm images") if guest.kind == "qemu" else ("rootdir", "CT rootdirs")
    for name in attempt.storage_map.values():
        call.caller.require("VM.Config.Disk", f"/vms/{guest.vmid}", guest.pool)
        if problem := call.cluster.storage_problem(name, attempt.target.name):
            raise ApiError(problem)
        call.caller.require("Datastore.AllocateSpace", f"/storage/{name}")
        if not call.cluster.storages[name].takes(content):
            raise ApiError(f"storage '{name}' does not support {words}")


def _storage_pairs(value: object) -> str:
    storage_map(text(value))
    return text(value)


ROUTES = [
    *(
        Route(
            "GET",
            f"/nodes/{{node}}/{kind}/{{vmid}}/migrate",
            partial(preconditions, kind),
            VM_MIGRATE,
            optional={"target": text},
            since=since,
        )
        for kind, since in (("qemu", 8), ("lxc", 9))
    ),
    Route(
        "POST",
        "/nodes/{node}/qemu/{vmid}/migrate",
        partial(migrate, "qemu"),
        VM_MIGRATE,
        required={"target": text},
        optional={
            "online": boolean,
            "with-local-disks": boolean,
            "targetstorage": _storage_pairs,
            "bwlimit": count,
            "force": boolean,
            "migration_type": one_of("secure", "insecure"),
            "migration_network": text,
        },
        optional_on_9={"with-conntrack-state": boolean},
    ),
    Route(
        "POST",
        "/nodes/{node}/lxc/{vmid}/migrate",
        partial(migrate, "lxc"),
        VM_MIGRATE,
        required={"target": text},
        optional={
            "online": boolean,
            "restart": boolean,
            "timeout": integer,
            "target-storage": _storage_pairs,
            "bwlimit": quantity,
        },
    ),
]
