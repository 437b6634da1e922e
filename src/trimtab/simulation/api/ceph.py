"""/cluster/ceph and /nodes/{node}/ceph"""

from trimtab.simulation.api.routes import SYS_AUDIT, Call, Route, boolean, one_of, text
from trimtab.simulation.ceph import CLEAN, CephCluster, Daemon
from trimtab.simulation.messages import ApiError, Row

RADOS_TIMEOUT = 5
FLAGS = [
    "nobackfill",
    "nodeep-scrub",
    "nodown",
    "noin",
    "noout",
    "norebalance",
    "norecover",
    "noscrub",
    "notieragent",
    "noup",
    "pause",
]
VERSION = {"version": {"str": "19.2.3", "parts": [19, 2, 3]}}
RULES = ("host", "osd")  # by id, their failure domains


def _connect(call: Call, *, to_manager: bool = False) -> CephCluster:
    ceph = call.state.ceph
    if ceph is None or not ceph.is_installed_on(call.node.name):
        raise ApiError("binary not installed: /usr/bin/ceph-mon\n")
    ceph.follow_nodes()
    manager = ceph.active("mgr")
    if not ceph.has_quorum() or (to_manager and not (manager and manager.runs)):
        raise ApiError("got timeout\n", delay=RADOS_TIMEOUT / call.state.timeline.speed)
    return ceph


def status(call: Call) -> Row:
    ceph = _connect(call)
    osds, monitors, states, checks = ceph.of("osd"), ceph.of("mon"), ceph.states(), _checks(ceph)
    manager, server = ceph.active("mgr"), ceph.active("mds")
    severities = {check["severity"] for check in checks.values() if not check["muted"]}
    return {
        "health": {"status": min(severities, default="HEALTH_OK"), "checks": checks, "mutes": []},
        "quorum": [rank for rank, one in enumerate(monitors) if one.up],
        "quorum_names": [one.id for one in monitors if one.up],
        "monmap": {"epoch": 1, "mons": [{"rank": rank, "name": one.id} for rank, one in enumerate(monitors)]},
        "osdmap": {
            "epoch": ceph.epoch,
            "num_osds": len(osds),
            "num_up_osds": sum(one.up for one in osds),
            "num_in_osds": sum(not one.out for one in osds),
        },
        "pgmap": {
            "pgs_by_state": [{"state_name": state, "count": count} for state, count in states.items()],
            "num_pgs": sum(states.values()),
        },
        "mgrmap": {
            "available": manager is not None,
            "active_name": manager.id if manager else "",
            "standbys": [{"name": one.id} for one in _standbys(ceph, "mgr")],
        },
        "fsmap": {
            "by_rank": [{"rank": 0, "name": server.id, "status": "up:active"}] if server else [],
            "up:standby": len(_standbys(ceph, "mds")),
        },
    }


def _standbys(ceph: CephCluster, service: str) -> list[Daemon]:
    return [one for one in ceph.of(service) if one.up and one is not ceph.active(service)]


def _checks(ceph: CephCluster) -> Row:
    described = ceph.described
    osds = sum(not (one.up or one.out) for one in ceph.of("osd"))
    monitors = sum(not one.up for one in ceph.of("mon"))
    unclean = sum(count for state, count in ceph.states().items() if state not in (CLEAN, "unknown"))
    raised = {
        "OSDMAP_FLAGS": described.flags and f"{','.join(sorted(described.flags))} flag(s) set",
        "OSD_DOWN": osds and f"{osds} osds down",
        "MON_DOWN": monitors and f"{monitors}/{len(ceph.of('mon'))} mons down",
        "MGR_DOWN": ceph.active("mgr") is None and "no active mgr",
        "MDS_ALL_DOWN": ceph.of("mds") and ceph.active("mds") is None and "1 filesystem is offline",
        "PG_DEGRADED": unclean and f"Degraded data redundancy: {unclean} pgs degraded",
        **described.warnings,
        **described.errors,
    }
    return {
        code: {
            "severity": "HEALTH_ERR" if code in ("MDS_ALL_DOWN", *described.errors) else "HEALTH_WARN",
            "summary": {"message": message, "count": 1},
            "detail": [],
            "muted": code in described.muted,
        }
        for code, message in raised.items()
        if message
    }


def metadata(call: Call) -> Row:
    ceph = call.state.ceph
    found: Row = {"node": {one.node: VERSION for one in ceph.daemons.values()} if ceph else {}}
    if call.values.get("scope") == "versions":
        return found
    ceph = _connect(call)
    for service in ("mon", "mgr", "mds"):
        found[service] = {
            f"{one.id}@{one.node}": {"name": one.id, "hostname": one.node} for one in ceph.of(service)
        }
    return found | {"osd": [{"id": int(one.id), "hostname": one.node} for one in ceph.of("osd")]}


def osd_tree(call: Call) -> Row:
    ceph = _connect(call, to_manager=True)
    hosts = []
    for number, node in enumerate(ceph.described.osds, start=2):
        name = ceph.described.crush_hosts.get(node, node)
        leaves = [
            {
                "id": int(one.id),
                "name": one.name,
                "type": "osd",
                "host": name,
                "leaf": 1,
                "device_class": "ssd",
            }
            | {"status": "up" if one.up else "down", "in": int(not one.out)}
            for one in ceph.of("osd")
            if one.node == node
        ]
        hosts.append({"id": -number, "name": name, "type": "host", "leaf": 0, "children": leaves})
    root = {"id": -1, "name": "default", "type": "root", "leaf": 0, "children": hosts}
    flags = ",".join([*sorted(ceph.described.flags), "sortbitwise"])
    return {"root": {"leaf": 0, "children": [root]}, "flags": flags}


def pools(call: Call) -> list[Row]:
    return [
        {"pool": number, "pool_name": pool.name, "type": "replicated", "pg_num": 128}
        | {"size": pool.size, "min_size": pool.min_size, "crush_rule": RULES.index(pool.failure_domain)}
        | {"crush_rule_name": f"by_{pool.failure_domain}"}
        for number, pool in enumerate(_connect(call).described.pools, start=1)
    ]


def crush_map(call: Call) -> str:
    _connect(call)
    rules = (
        f"rule by_{domain} {{\n\tid {number}\n\ttype replicated\n\tstep take default\n"
        f"\tstep {'choose' if domain == 'osd' else 'chooseleaf'} firstn 0 type {domain}\n\tstep emit\n}}\n"
        for number, domain in enumerate(RULES)
    )
    return f"# begin crush map\n\n# rules\n{''.join(rules)}\n# end crush map\n"


def daemons(call: Call) -> list[Row]:
    service = call.entry.route.rpartition("/")[2]
    ceph, prefix = _connect(call), "up:" * (service == "mds")

    def state(one: Daemon) -> Row:
        if not one.up:
            return {"state": "stopped"}
        if service == "mon":
            return {"state": "running", "quorum": 1}
        return {"state": prefix + ("active" if one is ceph.active(service) else "standby")}

    return [{"name": one.id, "host": one.node} | state(one) for one in ceph.of(service)]


def safety(call: Call) -> Row:
    service = call.values["service"]
    is_safe = _connect(call, to_manager=service == "osd").is_ok_to_stop(service, call.values["id"])
    said = "" if is_safe else f"unsafe to stop {service}(s) at this time"
    if call.node.release >= (9, 2):
        return {"safe": is_safe} | ({"status": said} if said else {})
    code = 0 if is_safe else -16
    return {"safe": int(is_safe), "status": said, "return_code": code, "status_message": said, "data": ""}


def flags(call: Call) -> list[Row]:
    set_now = _connect(call).described.flags
    return [{"name": name, "description": name, "value": int(name in set_now)} for name in FLAGS]


def flag(call: Call) -> int:
    return int(call.values["flag"] in _connect(call).described.flags)


def set_flag(call: Call) -> None:
    _connect(call).set_flag(call.values["flag"], call.values["value"])


FLAG = {"flag": one_of(*FLAGS)}
SAFETY = {"service": one_of("osd", "mon", "mds"), "id": text, "action": one_of("stop")}
ROUTES = [
    Route("GET", "/cluster/ceph/status", status, SYS_AUDIT),
    Route(
        "GET", "/cluster/ceph/metadata", metadata, SYS_AUDIT, optional={"scope": one_of("all", "versions")}
    ),
    Route("GET", "/cluster/ceph/flags", flags, SYS_AUDIT),
    Route("GET", "/cluster/ceph/flags/{flag}", flag, SYS_AUDIT, FLAG),
    Route("PUT", "/cluster/ceph/flags/{flag}", set_flag, ("Sys.Modify", "/"), {**FLAG, "value": boolean}),
    Route("GET", "/nodes/{node}/ceph/status", status, SYS_AUDIT),
    Route("GET", "/nodes/{node}/ceph/osd", osd_tree, SYS_AUDIT),
    Route("GET", "/nodes/{node}/ceph/pool", pools, SYS_AUDIT),
    Route("GET", "/nodes/{node}/ceph/crush", crush_map, SYS_AUDIT),
    Route("GET", "/nodes/{node}/ceph/cmd-safety", safety, SYS_AUDIT, SAFETY),
    *(
        Route("GET", f"/nodes/{{node}}/ceph/{service}", daemons, SYS_AUDIT)
        for service in ("mon", "mgr", "mds")
    ),
]
