"""/cluster/ha"""

import time

from trimtab.simulation.api.routes import SYS_AUDIT, Call, Route, one_of, text
from trimtab.simulation.api.rows import digest
from trimtab.simulation.cluster import Guest, Node
from trimtab.simulation.ha import MAX_RELOCATE
from trimtab.simulation.ha_config import HaResource, NodeAffinity, ResourceAffinity
from trimtab.simulation.ha_rules import is_managed, uses_rules
from trimtab.simulation.messages import ApiError, Row, present


def _resources(call: Call) -> list[tuple[Guest, HaResource]]:
    guests = call.cluster.guests
    return [(guests[vmid], resource) for vmid, resource in call.cluster.ha.items() if vmid in guests]


def _requested_state(resource: HaResource) -> str:
    return "started" if resource.state == "error" else resource.state


def _master(call: Call) -> str:
    return next((name for name, node in call.cluster.nodes.items() if node.online), call.node.name)


def current_status(call: Call) -> list[Row]:
    cluster, now = call.cluster, int(call.state.timeline.epoch)
    quorum = "OK" if cluster.quorate else f"No quorum on node '{call.node.name}'!"
    rows: list[Row] = [
        {
            "id": "quorum",
            "type": "quorum",
            "node": call.node.name,
            "status": quorum,
            "quorate": int(cluster.quorate),
        }
    ]
    if not call.state.ha.has_run:
        return rows
    master = _master(call)
    status = f"{master} (active, {time.ctime(now)})"
    rows.append({"id": "master", "type": "master", "node": master, "status": status, "timestamp": now})
    if call.node.release >= (9, 2):
        armed = "disarmed" if cluster.ha_disarmed else "armed"
        fencing = {"id": "fencing", "type": "fencing", "node": master, "status": armed, "armed-state": armed}
        rows.append(present(fencing | {"resource_mode": cluster.ha_disarmed}))
    rows += [_node_status(call, node, now) for node in cluster.nodes.values()]
    return rows + [_service_status(call, guest, resource) for guest, resource in _resources(call)]


def _node_status(call: Call, node: Node, now: int) -> Row:
    mode = (
        "old timestamp - dead?" if not node.online else "maintenance mode" if node.maintenance else "active"
    )
    watchdog = "watchdog active, " if node.online and call.node.release >= (9, 2) else ""
    status = f"{node.name} ({mode}, {watchdog}{time.ctime(now)})"
    return {"id": f"lrm:{node.name}", "type": "lrm", "node": node.name, "status": status, "timestamp": now}


def _service_status(call: Call, guest: Guest, resource: HaResource) -> Row:
    state = call.state.ha.guest_state(guest)
    node = call.state.ha.service(guest.vmid).source or guest.node
    row: Row = {"id": f"service:{guest.sid}", "type": "service", "node": node, "crm_state": state}
    row |= {"status": f"{guest.sid} ({node}, {state})", "request_state": _requested_state(resource)}
    row |= {"max_restart": 1, "max_relocate": MAX_RELOCATE} | (
        {"failback": 1} if call.node.release >= (9, 0) else {}
    )
    return row | _resource(call, guest, resource) | {"type": "service", "state": state}


def manager_status(call: Call) -> Row:
    cluster, ha = call.cluster, call.state.ha
    reply: Row = {
        "manager_status": {},
        "quorum": {"node": call.node.name, "quorate": str(int(cluster.quorate))},
    }
    if not ha.has_run:
        return reply
    services = {
        guest.sid: _service(call, guest) for guest, _ in _resources(call) if is_managed(cluster, guest.vmid)
    }
    reply["manager_status"] = present(
        {
            "master_node": _master(call),
            "timestamp": int(call.state.timeline.epoch),
            "node_status": {name: ha.node_state(name) for name in cluster.nodes},
            "node_request": {
                name: {"maintenance": 1} for name in cluster.nodes if ha.maintenance.is_requested(name)
            }
            or None,
            "service_status": services,
            "disarm": {"mode": cluster.ha_disarmed, "state": "disarmed"} if cluster.ha_disarmed else None,
        }
    )
    reply["lrm_status"] = {name: _local_manager(call, node, services) for name, node in cluster.nodes.items()}
    return reply


def _local_manager(call: Call, node: Node, services: dict[str, Row]) -> Row:
    results = {
        row["uid"]: {"sid": sid, "state": row["state"], "exit_code": 0}
        for sid, row in services.items()
        if row["node"] == node.name
    }
    is_restarting = node.online and not call.state.ha.maintenance.has_lrm(node.name)
    mode = "maintenance" if node.maintenance else "restart" if is_restarting else "active"
    row: Row = {"mode": mode, "results": results}
    return row | {
        "state": "active" if results else "wait_for_agent_lock",
        "timestamp": int(call.state.timeline.started_at + call.state.statistics.last_online(node.name)),
    }


def _service(call: Call, guest: Guest) -> Row:
    service = call.state.ha.service(guest.vmid)
    row: Row = {"state": call.state.ha.guest_state(guest), "node": service.source or guest.node}
    row |= {
        "uid": digest((guest.vmid, row))[:22],
        "running": 1 if guest.running and not service.target else None,
    }
    return present(row | {"target": service.target, "maintenance_node": service.maintenance_node})


def _resource(call: Call, guest: Guest, resource: HaResource) -> Row:
    """Defaults are left out."""
    release = call.node.release
    return present(
        {
            "sid": guest.sid,
            "type": guest.sid[:2],
            "state": _requested_state(resource),
            "group": None if uses_rules(call.cluster) else resource.group,
            "failback": 0 if release >= (9, 0) and not resource.failback else None,
            "auto-rebalance": 0 if release >= (9, 2) and not resource.auto_rebalance else None,
        }
    )


def resources(call: Call) -> list[Row]:
    rows = (_resource(call, guest, resource) for guest, resource in _resources(call))
    return [row | {"digest": digest(row)} for row in rows if call.values.get("type") in (None, row["type"])]


def _ranked(nodes: dict[str, int]) -> str:
    return ",".join(f"{name}:{priority}" if priority else name for name, priority in nodes.items())


def groups(call: Call) -> list[Row]:
    if uses_rules(call.cluster):
        raise ApiError("cannot index groups: ha groups have been migrated to rules")
    return [
        {"group": group.name, "type": "group", "nodes": _ranked(group.nodes), "digest": digest(group)}
        | {"restricted": int(group.restricted), "nofailback": int(group.nofailback)}
        for group in call.cluster.ha_groups.values()
    ]


def rules(call: Call) -> list[Row]:
    known = call.cluster.ha_rules if uses_rules(call.cluster) else []
    return [
        row
        for row in (_rule(call, rule, order) for order, rule in enumerate(known, start=1))
        if call.values.get("type") in (None, row["type"])
        and call.values.get("resource") in (None, *row["resources"].split(","))
    ]


def _rule(call: Call, rule: NodeAffinity | ResourceAffinity, order: int) -> Row:
    guests = call.cluster.guests
    row: Row = {
        "rule": rule.name,
        "resources": ",".join(guests[vmid].sid for vmid in rule.vmids if vmid in guests),
        "order": order,
        "digest": digest(rule),
        "disable": 1 if rule.disabled else None,
        "errors": {"resources": "rule conflicts with another rule"} if rule.conflicting else None,
    }
    if isinstance(rule, ResourceAffinity):
        return present(row | {"type": "resource-affinity", "affinity": rule.affinity})
    row |= {"type": "node-affinity", "nodes": _ranked(rule.nodes), "strict": int(rule.strict)}
    return present(row | {"affinity": "negative" if rule.negative else None})


ROUTES = [
    Route("GET", "/cluster/ha/status/current", current_status, SYS_AUDIT),
    Route("GET", "/cluster/ha/status/manager_status", manager_status, SYS_AUDIT),
    Route("GET", "/cluster/ha/resources", resources, SYS_AUDIT, optional={"type": one_of("ct", "vm")}),
    Route("GET", "/cluster/ha/groups", groups, SYS_AUDIT),
    Route(
        "GET",
        "/cluster/ha/rules",
        rules,
        SYS_AUDIT,
        optional={"type": one_of("node-affinity", "resource-affinity"), "resource": text},
        since=9,
    ),
]
