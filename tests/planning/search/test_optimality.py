"""Against brute force and planted solutions."""

import pytest

from tests.support.brute_force import least_cost, pinned_case, tiny_case
from tests.support.clusters import planted_drain
from tests.support.judging import faults
from tests.support.planning import make_plan
from tests.support.seeds import seeds
from trimtab.model.goal import Goal

SEEDS = seeds(60, 80, 120, 200)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tiny_cluster_is_solved_at_the_least_cost_of_any_safe_sequence(seed):
    snapshot, goal = tiny_case(seed)
    plan, least = make_plan(snapshot, goal), least_cost(snapshot, goal)
    assert faults(snapshot, plan) == []
    if least is None:
        assert plan.unresolved
    else:
        assert (plan.unresolved, plan.cost) == ((), least)
        assert plan.floor is None or plan.floor <= least


# The first five need a longer sequence, or a placement that annealing misses.
@pytest.mark.parametrize("seed", [28, 287, 756, 1437, 2279, *seeds(30, 35, 60, 200)])
def test_pins_and_apart_rules_are_met_wherever_a_safe_sequence_meets_them(seed):
    snapshot, goal = pinned_case(seed)
    plan = make_plan(snapshot, goal)
    assert faults(snapshot, plan) == []
    assert bool(plan.unresolved) == (least_cost(snapshot, goal) is None)
    assert make_plan(snapshot.with_placement(plan.destinations), goal).moves == []


@pytest.mark.parametrize(("nodes", "fill"), [(4, 0.97), (8, 0.9), (8, 0.97), (16, 0.97)])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_a_planted_drain_of_a_nearly_full_cluster_is_found(nodes, fill, seed):
    snapshot = planted_drain(seed, nodes, fill)
    plan = make_plan(snapshot, Goal(balance=()))
    assert (faults(snapshot, plan), plan.unresolved) == ([], ())
