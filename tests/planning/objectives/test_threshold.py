"""balance.threshold"""

import json

from tests.support.causes import has, kinds
from tests.support.planning import make_plan
from trimtab.model.documents import parse_plan, parse_snapshot
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Summary
from trimtab.model.snapshot import Node, Rule, Snapshot, Workload
from trimtab.planning.problems import open_problems
from trimtab.text.json import to_json


def cluster(rules=(), cpu=0, **counts):
    """Nodes of 100, each with that many workloads of 10."""
    return Snapshot(
        nodes=tuple(Node(name=name, capacity={"memory": 100, "cpu": 100}) for name in counts),
        workloads=tuple(
            Workload(id=f"{name}{index}", node=name, used={"memory": 10, "cpu": cpu})
            for name, count in counts.items()
            for index in range(count)
        ),
        rules=rules,
    )


def test_below_the_threshold_nothing_moves_and_the_verdict_says_why():
    snapshot, goal = cluster(a=6, b=0), Goal(threshold=61)
    plan = make_plan(snapshot, goal)
    assert kinds(plan.verdict) == [Summary.NOTHING_TO_MOVE, Summary.BELOW_THRESHOLD]
    assert has(plan.verdict, Summary.BELOW_THRESHOLD, threshold=61, node="a", load=60, spread=60)
    assert (plan.moves, plan.unresolved, plan.goal, plan.spread_after) == ([], (), goal, {"memory": 60})
    assert open_problems(snapshot, goal) == []


def test_at_the_threshold_the_cluster_is_levelled_all_the_way():
    snapshot, goal = cluster(a=6, b=0), Goal(threshold=60)
    assert make_plan(snapshot, goal).spread_after == {"memory": 0}
    assert [problem.purpose for problem in open_problems(snapshot, goal)] == ["balance"]


def test_drains_and_repairs_go_on():
    snapshot = cluster([Rule(name="r", kind="apart", workloads=("a0", "a1"))], a=6, b=0, c=1)
    plan = make_plan(snapshot, Goal(threshold=90, drain=("c",), beyond_drain=True))
    assert sorted(move.purpose for move in plan.moves) == ["drain", "repair"]


def test_each_resource_has_its_own_gate():
    plan = make_plan(cluster(cpu=1, a=6, b=0), Goal(balance=("memory", "cpu"), threshold=50))
    assert len(plan.moves) == 3
    assert has(plan.verdict, Summary.BELOW_THRESHOLD, resource="cpu")
    assert not has(plan.verdict, Summary.BELOW_THRESHOLD, resource="memory")


def test_a_node_that_is_being_emptied_opens_no_gate():
    plan = make_plan(cluster(a=7, b=5, c=0, d=0, e=0, f=0), Goal(threshold=70, drain=("a",)))
    assert {move.source for move in plan.moves} == {"a"}


def test_a_gate_that_the_drain_opens_is_open_in_the_same_plan():
    snapshot = cluster(a=6, b=6, c=0)
    pinned = Workload(id="p", node="a", used={"memory": 5}, allowed_nodes=("b",))
    snapshot = Snapshot(nodes=snapshot.nodes, workloads=(*snapshot.workloads[2:], pinned))
    goal = Goal(threshold=65)
    plan = make_plan(snapshot, goal)
    assert plan.spread_after["memory"] <= 10
    assert not make_plan(snapshot.with_placement(plan.destinations), goal).moves


def test_a_saved_snapshot_and_goal_reproduce_the_plan():
    snapshot = cluster(a=6, b=0)
    plan = make_plan(snapshot, Goal(threshold=75))
    saved, goal = (json.dumps(to_json(one)).encode() for one in (snapshot, plan))
    assert make_plan(parse_snapshot(saved), parse_plan(goal).goal) == plan
