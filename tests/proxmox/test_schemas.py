"""Every request is valid under Proxmox's own API schemas, from the folder named by TRIMTAB_PVE_SCHEMAS."""

import json
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import httpx
import pytest

from tests.proxmox.rig import PASSWORD_LOGIN, Rig
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import HaGroup, HaResource, Mapping, NodeAffinity, Replication
from trimtab.simulation.faults import FailedMigration

FOLDER = os.environ.get("TRIMTAB_PVE_SCHEMAS")
TYPES = {"boolean": r"[01]", "integer": r"-?\d+", "number": r"-?\d+(\.\d+)?", "string": r".*"}
FORMATS = {"pve-node": r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?", "pve-poolid": r"[\w.-]+(/[\w.-]+){0,2}"}


def requests_of_a_wide_scenario(version):
    rig = Rig(
        vm(100, "a", migration_seconds=30),
        vm(101, "a", config={"hostpci0": "mapping=gpu", "usb0": "mapping=key"}, running=False),
        vm(102, "a", config={"scsi0": "local-lvm:vm-102-disk-0,size=8G"}),
        ct(200, "a"),
        *(Mapping("gpu", {"a", "b"}), Mapping("key", {"a", "b"}, "usb"), Replication(102, "b")),
        HaGroup("g", {"a": 0, "b": 0}) if version == "8.4" else NodeAffinity("g", [100], {"a": 0, "b": 0}),
        version=version,
        ha={100: HaResource(group="g")},
        proxmox=PASSWORD_LOGIN,
        moves={"bandwidth": "1GiB"},
    )
    sent = []

    def record(request):
        sent.append(request)
        return rig.sim.transport.handle_request(request)

    rig.platform = rig.new_process(httpx.MockTransport(record))
    rig.platform.cluster_id()
    rig.platform.record_maintenance("a")
    rig.sim.inject(FailedMigration(200, times=1))
    for vmid in (100, 101, 102, 200, 200):
        move, now = rig.move(vmid, "b"), rig.clock.time()
        handle = rig.platform.start(move)
        rig.platform.observe([move.workload])
        assert rig.follow(move, handle, now).state == rig.follow(move, None, now).state
    rig.platform.clear_maintenance("a")
    assert rig.cluster.guests_on("a") == []
    return sent


def route_of(request, endpoints):
    path = request.url.raw_path.decode().partition("?")[0].removeprefix("/api2/json")
    for route in endpoints:
        if match := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route), path):
            return route, {name: unquote(value) for name, value in match.groupdict().items()}
    raise AssertionError(f"there is no endpoint {path}")


def check(value, schema):
    assert re.fullmatch(TYPES[schema["type"]], value)
    assert re.fullmatch(FORMATS.get(schema.get("format"), ".*"), value)
    assert value in schema.get("enum", [value])
    assert len(value) <= int(schema.get("maxLength", len(value)))
    if schema["type"] in ("integer", "number"):
        assert float(schema.get("minimum", value)) <= float(value) <= float(schema.get("maximum", value))


@pytest.mark.skipif(not FOLDER, reason="TRIMTAB_PVE_SCHEMAS is not set")
@pytest.mark.parametrize(("version", "kinds"), [("8.4", 29), ("9.2", 30)])
def test_every_request_is_valid(version, kinds):
    endpoints = json.loads(Path(FOLDER, f"pve-api-schema-{version[0]}.json").read_bytes())["endpoints"]
    seen = set()
    for request in requests_of_a_wide_scenario(version):
        route, values = route_of(request, endpoints)
        values |= dict(request.url.params) | dict(parse_qsl(request.content.decode()))
        endpoint = endpoints[route][request.method]
        known = endpoint["parameters"].get("properties", {})
        required = {name for name, schema in known.items() if not schema.get("optional")}
        assert required <= values.keys() <= known.keys(), route
        assert endpoint["allowtoken"] or route == "/access/ticket"
        for name, value in values.items():
            check(value, known[name])
        seen.add((request.method, route))
    assert len(seen) >= kinds
