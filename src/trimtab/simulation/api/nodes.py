"""/nodes and what one node says of itself."""

import math

from trimtab.simulation.api.routes import NODE_AUDIT, SYS_AUDIT, Call, Route, boolean, one_of, text
from trimtab.simulation.api.rows import digest, node_row, visible_storages, within
from trimtab.simulation.cluster import Node
from trimtab.simulation.messages import ApiError, Row

PACKAGE_VERSIONS = {"8.4": "8.4.21", "9.0": "9.0.11", "9.1": "9.1.6", "9.2": "9.2.11"}


def nodes(call: Call) -> list[Row]:
    call.state.statistics.look()
    return [_listed(call, node) for node in call.cluster.nodes.values()]


def _listed(call: Call, node: Node) -> Row:
    row = node_row(call, node) | {
        "ssl_fingerprint": bytes.fromhex(digest(node.name) * 2)[:32].hex(":").upper()
    }
    return row | {"maxcpu": node.whole_threads} if "maxcpu" in row else row


def version(call: Call) -> Row:
    package = PACKAGE_VERSIONS.get(call.node.version, call.node.version)
    return {"version": package, "release": "{}.{}".format(*call.node.release), "repoid": digest(package)[:16]}


def time(call: Call) -> Row:
    now = int(call.state.timeline.epoch + call.node.clock_ahead)
    return {"time": now, "localtime": now, "timezone": "UTC"}


def status(call: Call) -> Row:
    """Read on the spot, unlike the lists."""
    node, statistics = call.node, call.state.statistics
    statistics.look()
    now = math.nextafter(call.state.timeline.now, math.inf)
    use = statistics.node_use(node.name, [now])[0]
    cpu, used = within(node, use)
    memory = {"total": node.memory, "used": used, "free": node.memory - used}
    if node.release >= (9, 0):
        memory["available"] = node.memory - used
    running = [guest for guest in call.cluster.guests_on(node.name) if guest.running]
    swapped = sum(guest.memory_swapped for guest in running)
    free_disk = node.disk - node.disk_used
    kernel = "6.14.11-4-pve" if node.release >= (9, 0) else "6.8.12-15-pve"
    return {
        "cpu": cpu,
        "wait": 0,
        "idle": 0,
        "loadavg": [f"{use.cpu:.2f}"] * 3,
        "uptime": statistics.node_uptime(node.name, call.state.timeline.now),
        "pveversion": "pve-manager/{version}/{repoid}".format_map(version(call)),
        "kversion": f"Linux {kernel}",
        "current-kernel": {"sysname": "Linux", "release": kernel, "version": "#1 SMP", "machine": "x86_64"},
        "boot-info": {"mode": "legacy-bios"},
        "memory": memory,
        "swap": {"total": swapped, "used": swapped, "free": 0},
        "rootfs": {"total": node.disk, "used": node.disk_used, "free": free_disk, "avail": free_disk},
        "ksm": {"shared": sum(guest.memory_shared for guest in running)},
        "cpuinfo": _cpu_info(node),
    }


def power(call: Call) -> None:
    """There is no task, and nothing is checked."""
    call.state.node_power.shut_down(call.node.name, comes_back=call.values["command"] == "reboot")


def config(call: Call) -> Row:
    written = _wakeonlan(call.node)
    if call.values.get("property"):
        return {"wakeonlan": written} if written else {}
    return {"wakeonlan": written, "description": "", "digest": digest(written)} if written else {}


def wake_on_lan(call: Call) -> str:
    """The host that was asked sends the packet, and never learns whether it was heard."""
    name = call.values["node"]
    if name in ("localhost", call.node.name):
        raise ApiError(f"'{name}' is local node, cannot wake my self!")
    if (node := call.cluster.nodes.get(name)) is None:
        raise ApiError(f"no such cluster node '{name}'")
    parts = (part.removeprefix("mac=") for part in _wakeonlan(node).split(","))
    if not (mac := next((part for part in parts if "=" not in part), "")):
        raise ApiError(f"No wake on LAN MAC address defined for '{name}'!")
    if node.hears_wakeonlan:
        call.state.node_power.switch_on(name)
    return mac


def _wakeonlan(node: Node) -> str:
    made_up = "02:" + bytes.fromhex(digest(node.name))[:5].hex(":")
    return made_up if node.wakeonlan is None else node.wakeonlan


def _cpu_info(node: Node) -> Row:
    info = {
        "cpus": node.threads,
        "cores": max(1, node.whole_threads // 2),
        "sockets": node.sockets,
        "mhz": "3000.000",
    }
    info |= {"model": node.cpu_model, "flags": node.cpu_flags, "hvm": "1", "user_hz": 100}
    return info | (
        {"vendor": node.cpu_vendor, "family": "25" if "AMD" in node.cpu_vendor else "6"}
        if node.release >= (9, 2)
        else {}
    )


def storages(call: Call) -> list[Row]:
    rows = []
    for storage in visible_storages(call):
        enabled = storage.is_on(call.node.name)
        active = enabled and call.node.name not in storage.dead_on
        wanted = call.values.get("storage") in (None, storage.name) and (
            enabled or not call.values.get("enabled")
        )
        if wanted and call.values.get("content") in (None, *storage.content.split(",")):
            total, used = storage.space_on(call.node.name) if active else (0, 0)
            row: Row = {"storage": storage.name, "type": storage.type, "content": storage.content}
            row |= {"shared": int(storage.is_shared), "active": int(active), "enabled": int(enabled)}
            row |= {"used_fraction": used / total} if total else {}
            rows.append(row | {"total": total, "used": used, "avail": total - used})
    return rows


def migration_capabilities(_: Call) -> Row:
    return {"has-dbus-vmstate": True}


ROUTES = [
    Route("GET", "/version", version),
    Route("GET", "/nodes", nodes),
    Route("GET", "/nodes/{node}/version", version),
    Route("GET", "/nodes/{node}/time", time, NODE_AUDIT),
    Route("GET", "/nodes/{node}/status", status, NODE_AUDIT),
    Route(
        "POST",
        "/nodes/{node}/status",
        power,
        ("Sys.PowerMgmt", "/nodes/{node}"),
        required={"command": one_of("reboot", "shutdown")},
    ),
    Route("GET", "/nodes/{node}/config", config, SYS_AUDIT, optional={"property": one_of("wakeonlan")}),
    Route("POST", "/nodes/{node}/wakeonlan", wake_on_lan, ("Sys.PowerMgmt", "/nodes/{node}")),
    Route(
        "GET",
        "/nodes/{node}/storage",
        storages,
        optional={"content": text, "storage": text, "enabled": boolean},
    ),
    Route("GET", "/nodes/{node}/capabilities/qemu/migration", migration_capabilities, NODE_AUDIT, since=9),
]
