"""Plans for clusters on which other balancers have gone wrong."""

from dataclasses import replace

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.planning import make_plan
from tests.support.simulated import ct, vm
from trimtab.cluster.cluster import Cluster
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.simulation.cluster import GIB, Node, Storage
from trimtab.simulation.ha_config import HaGroup, HaResource

APART = ["plb_exclude_web"]


def two_nodes(*parts, nodes=None, **options):
    return Rig(*parts, nodes={"ignore": "c", **(nodes or {})}, **options)


def plan_for(rig, **goal):
    return make_plan(rig.platform.observe(), replace(rig.settings.goal(), **goal))


def many(first, count, node, gib, make=vm):
    return [make(vmid, node, gib) for vmid in range(first, first + count)]


def test_no_move_is_made_where_none_helps():
    plan = plan_for(
        two_nodes(Node("a", memory_overhead=4 * GIB), *many(100, 7, "a", 10), *many(200, 7, "b", 10)),
        tolerance=1,
    )
    assert plan.moves == []
    assert plan.unresolved


def test_a_lone_guest_does_not_circle_the_empty_nodes():
    assert plan_for(Rig(vm(100, "a", 40))).moves == []


def test_a_compliant_and_balanced_cluster_is_left_alone():
    assert plan_for(two_nodes(vm(100, "a", 50, tags=APART), vm(101, "b", 52, tags=APART))).moves == []
    assert plan_for(two_nodes(vm(100, "a", 10), vm(101, "b", 9, tags=["plb_pin_b"]))).moves == []


def test_a_small_node_is_not_filled_into_its_reserve():
    rig = two_nodes(
        Node("b", memory=16 * GIB),
        vm(100, "a", 13),
        vm(101, "a", 80),
        nodes={"reserve": {"b": {"memory": "4GiB"}}},
    )
    assert plan_for(rig).moves == plan_for(rig, drain=("a",)).moves == []


def test_containers_level_unequal_nodes_through_their_own_endpoint():
    guests = (*many(100, 5, "a", 2, ct), *many(200, 5, "b", 2, ct))
    rig = two_nodes(Node("b", memory=24 * GIB), *guests, guests={"move_containers": "always"})
    cluster = Cluster(rig.platform, rig.settings, rig.clock)
    assert cluster.apply(cluster.plan().plan).ok
    assert {(post.path.split("/")[2:4] == ["b", "lxc"], post.parameters["target"]) for post in rig.posts} == {
        (True, "a")
    }


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"vcpus": 8}, Node("b", threads=4)),
        ({"config": {"scsi0": "fast-a:vm-100-disk-0"}}, Storage("fast-a", nodes={"a"})),
    ],
)
def test_a_node_that_cannot_run_the_guest_is_no_candidate(fields, part):
    assert plan_for(two_nodes(vm(100, "a", 40, **fields), vm(101, "a", 40, **fields), part)).moves == []


@pytest.mark.parametrize("fields", [{"tags": APART}, {"pool": "dns"}])
def test_one_of_two_guests_that_belong_apart_moves(fields):
    rig = Rig(vm(100, "a", **fields), vm(101, "a", **fields), guests={"pools": {"dns": {"rule": "apart"}}})
    assert len(plan_for(rig).moves) == 1


@pytest.mark.parametrize(
    ("best", "options"),
    [
        (vm(100, "a", 30, tags=["plb_ignore_x"]), {}),
        (ct(100, "a", 30), {}),
        (ct(100, "a", 30), {"guests": {"own": 100, "move_containers": "always"}}),
        (vm(100, "a", 30), {"ha": {100: HaResource(group="g")}, "version": "8.4"}),
    ],
    ids=["ignored", "container", "own", "ha-group"],
)
def test_the_best_candidate_stays_counts_as_load_and_others_move(best, options):
    rig = two_nodes(best, *many(101, 3, "a", 10), HaGroup("g", {"a": 2, "b": 1}), **options)
    assert plan_for(rig).destinations == {"101": "b", "102": "b", "103": "b"}


@pytest.mark.parametrize("written", ["c", "c.example.net"])
def test_nothing_goes_to_or_from_an_ignored_node(written):
    rig = Rig(*many(100, 4, "a", 20), vm(200, "c", tags=["plb_pin_a"]), nodes={"ignore": written})
    assert {(move.source, move.target) for move in plan_for(rig).moves} == {("a", "b")}


@pytest.mark.parametrize("online", [True, False])
def test_an_empty_or_switched_off_maintenance_node_causes_no_move(online):
    def parts():
        return Node("a", online=online), *many(100, 13, "b", 4), *many(200, 10, "c", 5)

    assert plan_for(Rig(*parts(), nodes={"maintenance": "a"})).moves == []
    assert plan_for(Rig(*parts()), drain=("a",)).moves == []


def test_a_drain_needs_no_entry_in_the_config_and_avoids_ha_maintenance():
    rig = Rig(*many(100, 2, "a", 10), vm(200, "b", 60), Node("c", maintenance=True))
    assert plan_for(rig, drain=("a",)).destinations == {"100": "b", "101": "b"}


def test_with_every_node_in_maintenance_the_guest_is_named():
    plan = plan_for(Rig(vm(100, "a"), nodes={"maintenance": "a, b, c"}))
    assert (plan.moves, [entry.workload for entry in plan.undrained]) == ([], ["100"])


def test_one_unmovable_vm_does_not_block_the_others():
    plan = plan_for(Rig(vm(100, "a", config={"usb0": "host=1-2"}), ct(200, "a"), ct(201, "a")), drain=("a",))
    assert plan.destinations.keys() == {"200", "201"}
    assert [has(entry.reason, NoMigration.HOST_DEVICE, device="usb0") for entry in plan.undrained] == [True]


def test_a_drain_may_be_allowed_to_bend_a_pin():
    rig = Rig(vm(100, "a", tags=["plb_pin_a"]))
    assert plan_for(rig, drain=("a",)).moves == []
    assert len(plan_for(rig, drain=("a",), relax=("plb_pin_a",)).moves) == 1


@pytest.mark.slow
@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_planning_again_straight_after_an_apply_gives_no_moves(version):
    guests = [vm(100 + index, "a", 2 + index % 5, 0.25 * (1 + index % 7)) for index in range(20)]
    rig = Rig(*guests, version=version, balance={"resources": "memory, cpu", "tolerance": 5})
    cluster = Cluster(rig.platform, rig.settings, rig.clock)
    plan = cluster.plan().plan
    assert plan.moves and cluster.apply(plan).ok
    for platform in (rig.platform, rig.new_process()):
        assert make_plan(platform.observe(), rig.settings.goal()).moves == []
