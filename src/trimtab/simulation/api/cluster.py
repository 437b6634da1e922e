"""/cluster, less HA, corosync, mappings, history and tasks; and /storage."""

import time
from collections import Counter
from collections.abc import Iterable

from trimtab.simulation.api.corosync import config_version
from trimtab.simulation.api.routes import SYS_AUDIT, Call, Route, count, integer, one_of, text
from trimtab.simulation.api.rows import digest, guest_row, node_row, storage_row, visible_storages
from trimtab.simulation.cluster import Guest, Node
from trimtab.simulation.messages import Row, bad_parameters, present
from trimtab.simulation.schedules import next_event
from trimtab.simulation.volumes import volumes_of

USUAL_PLACES = {
    "dir": {"path": "/mnt/{}"},
    "btrfs": {"path": "/mnt/{}"},
    "nfs": {"path": "/mnt/pve/{}", "server": "192.0.2.250", "export": "/{}"},
    "cifs": {"path": "/mnt/pve/{}", "server": "192.0.2.250", "share": "{}"},
    "lvm": {"vgname": "{}"},
    "lvmthin": {"vgname": "{}", "thinpool": "data"},
    "zfspool": {"pool": "{}"},
    "rbd": {"pool": "{}"},
}


def resources(call: Call) -> list[Row]:
    call.state.statistics.look()
    kind, nodes = call.values.get("type"), call.cluster.nodes.values()
    rows = []
    if kind in (None, "vm"):
        rows += [guest_row(call, guest) for guest in call.cluster.guests.values() if call.caller.sees(guest)]
    if kind is None:
        rows += _pool_rows(call, rows)
    if kind in (None, "node"):
        ha = call.state.ha
        states = {node.name: {"hastate": ha.node_state(node.name)} for node in nodes} if ha.has_run else {}
        rows += [node_row(call, node) | {"cgroup-mode": 2} | states.get(node.name, {}) for node in nodes]
    if kind in (None, "storage"):
        storages = visible_storages(call)
        rows += [storage_row(call, s, node) for node in nodes for s in storages if s.is_on(node.name)]
    if kind is None or (kind == "sdn" and call.node.release < (9, 1)):
        rows += [
            _zone_row(node, zone)
            for node in nodes
            for zone in {one.zone for one in call.cluster.bridges_on(node.name).values()} | {None}
            if call.caller.may("SDN.Audit", f"/sdn/zones/{zone or 'localnetwork'}")
        ]
    return rows


def _zone_row(node: Node, zone: str | None) -> Row:
    name, row = zone or "localnetwork", {"node": node.name, "status": "available" if zone else "ok"}
    if node.release < (9, 1):
        return row | {"id": f"sdn/{node.name}/{name}", "type": "sdn", "sdn": name}
    row |= {"id": f"network/{node.name}/zone/{name}", "type": "network"}
    return row | {"network": name, "network-type": "zone"} | ({"zone-type": "simple"} if zone else {})


def _pool_rows(call: Call, guests: list[Row]) -> list[Row]:
    pools: dict[str, Row] = {
        name: {"id": f"/pool/{name}", "type": "pool", "pool": name}
        for name in call.cluster.pools
        if call.caller.may("Pool.Audit", f"/pool/{name}")
    }
    for guest in guests:
        if guest.get("uptime") and (pool := pools.get(guest.get("pool", ""))):
            cores = pool.get("cpu", 0) * pool.get("maxcpu", 0) + guest["cpu"] * guest["maxcpu"]
            for key in ("mem", "maxmem", "maxcpu"):
                pool[key] = pool.get(key, 0) + guest[key]
            pool |= {"cpu": cores / pool["maxcpu"], "uptime": max(pool.get("uptime", 0), guest["uptime"])}
    return list(pools.values())


def status(call: Call) -> list[Row]:
    cluster = call.cluster
    nodes = [
        {
            "type": "node",
            "id": f"node/{node.name}",
            "name": node.name,
            "nodeid": number,
            "ip": cluster.address_of(node.name),
            "online": int(node.online),
            "local": int(node is call.node),
            "level": "",
        }
        for number, node in enumerate(cluster.nodes.values(), start=1 if cluster.name else 0)
    ]
    if cluster.name is None:
        return nodes
    head = {"type": "cluster", "id": "cluster", "name": cluster.name, "quorate": int(cluster.quorate)}
    return [head | {"nodes": len(nodes), "version": config_version(cluster)}, *nodes]


def options(call: Call) -> Row:
    tags = {tag for guest in call.cluster.guests.values() if call.caller.sees(guest) for tag in guest.tags}
    shown: Row = {"keyboard": "en-us", "allowed-tags": sorted(tags)}
    if call.caller.may(*SYS_AUDIT):
        shown |= {"description": "", "mac_prefix": "BC:24:11", "migration": {"type": "secure"}}
    if call.cluster.crs and call.caller.may(*SYS_AUDIT):
        shown["crs"] = {key: str(value) for key, value in call.cluster.crs.items()}
    return shown


def replication(call: Call) -> list[Row]:
    rows = []
    numbers: Counter[int] = Counter()
    for job in call.cluster.replications:
        guest = call.cluster.guests.get(job.vmid)
        if guest and call.caller.sees(guest):
            row = {"id": f"{job.vmid}-{numbers[job.vmid]}", "jobnum": numbers[job.vmid], "type": "local"}
            row |= {"guest": job.vmid, "source": guest.node, "target": job.target, "schedule": "*/15"}
            rows.append(
                present(
                    row
                    | {"disable": 1 if job.disabled else None, "remove_job": "full" if job.removing else None}
                )
            )
            numbers[job.vmid] += 1
    return rows


def backup_jobs(call: Call) -> list[Row]:
    """`next-run` is counted from now, so it does not show a run that is due and has yet to start."""
    return [
        present(
            {
                "id": job.name,
                "type": "vzdump",
                "schedule": job.schedule,
                "next-run": next_event(job.schedule, call.state.timeline.epoch),
                "enabled": int(job.enabled),
                "mode": "snapshot",
                "all": 1 if job.vmids is None and not job.pool else None,
                "vmid": ",".join(map(str, job.vmids or ())) or None,
                "exclude": ",".join(map(str, job.exclude)) or None,
                "pool": job.pool,
                "node": job.node,
                "storage": job.storage,
                "repeat-missed": 1 if job.repeat_missed else None,
            }
        )
        for job in call.cluster.backup_jobs
    ]


def _named(call: Call, key: str, guests: Iterable[Guest]) -> list[Row]:
    """From the config files, which every node has, so a dead node's guests too."""
    seen = filter(call.caller.sees, guests)
    return [{key: one.vmid, "type": one.kind, "name": one.name or None} for one in seen]


def not_backed_up(call: Call) -> list[Row]:
    guests, jobs = call.cluster.guests.values(), call.cluster.backup_jobs
    return _named(call, "vmid", (one for one in guests if not any(job.includes(one) for job in jobs)))


def included_volumes(call: Call) -> Row:
    if not (job := next((one for one in call.cluster.backup_jobs if one.name == call.values["id"]), None)):
        raise bad_parameters({"id": f"No such job '{call.values['id']}'"})
    guests = call.cluster.guests
    rows = _named(call, "id", (one for one in guests.values() if job.includes(one)))
    return {"children": [row | {"leaf": 0, "children": _volume_rows(guests[row["id"]])} for row in rows]}


def _volume_rows(guest: Guest) -> list[Row]:
    """Each counts as included, whatever its `backup` option."""
    return [
        {
            "id": f"{guest.vmid}:{one.key}",
            "name": one.volid,
            "included": 1,
            "reason": "rootfs" if one.key == "rootfs" else "backup=yes",
            "leaf": 1,
        }
        for one in volumes_of(guest)
        if one.attached
    ]


def schedule_events(call: Call) -> list[Row]:
    rows, moment = [], call.values.get("starttime", call.state.timeline.epoch)
    for _ in range(min(call.values.get("iterations", 10), 100)):
        try:
            moment = next_event(call.values["schedule"], moment)
        except ValueError:
            raise bad_parameters({"schedule": "invalid format - invalid calendar event"}) from None
        rows.append({"timestamp": moment, "utc": time.asctime(time.gmtime(moment))})
    return rows


def storages(call: Call) -> list[Row]:
    return [
        present(
            {
                "storage": storage.name,
                "type": storage.type,
                "content": storage.content,
                "shared": 1 if storage.is_shared else None,
                "nodes": None if storage.nodes is None else ",".join(sorted(storage.nodes)),
                "disable": 1 if storage.disabled else None,
                "digest": digest(storage.name),
            }
            | {key: place.format(storage.name) for key, place in USUAL_PLACES.get(storage.type, {}).items()}
            | storage.options
        )
        for storage in visible_storages(call)
        if call.values.get("type") in (None, storage.type)
    ]


ROUTES = [
    Route("GET", "/cluster/resources", resources, optional={"type": one_of("vm", "storage", "node", "sdn")}),
    Route("GET", "/cluster/status", status, SYS_AUDIT),
    Route("GET", "/cluster/options", options),
    Route("GET", "/cluster/replication", replication),
    Route("GET", "/cluster/backup", backup_jobs, SYS_AUDIT),
    Route("GET", "/cluster/backup/{id}/included_volumes", included_volumes, SYS_AUDIT, required={"id": text}),
    Route("GET", "/cluster/backup-info/not-backed-up", not_backed_up, SYS_AUDIT),
    Route(
        "GET",
        "/cluster/jobs/schedule-analyze",
        schedule_events,
        required={"schedule": text},
        optional={"starttime": integer, "iterations": count},
    ),
    Route("GET", "/storage", storages, optional={"type": text}),
]
