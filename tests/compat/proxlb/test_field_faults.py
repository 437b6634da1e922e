"""Clusters and configs on which ProxLB has gone wrong, run through `trimtab proxlb`."""

from itertools import pairwise

import pytest

from tests.compat.proxlb.rig import LOGIN, many
from tests.support.simulated import ct, vm
from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Summary
from trimtab.simulation.cluster import GIB, Node, Storage, User
from trimtab.simulation.faults import BrokenHost, FailedMigration, RefusedMigration, VanishingGuest
from trimtab.simulation.ha_config import HaGroup, HaResource
from trimtab.text.say import say

pytestmark = pytest.mark.slow

APART = ["plb_exclude_web"]
BOTH_KINDS = ["vm", "ct"]
LIMITS = {"memory": {"pressure_full": 0.2, "pressure_some": 0.2, "pressure_spikes": 1.0}}


def routes(moves):
    return {(source, target) for _, source, target in moves}


def test_no_move_is_made_where_none_helps(site):
    guests = (*many(100, 7, "a", 10), *many(200, 7, "b", 10))
    two = site(Node("a", memory_overhead=4 * GIB), *guests, nodes="a b").yaml(balanciness=1)
    assert two.moves() == []
    assert say(Cause(Summary.NO_MOVE_HELPS, platform="proxmox")) in two.log


def test_a_lone_guest_stays_on_every_run(site):
    lone = site(vm(100, "a", 40), nodes="a b")
    assert lone.moves() == lone.moves() == []


def test_enforcing_rules_and_pins_that_are_met_moves_nothing(site):
    split = site(vm(100, "a", 50, tags=APART), vm(101, "b", 52, tags=APART), nodes="a b")
    assert split.yaml(enforce_affinity=True).moves() == []
    assert site(vm(100, "a", 10), vm(101, "b", 9), nodes="a b").yaml(enforce_pinning=True).moves() == []


def test_a_small_node_is_not_overfilled(site):
    small = site(Node("b", memory=16 * GIB), vm(100, "a", 13), vm(101, "a", 80), nodes="a b")
    small.yaml(cluster={"overprovisioning": False}, node_resource_reserve={"b": {"memory": 4}})
    assert small.moves() == small.moves("-m", "a") == []


def test_overprovisioning_false_counts_assigned_memory(site):
    idle = site(*many(100, 2, "a", 30), vm(200, "b", 1, memory=90 * GIB, tags=["plb_ignore"]), nodes="a b")
    assert idle.yaml(cluster={"overprovisioning": False}).moves("-m", "a") == []
    assert idle.yaml().moves() == []  # only a drain overcommits a node
    assert len(idle.moves("-m", "a")) == 2


def test_containers_level_unequal_nodes_and_their_arrival_is_noticed(site):
    guests = (*many(100, 5, "a", 2, ct), *many(200, 5, "b", 2, ct))
    unequal = site(Node("b", memory=24 * GIB), *guests, nodes="a b").ini("type: all")
    moved = unequal.json()
    assert {(guest["type"], guest["node_rebalance"]) for guest in moved.values()} == {("ct", "a")}
    assert {tuple(post.path.split("/")[2:4]) for post in unequal.posts} == {("b", "lxc")}
    assert unequal.sim.clock.monotonic() < 600


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"vcpus": 8}, Node("b", threads=4)),
        ({"config": {"scsi0": "fast-a:vm-100-disk-0"}}, Storage("fast-a", nodes={"a"})),
    ],
)
def test_a_node_that_cannot_run_the_guest_is_no_candidate(site, fields, part):
    unfit = site(*many(100, 2, "a", 40, **fields), part, nodes="a b", ha={100: HaResource()})
    assert unfit.moves() == unfit.posts == []


def test_cpu_is_reckoned_in_cores_and_reported_as_use(site):
    busy = site(*many(100, 8, "a", 1, cores=3.2, vcpus=4), vm(200, "b", cores=3.2, vcpus=4), nodes="a b")
    nodes = busy.yaml(method="cpu", balanciness=90).json()["nodes"]
    assert [nodes[name]["cpu"]["used_percent"] for name in "ab"] == pytest.approx([80, 10])
    assert len(busy.yaml(method="cpu", balanciness=15).moves()) == 3


def test_the_log_gives_use_and_not_free_room(site):
    calm = site(vm(100, "a", cores=1.28), vm(101, "b", cores=2.88, vcpus=4), nodes="a b")
    calm.ini("method: cpu", "log_verbosity: INFO").moves()
    assert "cpu used before this run: a 4%, b 9%" in calm.log


def test_one_of_two_guests_tagged_apart_moves(site):
    assert len(site(*many(100, 2, "a", 1, tags=APART)).ini().moves()) == 1


def test_a_pools_anti_affinity_is_repaired_whatever_enforce_affinity_says(site):
    dns, pools = site(*many(100, 2, "a", 1, pool="dns")), {"dns": {"type": "anti-affinity"}}
    assert len(dns.yaml(pools=pools, enforce_affinity=False).moves()) == 1


def test_a_pin_holds_on_a_node_with_an_upper_case_name(site):
    assert site(*many(100, 2, "PVE-A", 40, tags=["plb_pin_pve-a"]), nodes="PVE-A b").moves() == []


@pytest.mark.parametrize(("pool", "pin"), [("db", ["a", "b"]), ("db", "a"), ("prod/db", "a")])
def test_a_pool_is_pinned_by_a_list_or_one_name_even_when_nested(site, pool, pin):
    pinned = site(vm(100, "c", pool=pool), vm(101, "b", 5))
    [(vmid, _, target)] = pinned.yaml(pools={pool: {"pin": pin}}, enforce_pinning=True).moves()
    assert vmid == 100 and target in pin


@pytest.mark.parametrize(
    ("best", "fields"),
    [
        (vm(100, "a", 30, tags=["plb_ignore_x"]), {}),
        (vm(100, "a", 30, name="listed"), {}),
        (ct(100, "a", 30), {}),
        (vm(100, "a", 30), {"ha": {100: HaResource(group="g")}, "version": "8.4"}),
    ],
    ids=["tag", "list", "container", "ha-group"],
)
def test_the_best_candidate_stays_and_counts_as_load(site, best, fields):
    busy = site(best, *many(101, 3, "a", 10), HaGroup("g", {"a": 2, "b": 1}), nodes="a b", **fields)
    assert sorted(busy.yaml(ignore_guests=["listed"]).moves()) == [
        (vmid, "a", "b") for vmid in (101, 102, 103)
    ]


def test_its_own_container_can_be_exempted(site):
    own = site(ct(100, "a", 30, name="my-proxlb-1"), *many(101, 3, "a", 10, ct), nodes="a b")
    assert sorted(vmid for vmid, *_ in own.ini("type: all\nignore_vms: proxlb*").moves()) == [101, 102, 103]


@pytest.mark.parametrize("written", ["c", "c.example.net", "C*"])
def test_nothing_goes_to_or_from_an_ignored_node(site, written):
    busy = site(*many(100, 4, "a", 20), vm(200, "c"))
    assert routes(busy.ini(f"ignore_nodes: {written}\nmaintenance_nodes: c").moves()) == {("a", "b")}


@pytest.mark.parametrize("online", [True, False])
def test_an_empty_or_switched_off_maintenance_node_causes_no_move(site, online):
    level = site(Node("a", online=online), *many(100, 13, "b", 4), *many(200, 10, "c", 5))
    assert level.moves("-m", "a") == level.yaml(cluster={"maintenance_nodes": ["a"]}).moves() == []


def test_the_flag_drains_without_the_config_and_avoids_ha_maintenance(site):
    drained = site(*many(100, 2, "a", 10), vm(200, "b", 60), Node("c", maintenance=True))
    assert sorted(drained.ini("maintenance_nodes:").moves("-m", "a")) == [(100, "a", "b"), (101, "a", "b")]


def test_a_guest_with_an_unknown_pin_or_no_target_is_named(site):
    lost = site(vm(100, "a", tags=["plb_pin_zz"]))
    assert lost.moves() == []
    assert "WARNING - The tag plb_pin_zz of guest-100" in lost.log
    stuck = site(vm(100, "a")).yaml(cluster={"maintenance_nodes": ["a", "b"]})
    assert stuck.moves("-m", "c") == []
    assert any("ERROR" in line and "guest-100" in line for line in stuck.log.splitlines())


def test_ha_guests_move_one_after_the_other(site):
    pair = site(*many(100, 2, "a", 10, migration_seconds=60), ha={100: HaResource(), 101: HaResource()})
    pair.yaml(parallel=False).moves("-m", "a")
    first, second = pair.sim.migrations
    assert first.ended <= pair.posts[1].time <= second.started


def test_a_move_that_fails_behind_ha_is_reported_as_failed(site):
    failing = site(vm(100, "a", 10), nodes="a b", ha={100: HaResource()}).ini(
        service="log_verbosity: CRITICAL"
    )
    failing.sim.inject(FailedMigration(100))
    result = failing.run("-j", "-m", "a")
    assert result.stdout == "{}\n"
    assert "connection to the target was lost" in result.stderr


def test_a_slot_is_refilled_as_soon_as_it_frees(site):
    mixed = site(vm(100, "a", 20, migration_seconds=600), *many(101, 3, "a", 1), nodes="a b")
    mixed.yaml(parallel=True, parallel_jobs=2).moves("-m", "a")
    slow, *quick = sorted(mixed.sim.migrations, key=lambda one: (one.vmid != 100, one.started))
    assert len(quick) == 3
    assert all(earlier.ended <= later.started for earlier, later in pairwise(quick))
    assert quick[-1].ended < slow.ended


def test_conntrack_is_not_sent_to_version_8(site):
    old = site(*many(100, 2, "a", 20), nodes="a b", version="8.4")
    assert len(old.moves()) == 1
    assert old.posts[0].parameters == {"target": "b", "online": "1", "with-local-disks": "1"}


def test_a_refused_move_is_logged_and_others_are_made(site):
    refusing = site(vm(100, "a", 30), *many(101, 3, "a", 10), nodes="a b")
    refusing.sim.inject(RefusedMigration(100, message="storage is busy"))
    assert sorted(vmid for vmid, *_ in refusing.moves()) == [101, 102, 103]
    assert "storage is busy" in refusing.log


def test_one_unmovable_vm_does_not_block_the_others(site):
    tied = site(vm(100, "a", config={"usb0": "host=1-2"}), *many(200, 2, "a", 1, ct))
    assert sorted(vmid for vmid, *_ in tied.yaml(balance_types=BOTH_KINDS).moves("-m", "a")) == [200, 201]
    assert "usb0" in tied.log


def test_a_password_login_outlives_the_pause(site):
    waiting = site(*many(100, 2, "a", 1), nodes="a b")
    waiting.yaml(service={"daemon": True, "schedule": {"interval": 3}})

    def let_the_ticket_expire():
        waiting.sim.cluster.add(*many(200, 2, "a", 20))
        waiting.sim.clock.sleep(3 * 3600 - 90)

    waiting.serve(3 * 3600 + 60, {30: let_the_ticket_expire})
    [move] = waiting.sim.migrations
    assert move.started - waiting.started == pytest.approx(3 * 3600, abs=60)


def test_a_broken_host_is_passed_over(site):
    two = site(*many(100, 2, "a", 20), nodes="a b").yaml(LOGIN | {"hosts": ["127.0.0.1", "127.0.0.1:8007"]})
    two.sim.inject(BrokenHost(0))
    assert len(two.moves()) == 1


def test_the_daemon_waits_for_its_only_host_to_come_up(site):
    booting, fault = site(*many(100, 2, "a", 20), nodes="a b").yaml(service={"daemon": True}), BrokenHost(0)
    booting.sim.inject(fault)
    booting.serve(150, {60: lambda: setattr(fault, "times", 0)})
    assert len(booting.migrated) == 1


def test_a_guest_that_moves_while_it_is_read_ends_nothing(site):
    racing = site(*many(100, 4, "a", 20), nodes="a b")
    racing.sim.inject(VanishingGuest(100, to="b", times=1))
    assert len(racing.moves()) == 1


def test_a_containers_cpu_count_may_be_text(site):
    guest = (
        site(ct(100, "a", config={"cores": "2"})).yaml(balance_types=BOTH_KINDS).json()["guests"]["guest-100"]
    )
    assert guest["cpu"]["total"] == 2


def test_master_only_is_explained_where_ha_was_never_set_up(site):
    plain = site(*many(100, 2, "a", 20), nodes="a b")
    for configured in (
        lambda: plain.yaml(service={"enable_ha": True}),
        lambda: plain.ini(service="master_only: 1"),
    ):
        assert configured().moves() == []
        assert "HA master" in plain.log
    assert len(plain.yaml().moves()) == 1


@pytest.mark.parametrize("missing", ["VM.Audit", "VM.Migrate"])
def test_a_missing_privilege_is_named(site, missing):
    granted = {"Datastore.Audit", "Sys.Audit", "VM.Audit", "VM.Migrate"} - {missing}
    short = site(vm(100, "a"), User("plb@pve", privileges={"/": granted})).yaml(LOGIN | {"user": "plb@pve"})
    assert f"CRITICAL - plb@pve lacks {missing}" in short.run(expect=1).stdout


@pytest.mark.parametrize(("version", "count"), [("9.2", 1), ("8.4", 0)])
def test_pressure_mode_relieves_a_hot_node_or_says_that_it_needs_9(site, version, count):
    stalls = {"memorysome": 5, "memoryfull": 3}
    parts = (Node("a", version=version, pressure=stalls), vm(100, "a", 4, pressure=stalls), vm(101, "a", 4))
    hot = site(*parts, nodes="a b", version=version).yaml(mode="psi", psi={"nodes": LIMITS, "guests": LIMITS})
    result = hot.run("-j")
    assert hot.migrated == [(100, "a", "b")][:count]
    assert ('"pressure_hot": true' in result.stdout) if count else ("Proxmox VE 9" in result.stderr)


def test_minutes_are_minutes(site):
    often = site(vm(100, "a")).yaml(
        service={"daemon": True, "schedule": {"interval": 2, "format": "minutes"}}
    )
    assert often.serve(250).stdout.count('"nodes": {') == 3
