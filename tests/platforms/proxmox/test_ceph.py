"""What the gate says of a simulated Ceph, and what it costs to read."""

import json
from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, remedies
from tests.support.ceph import CephRig
from tests.support.simulated import Intercepted, vm
from trimtab.model.documents import parse_snapshot
from trimtab.model.errors import InputError, NotPermitted
from trimtab.model.goal import Goal
from trimtab.model.kinds.ceph import CephNeed, CephTrouble
from trimtab.model.kinds.removal import Gate
from trimtab.planning.failover.check import check_failover
from trimtab.planning.removal import Removal, ceph_troubles, is_passing, watch_seconds, why_not_remove
from trimtab.planning.roll.plan import plan_roll
from trimtab.simulation.ceph_config import CephPool
from trimtab.simulation.cluster import AUDITOR, ROOT, Node
from trimtab.simulation.faults import FrozenCephDaemon, HttpError, HungRequest, NodeLoss, StoppedCephDaemon
from trimtab.text.json import to_json

ALL, COMPUTE = "abcdefg", "defg"
RELAXED = {"relax": ["ceph"]}


@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_both_shapes_of_ok_to_stop_are_understood(version):
    rig = CephRig(version=version, mds=["a", "c"], not_ok_to_stop={"osd.3", "mds.a"})
    assert rig.free() == "cdefg"
    assert has(rig.against("b"), CephNeed.CEPH_NOT_OK_TO_STOP, daemon="osd.3")
    rig.ceph.not_ok_to_stop.clear()
    rig.clock.sleep(30)
    assert rig.free() == ALL


def test_single_answers_do_not_add_up():
    rig = CephRig(pools=[CephPool("vms", failure_domain="osd")])
    assert all(one.ok_to_stop for one in rig.platform.observe().ceph.of("osd"))
    assert has(rig.against("a"), CephNeed.CEPH_MIN_SIZE, pool="vms", left=1)
    rig.sim.node_power.shut_down("a", comes_back=True)
    rig.clock.sleep(10)
    assert rig.sim.ceph.outages


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "free", "need"),
    [
        ({"pools": [CephPool("vms", failure_domain="osd")], "osds_each": 1}, ALL, None),
        ({"managers": ["a"]}, ALL, None),
        ({"crush_hosts": {"a": "a-nvme"}, "name_suffix": "-1", "mds": ["a", "d"]}, ALL, None),
        ({"pools": [CephPool("vms"), CephPool("two", size=2)]}, COMPUTE, CephNeed.CEPH_MIN_SIZE),
        ({"monitors": ["a", "b"]}, "cdefg", CephNeed.CEPH_MONITORS),
        ({"mds": ["a"]}, "bcdefg", CephNeed.CEPH_NO_STANDBY),
    ],
)
def test_the_layout_decides_which_nodes_can_ever_go(options, free, need):
    rig = CephRig(**options)
    assert rig.free() == free
    assert rig.kinds("a") == ([Gate.CEPH_NEEDS, need] if need else [])
    assert not any(map(is_passing, rig.against("a")))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "most"), [(3, 1), (4, 2)])
def test_nodes_go_together_only_as_far_as_the_pools_prove(size, most):
    rig = CephRig("abcde", pools=[CephPool("vms", size=size)])
    snapshot = rig.platform.observe()
    groups = plan_roll(snapshot, Goal(), ALL, at_once=3).groups
    assert sorted(name for group in groups for name in group) == list(ALL)
    assert max(len(set(group) & set("abcde")) for group in groups) == most
    assert not any(why_not_remove(snapshot, Removal(nodes=group)) for group in groups)
    assert CephNeed.CEPH_MONITORS in rig.kinds("ab")


@pytest.mark.slow
def test_a_node_in_maintenance_or_just_lost_is_not_counted_on():
    rig = CephRig("abcd", Node("d", maintenance=True))
    assert (rig.free(), has(rig.against("a"), CephNeed.CEPH_MIN_SIZE, absent=["d"])) == (COMPUTE, True)
    rig = CephRig("abcd")
    rig.sim.inject(NodeLoss("d"))
    assert (ceph_troubles(rig.platform.observe()), "a" in rig.free()) == ([], False)


@pytest.mark.slow
def test_the_gate_is_shut_from_a_shutdown_until_ceph_has_recovered():
    rig = CephRig(managers=["a"])
    rig.platform.observe()
    rig.sim.node_power.shut_down("a", comes_back=True)
    rig.clock.sleep(3)
    while causes := rig.against("b"):
        assert all(map(is_passing, causes))
        assert rig.clock.monotonic() < 300
        rig.clock.sleep(10)
    rig.sim.node_power.shut_down("b", comes_back=True)
    rig.clock.sleep(10)
    assert rig.sim.ceph.outages == []


def test_a_frozen_osd_shows_within_the_watch():
    rig = CephRig()
    rig.sim.inject(FrozenCephDaemon("osd.4"))
    snapshot = rig.platform.observe()
    assert (rig.free(), watch_seconds(snapshot, Removal(nodes=("d",)))) == (ALL, 0)
    rig.clock.sleep(watch_seconds(snapshot, Removal(nodes=("a",))))
    assert has(rig.against("a"), CephTrouble.CEPH_DAEMONS_DOWN, daemons=["osd.4"], nodes=["c"])
    assert rig.free() == COMPUTE


def test_without_a_manager_clean_placement_groups_prove_nothing():
    rig = CephRig(managers=["a"])
    rig.sim.inject(StoppedCephDaemon("mgr.a"), StoppedCephDaemon("osd.0", after=1))
    rig.clock.sleep(60)
    assert list(rig.platform.observe().ceph.placement_groups) == ["active+clean"]
    assert rig.kinds("b") == [Gate.CEPH_NOT_READY, CephTrouble.CEPH_NO_MANAGER]
    assert rig.clock.monotonic() == 60  # nothing was asked that would hang


@pytest.mark.parametrize(
    ("options", "trouble"),
    [
        ({"flags": {"noout", "noscrub"}, "warnings": {"RECENT_CRASH": "so", "PG_NOT_SCRUBBED": "so"}}, None),
        ({"warnings": {"OSD_NEARFULL": "so"}, "muted": {"OSD_NEARFULL"}}, None),
        ({"flags": {"noout", "norecover"}}, CephTrouble.CEPH_WARNING),
        ({"warnings": {"OF_A_LATER_RELEASE": "so"}}, CephTrouble.CEPH_WARNING),
        ({"errors": {"OSD_FULL": "so"}, "muted": {"OSD_FULL"}}, CephTrouble.CEPH_ERROR),
    ],
)
def test_only_harmless_warnings_pass(options, trouble):
    assert CephRig(**options).kinds("a") == ([Gate.CEPH_NOT_READY, trouble] if trouble else [])


@pytest.mark.slow
@pytest.mark.parametrize("route", ["status", "osd", "pool", "crush", "cmd-safety"])
def test_unknown_is_a_no(route):
    for status, kind in ((403, Gate.CEPH_UNKNOWN), (500, Gate.CEPH_NOT_READY)):
        rig = CephRig()
        rig.sim.inject(HttpError(f"*/ceph/{route}", status=status))
        assert rig.kinds("a")[0] == kind


@pytest.mark.slow
@pytest.mark.parametrize("data", [None, [], {}, "x", {"root": {"children": [{"type": "osd"}]}, "health": 1}])
def test_a_malformed_reply_is_a_no(data):
    for route in ("status", "osd", "cmd-safety"):
        rig = CephRig()

        def garble(request, rig=rig, route=route):
            reply = rig.sim.transport.handle_request(request)
            return (
                type(reply)(200, json={"data": data})
                if request.url.path.endswith(f"/ceph/{route}")
                else reply
            )

        rig.connect(Intercepted(garble))
        assert CephTrouble.CEPH_UNREAD in rig.kinds("a")


@pytest.mark.slow
def test_an_osd_on_an_unknown_host_holds_every_node():
    rig = CephRig(crush_hosts={"a": "old-name"})
    rig.sim.inject(HttpError("/cluster/ceph/metadata", status=501))
    assert (rig.free(), rig.kinds("g")) == ("", [Gate.CEPH_NEEDS, CephNeed.CEPH_UNPLACED])


@pytest.mark.slow
def test_a_release_may_lack_the_pools_or_ok_to_stop_but_not_both():
    def lacking(*routes):
        rig = CephRig("abcde")
        rig.sim.inject(*(HttpError(f"*/ceph/{route}", status=501) for route in routes))
        return rig

    assert lacking("cmd-safety").free() == (rig := lacking("pool")).free() == ALL
    assert rig.kinds("de") == [Gate.CEPH_NEEDS, CephNeed.CEPH_ONE_AT_A_TIME]
    assert lacking("pool", "cmd-safety").free() == "fg"


@pytest.mark.slow
def test_a_ceph_that_vanishes_is_not_at_once_taken_to_be_gone():
    rig = CephRig()
    rig.platform.observe()
    rig.sim.inject(HttpError("*/ceph/*", message="pveceph configuration not initialized - missing"))
    assert rig.free() == ""
    rig.clock.sleep(600)
    assert rig.platform.observe().ceph is None


@pytest.mark.slow
def test_a_setup_without_monitors_and_an_external_ceph_count_as_none():
    def answering(replies):
        def answer(request):
            reply = rig.sim.transport.handle_request(request)
            change = replies.get(request.url.path.rpartition("/ceph/")[2])
            return type(reply)(200, json={"data": change(reply.json()["data"])}) if change else reply

        rig.connect(Intercepted(answer))
        return rig.platform.observe().ceph

    rig = CephRig(crush_hosts={name: f"store-{name}" for name in "abc"}, name_suffix="-1")
    elsewhere = dict.fromkeys(("mon", "mgr"), lambda rows: [row | {"host": "store"} for row in rows])
    assert answering(elsewhere | {"metadata": lambda data: {}}) is None
    rig.sim.inject(HttpError("*/ceph/status", message="rados_connect failed - No such file or directory"))
    assert answering({}).unread
    assert answering({"mon": lambda rows: []}) is None


def test_a_host_without_ceph_asks_a_node_that_has_it():
    rig = CephRig("efg", flags={"noout"})
    assert (rig.free(), rig.platform.noout()) == (ALL, True)
    assert CephNeed.CEPH_MIN_SIZE in rig.kinds("ef")
    with pytest.raises(NotPermitted):
        rig.platform.set_noout(False)


def test_noout_is_set_through_any_listed_host_and_keeps_osds_in():
    rig = CephRig("bcd", hosts=2)
    rig.platform.set_noout(True)
    rig.sim.inject(StoppedCephDaemon("osd.0"))
    rig.clock.sleep(700)
    assert (rig.platform.noout(), rig.platform.observe().ceph.noout, rig.sim.ceph.marked_out) == (
        True,
        True,
        [],
    )
    rig.platform.set_noout(False)
    rig.clock.sleep(700)
    assert (rig.platform.noout(), rig.sim.ceph.marked_out) == (False, ["osd.0"])
    rig.cluster.users[ROOT].privileges = {"/": AUDITOR}
    with pytest.raises(NotPermitted):
        rig.platform.set_noout(True)


@pytest.mark.slow
def test_only_a_manager_with_a_standby_may_be_switched_off():
    rig = CephRig(monitors=["a", "b", "d"], managers=["e"], mds=["a", "f"])
    assert rig.free(fate="switched-off", asked=True, **RELAXED) == "g"
    assert CephRig(managers=["a", "e"]).free(fate="switched-off") == COMPUTE
    rig = CephRig(managers=["d", "e"])
    assert rig.kinds("d", fate="switched-off") == []
    assert Gate.CEPH_MEMBER in rig.kinds("de", fate="switched-off")


def test_a_person_may_relax_anything_but_a_roll_still_waits_for_recovery():
    rig = CephRig(pools=[CephPool("two", size=2)])
    groups = plan_roll(rig.platform.observe(), Goal(relax=("ceph",)), "abc", at_once=3).groups
    assert sorted(groups) == [("a",), ("b",), ("c",)]
    rig.sim.inject(StoppedCephDaemon("osd.0"))
    assert remedies(rig.against("a", asked=True)) == [("search.relax", "ceph")]
    assert (rig.free(asked=True, **RELAXED), rig.free(**RELAXED)) == (ALL, COMPUTE)


@pytest.mark.slow
def test_check_says_which_failures_ceph_would_bear():
    def answers(rig):
        return [check_failover(rig.platform.observe(), 1).answers[name] for name in "ad"]

    rig = CephRig(warnings={"OSD_NEARFULL": "so"})
    assert answers(rig) == ["yes", "yes"]
    assert sorted(check_failover(rig.platform.observe(), 2).lacks) == [("a", "b"), ("a", "c"), ("b", "c")]
    rig.sim.inject(StoppedCephDaemon("osd.4"))
    assert answers(rig) == ["not sure", "yes"]
    assert answers(CephRig(pools=[CephPool("two", size=2)])) == ["no", "yes"]


def test_a_saved_snapshot_keeps_ceph():
    snapshot = CephRig(not_ok_to_stop={"osd.1"}, flags={"noout"}).platform.observe()
    assert parse_snapshot(json.dumps(to_json(snapshot)).encode()).ceph == snapshot.ceph
    with pytest.raises(InputError, match=r"ceph\.daemons"):
        parse_snapshot(json.dumps(to_json(replace(snapshot, nodes=snapshot.nodes[1:]))).encode())


def poll(rig, times):
    for _ in range(times):
        rig.platform.observe()
        rig.clock.sleep(20)


def test_a_cluster_without_ceph_is_seldom_asked():
    poll(rig := CephRig(None, hosts=3), 5)
    assert (len(rig.asked()), rig.platform.observe().ceph) == (2, None)


@pytest.mark.slow
def test_a_poll_costs_one_request_and_a_move_none():
    rig = CephRig("abc", vm(100, "a"), osds_each=8)
    rig.platform.observe()
    first = len(rig.asked())
    assert len(rig.asked("cmd-safety")) == 24 + 3
    rig.platform.observe(["100"])
    poll(rig, 5)
    assert len(rig.asked()) == first + 5
    rig.platform.set_noout(True)
    rig.platform.record_maintenance("b")
    rig.ceph.not_ok_to_stop.add("osd.8")
    assert kinds(rig.against("b")) == [Gate.CEPH_NOT_READY, CephNeed.CEPH_NOT_OK_TO_STOP]
    assert len(rig.asked("cmd-safety")) == 24 + 3 + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "faults", [[HungRequest("*/ceph/*")], [StoppedCephDaemon("mon.a"), StoppedCephDaemon("mon.b")]]
)
def test_a_ceph_that_hangs_costs_few_timeouts_and_hides_no_guest(faults):
    rig = CephRig("abc", vm(100, "a"), hosts=3)
    rig.sim.inject(*faults)
    poll(rig, 15)
    snapshot = rig.platform.observe()
    assert snapshot.ceph.unread
    assert (snapshot.workload_by_id["100"].movable, snapshot.unmeasured) == (True, frozenset())
    assert len(rig.asked()) <= 8
