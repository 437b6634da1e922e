"""balance.pressure, on snapshots."""

import json
import random
from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, remedies
from tests.support.clusters import random_case
from tests.support.judging import faults
from tests.support.planning import make_plan
from trimtab.model.documents import parse_plan, parse_snapshot
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Stall, Summary
from trimtab.model.pressure import Limits, PressureGoal, is_hot
from trimtab.model.snapshot import Node, Pin, Pressure, Rule, Snapshot, Workload
from trimtab.planning.problems import open_problems
from trimtab.text.json import to_json

LIMITS = Limits(full=1, some=2, spikes=5)
GOAL = Goal(pressure=PressureGoal(nodes={"memory": LIMITS}, guests={"memory": LIMITS}))


def stalls(percent):
    figures = dict.fromkeys(("some", "full", "some_spikes", "full_spikes"), percent)
    return None if percent is None else {"memory": Pressure(**figures)}


def guest(key, node, percent=None, size=10, **fields):
    return Workload(id=key, node=node, used={"memory": size}, pressure=stalls(percent), **fields)


def cluster(*workloads, rules=(), **percents):
    room = {"memory": 100}
    nodes = (
        Node(name=n, capacity=room, limits={"used": room}, pressure=stalls(p)) for n, p in percents.items()
    )
    return Snapshot(nodes=tuple(nodes), workloads=workloads, rules=rules)


def routes(snapshot, **goal):
    return [(move.workload, move.target) for move in make_plan(snapshot, replace(GOAL, **goal)).moves]


@pytest.mark.parametrize(
    ("some", "full", "some_spikes", "full_spikes", "hot"),
    [
        (2, 1, 2, 1, True),
        (9, 0.9, 9, 4.9, False),
        (1.9, 1.9, 2, 2, False),
        (0, 0, 5, 5, True),
        (2, None, 2, None, True),  # a node's CPU has no full
        (1, None, 5, None, True),
    ],
)
def test_hot_is_both_means_or_a_spike(some, full, some_spikes, full_spikes, hot):
    assert (
        is_hot(Pressure(some=some, full=full, some_spikes=some_spikes, full_spikes=full_spikes), LIMITS)
        == hot
    )


def test_the_guest_that_suffers_most_goes_to_the_calmest_node_with_the_figures():
    snapshot = cluster(guest("x", "a", 3), guest("y", "a", 8), guest("z", "a"), a=6, b=0.5, c=0.1)
    plan = make_plan(snapshot, GOAL)
    assert plan.destinations == {"y": "c"}
    assert has(plan.moves[0].reason, Stall.NODE_PRESSURE, node="a", some=6, full=6, spikes=6)
    assert has(plan.moves[0].reason, Stall.PRESSURE_READING, workload="y", some=8)
    assert has(plan.moves[0].reason, Stall.PRESSURE_READING, node="c", some=0.1)
    assert (kinds(plan.verdict), plan.cost, plan.goal) == (
        [Summary.MOVES_PLANNED, Stall.PRESSURE_EASED],
        1,
        GOAL,
    )
    saved, goal = (json.dumps(to_json(one)).encode() for one in (snapshot, plan))
    assert make_plan(parse_snapshot(saved), parse_plan(goal).goal) == plan


def test_spread_alone_moves_nothing():
    snapshot = cluster(guest("x", "a", size=40), guest("y", "a", size=40), a=0, b=0)
    assert kinds(make_plan(snapshot, GOAL).verdict) == [Summary.NOTHING_TO_MOVE, Stall.PRESSURE_WITHIN]
    assert open_problems(snapshot, GOAL) == []


def test_each_hot_node_gives_one_guest_and_each_calm_node_takes_one():
    guests = [guest(f"{node}{index}", node, 3 + index) for node in "abc" for index in (0, 1)]
    plan = make_plan(cluster(*guests, a=7, b=9, c=6, d=0, e=0.5), GOAL)
    assert plan.destinations == {"b1": "d", "a1": "e"}
    assert [entry.node for entry in plan.unresolved] == ["c"]


@pytest.mark.parametrize(
    ("fields", "rules", "expected"),
    [
        ({"movable": False}, (), ("x", "c")),
        ({"drain_only": True}, (), ("x", "c")),
        ({"allowed_nodes": ("a", "b")}, (), ("y", "b")),
        ({"pins": (Pin(nodes=("a", "b"), reason="", strict=False),)}, (), ("y", "b")),
        ({"size": 60}, (), ("y", "b")),
        ({}, (Rule(name="r", kind="apart", workloads=("y", "z")),), ("y", "b")),
        ({}, (Rule(name="r", kind="apart", workloads=("y", "z"), strict=False),), ("y", "b")),
        ({}, (Rule(name="r", kind="together", workloads=("y", "w")),), ("x", "c")),
    ],
)
def test_rules_and_limits_hold(fields, rules, expected):
    guests = guest("w", "a"), guest("x", "a", 3), guest("y", "a", 8, **fields), guest("z", "c", size=50)
    assert routes(cluster(*guests, rules=rules, a=6, b=0.5, c=0.1)) == [expected]


def test_holds_budgets_the_gate_and_balancing_off_hold():
    snapshot = cluster(guest("x", "a", 3), guest("y", "a", 8, cost=9), a=6, b=0)
    assert routes(snapshot, holds=(Hold(workload="y", reason="it rests"),)) == [("x", "b")]
    assert routes(snapshot, max_cost=5) == [("x", "b")]
    assert make_plan(snapshot, replace(GOAL, max_moves=0)).cut_short == "budget"
    assert routes(snapshot, threshold=50) == routes(snapshot, balance=()) == []
    assert routes(snapshot, threshold=20) == [("y", "b")]


def test_failover_headroom_holds():
    big, small = guest("big", "c", size=80, allowed_nodes=("b", "c")), guest("y", "a", 8, size=30)
    snapshot = cluster(big, small, a=6, b=0, c=9, d=0.5)
    big_stays = (Hold(workload="big", reason="it rests"),)
    assert routes(snapshot, holds=big_stays) == [("y", "b")]
    assert routes(snapshot, holds=big_stays, failover=1) == [("y", "d")]


def test_hot_with_nowhere_to_go_is_said_and_unknown_is_not_calm():
    snapshot = cluster(guest("x", "a", 3), a=6, b=None, c=7)
    plan = make_plan(snapshot, GOAL)
    assert kinds(plan.verdict) == [Summary.NO_MOVE_HELPS, Stall.PRESSURE_STAYS, Stall.PRESSURE_UNKNOWN]
    assert kinds(plan.unresolved[1].reason)[1:] == [
        Stall.NO_TARGET,
        Stall.PRESSURE_UNKNOWN,
        Stall.UNDER_PRESSURE,
    ]
    assert [problem.node for problem in open_problems(snapshot, GOAL)] == ["c", "a"]


def test_a_hot_guest_on_a_node_that_is_not_hot_moves_only_to_a_clearly_calmer_one():
    guests = guest("x", "a", 8), guest("y", "a", 0.5)
    assert routes(cluster(*guests, a=0.9, b=0.1)) == [("x", "b")]
    plan = make_plan(cluster(*guests, a=0.9, b=0.8), GOAL)
    assert not plan.moves
    assert has(plan.unresolved[0].reason, Stall.NOT_CLEARLY_LOWER, node="b", source="a")
    assert routes(cluster(guest("x", "a", 8, movable=False), guests[1], a=0.9, b=0.1)) == []


def test_a_drain_shuns_hot_nodes_unless_it_needs_them():
    assert routes(cluster(guest("x", "a"), guest("y", "c", size=50), a=0, b=9, c=0), drain=("a",)) == [
        ("x", "c")
    ]
    full = cluster(guest("x", "a"), guest("y", "c", size=95), a=0, b=9, c=0)
    plan = make_plan(full, replace(GOAL, drain=("a",)))
    assert plan.destinations == {"x": "b"}
    assert has(plan.warnings, Stall.DESPITE_PRESSURE, nodes=["b"])


def test_limits_for_another_resource_are_named_as_the_reason():
    goal = Goal(pressure=PressureGoal(nodes={"cpu": LIMITS}))
    assert has(
        make_plan(cluster(guest("x", "a"), a=9, b=0), goal).verdict,
        Stall.NO_PRESSURE_LIMITS,
        resources=["memory"],
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_on_random_clusters_every_step_is_safe_and_no_node_gives_twice(seed):
    rng, (snapshot, goal) = random.Random(seed), random_case(seed)

    def stalling(subjects):
        return tuple(replace(one, pressure=stalls(rng.choice([None, 0, 0, 0.5, 6, 9]))) for one in subjects)

    snapshot = replace(snapshot, nodes=stalling(snapshot.nodes), workloads=stalling(snapshot.workloads))
    plan = make_plan(snapshot, replace(goal, balance=("memory",), pressure=GOAL.pressure))
    assert faults(snapshot, plan) == []
    eased = [
        move for move in plan.moves if {Stall.NODE_PRESSURE, Stall.WORKLOAD_PRESSURE} & {*kinds(move.reason)}
    ]
    assert len({move.source for move in eased}) == len(eased)
    assert all(snapshot.node_by_name[move.target].pressure["memory"].full < 1 for move in eased)


def test_a_spent_budget_is_named_however_many_workloads_could_not_leave_anyway():
    fixed = [guest(f"fixed{index}", "a", 9, movable=False) for index in range(5)]
    plan = make_plan(cluster(*fixed, guest("x", "a", 3), a=6, b=0), replace(GOAL, max_moves=0))
    assert (plan.cut_short, remedies(plan.unresolved[0].reason)) == ("budget", [("search.max_moves", None)])
    assert not has(plan.verdict, Summary.NO_MOVE_HELPS)
