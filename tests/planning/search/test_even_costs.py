"""Where every move costs the same, as evictions do, the cheapest plan is the shortest."""

import random
from dataclasses import replace

import pytest

from tests.support.brute_force import least_cost, tiny_case
from tests.support.clusters import apart, cluster, guest
from tests.support.judging import faults
from tests.support.planning import make_plan
from trimtab.model.goal import Goal


def lopsided(seed, nodes, count):
    rng, names = random.Random(seed), [f"n{index}" for index in range(nodes)]
    pull, mean = [rng.uniform(0.2, 1) for _ in names], 40 * nodes / count
    sizes = [round(mean * rng.uniform(0.15, 1.85), 2) for _ in range(count)]
    parts = [guest(key, rng.choices(names, pull)[0], size, cost=10) for key, size in enumerate(sizes)]
    return cluster(" ".join(names), *parts)


@pytest.mark.parametrize("seed", range(8))
def test_a_tiny_cluster_takes_the_fewest_moves_of_any_safe_sequence(seed):
    snapshot, goal = tiny_case(seed)
    snapshot = replace(snapshot, workloads=tuple(replace(each, cost=10) for each in snapshot.workloads))
    plan, least = make_plan(snapshot, goal), least_cost(snapshot, goal)
    assert faults(snapshot, plan) == []
    assert plan.unresolved if least is None else plan.cost == least
    assert None in (least, plan.floor) or plan.floor <= least


@pytest.mark.parametrize("seed", range(4))
def test_six_nodes_are_levelled_in_provenly_the_fewest_moves(seed):
    snapshot = lopsided(seed, 6, 60)
    plan = make_plan(snapshot, Goal())
    assert (faults(snapshot, plan), plan.unresolved) == ([], ())
    assert plan.cost == pytest.approx(plan.floor)


def test_a_budget_is_spent_within_rules_and_pins():
    free = lopsided(0, 12, 400)
    largest = sorted(free.workloads, key=lambda each: -each.used["memory"])
    tied = {each.id: replace(each, allowed_nodes=(each.node,)) for each in largest[:40]}
    firsts = {each.node: each.id for each in reversed(largest[40:])}
    workloads = tuple(tied.get(each.id, each) for each in free.workloads)
    snapshot = replace(free, workloads=workloads, rules=(apart(*firsts.values()),))
    plan = make_plan(snapshot, Goal(max_moves=10))
    assert (faults(snapshot, plan), plan.cut_short) == ([], "budget")
    assert 8 <= len(plan.moves) <= 10
    assert plan.spread_after["memory"] < plan.spread_before["memory"]
