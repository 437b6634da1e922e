"""The executor through the real Proxmox client, against the simulator."""

from itertools import pairwise

import pytest

from tests.support.causes import emptied
from tests.support.operating import plan_of
from tests.support.simulated import Simulated, cluster_of, ct, vm
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.model.goal import Goal
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.faults import FailedMigration, LostReply, RefusedMigration, StuckMigration
from trimtab.simulation.ha_config import HaResource, ResourceAffinity
from trimtab.text.say import say

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}


def operate(*parts, ha=(), **options):
    sim = Simulated(cluster_of("a b c", *parts, ha={vmid: HaResource() for vmid in ha}))
    settings = Settings(proxmox=LOGIN, **{"balance": {"tolerance": 100}, **options})
    return sim, Cluster(ProxmoxPlatform(settings, sim.clock, sim.transport), settings, sim.clock)


def drain(cluster):
    return cluster.drain(cluster.plan(Goal(balance=(), drain=("a",))).plan)


def test_serial_moves_of_ha_guests_do_not_overlap():
    sim, cluster = operate(vm(100, "a"), vm(101, "a"), ha=[100, 101], moves={"parallel": 1})
    assert emptied(drain(cluster).verdict) == (["a"], 2)
    [(first, second)] = pairwise(sim.migrations)
    assert second.started >= first.ended


@pytest.mark.parametrize("ha", [[], [100]])
def test_a_failed_move_is_reported_with_the_guests_place(ha):
    sim, cluster = operate(vm(100, "a"), ha=ha)
    sim.inject(FailedMigration(100))
    report = cluster.apply(plan_of("100:a>b"))
    assert not report.ok
    assert [(outcome.state, outcome.node) for outcome in report.moves] == [("failed", "a")]


def test_each_slot_is_refilled_when_it_frees():
    quick = [vm(vmid, "a") for vmid in (101, 102, 103)]
    sim, cluster = operate(vm(100, "a", migration_seconds=300), *quick, moves={"parallel": 2})
    assert cluster.apply(plan_of("100:a>b 101:a>b 102:a>c 103:a>c")).ok
    slow, *others = sim.migrations
    assert max(migration.ended for migration in others) < slow.ended
    assert all(second.started >= first.ended for first, second in pairwise(others))


def test_a_refused_move_is_told_in_proxmoxs_words_and_the_run_goes_on():
    sim, cluster = operate(vm(100, "a"), vm(101, "a"))
    sim.inject(RefusedMigration(100, times=1, message="storage is busy"))
    report = drain(cluster)
    assert report.ok
    assert "storage is busy" in say(report.verdict)
    assert sim.cluster.guests_on("a") == []


def test_the_end_of_a_containers_move_is_noticed():
    _, cluster = operate(ct(200, "a"), vm(100, "a", running=False))
    assert emptied(drain(cluster).verdict) == (["a"], 2)


@pytest.mark.parametrize("ha", [[], [100]])
def test_a_lost_reply_leads_to_one_migration(ha):
    sim, cluster = operate(vm(100, "a"), ha=ha)
    sim.inject(LostReply(times=1))
    assert emptied(drain(cluster).verdict) == (["a"], 1)
    assert len(sim.migrations) == 1


@pytest.mark.parametrize("parallel", [1, 4])
def test_guests_that_ha_moves_as_one_are_each_moved_once(parallel):
    together = ResourceAffinity("pair", [100, 101], "positive")
    sim, cluster = operate(vm(100, "a"), vm(101, "a"), together, ha=[100, 101], moves={"parallel": parallel})
    assert emptied(drain(cluster).verdict) == (["a"], 2)
    assert sorted(migration.vmid for migration in sim.migrations) == [100, 101]


def test_the_wait_for_a_stuck_ha_move_has_a_bound():
    sim, cluster = operate(vm(100, "a"), ha=[100], moves={"timeout": 60})
    sim.inject(StuckMigration(100))
    report = drain(cluster)
    assert not report.ok
    assert [outcome.move.workload for outcome in report.running] == ["100"]


def test_undrain_brings_vms_and_containers_back():
    sim, cluster = operate(vm(100, "a"), ct(200, "a"))
    assert drain(cluster).ok
    assert cluster.observe().node_by_name["a"].state == "maintenance"
    assert cluster.apply(cluster.undrain("a").return_plan).ok
    assert len(sim.cluster.guests_on("a")) == 2
