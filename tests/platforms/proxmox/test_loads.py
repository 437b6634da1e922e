"""Amounts, node states, and what a read costs."""

import json
from collections import Counter

import httpx
import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has, kinds, quoted
from tests.support.simulated import Intercepted, ct, vm
from trimtab.model.documents import parse_snapshot
from trimtab.model.kinds.platforms import Marked, Unmatched
from trimtab.model.kinds.proxmox import ProxmoxNode, ProxmoxWarning
from trimtab.model.load import loads, totals
from trimtab.simulation.cluster import GIB, Node, Storage
from trimtab.simulation.faults import HttpError, StalledStatistics, VanishingGuest
from trimtab.simulation.ha_config import HaResource
from trimtab.text.json import to_json

CPU = {"resources": ["cpu"]}
VERSIONS = pytest.mark.parametrize("version", ["8.4", "9.2"])


def sums(snapshot, resource, unit=1):
    return [total / unit for total in totals(snapshot, "used", resource).values()]


@VERSIONS
def test_memory_is_what_a_guest_costs_its_host_not_what_it_sees(version):
    host = Node("a", version=version, memory_overhead=2 * GIB)
    rig = Rig(host, vm(100, "a", gib=8, memory=16 * GIB, memory_seen=GIB, vcpus=4), version=version)
    assert rig.guest(100).used["memory"] == 8 * GIB
    assert rig.guest(100).assigned == {"memory": 16 * GIB, "cpu": 4}
    assert rig.node("a").overhead["memory"] == 2 * GIB


@pytest.mark.parametrize(("version", "overhead"), [("9.2", 2), ("8.4", 32)])
def test_the_zfs_cache_is_no_load_where_the_api_shows_it(version, overhead):
    rig = Rig(Node("a", version=version, memory_overhead=2 * GIB, zfs_arc=30 * GIB), version=version)
    assert rig.node("a").overhead["memory"] == overhead * GIB


def test_cpu_is_reckoned_in_cores_and_shown_as_use():
    rig = Rig(vm(100, "a", cores=25.6, vcpus=32), ct(200, "b", cores=1.2, vcpus=2), Node("b", cpu_overhead=2))
    snapshot = rig.platform.observe()
    assert loads(snapshot, "used", "cpu") == pytest.approx({"a": 80, "b": 10, "c": 0})
    assert snapshot.workload_by_id["100"].used["cpu"] == pytest.approx(25.6)


def test_a_spike_of_cpu_is_averaged_out_and_a_lasting_change_is_not():
    rig = Rig(vm(100, "a", cores=lambda time: 8 if time > -15 else 1, vcpus=8), balance=CPU)
    assert 1 < rig.guest(100).used["cpu"] < 1.3
    rig.clock.sleep(450)
    assert rig.guest(100).used["cpu"] == pytest.approx(4.65, abs=0.1)
    rig.clock.sleep(900)
    assert rig.guest(100).used["cpu"] == 8


def test_without_history_the_latest_sample_is_used_and_that_is_said():
    rig = Rig(vm(100, "a", cores=1.5), Node("a", cpu_overhead=1), balance=CPU)
    rig.sim.inject(HttpError("/cluster/metrics/export", status=501))
    assert sums(rig.platform.observe(), "cpu") == [2.5, 0, 0]
    assert has(rig.warnings(), ProxmoxWarning.SINGLE_CPU_SAMPLE, nodes=["a", "b", "c"])


def test_numbers_may_all_come_as_strings():
    rig = Rig(vm(100, "a", cores=1), ct(200, "b", cores=0.5), ha={100: HaResource()})

    def stringify(request):
        reply = rig.sim.transport.handle_request(request)
        return httpx.Response(
            reply.status_code, json=json.loads(reply.content, parse_int=str, parse_float=str)
        )

    assert rig.new_process(Intercepted(stringify)).observe() == rig.platform.observe()


@VERSIONS
@pytest.mark.parametrize("speed", [1, 100])
@pytest.mark.parametrize("wait", [0, *(pytest.param(wait, marks=pytest.mark.slow) for wait in (7, 12, 45))])
def test_loads_are_right_straight_after_moves_in_any_process(version, speed, wait):
    hosts = [Node(name, version=version, memory_overhead=GIB, cpu_overhead=0.5) for name in "abc"]
    guests = (
        vm(100, "a", 20, 2, migration_seconds=3),
        ct(200, "a", 10, 1, migration_seconds=13),
        vm(101, "a", 5, 1.5),
    )
    rig = Rig(*hosts, *guests, version=version, speed=speed, balance=CPU)
    rig.platform.observe()
    for vmid, target in ((200, "c"), (100, "c"), (100, "b")):
        assert rig.carry_out(vmid, target).state == "arrived"
    rig.clock.sleep(wait / speed)
    for snapshot in (rig.platform.observe(["101"]), rig.platform.observe(), rig.new_process().observe()):
        assert sums(snapshot, "memory", GIB) == [6, 21, 11]
        assert sums(snapshot, "cpu") == pytest.approx([2, 2.5, 1.5])


@pytest.mark.slow
def test_loads_are_right_after_more_moves_than_the_clusters_task_list_holds():
    rig = Rig(*(vm(vmid, "a", 1, 0.5) for vmid in range(100, 140)), speed=100, balance=CPU)
    for vmid in range(100, 140):
        rig.carry_out(vmid, "b")
    assert sums(rig.new_process().observe(), "cpu") == pytest.approx([0, 20, 0], abs=1e-4)


def test_a_guest_that_is_partly_on_its_target_is_not_counted_there_twice():
    rig = Rig(vm(100, "a", gib=20, migration_seconds=100))
    rig.platform.observe()
    rig.platform.start(rig.move(100, "b"))
    rig.cluster.nodes["b"].memory_overhead = 15 * GIB  # the pages copied so far
    rig.clock.sleep(95)
    assert rig.node("b").overhead["memory"] == 0


def test_stopped_guests_and_templates_hold_nothing():
    rig = Rig(vm(100, "a", running=False), vm(101, "a", template=True))
    for workload in rig.platform.observe().workloads:
        assert workload.used == workload.assigned == {"memory": 0, "cpu": 0}
        assert workload.drain_only and not workload.running and not workload.downtime
    assert rig.guest(101).kind == "template"


def test_missing_statistics_are_unknown_and_not_zero():
    rig = Rig(vm(100, "a", gib=8, name="db"), guests={"ignore": "db"})
    rig.sim.inject(StalledStatistics("a"))
    rig.clock.sleep(400)
    snapshot = rig.platform.observe()
    [guest] = snapshot.workloads
    assert guest.used == {"memory": None, "cpu": None}
    assert (guest.assigned["memory"], guest.movable) == (8 * GIB, False)
    assert snapshot.unmeasured == {"a"}
    assert has(rig.warnings(), ProxmoxNode.NO_STATISTICS, node="a")
    assert parse_snapshot(json.dumps(to_json(snapshot)).encode()) == snapshot


def test_a_node_that_does_not_answer_takes_and_gives_nothing_at_little_cost():
    rig = Rig(*(vm(vmid, "b") for vmid in range(100, 150)))
    rig.sim.inject(HttpError("/nodes/b/*", status=595, message="No route to host"))
    snapshot = rig.platform.observe()
    assert snapshot.unmeasured == {"b"}
    assert not any(workload.movable for workload in snapshot.workloads)
    assert "No route to host" in quoted(snapshot.warnings[0])
    assert len([request for request in rig.sim.requests if request.status == 595]) == 3


@pytest.mark.parametrize("to", ["b", None])
def test_a_guest_that_leaves_while_it_is_read_is_read_again(to):
    rig = Rig(vm(100, "a", gib=8), vm(101, "a"))
    rig.sim.inject(VanishingGuest(100, to, times=1))
    snapshot = rig.platform.observe()
    assert {one.id: one.node for one in snapshot.workloads if one.movable} == {"101": "a"} | (
        {"100": to} if to else {}
    )
    assert sums(snapshot, "memory", GIB) == [1, 8 if to else 0, 0]


def test_reservations_come_off_capacity_and_limits():
    reserve = {
        "default": {"memory": "4GiB", "cpu": 2},
        "B.example.net": {"memory": "20GiB"},
        "c": {"memory": "1TiB"},
    }
    rig = Rig(nodes={"reserve": reserve, "overcommit": {"cpu": 3}})
    assert [node.capacity["memory"] / GIB for node in rig.platform.observe().nodes] == [96, 80, 96]
    assert rig.node("b").limits == {"used": {"memory": 80 * GIB}, "assigned": {"cpu": 90}}
    assert has(rig.warnings(), ProxmoxWarning.RESERVE_TOO_LARGE, node="c", reserve=1024 * GIB)


def test_disk_is_the_local_guest_storage_and_an_arrival_must_fit_what_is_free():
    storages = (Storage("local-lvm", "lvmthin", size=100 * GIB, used=60 * GIB),)
    rig = Rig(*storages, vm(100, "a", config={"scsi1": "local-lvm:vm-100-disk-1,size=50G"}), vm(101, "b"))
    snapshot = rig.platform.observe()
    assert [workload.used.get("disk") for workload in snapshot.workloads] == [50 * GIB, None]
    assert loads(snapshot, "used", "disk")["a"] == 60
    assert [node.limits["assigned"]["storage:local-lvm"] / GIB for node in snapshot.nodes] == [90, 40, 40]


@pytest.mark.parametrize("source", ["config", "ha", "record"])
def test_maintenance_has_one_result_whatever_its_source(source):
    rig = Rig(nodes={"maintenance": "C.example.net"} if source == "config" else {})
    rig.cluster.nodes["c"].maintenance = source == "ha"
    if source == "record":
        rig.new_process().record_maintenance("c")
    assert [node.state for node in rig.platform.observe().nodes] == ["online", "online", "maintenance"]
    by_source = {
        "config": Marked.LISTED_FOR_MAINTENANCE,
        "ha": ProxmoxNode.HA_MAINTENANCE,
        "record": Marked.DRAINED_BY_COMMAND,
    }
    assert kinds(rig.node("c").reason) == [by_source[source]]
    rig.cluster.nodes["c"].online = False
    rig.clock.sleep(400)
    assert rig.node("c").state == "offline"
    assert rig.warnings() == ()


def test_recording_and_clearing_maintenance_can_be_repeated():
    rig = Rig()
    rig.platform.record_maintenance("a")
    rig.platform.record_maintenance("a")
    assert [rig.platform.clear_maintenance("a") for _ in range(2)] == [True, False]
    assert rig.node("a").state == "online"


@pytest.mark.parametrize("written", ["c", "C", "c.example.net", "c*", "c*.example.net"])
def test_an_ignored_node_is_found_in_any_form_and_beats_maintenance(written):
    snapshot = Rig(nodes={"ignore": written, "maintenance": "c"}).platform.observe()
    assert [node.state for node in snapshot.nodes] == ["online", "online", "offline"]


@pytest.mark.parametrize("key", ["ignore", "maintenance"])
@pytest.mark.parametrize("written", ["zz", "*.example.net"])
def test_a_node_name_that_matches_nothing_is_warned_of(key, written):
    assert has(
        Rig(nodes={key: written}).warnings(), Unmatched.UNMATCHED_NODE, setting=f"nodes.{key}", name=written
    )


@pytest.mark.slow
def test_a_cold_read_asks_once_for_each_guest_and_a_warm_one_does_not():
    def requests(guests):
        rig = Rig(*(vm(100 + index, "abc"[index % 3]) for index in range(guests)), balance=CPU)
        counts = []
        for pause, afresh in ((0, ()), (1, ["100"]), (60, ()), (3600, ())):
            rig.clock.sleep(pause)
            before = len(rig.sim.requests)
            rig.platform.observe(afresh)
            counts.append(len(rig.sim.requests) - before)
        refused = Counter((one.path, one.status) for one in rig.sim.requests if one.status != 200)
        assert refused == {
            ("/cluster/ceph/status", 500): 2
        }  # which is how Proxmox says that there is no Ceph
        return counts

    few, many = requests(15), requests(75)
    assert many[0] - few[0] == 60
    assert many[1:] == few[1:]
    assert many[1] < 10


def test_a_changed_configuration_is_seen_at_once_when_asked_for_and_else_in_time():
    rig = Rig(vm(100, "a"), vm(101, "a"))
    rig.platform.observe()
    for guest in rig.cluster.guests.values():
        guest.config["usb0"] = "host=1-2"
    assert [workload.movable for workload in rig.platform.observe(["100"]).workloads] == [False, True]
    rig.clock.sleep(601)
    assert not rig.guest(101).movable
