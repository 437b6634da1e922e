"""On random clusters: every step is safe, and planning again gives no moves."""

from dataclasses import replace

import pytest

from tests.support.clusters import random_case
from tests.support.judging import faults, is_broken
from tests.support.planning import make_plan
from tests.support.seeds import seeds
from trimtab.planning.problems import open_problems

SEEDS = seeds(0, 8, 24, 100)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_is_safe_and_final_and_names_all_that_it_leaves(seed):
    snapshot, goal = random_case(seed)
    plan = make_plan(snapshot, goal)
    assert faults(snapshot, plan) == []

    after = snapshot.with_placement(plan.destinations)
    if plan.moves:
        assert make_plan(after, goal).moves == []

    where = {each.id: each.node for each in after.workloads}
    named = {entry.rule for entry in plan.unresolved} | {entry.workload for entry in plan.undrained}
    assert {rule.name for rule in after.rules if is_broken(after, rule, where)} <= named
    assert {key for key, name in where.items() if after.node_by_name[name].state == "maintenance"} <= named


@pytest.mark.parametrize("seed", range(100, 110))
def test_a_plan_within_a_budget_is_safe_too(seed):
    snapshot, goal = random_case(seed, most_nodes=5, most_guests=16)
    budget = {"max_moves": seed % 4} if seed % 3 else {"max_cost": 60}
    plan = make_plan(snapshot, replace(goal, **budget))
    assert faults(snapshot, plan) == []
    assert len(plan.moves) <= budget.get("max_moves", 100)
    assert sum(move.cost for move in plan.moves) <= budget.get("max_cost", 1e9)


@pytest.mark.parametrize("seed", range(110, 120))
@pytest.mark.parametrize("looks", [1, 12, 60])
def test_a_plan_cut_off_by_the_deadline_is_safe_too(seed, looks):
    snapshot, goal = random_case(seed)
    remaining = iter(range(looks, 0, -1))
    plan = make_plan(snapshot, goal, lambda: next(remaining, 0))
    assert faults(snapshot, plan) == []
    assert len(plan.unresolved) == len(open_problems(snapshot.with_placement(plan.destinations), goal))


@pytest.mark.parametrize("seed", [6, 9])
@pytest.mark.slow
def test_the_same_input_gives_the_same_plan_with_or_without_time_to_spare(seed):
    snapshot, goal = random_case(seed)
    plan = make_plan(snapshot, goal)
    assert plan.moves
    assert make_plan(snapshot, goal, lambda: 3600) == plan
