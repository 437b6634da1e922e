from itertools import combinations

import pytest

from tests.support.causes import has
from tests.support.clusters import apart, cluster, guest, guests
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Left

SIZES = [3, 5, 8, 9, 13, 14, 17, 21]


@pytest.mark.parametrize("budget", [{"max_moves": 1}, {"max_moves": 2}, {"max_cost": 30}, {"max_cost": 45}])
def test_a_budget_buys_the_least_spread_that_it_can(budget):
    plan = make_plan(cluster("a b", *guests(a=SIZES)), Goal(tolerance=1, **budget))
    affordable = [
        moved
        for count in range(budget.get("max_moves", len(SIZES)) + 1)
        for moved in combinations(SIZES, count)
        if sum(moved) + 5 * count <= budget.get("max_cost", 1e9)
    ]
    assert plan.spread_after["memory"] == min(abs(sum(SIZES) - 2 * sum(moved)) for moved in affordable)
    assert plan.cut_short == "budget"


def test_a_limit_on_moves_is_met_by_dearer_moves_where_that_solves_it():
    snapshot = cluster("a b", guest("large", "a", 30, cost=500), *guests(a=[10, 10, 10]))
    assert len(make_plan(snapshot, Goal()).moves) == 3
    plan = make_plan(snapshot, Goal(max_moves=1))
    assert (plan.destinations, plan.unresolved, plan.cut_short) == ({"large": "b"}, (), None)


def test_a_budget_goes_to_the_drain_first():
    snapshot = cluster("a b c", *guests(a=[9, 9, 9], b=[1, 1, 40]), apart("b0", "b1"))
    plan = make_plan(snapshot, Goal(drain=("a",), max_moves=2))
    assert [move.purpose for move in plan.moves] == ["drain", "drain"]
    assert has(plan.undrained[0].reason, Left.OVER_BUDGET)


def test_a_budget_is_used_where_one_move_cannot_narrow_the_spread():
    plan = make_plan(cluster("a b c d", *guests(a=[20] * 4, b=[20] * 4)), Goal(max_moves=1))
    assert len(plan.moves) == 1


def test_a_budget_of_nothing_moves_nothing():
    plan = make_plan(cluster("a b", *guests(a=[20, 20])), Goal(max_moves=0))
    assert (plan.moves, plan.cut_short) == ([], "budget")
