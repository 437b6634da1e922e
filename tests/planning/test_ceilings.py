from dataclasses import replace
from itertools import count

import pytest

from tests.support.causes import has, kinds, remedies
from tests.support.ceilings import overcommitted, overfilled, with_ceilings
from tests.support.clusters import GIB, apart, cluster, guest, guests, node
from tests.support.judging import faults
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred, Left
from trimtab.model.load import loads
from trimtab.planning.scope import apply_goal
from trimtab.planning.what_if import NewNode, after_restarts, with_failures, with_nodes


def given(key, on, uses, has, cores=0, **fields):
    return guest(key, on, uses, cores, assigned={"memory": has * GIB, "cpu": cores}, **fields)


def planned(snapshot, **goal):
    snapshot = replace(with_ceilings(snapshot), quorums=())
    plan = make_plan(snapshot, Goal(**goal))
    assert faults(apply_goal(snapshot, plan.goal), plan) == []
    return plan, snapshot.with_placement(plan.destinations)


def test_balancing_memory_takes_no_node_above_the_ceiling_of_cpu():
    heavy = [guest(f"a{index}", "a", 15, cores=4) for index in range(5)]
    snapshot = cluster(
        "a b c", *heavy, guest("busy", "b", 5, cores=28, movable=False), guest("c0", "c", 5, cores=1)
    )
    assert "b" in make_plan(snapshot, Goal()).destinations.values()
    plan, _ = planned(snapshot)
    assert set(plan.destinations.values()) == {"c"}
    assert has(plan.unresolved[0].reason, Left.OPTIONAL_CEILING, ceiling=90)


def test_balancing_cpu_takes_no_node_above_the_ceiling_of_memory():
    heavy = [guest(f"a{index}", "a", 10, cores=6) for index in range(4)]
    plan, _ = planned(cluster("a b", *heavy, guest("big", "b", 85, movable=False)), balance=("cpu",))
    assert plan.moves == []


def test_a_node_that_stays_above_its_ceiling_is_not_swapped_with():
    hot = [guest(f"b{index}", "b", 1, cores=4) for index in range(8)]
    large = [guest(f"a{index}", "a", 20, cores=2) for index in range(4)]
    snapshot = cluster("a b c", *hot, *large)
    plan, _ = planned(snapshot)
    assert plan.moves
    assert overfilled(snapshot, plan) == []


def test_a_node_above_its_ceiling_is_not_relieved_for_that_alone():
    assert planned(cluster("a b", *guests(a=[46, 47], b=[10])), balance=())[0].moves == []


def test_a_rule_is_not_repaired_above_the_ceiling():
    plan, _ = planned(
        cluster("a b", *guests(a=[8, 8]), guest("x", "b", 85, movable=False), apart("a0", "a1"))
    )
    assert (plan.moves, plan.unresolved[0].rule) == ([], "apart")


@pytest.mark.parametrize(("ceiling", "left", "highest"), [(None, 2, 88), (99, 0, 99), (80, 4, 77)])
def test_a_drain_stops_at_its_ceiling(ceiling, left, highest):
    plan, after = planned(
        cluster("a b c", *guests(a=[11] * 6, b=[66], c=[66])), drain=("a",), ceiling=ceiling
    )
    assert (len(plan.undrained), max(loads(after, "used", "memory").values())) == (left, highest)
    assert all(remedies(entry.reason) == [("moves.drain_ceiling", None)] for entry in plan.undrained)


def test_a_drain_that_lacks_room_anyway_does_not_advise_filling_further():
    plan, _ = planned(cluster("a b", guest("x", "a", 10, movable=False), guest("y", "b", 90)), drain=("a",))
    assert not remedies(plan.undrained[0].reason)


def test_a_drain_is_not_held_up_by_cpu():
    plan, _ = planned(
        cluster("a b", guest("x", "a", 10, cores=8), guest("y", "b", 10, cores=30)), drain=("a",)
    )
    assert plan.destinations == {"x": "b"}


def test_a_drain_keeps_off_a_busy_node_while_it_can():
    others = guest("y", "b", 10, cores=30), guest("z", "c", 60)
    assert planned(cluster("a b c", guest("x", "a", 10, cores=8), *others), drain=("a",))[0].destinations == {
        "x": "c"
    }


def test_balancing_beside_a_drain_has_no_part_in_its_licence():
    parts = guest("x", "a", 10), *guests(b=[83]), *(guest(f"c{n}", "c", 4, cores=7) for n in range(4))
    snapshot = cluster(
        "a b c", node("a", state="maintenance"), *parts, guest("fixed", "c", 72, movable=False)
    )
    plan, _ = planned(snapshot, balance=("cpu",))
    assert not plan.undrained
    assert overfilled(snapshot, plan, {"a"}) == []


def test_those_that_make_room_for_a_drain_may_go_as_high_as_it():
    fixed = guest("b-own", "b", 70, movable=False), guest("c-own", "c", 84, movable=False)
    plan, _ = planned(cluster("a b c", guest("x", "a", 20), guest("y", "b", 10), *fixed), drain=("a",))
    assert [(move.workload, move.purpose) for move in plan.moves] == [("y", "make-room"), ("x", "drain")]


def small_and_large(*parts):
    return cluster("a b c", node("b", 64), node("c", 512), *parts)


def test_a_drain_overcommits_no_node_while_the_guests_fit_elsewhere():
    snapshot = small_and_large(given("x", "a", 4, 48), given("y", "a", 4, 48), guest("z", "c", 205))
    assert set(make_plan(snapshot, Goal(drain=("a",))).destinations.values()) == {"b"}
    plan, after = planned(snapshot, drain=("a",))
    assert (plan.undrained, overcommitted(after)) == ([], set())


def test_a_drain_overcommits_only_with_those_that_fit_nowhere_else():
    leaving = [given(f"a{index}", "a", 2, 30) for index in range(4)]
    plan, _ = planned(small_and_large(*leaving, given("z", "c", 300, 450)), drain=("a",))
    assert sorted(plan.destinations.values()) == ["b", "b", "c", "c"]
    plan, after = planned(small_and_large(*leaving, given("z", "c", 300, 480)), drain=("a",))
    assert (plan.undrained, len(overcommitted(after))) == ([], 1)


def test_a_drain_bends_no_soft_rule_to_avoid_overcommitting():
    parts = (
        given("x", "a", 4, 48),
        given("twin", "c", 4, 4),
        given("z", "b", 4, 60),
        apart("x", "twin", strict=False),
    )
    assert planned(small_and_large(*parts), drain=("a",))[0].destinations == {"x": "b"}


def test_balancing_overcommits_no_node_of_a_cluster_that_is_not():
    plan, after = planned(cluster("a b", *guests(a=[20] * 4), given("idle", "b", 5, 90, movable=False)))
    assert (plan.moves, overcommitted(after)) == ([], set())
    assert has(plan.unresolved[0].reason, Left.NO_OVERCOMMIT)


def test_a_cluster_that_is_overcommitted_throughout_is_still_balanced():
    parts = [*(given(f"a{index}", "a", 20, 40) for index in range(4)), given("idle", "b", 0, 120)]
    assert planned(cluster("a b", *parts))[0].spread_after == {"memory": 0}


def test_consolidation_overcommits_no_node_of_a_cluster_that_is_not():
    snapshot = cluster("a b c", *(given(name, name, 10, 45) for name in "abc"))
    plan, after = planned(snapshot, consolidate=True)
    assert (len(plan.switch_off), overcommitted(after)) == (1, set())


def test_the_guests_of_a_failed_node_restart_above_any_ceiling():
    snapshot = with_ceilings(cluster("a b", guest("x", "a", 49), guest("y", "b", 50)))
    assert after_restarts(with_failures(snapshot, ["a"])).workload_by_id["x"].node == "b"


def test_an_added_node_has_ceilings_of_its_own_size():
    new = NewNode(name="new", capacity={"memory": 200 * GIB})
    added = with_nodes(with_ceilings(cluster("a")), [new]).node_by_name["new"]
    assert (added.ceilings.drain, added.ceilings.overcommitted_above) == ({"memory": 190 * GIB}, 200 * GIB)


def test_a_drain_moves_nothing_for_balance_or_repair():
    parts = *guests(a=[10], b=[20, 20, 20, 20]), apart("b0", "b1")
    plan = make_plan(cluster("a b c d", *parts), Goal(drain=("a",)))
    assert [move.workload for move in plan.moves] == ["a0"]
    assert plan.destinations["a0"] != "b"
    assert {(entry.purpose, entry.proven) for entry in plan.unresolved} == {
        ("balance", False),
        ("repair", False),
    }


def test_a_drain_that_can_move_nothing_moves_nothing():
    snapshot = cluster("a b c", guest("x", "a", 10, movable=False), *guests(b=[20, 20, 20, 20]))
    assert make_plan(snapshot, Goal(drain=("a",), failover=1)).moves == []


@pytest.mark.slow
def test_a_drain_that_leaves_dozens_behind_gives_up_when_nothing_improves():
    looks = count()
    snapshot = with_ceilings(cluster("a b", *guests(a=[1] * 60, b=[90])))
    plan = make_plan(snapshot, Goal(drain=("a",)), lambda: 1e9 + next(looks))
    assert len(plan.undrained) == 55
    assert next(looks) < 20_000  # one for each sweep, and so many would be one search's bound


def test_no_guest_returns_to_a_node_that_it_would_overcommit():
    plan, _ = planned(cluster("a b", given("new", "a", 2, 85), given("x", "b", 5, 30)), bring_back={"x": "a"})
    assert (plan.moves, has(plan.unresolved[0].reason, Barred.OVERCOMMITS)) == ([], True)


def test_a_guest_that_may_not_move_is_given_no_advice_on_ceilings():
    others = guest("y", "b", 88), guest("z", "c", 50)
    plan, _ = planned(cluster("a b c", guest("x", "a", 10, movable=False), *others), drain=("a",))
    assert not remedies(plan.undrained[0].reason)


def test_a_node_in_maintenance_is_advised_the_key_and_not_the_flag():
    plan, _ = planned(
        cluster("a b", node("a", state="maintenance"), guest("x", "a", 10), guest("y", "b", 88))
    )
    assert kinds(plan.undrained[0].reason)[-1] == Left.MAINTENANCE_CEILING
