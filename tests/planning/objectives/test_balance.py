from dataclasses import replace

import pytest

from tests.support.causes import has, kinds
from tests.support.clusters import GIB, apart, cluster, guest, guests, node
from tests.support.planning import make_plan
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Caveat, Motive, Summary, Wrong


def routes(plan):
    return sorted(f"{move.workload}:{move.source}>{move.target}" for move in plan.moves)


def test_the_cheapest_move_is_chosen_and_says_why():
    parts = [guest("dear", "a", 20, cost=200), guest("cheap", "a", 20), guest("rest", "a", 30, movable=False)]
    plan = make_plan(cluster("a b", *parts, guest("other", "b", 30)), Goal())
    assert routes(plan) == ["cheap:a>b"]
    assert has(plan.moves[0].reason, Motive.BALANCES, source="a", source_load=70, target="b", target_load=30)
    assert plan.cost == plan.floor == 25
    assert has(plan.verdict, Summary.SPREAD_WITHIN, before=40, after=0, tolerance=10)


def test_a_level_cluster_says_so():
    plan = make_plan(cluster("a b", *guests(a=[50], b=[26, 26]), apart("a0", "b0")), Goal())
    assert kinds(plan.verdict) == [Summary.NOTHING_TO_MOVE, Summary.SPREAD_WITHIN]


def test_no_move_is_made_where_none_helps():
    busy = node("a", overhead={"memory": 4 * GIB})
    plan = make_plan(cluster("a b", busy, *guests(a=[10] * 7, b=[10] * 7)), Goal(tolerance=1))
    assert plan.moves == []
    assert kinds(plan.verdict) == [Summary.NO_MOVE_HELPS, Summary.SPREAD_ABOVE]
    assert [(entry.purpose, entry.proven) for entry in plan.unresolved] == [("balance", True)]


@pytest.mark.parametrize("names", ["a b", "a b c d"])
def test_a_lone_guest_does_not_circle_the_empty_nodes(names):
    assert make_plan(cluster(names, *guests(a=[40])), Goal()).moves == []


def test_a_small_node_is_not_overfilled():
    assert make_plan(cluster("a", node("b", gib=12), *guests(a=[13, 80])), Goal()).moves == []


def test_unequal_nodes_are_compared_by_share():
    plan = make_plan(cluster("a", node("b", gib=24), *guests(a=[2] * 5, b=[2] * 5)), Goal())
    assert {(move.source, move.target) for move in plan.moves} == {("b", "a")}
    assert plan.spread_after["memory"] <= 10


def test_two_resources_are_levelled_at_once():
    parts = [guest(f"a{n}", "a", 10, cores=6) for n in range(4)] + guests(b=[10] * 4)
    plan = make_plan(cluster("a b", *parts), Goal(balance=("memory", "cpu"), tolerance=5))
    assert len(plan.moves) == 4
    assert plan.spread_after == {"memory": 0, "cpu": 0}


def test_one_resource_is_levelled_though_the_other_cannot_be():
    hot = guest("hot", "a", 10, cores=30)
    plan = make_plan(cluster("a b", hot, *guests(a=[10] * 5)), Goal(balance=("cpu", "memory")))
    assert plan.spread_after["memory"] == 0
    assert [entry.reason.find(Wrong.IMBALANCE)["resource"] for entry in plan.unresolved] == ["cpu"]


def test_assigned_mode_balances_what_is_assigned():
    idle = [guest(n, "a", 1, assigned={"memory": 30 * GIB}) for n in range(2)]
    assert make_plan(cluster("a b", *idle), Goal()).moves == []
    assert len(make_plan(cluster("a b", *idle), Goal(mode="assigned")).moves) == 1


def test_the_others_are_levelled_around_one_giant_guest():
    plan = make_plan(cluster("a b c", *guests(a=[90], b=[5] * 10, c=[5] * 2)), Goal(tolerance=5))
    assert {(move.source, move.target) for move in plan.moves} == {("b", "c")}
    assert plan.spread_after["memory"] == pytest.approx(60)


@pytest.mark.parametrize("seed", range(3))
def test_a_giant_guest_goes_to_the_node_that_it_fills_least(seed):
    small = [node(name, limits={}) for name in "abcde"]
    crowd = guests(**{name: [2] * 20 for name in "bcde"}, large=[2] * 60)
    snapshot = cluster("", *small, node("large", 300, limits={}), guest("giant", "a", 180), *crowd)
    assert make_plan(snapshot, Goal(tolerance=2, seed=seed)).destinations.get("giant") == "large"


def test_out_of_reach_a_move_that_does_not_earn_its_cost_is_left():
    crumb = guest("crumb", "a", 0.5, cost=500)
    plan = make_plan(cluster("a b c", *guests(a=[70], b=[10] * 4), crumb), Goal())
    assert plan.moves
    assert "crumb" not in plan.destinations


@pytest.mark.parametrize("tie", [{"movable": False}, {"drain_only": True}, {"allowed_nodes": ("a",)}])
def test_a_guest_that_must_stay_counts_as_load(tie):
    plan = make_plan(cluster("a b", guest("best", "a", 20, **tie), *guests(a=[10, 10])), Goal())
    assert routes(plan) == ["a0:a>b", "a1:a>b"]


def test_holds_keep_a_guest_in_place_or_off_one_node():
    holds = (Hold(workload="a0", reason="resting"), Hold(workload="a1", reason="it failed", node="b"))
    plan = make_plan(cluster("a b c", *guests(a=[20, 20, 20])), Goal(holds=holds))
    assert routes(plan) == ["a1:a>c", "a2:a>b"]


@pytest.mark.parametrize(
    "state", [{"state": "cordoned"}, {"state": "offline"}, {"overhead": {"memory": None}}]
)
def test_a_closed_or_unmeasured_node_never_looks_empty(state):
    plan = make_plan(cluster("a b", node("c", **state), *guests(a=[20, 20, 20, 20])), Goal())
    assert {move.target for move in plan.moves} == {"b"}
    assert plan.unresolved == ()


def test_a_guest_of_unknown_use_takes_its_node_out_of_the_comparison():
    unknown = guest("unknown", "b", 1, used={"memory": None})
    plan = make_plan(cluster("a b", unknown, *guests(a=[40, 40])), Goal())
    assert plan.moves == []
    assert has(plan.warnings, Caveat.NODES_UNMEASURED, nodes=["b"])


def test_a_move_under_way_is_counted_and_not_repeated():
    moving = guest("moving", "a", 30, moving_to="b")
    assert make_plan(cluster("a b", moving, *guests(a=[15, 15])), Goal()).moves == []


def test_moves_without_cost_are_not_made_for_nothing():
    free = [replace(each, cost=0) for each in guests(a=[10] * 6, b=[10] * 4)]
    assert len(make_plan(cluster("a b", *free), Goal()).moves) == 1


@pytest.mark.parametrize("snapshot", [cluster(""), cluster("a b"), cluster("a", guest(1, "a", 99))])
def test_a_cluster_with_nothing_to_choose_still_plans(snapshot):
    assert has(make_plan(snapshot, Goal()).verdict, Summary.NOTHING_TO_MOVE)


@pytest.mark.parametrize("count", [2, 40])
def test_uneven_nodes_without_a_workload_are_reported(count):
    nodes = (node(f"n{number}", overhead={"memory": 50 * GIB * (number % 2)}) for number in range(count))
    plan = make_plan(replace(cluster("a"), nodes=tuple(nodes)), Goal())
    assert ([entry.purpose for entry in plan.unresolved], plan.moves) == (["balance"], [])


def test_a_misspelt_resource_is_an_error():
    with pytest.raises(InputError, match="did you mean 'memory'"):
        make_plan(cluster("a b"), Goal(balance=("memroy",)))
