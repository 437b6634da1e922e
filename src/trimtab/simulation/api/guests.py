"""A node's guests: lists, status, config, pending changes and snapshots."""

from functools import partial

from trimtab.simulation.api.routes import (
    VM_AUDIT,
    Call,
    Route,
    boolean,
    text,
)
from trimtab.simulation.api.rows import GUEST_PRESSURES, digest, guest_counters, guest_figures, shown_name
from trimtab.simulation.cluster import MIB, Guest
from trimtab.simulation.faults import VanishingGuest
from trimtab.simulation.guest_config import config_of, options_of, pending_deletions, snapshots_of
from trimtab.simulation.ha_rules import is_managed
from trimtab.simulation.machines import known_machines, machine_of, newest_machine
from trimtab.simulation.messages import WORKERS, ApiError, Row, bad_parameters, present
from trimtab.simulation.statistics import amount, state_of
from trimtab.simulation.volumes import is_on

FIRST_PID = 1000


def listing(kind: str, call: Call) -> list[Row]:
    """A worker measures CPU use against its own last reading, so its first one is 0."""
    guests = (g for g in call.cluster.guests_on(call.node.name) if g.kind == kind and call.caller.sees(g))
    rows = [_status(call, guest, call.values.get("full", False)) for guest in guests]
    call.state.listings[call.node.name, kind] += 1
    return rows if call.state.listings[call.node.name, kind] > WORKERS else [row | {"cpu": 0} for row in rows]


def current_status(kind: str, call: Call) -> Row:
    guest = call.guest(kind)
    ha: Row = {"managed": int(is_managed(call.cluster, guest.vmid))}
    if ha["managed"]:
        ha["state"] = call.state.ha.guest_state(guest)
        ha |= {"group": call.cluster.ha[guest.vmid].group} if call.node.release < (9, 0) else {}
    agent = options_of(guest.config.get("agent"))
    has_agent = is_on(agent.get("enabled") or agent.get(""))
    row = _status(call, guest, full=True) | {"ha": ha} | ({"agent": 1} if has_agent else {})
    if guest.kind == "qemu" and guest.lock == "backup" and not guest.running:  # vzdump needs a QEMU process
        row |= {"status": "running", "qmpstatus": "prelaunch"}
    return row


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
        "pid": FIRST_PID + guest.vmid if guest.running else None,
        "template": 1 if guest.template else None,
    }
    if guest.running and call.node.release >= (9, 0):
        for name in GUEST_PRESSURES:
            percent = amount(guest.pressure.get(name, 0), now)
            row[f"pressure{name}"] = percent if guest.kind == "qemu" else f"{percent:.2f}"
    return present(
        row | (_vm_status(call, guest, full) if guest.kind == "qemu" else _container_status(guest, row))
    )


def _vm_status(call: Call, guest: Guest, full: bool) -> Row:
    """QEMU itself is asked only for the full status. Whatever it says, `status` stays `running`."""
    row: Row = {"serial": 1 if any(key.startswith("serial") for key in guest.config) else None}
    if full:
        row["qmpstatus"] = state_of(guest).status
    if not (full and guest.running):
        return row | {"diskread": None, "diskwrite": None}
    row |= {"running-machine": machine_of(guest, call.node), "proxmox-support": {}}
    return row | {"running-qemu": "{}.{}.0".format(*newest_machine(call.node))}


def _container_status(guest: Guest, row: Row) -> Row:
    """A `cpulimit` comes as a string."""
    cpus = row["cpus"] if row["cpus"] == int(row["cpus"]) else str(row["cpus"])
    swap = {
        "swap": state_of(guest).swapped if guest.running else 0,
        "maxswap": int(guest.config.get("swap") or 0) * MIB,
    }
    return {"type": "lxc", "cpus": cpus, "memhost": None} | swap


def _unless_vanishing(kind: str, call: Call) -> Guest:
    guest = call.guest(kind)
    if fault := call.state.faults.for_guest(VanishingGuest, guest.vmid):
        if fault.to:
            guest.node = fault.to
            call.state.statistics.record(guest)
        else:
            del call.cluster.guests[guest.vmid]
    return call.guest(kind)


def config(kind: str, call: Call) -> Row:
    guest = _unless_vanishing(kind, call)
    values = config_of(guest)
    if "snapshot" in call.values:
        if call.values.get("current"):
            raise bad_parameters(
                dict.fromkeys(("snapshot", "current"), "cannot use 'snapshot' parameter with 'current'")
            )
        values = _snapshot(guest, call.values["snapshot"])
    elif not call.values.get("current"):
        values = present(values | guest.pending | dict.fromkeys(["delete", *pending_deletions(guest)]))
    return values | {"digest": config_digest(guest)}


def config_digest(guest: Guest) -> str:
    """Of the whole file."""
    return digest((config_of(guest), guest.pending, guest.snapshots))


def pending(kind: str, call: Call) -> list[Row]:
    guest = _unless_vanishing(kind, call)
    current, deleted = config_of(guest) | {"digest": config_digest(guest)}, pending_deletions(guest)
    return [
        present({"key": key, "value": current.get(key), "pending": guest.pending.get(key)})
        | ({"delete": 1} if key in deleted else {})
        for key in current | guest.pending
        if key != "delete"
    ]


def _snapshot(guest: Guest, name: str) -> Row:
    if (lines := snapshots_of(guest).get(name)) is None:
        raise ApiError(f"snapshot '{name}' does not exist")
    return lines


def snapshot_config(kind: str, call: Call) -> Row:
    return _snapshot(call.guest(kind), call.values["snapname"])


def snapshots(kind: str, call: Call) -> list[Row]:
    guest = call.guest(kind)
    rows = [
        {"name": name, "description": lines.get("description", ""), "snaptime": lines["snaptime"]}
        | {"parent": lines.get("parent"), "vmstate": int("vmstate" in lines) if kind == "qemu" else None}
        for name, lines in snapshots_of(guest).items()
    ]
    here = {"name": "current", "description": "You are here!", "digest": config_digest(guest)}
    rows.append(here | {"running": int(guest.running), "parent": config_of(guest).get("parent")})
    return [present(row) for row in rows]


def machines(call: Call) -> list[Row]:
    versions = [
        f"{major}.{minor}{f'+pve{revision}' if revision else ''}"
        for major, minor, revision in known_machines(call.node)
    ]
    return [
        {"id": f"pc-{board}-{version}", "type": board, "version": version}
        | ({"changes": "A revision by Proxmox."} if "+" in version else {})
        for version in versions
        for board in ("i440fx", "q35")
    ]


def _routes_for(kind: str) -> list[Route]:
    guest = f"/nodes/{{node}}/{kind}/{{vmid}}"
    return [
        Route(
            "GET",
            f"{guest}/config",
            partial(config, kind),
            VM_AUDIT,
            optional={"current": boolean, "snapshot": text},
        ),
        Route("GET", f"{guest}/status/current", partial(current_status, kind), VM_AUDIT),
        Route("GET", f"{guest}/pending", partial(pending, kind), VM_AUDIT),
        Route("GET", f"{guest}/snapshot", partial(snapshots, kind), VM_AUDIT),
        Route("GET", f"{guest}/snapshot/{{snapname}}/config", partial(snapshot_config, kind), VM_AUDIT),
    ]


ROUTES = [
    *_routes_for("qemu"),
    *_routes_for("lxc"),
    Route("GET", "/nodes/{node}/qemu", partial(listing, "qemu"), optional={"full": boolean}),
    Route("GET", "/nodes/{node}/lxc", partial(listing, "lxc")),
    Route("GET", "/nodes/{node}/capabilities/qemu/machines", machines),
]
