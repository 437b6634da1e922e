"""A snapshot that is served comes back through the real client."""

import json

import pytest

from tests.support.simulated import Simulated
from trimtab.config.settings import Settings
from trimtab.model.documents import parse_snapshot
from trimtab.model.errors import InputError
from trimtab.model.load import loads
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import GIB
from trimtab.simulation.from_snapshot import cluster_from, differences


def node(name, cpu=16, **fields):
    return {"name": name, "capacity": {"memory": 64 * GIB, "cpu": cpu}} | fields


def workload(vmid, host, vcpus=4, **fields):
    sizes = {"used": {"memory": 3 * GIB + 7, "cpu": 0.3}, "assigned": {"memory": 8 * GIB, "cpu": vcpus}}
    return {"id": str(vmid), "name": f"guest-{vmid}", "node": host} | sizes | fields


def snapshot_of(nodes, workloads=(), rules=()):
    return parse_snapshot(json.dumps({"nodes": nodes, "workloads": workloads, "rules": rules}).encode())


def read_back(snapshot, version="9.2"):
    sim = Simulated(cluster_from(snapshot, version))
    settings = Settings(proxmox={"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"})
    return ProxmoxPlatform(settings, sim.clock, sim.transport).observe()


def allowed(snapshot, key):
    limits = [snapshot.nodes_of(pin) for pin in snapshot.workload_by_id[key].pins]
    return set(snapshot.node_by_name).intersection(*limits)


@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_loads_rules_pins_and_maintenance_come_back(version):
    given = snapshot_of(
        [
            node("a", overhead={"memory": 2 * GIB, "cpu": 0.2}),
            node("B", cpu=39.15),
            node("c", state="maintenance"),
        ],
        [
            workload(100, "a", allowed_nodes=["a", "B"]),
            workload(101, "a", movable=False),
            workload(102, "B", vcpus=0.36),
            workload(103, "c"),
        ],
        [
            {"name": "Data base", "kind": "apart", "workloads": ["100", "101"]},
            {"name": "data/base", "kind": "apart", "workloads": ["102", "103"]},
            {"name": "web", "kind": "together", "workloads": ["100", "103"]},
        ],
    )
    found = read_back(given, version)
    for mode in ("used", "assigned"):
        for resource in ("memory", "cpu"):
            assert loads(found, mode, resource) == pytest.approx(loads(given, mode, resource))
    assert {one.name: one.state for one in found.nodes} == {"a": "online", "B": "online", "c": "maintenance"}
    assert {(r.kind, r.workloads) for r in found.rules} == {(r.kind, r.workloads) for r in given.rules}
    assert [(w.id, w.name, w.node, w.movable) for w in found.workloads] == [
        (w.id, w.name, w.node, w.movable) for w in given.workloads
    ]
    assert [allowed(found, key) for key in ("100", "102")] == [{"a", "B"}, {"a", "B", "c"}]
    assert list(differences(given)) == []


def test_a_vm_wider_than_its_own_node_keeps_its_size_and_can_still_move():
    given = snapshot_of([node("a"), node("b", cpu=8)], [workload(100, "a", vcpus=32)])
    found = read_back(given)
    assert (allowed(found, "100"), found.workloads[0].assigned["cpu"]) == ({"a", "b"}, 32)
    [difference] = differences(given)
    assert difference.endswith("has fewer: guest-100 (100)")


def test_what_proxmox_cannot_express_is_said():
    given = snapshot_of(
        [node("a", state="cordoned", capacity={"memory": GIB, "pods": 110})],
        [workload(100, "a", drain_only=True), workload(101, "a", moving_to="a")],
        [{"name": "soft", "kind": "apart", "workloads": ["100", "101"], "strict": False}],
    )
    named = [text.rpartition(": ")[2] for text in differences(given)]
    assert named == ["a", "pods", "a", "soft", "guest-100 (100)", "guest-101 (101)"]


@pytest.mark.parametrize(
    ("nodes", "workloads", "cause"),
    [
        ([], [], "needs at least one"),
        ([node("a b")], [], r"nodes\[0\].name: 'a b' cannot name a Proxmox node"),
        ([node("a"), node("A")], [], "'A' and 'a' are the same host name"),
        ([node("a")], [workload(99, "a")], r"workloads\[0\].id: '99' cannot be a VMID"),
    ],
)
def test_what_proxmox_cannot_hold_is_refused(nodes, workloads, cause):
    with pytest.raises(InputError, match=cause):
        cluster_from(snapshot_of(nodes, workloads))
