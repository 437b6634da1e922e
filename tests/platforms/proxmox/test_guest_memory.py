"""What a guest frees when it leaves and what it takes when it arrives, judged by the simulated nodes."""

import json

import pytest

from tests.support.causes import has
from tests.support.operating import plan_of
from tests.support.simulated import Simulated, cluster_of, ct, vm
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.model.documents import parse_snapshot
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred
from trimtab.model.load import totals
from trimtab.planning.failover.check import check_failover
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import GIB, Node
from trimtab.text.json import to_json

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}
VERSIONS = pytest.mark.parametrize("version", ["8.4", "9.2"])
SAVED = pytest.mark.parametrize(
    "how", ["memory_shared", pytest.param("memory_swapped", marks=pytest.mark.slow)]
)
DRAIN = Goal(balance=(), drain=("a",), relax=("quorum",))
HUGE = {"hugepages": "1024", "numa": 1}


def operate(names, *parts, version="9.2", **options):
    sim = Simulated(cluster_of(names, *parts, version=version))
    settings = Settings(proxmox=LOGIN, **options)
    return sim, Cluster(ProxmoxPlatform(settings, sim.clock, sim.transport), settings, sim.clock)


def measured(sim):
    """GiB that each node says it uses."""
    client = sim.client()
    return {
        name: client.get(f"/nodes/{name}/status").json()["data"]["memory"]["used"] / GIB
        for name in sim.cluster.nodes
    }


def shown(cluster):
    return {name: total / GIB for name, total in totals(cluster.observe(), "used", "memory").items()}


@VERSIONS
@SAVED
def test_a_healthy_node_shows_its_measured_load_and_is_left_alone(version, how):
    guests = [vm(100 + index, "ab"[index % 2], 20, **{how: 10 * GIB}) for index in range(14)]
    sim, cluster = operate("a b", *guests, version=version)
    assert shown(cluster) == pytest.approx(measured(sim), abs=0.01)
    plan = cluster.plan(Goal()).plan
    assert (plan.moves, plan.unresolved) == ([], ())


@pytest.mark.parametrize("version", [pytest.param("8.4", marks=pytest.mark.slow), "9.2"])
@SAVED
def test_no_target_is_filled_past_its_ceiling_by_pages_that_arrive_resident(version, how):
    guests = [vm(100 + index, "a", 40, **{how: 27 * GIB}) for index in range(3)]
    sim, cluster = operate("a b", *guests, vm(110, "b", 1), version=version)
    plan = cluster.plan(DRAIN).plan
    assert len(plan.moves) == 2
    assert has(plan.undrained[0].reason, Barred.GROWS)
    cluster.drain(plan)
    assert measured(sim)["b"] == 81


@pytest.mark.slow
@VERSIONS
@SAVED
def test_balancing_foresees_the_growth_and_needs_no_second_plan(version, how):
    guests = [vm(100 + index, "a", 8, **{how: 4 * GIB}) for index in range(18)]
    sim, cluster = operate("a b", *guests, version=version)
    plan = cluster.plan(Goal()).plan
    assert cluster.apply(plan).ok
    assert abs(measured(sim)["a"] - measured(sim)["b"]) == pytest.approx(
        plan.spread_after["memory"], abs=0.01
    )
    assert plan.spread_after["memory"] <= 10
    assert not cluster.plan(Goal()).plan.moves


@SAVED
def test_a_little_of_it_counts_once_and_not_for_each_guest(how):
    guests = [vm(100 + index, "a", 4, memory=8 * GIB, **{how: GIB // 8}) for index in range(16)]
    sim, cluster = operate("a b c", *guests, vm(120, "b", 28), vm(121, "c", 99))
    assert check_failover(cluster.observe(), 1).absorbed["a"]
    assert cluster.drain(cluster.plan(DRAIN).plan).ok
    assert measured(sim) == {"a": 0, "b": 92, "c": 99}


def test_the_check_before_a_move_counts_what_earlier_arrivals_grew_by():
    """The third move is checked while the second runs, and the lists still show the first as it was."""
    guests = [
        vm(100 + index, "a", 25, memory_shared=20 * GIB, migration_seconds=seconds)
        for index, seconds in enumerate((2, 60, 2))
    ]
    moves = {"parallel": 2, "parallel_per_node": 2}
    sim, cluster = operate("a b", *guests, vm(110, "b", 1), moves=moves, balance={"tolerance": 100})
    plan = plan_of("100:a>b 101:a>b 102:a>b", purpose="repair")

    def start_another():
        if sim.migrations:
            sim.cluster.guests[110].memory_used = 20 * GIB

    sim.clock.after_sleep.append(start_another)
    sim.clock.sleep(8.5)
    cluster.apply(plan)
    assert measured(sim)["b"] == 70


def test_failover_needs_room_for_the_unshared_size():
    guests = vm(100, "a", 48, memory_shared=36 * GIB), vm(101, "b", 60), vm(102, "c", 60)
    _, cluster = operate("a b c", *guests)
    assert check_failover(cluster.observe(), 1).answers["a"] == "no"


def test_a_container_grows_by_its_own_swap_and_a_vm_that_forbids_ksm_not_by_that():
    guests = (
        ct(200, "a", 8, memory=16 * GIB, memory_swapped=3 * GIB),
        ct(201, "a", 8, memory=16 * GIB),
        vm(100, "a", 8, memory=16 * GIB, config={"allow-ksm": 0}),
        vm(101, "a", 8, memory=16 * GIB, memory_shared=2 * GIB),
    )
    snapshot = operate("a b", *guests)[1].observe()
    grown = {one.id: one.growth.most / GIB for one in snapshot.workloads if one.growth}
    assert grown == {"101": 2, "200": 3}
    assert parse_snapshot(json.dumps(to_json(snapshot)).encode()) == snapshot


@VERSIONS
def test_hugepages_count_in_full_and_only_once(version):
    host = Node("a", version=version, memory_overhead=10 * GIB)  # such as the rest of a static pool
    sim, cluster = operate("a b", host, vm(100, "a", 16, config=HUGE), vm(101, "b", 90), version=version)
    assert cluster.observe().workload_by_id["100"].used["memory"] == pytest.approx(16.14 * GIB, rel=0.001)
    assert shown(cluster) == pytest.approx(measured(sim), abs=0.01)
    assert not cluster.plan(DRAIN).plan.moves


@pytest.mark.parametrize("gib", [1, 4])
def test_the_low_figure_of_release_8_is_corrected(gib):
    _, cluster = operate("a b", vm(100, "a", gib), version="8.4")
    snapshot = cluster.observe()
    assert snapshot.workloads[0].used["memory"] == gib * GIB
    assert snapshot.nodes[0].overhead["memory"] == 0


def test_without_ksm_or_swap_nothing_grows():
    _, cluster = operate("a b", vm(100, "a", 4, memory=8 * GIB), ct(200, "a", 1, memory=8 * GIB))
    assert [one.growth for one in cluster.observe().workloads] == [None, None]
