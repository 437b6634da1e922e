"""Every request is valid under Proxmox's own API schemas."""

import re
from functools import cache
from urllib.parse import parse_qsl, unquote

import pytest

from tests.platforms.proxmox.rig import PASSWORD_LOGIN, Rig
from tests.support.causes import made
from tests.support.data import data_json
from tests.support.simulated import Intercepted, ct, vm
from tests.support.storages import StorageRig, disk, stored
from trimtab.config.settings import PressureSettings
from trimtab.model.power import PowerRecord
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reader import ProxmoxReader
from trimtab.simulation.cluster import Mapping, Replication, Storage
from trimtab.simulation.faults import FailedMigration, LostReply
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity

# By Proxmox's source. An excerpt of the schemas may lack them.
TAKE_NO_PARAMETERS = (
    "/access/acl",
    "/cluster/config/nodes",
    "/cluster/config/qdevice",
    "/nodes/localhost/certificates/info",
)
CEPH_PROBES = ("/cluster/ceph/status?", "/cluster/ceph/metadata?scope=versions")  # likewise
TYPES = {"boolean": r"[01]", "integer": r"-?\d+", "number": r"-?\d+(\.\d+)?", "string": r".*"}
FORMATS = {"pve-node": r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?", "pve-poolid": r"[\w.-]+(/[\w.-]+){0,2}"}


def requests_of_a_wide_scenario(version):
    rig = Rig(
        vm(100, "a", migration_seconds=30),
        vm(101, "a", config={"hostpci0": "mapping=gpu", "usb0": "mapping=key"}, running=False),
        vm(102, "a", config={"scsi0": "zfs:vm-102-disk-0,size=8G"}),
        ct(200, "a"),
        Storage("zfs", "zfspool"),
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

    rig.platform = rig.new_process(Intercepted(record))
    rig.platform.cluster_id(), rig.platform.cluster_identity()
    rig.platform.record_maintenance("a")
    for _ in ("created", "updated"):
        rig.platform.keep_power_record("b", PowerRecord(proof="tested"))
    rig.sim.inject(FailedMigration(200, times=1))
    for vmid in (100, 101, 102, 200, 200):
        move, now = rig.move(vmid, "b"), rig.clock.time()
        handle = rig.platform.start(move)
        rig.platform.observe([move.workload])
        assert rig.follow(move, handle, now).state == rig.follow(move, None, now).state
    rig.platform.clear_maintenance("a")
    assert rig.cluster.guests_on("a") == []
    return sent


def requests_about_pressure_and_storages(version, state_dir):
    volume = {"rootfs": disk(200, 100, suffix=".raw")}
    rig = StorageRig(
        stored(100, 100),
        ct(200, "a", running=False, config=volume),
        version=version,
        state_dir=state_dir,
        moves={"bandwidth": "1GiB"},
    )
    rig.cluster.nodes["a"].pressure = {"memorysome": 5, "memoryfull": 5}
    rig.sim.inject(LostReply(path="*/move_disk"))
    cluster = rig.open_cluster()
    assert made(cluster.apply(cluster.plan().plan).verdict) == 2
    rig.clock.sleep(3600)
    pressure = PressureSettings(guests={"memory": {"some": 1, "full": 1, "spikes": 1}})
    client = ProxmoxClient(rig.settings.proxmox, rig.clock, rig.recording)
    ProxmoxReader(client, rig.clock, balances_cpu=False, pressure=pressure).read((), {})
    return rig.sent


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


def endpoints_of(version):
    return data_json(f"pve-api-schema-{version[0]}.json")["endpoints"]


def is_in(endpoints, path):
    return any(re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route), path) for route in endpoints)


def shape_of(request):
    """Without the names of nodes, guests, snapshots and storages."""
    return re.sub(r"/(nodes|qemu(?=/\d)|lxc|snapshot|storage)/[^/?]+", r"/\1/*", request).removesuffix("?")


@cache
def recorded_shapes():
    """Of the requests that Proxmox's own daemons have answered."""
    replies = data_json("pve-recordings/pve9.json")["replies"]
    return {shape_of(request) for request, reply in replies.items() if reply["status"] == 200}


def checked(requests, endpoints):
    """The kinds of request."""
    seen = set()
    for request in requests:
        path = request.url.path.removeprefix("/api2/json")
        if path in TAKE_NO_PARAMETERS and path not in endpoints:
            assert (request.method, request.url.query, request.content) == ("GET", b"", b"")
            continue
        if f"{path}?{request.url.query.decode()}" in CEPH_PROBES and path not in endpoints:
            continue
        if not is_in(endpoints, path):  # the schemas are an excerpt
            assert shape_of(f"{request.method} {path}?{request.url.query.decode()}") in recorded_shapes()
            continue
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
    return seen


@pytest.mark.parametrize(("version", "kinds"), [("8.4", 29), ("9.2", 30)])
def test_every_request_is_valid(version, kinds):
    assert len(checked(requests_of_a_wide_scenario(version), endpoints_of(version))) >= kinds


@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_requests_about_pressure_and_storages_are_valid(version, tmp_path):
    requests = [
        one for one in requests_about_pressure_and_storages(version, tmp_path) if not is_about_volumes(one)
    ]
    routes = {route for _, route in checked(requests, endpoints_of(version))}
    assert "/nodes/{node}/storage" in routes
    assert ("/nodes/{node}/qemu/{vmid}/rrddata" in routes) == (version == "9.2")


@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_requests_about_volumes_are_valid(version, tmp_path):
    endpoints = endpoints_of(version)
    if "/nodes/{node}/qemu/{vmid}/move_disk" not in endpoints:
        pytest.skip("these schemas lack move_disk, move_volume and a storage's content")
    requests = filter(is_about_volumes, requests_about_pressure_and_storages(version, tmp_path))
    assert len(checked(requests, endpoints)) == 3


def is_about_volumes(request):
    return request.url.path.endswith(("/move_disk", "/move_volume", "/content"))
