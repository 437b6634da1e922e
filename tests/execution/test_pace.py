"""Estimates of time learn from the migrations in the journal."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.operating import plan_of
from tests.support.planning import make_plan
from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.execution.journal import FILE_NAME
from trimtab.execution.pace import KEPT_SECONDS, learn_pace
from trimtab.model.documents import parse_snapshot
from trimtab.model.goal import Goal
from trimtab.model.transfer import Pace, Transfer
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.text.json import to_json

GIB = 2**30
LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}
GIGABIT = Pace(set_up=7, ha=22, restart=30, memory=9 / GIB, disk=14 / GIB)
MIXED = [
    *(Transfer(memory=gib * GIB, by_ha=by_ha) for gib in (1, 2, 8, 32) for by_ha in (False, True)),
    *(Transfer(memory=4 * GIB, disk=gib * GIB) for gib in (20, 50, 100)),
    *[Transfer(restart=True)] * 2,
]


def timed(transfers, pace=GIGABIT):
    return [(one, pace.seconds(one)) for one in transfers]


def test_each_part_of_a_migration_is_learnt_despite_outliers():
    stuck = [
        (Transfer(memory=64 * GIB), 9_000),
        (Transfer(memory=GIB), 3_000),
        (Transfer(memory=16 * GIB), 4),
    ]
    learnt = learn_pace([*timed(MIXED), *stuck])
    assert [learnt.seconds(one) for one in MIXED] == pytest.approx([s for _, s in timed(MIXED)], rel=0.1)


def test_one_migration_changes_nothing_and_two_do():
    samples = timed([Transfer(memory=8 * GIB), Transfer(memory=16 * GIB)])
    assert learn_pace(samples[:1]) == Pace()
    assert learn_pace(samples).seconds(Transfer(memory=32 * GIB)) == pytest.approx(295, rel=0.1)


def test_of_two_that_disagree_the_one_nearer_to_the_default_counts():
    large = Transfer(memory=8 * GIB)
    assert learn_pace([(large, 14), (large, 5_000)]).seconds(large) == pytest.approx(14, abs=1)


def test_a_disk_is_no_quicker_than_the_network_until_one_was_measured():
    learnt = learn_pace(timed(MIXED[:8]))
    assert learnt.seconds(Transfer(disk=100 * GIB)) == pytest.approx(907, rel=0.05)


def test_a_bandwidth_limit_is_not_mistaken_for_the_network():
    limited = [Transfer(memory=gib * GIB, bandwidth=50 * 2**20) for gib in (4, 8, 16)]
    learnt = learn_pace(timed(limited, Pace()))
    assert learnt.seconds(Transfer(memory=32 * GIB, by_ha=True)) == pytest.approx(52, rel=0.05)


@pytest.fixture
def slow_network(tmp_path):
    """Once two guests have moved over it."""
    guests = [vm(100 + at, "a", gib, migration_seconds=5 + 9 * gib) for at, gib in enumerate((2, 3, 20, 20))]
    sim = Simulated(cluster_of("a b c", *guests))
    settings = Settings(proxmox=LOGIN, state_dir=tmp_path, balance={"tolerance": 100}, moves={"timeout": 30})
    cluster = Cluster(ProxmoxPlatform(settings, sim.clock, sim.transport), settings, sim.clock)
    assert cluster.observe().workload_by_id["102"].cost == 25
    assert cluster.apply(plan_of("100:a>b 101:a>c")).ok
    return sim, cluster, settings


def test_it_reaches_plans_saved_snapshots_budgets_and_timeouts(slow_network):
    _, cluster, _ = slow_network
    goal = Goal(balance=(), drain=("a",), max_cost=300)
    plan = cluster.plan(goal).plan
    assert [move.cost for move in plan.moves] == [pytest.approx(185, rel=0.15)]
    assert (
        make_plan(parse_snapshot(json.dumps(to_json(cluster.observe())).encode()), goal).waves == plan.waves
    )
    assert [one.state for one in cluster.apply(plan).moves] == ["arrived"]


def test_old_measurements_lapse_so_that_no_budget_stays_shut_for_good(slow_network):
    sim, cluster, settings = slow_network
    with closing(sqlite3.connect(settings.state_dir / FILE_NAME)) as connection, connection:
        connection.execute("UPDATE moves SET ended_at = ?", [sim.clock.time() - KEPT_SECONDS - 1])
    assert cluster.observe().workload_by_id["102"].cost == 25


@pytest.mark.parametrize("timing", ["{", '[{"memory": 1e12}, -1]'])
def test_a_damaged_measurement_is_left_out(slow_network, timing):
    _, cluster, settings = slow_network
    with closing(sqlite3.connect(settings.state_dir / FILE_NAME)) as connection, connection:
        connection.execute("UPDATE moves SET timing = ?", [timing])
    assert cluster.observe().workload_by_id["102"].cost == 25
