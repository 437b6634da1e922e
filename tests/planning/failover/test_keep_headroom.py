"""Plans keep failure headroom, restore it, and say where they do neither."""

from dataclasses import replace

import pytest

from tests.support.causes import has, kinds
from tests.support.clusters import apart, cluster, guest, guests, node, random_case
from tests.support.judging import faults
from tests.support.planning import make_plan
from tests.support.restarts import tight_case, without_headroom
from tests.support.seeds import seeds
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Barred, Left, Motive, Summary
from trimtab.planning.problems import open_problems

KEEP = Goal(failover=1)
SCATTERED = cluster("a b c", *guests(a=[55], b=[40, 15], c=[40, 15]))  # level, with no gap for a0


def after(snapshot, plan):
    return snapshot.with_placement(plan.destinations)


def entries(plan, purpose):
    return [entry for entry in plan.unresolved if entry.purpose == purpose]


def test_balance_gives_way_to_headroom_and_says_so():
    snapshot = cluster("a b c", guest("big", "a", 60), *guests(b=[10] * 7, c=[10] * 3))
    assert without_headroom(after(snapshot, make_plan(snapshot, Goal()))) != set()
    plan = make_plan(snapshot, KEEP)
    assert without_headroom(after(snapshot, plan)) == set()
    assert plan.spread_after["memory"] == pytest.approx(20)
    assert has(entries(plan, "balance")[0].reason, Failover.BALANCE_LOSES_HEADROOM, nodes=["a"])


def test_a_level_cluster_gets_its_headroom_back():
    assert make_plan(SCATTERED, Goal()).moves == []
    plan = make_plan(SCATTERED, KEEP)
    [move] = plan.moves
    assert move.purpose == "failover"
    assert has(move.reason, Motive.RESTORES_HEADROOM, workloads=["a0"], failing=["a"])
    assert without_headroom(after(SCATTERED, plan)) == set()
    assert make_plan(after(SCATTERED, plan), KEEP).moves == []


def test_a_partner_in_the_way_is_moved():
    snapshot = cluster(
        "a b c", guest("x", "a", 5, allowed_nodes=("a", "b")), guest("y", "b", 5), apart("x", "y")
    )
    assert make_plan(snapshot, KEEP).destinations == {"y": "c"}


def test_what_no_move_can_restore_is_named_and_does_not_stop_balancing():
    snapshot = cluster("a b c", guest("x", "a", 5, allowed_nodes=("a",)), *guests(b=[10] * 4))
    plan = make_plan(snapshot, KEEP)
    [entry] = plan.unresolved
    assert (entry.node, entry.purpose, entry.proven) == ("a", "failover", True)
    assert kinds(entry.reason) == [
        Failover.IF_FAILED,
        Failover.NOWHERE_TO_RESTART,
        Barred.PINNED,
        Left.IMPOSSIBLE,
    ]
    assert kinds(plan.verdict)[1:] == [Summary.SPREAD_WITHIN, Summary.WITHOUT_HEADROOM]


@pytest.mark.parametrize("asked", [True, False])
def test_a_drain_that_gives_headroom_up_goes_ahead_and_says_so(asked):
    drained = node("c", state="online" if asked else "maintenance")
    snapshot = cluster("a b", drained, *guests(a=[50], b=[50], c=[10, 10]))
    plan = make_plan(snapshot, replace(KEEP, drain=("c",) if asked else ()))
    assert set(plan.destinations) == {"c0", "c1"}
    assert has(plan.verdict, Failover.HEADROOM_GIVEN_UP, nodes=["a", "b"])
    assert has(plan.warnings, Failover.HEADROOM_GIVEN_UP, nodes=["a", "b"])


def test_a_drain_keeps_headroom_where_it_can_though_only_a_drain_moves_the_workload():
    parts = [*guests(a=[55], b=[40], c=[50]), guest("x", "d", 10, drain_only=True)]
    snapshot = cluster(
        "a b c", node("d", state="maintenance"), *(replace(each, drain_only=True) for each in parts)
    )
    assert make_plan(snapshot, Goal()).destinations == {"x": "b"}
    plan = make_plan(snapshot, KEEP)
    assert without_headroom(after(snapshot, plan)) == set()
    assert plan.destinations.keys() == {"x"}


def test_relaxing_a_rule_for_a_drain_does_not_relax_it_for_restarts():
    snapshot = cluster("a b", *guests(a=[5], b=[5]), apart("a0", "b0"))
    assert len(entries(make_plan(snapshot, replace(KEEP, relax=("apart",))), "failover")) == 2


def test_holds_and_budgets_bind_restoring_too():
    holds = tuple(Hold(workload=each.id, reason="it rests") for each in SCATTERED.workloads)
    held, broke = (
        make_plan(SCATTERED, replace(KEEP, holds=holds)),
        make_plan(SCATTERED, replace(KEEP, max_moves=0)),
    )
    assert held.moves == broke.moves == []
    assert [(entry.node, entry.proven) for entry in held.unresolved] == [("a", False)]
    assert broke.cut_short == "budget"


def test_two_nodes_may_fail_at_once():
    snapshot = cluster("a b c d", *guests(a=[55], b=[10], c=[40, 10], d=[40, 10]))
    assert (without_headroom(snapshot), without_headroom(snapshot, 2)) == (set(), {("a", "b")})
    plan = make_plan(snapshot, Goal(failover=2, balance=()))
    assert without_headroom(after(snapshot, plan), 2) == set()


def planned_case(seed):
    snapshot, goal = tight_case(seed) if seed % 3 else random_case(seed, most_nodes=4, most_guests=10)
    return snapshot, replace(goal, failover=1 if seed % 7 else 2)


def check_promises(snapshot, goal, plan):
    assert faults(snapshot, plan) == []
    before, left = (without_headroom(each, goal.failover) for each in (snapshot, after(snapshot, plan)))
    if left - before:
        assert any(problem.purpose != "balance" for problem in open_problems(snapshot, goal))
        assert any(len(failure) > 1 for failure in left - before) or has(
            plan.verdict, Failover.HEADROOM_GIVEN_UP
        )
    named = {entry.node for entry in entries(plan, "failover")}
    assert all(named & set(failure) for failure in left)
    return named, left


@pytest.mark.parametrize("seed", seeds(1, 4, 14, 34))
def test_a_plan_is_safe_and_final_and_only_a_duty_loses_headroom(seed):
    snapshot, goal = planned_case(seed)
    plan = make_plan(snapshot, goal)
    named, left = check_promises(snapshot, goal, plan)
    assert named <= {name for failure in left for name in failure}
    if plan.moves:
        assert make_plan(after(snapshot, plan), goal).moves == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 106))
def test_a_plan_within_a_budget_keeps_headroom_too(seed):
    snapshot, goal = planned_case(seed)
    plan = make_plan(snapshot, replace(goal, **({"max_moves": 1} if seed % 2 else {"max_cost": 40})))
    check_promises(snapshot, goal, plan)
    assert len(plan.moves) <= 1 if seed % 2 else plan.cost <= 40


@pytest.mark.parametrize("seed", range(110, 116))
@pytest.mark.parametrize("looks", [1, 20, 200])
def test_a_plan_cut_off_by_the_deadline_keeps_headroom_too(seed, looks):
    snapshot, goal = planned_case(seed)
    remaining = iter(range(looks, 0, -1))
    check_promises(snapshot, goal, make_plan(snapshot, goal, lambda: next(remaining, 0)))
