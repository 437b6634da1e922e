from dataclasses import replace

import pytest

from tests.support.causes import has
from tests.support.clusters import apart, cluster, guest, guests, node, random_case
from tests.support.judging import faults
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.load import loads
from trimtab.planning.failover.headroom import failures_of, survey
from trimtab.planning.scope import apply_goal

SIX = "a b c d e f"


def quiet(*parts):
    """150 GiB in all, and no quorum to keep."""
    return replace(cluster(SIX, *guests(**dict.fromkeys(SIX.split(), (10, 10, 5))), *parts), quorums=())


def consolidated(snapshot, **goal):
    plan = make_plan(snapshot, Goal(consolidate=True, **goal))
    after = snapshot.with_placement(plan.destinations)
    assert faults(apply_goal(snapshot, plan.goal), plan) == []
    assert {each.node for each in after.workloads}.isdisjoint(plan.switch_off)
    return plan, after


@pytest.mark.parametrize(("fill", "staying"), [(None, 2), (70, 3), (40, 4), (25, 6)])
def test_it_packs_onto_the_fewest_nodes_within_the_fill(fill, staying):
    plan, after = consolidated(quiet(), fill=fill)
    assert len(plan.switch_off) == 6 - staying
    assert max(loads(after, "used", "memory").values()) <= (fill or 80)
    again, _ = consolidated(after, fill=fill)
    assert (again.moves, again.switch_off) == ([], plan.switch_off)


def test_cpu_is_left_room_too():
    busy = [guest(f"busy-{name}", name, 0, cores=10) for name in SIX.split()]
    assert len(consolidated(quiet(*busy))[0].switch_off) == 3


def test_it_keeps_the_large_nodes():
    assert consolidated(quiet(node("c", gib=200)))[0].switch_off == ("a", "b", "d", "e", "f")


def test_it_keeps_failover_headroom():
    plan, after = consolidated(quiet(), failover=1)
    assert len(plan.switch_off) == 3
    assert survey(apply_goal(after, plan.goal), failures_of(after, 1).tried).lacks == {}


def test_it_keeps_quorum_and_says_so():
    voting = replace(quiet(), quorums=None)
    plan, _ = consolidated(voting)
    assert len(plan.switch_off) == 2
    assert has(plan.verdict, Gate.QUORUM, needed=4, total=6)
    assert len(consolidated(voting, relax=("quorum",))[0].switch_off) == 4


def test_it_keeps_rules_and_what_may_not_move():
    plan, _ = consolidated(quiet(apart("a0", "b0", "c0"), guest("fixed", "f", 1, movable=False)))
    assert len(plan.switch_off) == 3
    assert "f" not in plan.switch_off


def test_a_budget_empties_whole_nodes_only():
    plan, _ = consolidated(quiet(), max_moves=7)
    assert (len(plan.switch_off), len(plan.moves), plan.undrained) == (2, 6, [])


@pytest.mark.parametrize("seed", range(8))
def test_it_is_safe_on_any_cluster(seed):
    snapshot = replace(random_case(seed, most_guests=10)[0], quorums=())
    plan, _ = consolidated(snapshot)
    assert plan.goal.drain == () or {*plan.goal.drain} == {*plan.switch_off}
