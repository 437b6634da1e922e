"""The check of failure headroom, on chosen clusters and against brute force."""

from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, quoted
from tests.support.clusters import GIB, apart, cluster, guest, guests, node, random_case, together
from tests.support.restarts import all_failures, can_restart, is_valid_restart, tight_case
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Pin
from trimtab.planning.failover.headroom import failures_of, smallest, survey


def lacks(snapshot, at_once=1):
    return survey(snapshot, failures_of(snapshot, at_once).tried).lacks


def lack_of_a(*parts, names="a b c"):
    return lacks(cluster(names, *parts)).get(("a",))


def zoned(**zones):
    return [node(name, labels={"zone": zone}) for name, zone in zones.items()]


def test_a_node_with_nothing_running_has_headroom_even_alone():
    assert lack_of_a(names="a") is None
    assert lack_of_a(guest("x", "a", 90, running=False, allowed_nodes=("a",)), names="a") is None
    assert has(lack_of_a(guest("x", "a", 1), names="a").reason, Failover.NO_NODE_LEFT, workloads=["x"])


def test_a_large_workload_needs_a_gap_and_not_a_sum_of_gaps():
    lack = lack_of_a(*guests(a=[54], b=[60], c=[60]))
    assert has(lack.reason, Failover.NOWHERE_TO_RESTART, workloads=["a0"])
    assert has(lack.reason, Barred.NO_ROOM, short_by=pytest.approx(14 * GIB), nodes=["b", "c"])
    assert (lack.proven, lack.lasting) == (True, False)


def test_too_little_room_overall_is_beyond_any_move():
    lack = lack_of_a(*guests(a=[27, 27, 27], b=[60], c=[60]))
    assert has(lack.reason, Failover.NO_ROOM_TO_RESTART, short_by=pytest.approx(GIB), nodes=["b", "c"])
    assert (lack.proven, lack.lasting) == (True, True)
    assert lack_of_a(*guests(a=[20, 20, 40], b=[60], c=[60])) is None


@pytest.mark.parametrize("ban", [{"movable": False}, {"drain_only": True}])
def test_a_ban_on_moving_is_none_on_restarting_but_the_room_is_needed(ban):
    assert lack_of_a(guest("x", "a", 50, **ban)) is None
    assert lack_of_a(guest("x", "a", 50, **ban), *guests(b=[60], c=[60]))


def test_strict_pins_bind_and_preferences_do_not():
    pin = Pin(nodes=("a",), reason="only a has storage fast")
    assert quoted(lack_of_a(guest("x", "a", 5, pins=(pin,))).reason) == pin.reason
    assert lack_of_a(guest("x", "a", 5, pins=(replace(pin, strict=False),))) is None


def test_a_group_restarts_on_one_node_and_joins_its_survivors():
    parts = guests(a=[30, 30], b=[60], c=[60])
    assert has(
        lack_of_a(*parts, together("a0", "a1")).reason, Failover.NOWHERE_TO_RESTART, workloads=["a0", "a1"]
    )
    assert lack_of_a(*parts, together("a0", "a1", strict=False)) is None
    lack = lack_of_a(*guests(a=[30], b=[80]), together("a0", "b0"))
    assert has(lack.reason, Barred.AFFINITY, workloads=["b0"], nodes=["b"])
    assert has(lack.reason, Barred.NO_ROOM, short_by=pytest.approx(10 * GIB), nodes=["b"])


def test_apart_rules_count_by_domain():
    parts = [*zoned(a="x", b="y", c="y"), *guests(a=[5], b=[5])]
    assert lack_of_a(*parts, apart("a0", "b0")) is None
    lack = lack_of_a(*parts, apart("a0", "b0", topology="zone"))
    assert has(lack.reason, Failover.TOO_FEW_PLACES, rule="apart", places=0, workloads=["a0"])
    assert lack_of_a(*parts, apart("a0", "b0", topology="zone", max_per_domain=2)) is None


def test_a_broken_rule_binds_restarts_but_is_not_held_against_survivors():
    assert lack_of_a(*guests(a=[5], b=[5, 5]), apart("a0", "b0", "b1")) is None
    assert has(
        lack_of_a(*guests(a=[5, 5], b=[5]), apart("a0", "a1", "b0")).reason,
        Failover.TOO_FEW_PLACES,
        rule="apart",
    )


@pytest.mark.parametrize("state", ["cordoned", "maintenance", "offline"])
def test_nothing_restarts_on_a_node_that_takes_no_arrivals(state):
    assert set(lacks(cluster("a b", node("b", state=state), *guests(a=[5], b=[5])))) == {("a",)}


def test_unknown_is_not_zero_and_proves_nothing():
    lack = lack_of_a(node("b", overhead={"memory": None}), guest("x", "a", 5), names="a b")
    assert has(lack.reason, Failover.UNMEASURED_TARGETS, nodes=["b"])
    assert not lack.proven
    unread = guest("x", "a", 50, used={"memory": None})
    assert lack_of_a(unread) is None
    assert not lack_of_a(unread, *guests(b=[60], c=[60])).proven
    assert has(
        lack_of_a(replace(unread, assigned={"memory": None})).reason, Barred.NEED_UNKNOWN, resource="memory"
    )


def test_a_move_under_way_counts_as_ended():
    snapshot = cluster("a b c", guest("x", "a", 5, moving_to="b", allowed_nodes=("b",)))
    assert set(lacks(snapshot)) == {("b",)}


def test_the_exact_search_settles_what_packing_and_simple_proofs_cannot(monkeypatch):
    possible = guests(a=[19, 17, 16, 14, 13, 11, 10, 9, 8], b=[42], c=[41])
    impossible = guests(a=[20, 20, 20, 20], b=[50], c=[65])
    assert lack_of_a(*possible) is None
    assert lack_of_a(*impossible).proven
    monkeypatch.setattr("trimtab.planning.packing.packer.MOST_PAIRS", 0)
    lack = lack_of_a(*impossible)
    assert lack.reason.kind == Failover.NO_PACKING_FOUND
    assert not lack.proven


def test_sets_of_nodes_are_judged_and_the_smallest_are_named():
    snapshot = cluster("a b c d", *guests(a=[60], b=[60], c=[50]), guest("x", "c", 1, allowed_nodes=("c",)))
    assert list(smallest(lacks(snapshot, 2))) == [("c",), ("a", "b"), ("a", "d"), ("b", "d")]


def test_where_sets_are_too_many_a_selection_is_stated_and_covers_every_node():
    snapshot = cluster("", *(node(f"n{index}", 100 + index) for index in range(60)))
    failures = failures_of(snapshot, 2)
    assert has(failures.selection, Failover.FAILURES_SAMPLED, size=2)
    assert {(f"n{index}", "n59") for index in range(59)} <= set(failures.tried)
    assert failures_of(snapshot, 1).selection is None


def varied_case(seed):
    snapshot, _ = random_case(seed, most_nodes=4, most_guests=12) if seed % 2 else tight_case(seed)
    workloads = (
        replace(each, running=(seed + index) % 9 > 0) for index, each in enumerate(snapshot.workloads)
    )
    return replace(snapshot, workloads=tuple(workloads))


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_the_check_agrees_with_brute_force(first):
    for seed in range(first, first + 100):
        snapshot = varied_case(seed)
        found = survey(snapshot, failures_of(snapshot, 2).tried)
        assert {*found.restarts, *found.lacks} == set(all_failures(snapshot, 2))
        for failure, restarts in found.restarts.items():
            assert is_valid_restart(snapshot, failure, restarts), seed
        for failure, lack in found.lacks.items():
            assert not can_restart(snapshot, failure), seed
            assert lack.proven or {Failover.UNMEASURED_TARGETS, Failover.USE_GUESSED} & {
                *kinds(lack.reason)
            }, seed


def test_limits_of_any_resource_count():
    tight = [node(name, limits={"used": {"memory": 100 * GIB}, "assigned": {"cpu": 8}}) for name in "bc"]
    lack = lack_of_a(*tight, guest("x", "a", 1, cores=10))
    assert has(
        lack.reason,
        Barred.NO_ROOM,
        mode="assigned",
        resource="cpu",
        short_by=pytest.approx(2),
        nodes=["b", "c"],
    )
