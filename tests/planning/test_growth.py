"""Workloads that take more memory after a move than before it."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.causes import has
from tests.support.clusters import GIB, cluster, guest, node, random_case
from tests.support.judging import faults
from tests.support.planning import make_plan
from trimtab.model.documents import parse_snapshot
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.planning import Barred
from trimtab.model.snapshot import Ceilings, Growth
from trimtab.planning.failover.check import check_failover
from trimtab.planning.placement import Placement
from trimtab.planning.removal import Removal, why_not_remove
from trimtab.text.json import to_json


def growing(key, on, gib, likely, most, in_all=None):
    growth = Growth(node=on, likely=likely * GIB, most=most * GIB, most_in_all=in_all and in_all * GIB)
    return guest(key, on, gib, growth=growth)


def with_growth(snapshot, seed):
    rng, workloads = random.Random(seed), []
    in_all = {each.name: rng.choice([0, 2, 10, 60]) * GIB for each in snapshot.nodes}
    heads = Counter(each.node for each in snapshot.workloads)
    for each in snapshot.workloads:
        most = min(rng.choice([1, 4, 12]) * GIB, in_all[each.node])
        likely = min(in_all[each.node] / heads[each.node], most)
        growth = Growth(node=each.node, likely=likely, most=most, most_in_all=in_all[each.node])
        workloads.append(replace(each, growth=growth if most else None))
    return replace(snapshot, workloads=tuple(workloads))


def overfilled(snapshot, plan):
    """The targets that the worst growth would take past a limit, in any wave."""
    known, where = snapshot.workload_by_id, {each.id: each.node for each in snapshot.workloads}
    for wave in plan.waves:
        for target in (snapshot.node_by_name[move.target] for move in wave):
            there = {key for key in where if where[key] == target.name}
            there |= {move.workload for move in wave if move.target == target.name}
            grown = [
                known[key].growth for key in there if known[key].growth and known[key].node != target.name
            ]
            worst = sum(
                min(in_all, sum(one.most for one in grown if one.node == origin))
                for origin, in_all in {(one.node, one.most_in_all) for one in grown}
            )
            total = target.overhead.get("memory", 0) + sum(known[key].used["memory"] for key in there) + worst
            if total > target.limits.get("used", {}).get("memory", total) + 1:
                yield target.name
        where |= {move.workload: move.target for move in wave}


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 40))]
)
def test_no_step_passes_a_limit_at_worst_and_no_second_plan_follows(seed):
    snapshot, goal = random_case(seed, most_guests=16)
    snapshot = with_growth(snapshot, seed)
    plan = make_plan(snapshot, goal)
    assert not list(faults(snapshot, plan))
    assert not list(overfilled(snapshot, plan))
    assert plan.cut_short or not make_plan(snapshot.with_placement(plan.destinations), goal).moves


def test_it_is_still_as_large_on_a_second_hop():
    snapshot = cluster("a b c", growing("x", "a", 10, 5, 30), guest("y", "c", 65))
    placement = Placement(snapshot)
    placement.put({"x": "b"})
    for each in (placement, Placement(snapshot.with_placement({"x": "b"}))):
        assert each.total("b", "used", "memory") == 15 * GIB
        assert each.refusal("x", "c").shortage.amount == 5 * GIB
        assert each.refusal("y", "b").shortage.amount == 5 * GIB


def test_leaving_frees_only_what_was_measured():
    placement = Placement(
        cluster("a b", growing("x", "a", 10, 30, 30), guest("y", "a", 60), guest("z", "b", 45))
    )
    placement.put({"x": "b"})
    assert placement.refusal("z", "a").shortage.amount == 5 * GIB


def test_a_ceiling_holds_at_worst_and_says_why():
    target = node("b", ceilings=Ceilings(optional={"memory": 80 * GIB}))
    refusal = Placement(cluster("a", target, growing("x", "a", 10, 1, 40), guest("y", "b", 35))).refusal(
        "x", "b"
    )
    assert refusal.kind == "ceiling"
    assert has(refusal.reason, Barred.GROWS, size=40 * GIB)


def test_what_may_yet_come_calls_for_no_relief():
    snapshot = cluster("a b", growing("x", "a", 10, 0, 50), guest("y", "b", 60)).with_placement({"x": "b"})
    assert not make_plan(snapshot, Goal(balance=())).moves


def test_the_common_bound_lets_a_tight_drain_and_a_wide_balancing_through():
    small = [growing(index, "a", 2, 0.05, 2, in_all=2) for index in range(40)]
    drained = cluster("b c", node("a", state="maintenance"), *small, guest("y", "b", 56), guest("z", "c", 56))
    assert len(make_plan(drained, Goal(balance=())).moves) == 40
    assert not make_plan(cluster("a b", *small, guest("y", "a", 19), guest("z", "b", 45)), Goal()).unresolved


def test_the_bound_on_cost_knows_that_growth_evens_out():
    plan = make_plan(cluster("a b", *(growing(index, "a", 10, 20, 20) for index in range(8))), Goal())
    assert (len(plan.moves), plan.floor, plan.spread_after) == (2, pytest.approx(30), {"memory": 0})


@pytest.mark.parametrize(("likely", "most", "answer"), [(5, 20, "yes"), (5, 40, "not sure"), (35, 40, "no")])
def test_failover_and_the_gate_go_by_the_worst_and_prove_by_the_likely(likely, most, answer):
    snapshot = cluster("a b", growing("x", "a", 10, likely, most), guest("y", "b", 60))
    report = check_failover(snapshot, 1)
    assert report.answers["a"] == answer
    assert has([one.reason for one in report.lacks.values()], Failover.GROWTH_UNKNOWN) == (
        answer == "not sure"
    )
    spare = replace(snapshot, nodes=(*snapshot.nodes, node("c")))
    removal = Removal(nodes=("c",), fate="destroyed", failover=1)
    assert any(one.facts.get("failing") == ("a",) for one in why_not_remove(spare, removal)) == (
        answer != "yes"
    )


def test_a_likely_growth_above_the_most_is_an_error():
    with pytest.raises(InputError, match=r"growth\.likely"):
        parse_snapshot(json.dumps(to_json(cluster("a", growing("x", "a", 1, 2, 1)))).encode())


def test_a_plan_by_uncertain_growth_does_not_stop_at_the_edge_of_the_tolerance():
    snapshot = cluster("a b", *(growing(index, "a", 2, 1, 4, in_all=40) for index in range(40)))
    assert make_plan(snapshot, Goal(tolerance=10)).spread_after["memory"] <= 5
