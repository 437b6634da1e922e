"""Nodes, guests and storages as /cluster/resources lists them: from the last sample, not from now."""

import hashlib

from trimtab.simulation.api.routes import Call
from trimtab.simulation.cluster import Guest, Node, Storage
from trimtab.simulation.guest_config import max_cpu_of
from trimtab.simulation.messages import Row, present
from trimtab.simulation.statistics import GuestState, Use, amount

GUEST_PRESSURES = ("cpusome", "cpufull", "iosome", "iofull", "memorysome", "memoryfull")
IO_KEYS = ("netin", "netout", "diskread", "diskwrite")
IO_BYTES_PER_SECOND = 4096
QEMU_ADDRESS_SPACE = 768 * 2**20  # beside the guest's memory


def digest(value: object) -> str:
    return hashlib.sha1(repr(value).encode(), usedforsecurity=False).hexdigest()


def within(node: Node, use: Use) -> tuple[float, int]:
    """The CPU fraction and the bytes that a node can really show."""
    return min(1.0, use.cpu / node.threads), min(node.memory, round(use.memory))


def node_row(call: Call, node: Node) -> Row:
    statistics = call.state.statistics
    time = statistics.node_sample_time(node.name)
    status = "offline" if not node.online else "unknown" if time is None else "online"
    row: Row = {"id": f"node/{node.name}", "type": "node", "node": node.name, "status": status}
    if time is None:
        return row
    row["level"] = ""
    if not call.caller.may("Sys.Audit", f"/nodes/{node.name}"):
        return row
    row |= {"maxcpu": node.threads, "maxmem": node.memory, "maxdisk": node.disk}
    if node.online:
        cpu, memory = within(node, statistics.node_use(node.name, [time])[0])
        uptime = statistics.node_uptime(node.name, time)
        row |= {"cpu": cpu, "mem": memory, "disk": node.disk_used, "uptime": uptime}
    return row


def guest_row(call: Call, guest: Guest) -> Row:
    shows_pool = guest.pool and call.caller.may("Pool.Audit", f"/pool/{guest.pool}")
    row = present(
        {
            "id": f"{guest.kind}/{guest.vmid}",
            "type": guest.kind,
            "vmid": guest.vmid,
            "node": guest.node,
            "status": "unknown",
            "pool": guest.pool if shows_pool else None,
            "tags": ";".join(guest.tags) or None,
            "lock": guest.lock,
            "hastate": call.state.ha.guest_state(guest),
        }
    )
    if (sample := call.state.statistics.guest_sample(guest)) is None:
        return row
    time, state = sample
    row |= {"name": shown_name(guest), "status": state.status, "template": int(guest.template)}
    return row | guest_figures(call, guest, state, time) | guest_counters(call, guest, state, time)


def shown_name(guest: Guest) -> str:
    return guest.name or (f"VM {guest.vmid}" if guest.kind == "qemu" else f"CT{guest.vmid}")


def guest_figures(call: Call, guest: Guest, state: GuestState, time: float) -> Row:
    host = call.cluster.nodes.get(state.node, call.node)
    max_cpu, running = max_cpu_of(guest, host), state.status != "stopped"
    memory = _process_memory(guest, state, host, time) if running else 0
    row = {
        "maxcpu": max_cpu,
        "maxmem": guest.memory,
        "maxdisk": guest.disk,
        "cpu": amount(state.cpu, time) / max_cpu if running else 0,
        "mem": round(amount(state.memory_seen, time))
        if running and state.memory_seen is not None
        else memory,
        "disk": guest.disk_used if running and guest.kind == "lxc" else 0,
    }
    if call.node.release >= (9, 0) and host.release >= (9, 0):
        row["memhost"] = memory if guest.kind == "qemu" else 0
    return row


def _process_memory(guest: Guest, state: GuestState, host: Node, time: float) -> int:
    """9 asks the cgroup, which lacks merged pages. 8 has them, but scales by the address space."""
    resident = amount(state.memory, time) - state.swapped
    if guest.kind == "qemu" and host.release < (9, 0):
        return int(resident * guest.memory / (guest.memory + QEMU_ADDRESS_SPACE))
    return round(resident - state.shared)


def guest_counters(call: Call, guest: Guest, state: GuestState, time: float) -> Row:
    uptime = 0 if state.status == "stopped" else call.state.statistics.guest_uptime(guest.vmid, time)
    return {"uptime": uptime} | dict.fromkeys(IO_KEYS, uptime * IO_BYTES_PER_SECOND)


def visible_storages(call: Call) -> list[Storage]:
    return [
        storage
        for storage in call.cluster.storages.values()
        if call.caller.privileges(f"/storage/{storage.name}").keys()
        & {"Datastore.Audit", "Datastore.AllocateSpace"}
    ]


def storage_row(call: Call, storage: Storage, node: Node) -> Row:
    row = {
        "id": f"storage/{node.name}/{storage.name}",
        "type": "storage",
        "storage": storage.name,
        "node": node.name,
        "plugintype": storage.type,
        "shared": int(storage.is_shared),
        "content": storage.content,
        "status": "unknown",
    }
    if (time := call.state.statistics.node_sample_time(node.name)) is None or node.name in storage.dead_on:
        return row
    used = call.state.statistics.storage_use(storage, node.name, time)
    return row | {"status": "available", "disk": used, "maxdisk": storage.space_on(node.name)[0]}
