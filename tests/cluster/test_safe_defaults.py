"""Default settings on the simulator: what a node may take in, and when a drain may begin."""

from dataclasses import replace

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.simulated import vm
from trimtab.cluster.cluster import Cluster
from trimtab.model.kinds.planning import Barred, Wrong
from trimtab.model.kinds.run import Stale
from trimtab.simulation.cluster import GIB, Node
from trimtab.simulation.faults import FailedMigration, NodeLoss


@pytest.fixture
def site(tmp_path):
    def site(*parts, **sections):
        rig = Rig(*parts, state_dir=tmp_path, **sections)
        rig.live = Cluster(rig.platform, rig.settings, rig.clock)
        rig.plan = lambda **goal: rig.live.plan(replace(rig.settings.goal(), **goal)).plan
        return rig

    return site


def lose(rig, node):
    rig.sim.inject(NodeLoss(node=node, seconds=10_000))
    rig.clock.sleep(60)


def test_a_drain_that_would_cost_quorum_is_refused_before_anything_changes(site):
    rig = site(vm(100, "a"))
    lose(rig, "c")
    report = rig.live.drain(rig.plan(drain=("a",)))
    assert (report.ok, [cause.kind for cause in report.causes]) == (False, ["quorum"])
    assert [one.path for one in rig.sim.requests if one.method != "GET"] == []
    assert rig.live.drain(rig.plan(drain=("a",), relax=("quorum",))).ok


def test_a_node_that_is_lost_while_the_plan_is_read_stops_the_drain(site):
    rig = site(vm(100, "a"))
    plan = rig.plan(drain=("a",))
    lose(rig, "c")
    assert not rig.live.drain(plan).ok
    assert (rig.sim.migrations, rig.live.drained(["a"])) == ([], [])


def test_a_drain_fails_if_quorum_could_no_longer_spare_the_node_at_its_end(site):
    rig = site(vm(100, "a", migration_seconds=200), vm(101, "c", gib=50))
    rig.sim.after(20, lambda: rig.sim.inject(NodeLoss(node="c", seconds=10_000)))
    report = rig.live.drain(rig.plan(drain=("a",)))
    assert rig.cluster.guests[100].node == "b"
    assert (report.ok, [cause.kind for cause in report.causes]) == (False, ["quorum"])


def test_a_second_drain_counts_the_first_node_as_gone(site):
    rig = site(vm(100, "a"), vm(101, "b"))
    assert rig.live.drain(rig.plan(drain=("a",))).ok
    assert not rig.live.drain(rig.plan(drain=("b",))).ok


def test_balancing_memory_leaves_a_node_with_busy_cpus_alone(site):
    heavy = (vm(100 + index, "a", gib=15, cores=4, vcpus=8) for index in range(5))
    busy = vm(200, "b", gib=5, cores=28, vcpus=32, tags=["plb_ignore"])
    assert set(site(*heavy, busy).plan().destinations.values()) == {"c"}


def test_a_move_is_called_off_if_its_target_has_filled_up_meanwhile(site):
    rig = site(
        *(vm(100 + index, "a", gib=30) for index in range(3)), vm(200, "b", gib=60), vm(201, "c", gib=30)
    )
    plan = rig.plan()
    assert list(plan.destinations.values()) == ["c"]
    rig.cluster.guests[201].memory = rig.cluster.guests[201].memory_used = 65 * GIB
    rig.sim.next_sample()
    assert not rig.live.apply(plan, replan=False).ok
    assert rig.sim.migrations == []


@pytest.mark.parametrize(("moves", "left"), [({}, 2), ({"drain_ceiling": "99%"}, 0)])
def test_a_drain_stops_at_95_percent(site, moves, left):
    guests = (vm(100 + index, "abc"[index % 3], gib=22, memory_used=11 * GIB) for index in range(18))
    rig = site(*guests, moves=moves)
    report = rig.live.drain(rig.plan(drain=("a",)))
    assert (report.ok, len(rig.cluster.guests_on("a"))) == (not left, left)


@pytest.mark.parametrize(("nodes", "on_b"), [({}, 1), ({"overcommit": {"memory": 2}}, 2)])
def test_a_drain_overcommits_no_node_unless_the_config_allows_it(site, nodes, on_b):
    idle = (vm(vmid, "a", gib=48, memory_used=4 * GIB) for vmid in (100, 101))
    rig = site(Node("b", 64 * GIB), Node("c", 512 * GIB), *idle, vm(200, "c", gib=205), nodes=nodes)
    assert list(rig.plan(drain=("a",)).destinations.values()).count("b") == on_b


def test_a_large_local_disk_moves_only_for_a_drain(site):
    def parts():
        archive = vm(100, "a", gib=30, config={"scsi0": "local-lvm:vm-100-disk-0,size=400G"})
        return archive, vm(101, "a", gib=30, tags=["plb_ignore"]), vm(102, "b", gib=30)

    rig = site(*parts())
    assert rig.plan().moves == []
    assert rig.plan(consolidate=True, relax=("quorum",)).destinations.keys() <= {"102"}
    assert [move.copied_bytes for move in rig.plan(drain=("a",)).moves] == [400 * GIB]
    assert site(*parts(), moves={"large_disk": "none"}).plan().destinations == {"100": "c"}


def test_a_drain_from_which_nothing_can_leave_migrates_nothing(site):
    crowd = (vm(200 + index, "b", gib=15) for index in range(5))
    rig = site(vm(100, "a", config={"hostpci0": "0000:41:00"}), *crowd)
    assert not rig.live.drain(rig.plan(drain=("a",))).ok
    assert rig.sim.migrations == []


def test_a_drained_node_that_is_left_alone_is_not_counted_on_either(site):
    rig = site(vm(100, "a"), nodes={"ignore": "b"})
    assert rig.live.drain(rig.plan(drain=("b",))).ok
    assert not rig.live.drain(rig.plan(drain=("a",))).ok


def lopsided():
    return *(vm(100 + index, "a", gib=10) for index in range(7)), vm(110, "b", gib=10), vm(111, "c", gib=10)


@pytest.mark.parametrize(
    ("given", "used", "kind"), [(95, 10, Barred.OVERCOMMITS), (65, 65, Stale.SPREAD_WORSE)]
)
def test_a_saved_plan_that_would_now_do_harm_is_stale(site, given, used, kind):
    rig = site(*lopsided())
    plan = rig.plan()
    for vmid in (110, 111):
        rig.cluster.guests[vmid].memory, rig.cluster.guests[vmid].memory_used = given * GIB, used * GIB
    rig.sim.next_sample()
    assert has(rig.live.apply(plan, replan=False).verdict, kind)
    assert rig.sim.migrations == []


def test_what_a_run_leaves_open_is_measured(site):
    rig = site(*lopsided(), moves={"parallel": 1})
    rig.sim.inject(FailedMigration())
    [left] = rig.live.apply(rig.plan()).unresolved
    assert has(left.reason, Wrong.IMBALANCE, spread=60)


def test_a_node_in_maintenance_is_emptied_but_not_called_free_to_go(site):
    rig = site(vm(100, "a"), nodes={"maintenance": "a"})
    lose(rig, "c")
    plan = rig.plan()
    report = rig.live.apply(plan)
    assert [[cause.kind for cause in each.causes] for each in (plan, report)] == [["quorum"]] * 2
    assert (report.ok, rig.cluster.guests[100].node) == (False, "b")
