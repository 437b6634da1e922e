"""A node's guests: lists, config, status and migration."""

from functools import partial

from trimtab.simulation.api.routes import (
    VM_AUDIT,
    Call,
    Route,
    boolean,
    count,
    integer,
    one_of,
    quantity,
    text,
)
from trimtab.simulation.api.rows import GUEST_PRESSURES, digest, guest_counters, guest_figures, shown_name
from trimtab.simulation.cluster import ROOT, Guest
from trimtab.simulation.faults import RefusedMigration, VanishingGuest
from trimtab.simulation.guest_config import config_of, devices_of, volumes_of
from trimtab.simulation.ha_rules import companions, is_managed
from trimtab.simulation.messages import WORKERS, ApiError, Row, bad_parameters, present
from trimtab.simulation.obstacles import NO_QUORUM, lock_message, mapping_of
from trimtab.simulation.statistics import amount, state_of

VM_MIGRATE = ("VM.Migrate", "/vms/{vmid}")
ROOT_ONLY = ("force", "migration_type", "migration_network")


def listing(kind: str, call: Call) -> list[Row]:
    """A worker measures CPU use against its own last reading, so its first one is 0."""
    guests = (g for g in call.cluster.guests_on(call.node.name) if g.kind == kind and call.caller.sees(g))
    rows = [_status(call, guest, call.values.get("full", False)) for guest in guests]
    call.state.listings[call.node.name, kind] += 1
    return rows if call.state.listings[call.node.name, kind] > WORKERS else [row | {"cpu": 0} for row in rows]


def current_status(kind: str, call: Call) -> Row:
    guest = call.guest(kind)
    row = _status(call, guest, full=True) | {"ha": {"managed": int(is_managed(call.cluster, guest.vmid))}}
    return row | ({"qmpstatus": state_of(guest).status} if kind == "qemu" else {})


def _status(call: Call, guest: Guest, full: bool) -> Row:
    now, state = call.state.timeline.now, state_of(guest)
    figures = guest_figures(call, guest, state if full else state._replace(memory_seen=None), now)
    row = figures | guest_counters(call, guest, state, now)
    row |= {
        "vmid": guest.vmid,
        "name": shown_name(guest),
        "status": "running" if guest.running else "stopped",
        "cpus": row.pop("maxcpu"),
        "tags": ";".join(guest.tags) or None,
        "lock": guest.lock,
        "template": 1 if guest.template else None,
    }
    if guest.kind == "lxc":
        row["swap"] = state.swapped if guest.running else 0
    if guest.running and call.node.release >= (9, 0):
        for name in GUEST_PRESSURES:
            percent = amount(guest.pressure.get(name, 0), now)
            row[f"pressure{name}"] = percent if guest.kind == "qemu" else f"{percent:.2f}"
    if guest.kind == "lxc":
        row |= {"type": "lxc", "cpus": str(row["cpus"]), "memhost": None}
    return present(row)


def config(kind: str, call: Call) -> Row:
    guest = call.guest(kind)
    if fault := call.state.faults.for_guest(VanishingGuest, guest.vmid):
        if fault.to:
            guest.node = fault.to
            call.state.statistics.record(guest)
        else:
            del call.cluster.guests[guest.vmid]
    values = config_of(call.guest(kind)) | ({} if call.values.get("current") else guest.pending)
    return values | {"digest": digest(values)}


def _movable_guest(kind: str, call: Call) -> Guest:
    if not call.cluster.quorate:
        raise ApiError(NO_QUORUM)
    return call.guest(kind)


def preconditions(kind: str, call: Call) -> Row:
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
    cluster, found = call.cluster, {}
    if guest.kind == "qemu":
        names = {volume.storage for volume in volumes_of(guest, cluster) if volume.storage}
        there = {name for name, storage in cluster.storages.items() if storage.is_on(target)}
        found["unavailable_storages"] = sorted(names - there)
        mapped = ((device, mapping_of(device, cluster)) for device in devices_of(guest) if device.mapping)
        found["unavailable-resources"] = [d.key for d, m in mapped if m is None or target not in m.nodes]
    row: Row = dict(found)
    if call.node.release >= (9, 0) and is_managed(cluster, guest.vmid):
        row["blocking-ha-resources"] = call.state.ha.blockers(guest, target)
    return {key: value for key, value in row.items() if value}


def _local_parts(call: Call, guest: Guest) -> Row:
    devices = devices_of(guest)
    mapped = {device: mapping_of(device, call.cluster) for device in devices if device.mapping}
    return {
        "local_disks": [
            {"volid": volume.volid, "size": volume.size, "drivename": volume.key, "shared": 0}
            | {"cdrom": int(volume.cdrom), "is_unused": int(volume.key.startswith("unused"))}
            for volume in volumes_of(guest, call.cluster)
            if not volume.shared
        ],
        "local_resources": [device.key for device in devices if not device.mapping],
        "mapped-resources": [device.key for device in mapped],
        "mapped-resource-info": {
            device.key: {"name": device.mapping}
            | ({"live-migration": 1} if found and found.live_migration else {})
            for device, found in mapped.items()
        },
    }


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
    for storage in attempt.storage_map.values():
        call.caller.require("VM.Config.Disk", f"/vms/{guest.vmid}", guest.pool)
        call.caller.require("Datastore.AllocateSpace", f"/storage/{storage}")
    if refusal := next(attempt.refusals(), None):
        raise ApiError(refusal)
    if fault := call.state.faults.for_guest(RefusedMigration, guest.vmid):
        raise ApiError(fault.message)
    if is_managed(call.cluster, guest.vmid):
        return call.state.ha.request(guest, target, call.caller.login).upid
    return call.state.migrations.start(attempt, call.caller.login).task.upid


def _routes_for(kind: str) -> list[Route]:
    guest = f"/nodes/{{node}}/{kind}/{{vmid}}"
    return [
        Route("GET", f"{guest}/config", partial(config, kind), VM_AUDIT, optional={"current": boolean}),
        Route("GET", f"{guest}/status/current", partial(current_status, kind), VM_AUDIT),
        Route(
            "GET",
            f"{guest}/migrate",
            partial(preconditions, kind),
            VM_MIGRATE,
            optional={"target": text},
            since=8 if kind == "qemu" else 9,
        ),
    ]


ROUTES = [
    *_routes_for("qemu"),
    *_routes_for("lxc"),
    Route("GET", "/nodes/{node}/qemu", partial(listing, "qemu"), optional={"full": boolean}),
    Route("GET", "/nodes/{node}/lxc", partial(listing, "lxc")),
    Route(
        "POST",
        "/nodes/{node}/qemu/{vmid}/migrate",
        partial(migrate, "qemu"),
        VM_MIGRATE,
        required={"target": text},
        optional={
            "online": boolean,
            "with-local-disks": boolean,
            "targetstorage": text,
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
            "target-storage": text,
            "bwlimit": quantity,
        },
    ),
]
