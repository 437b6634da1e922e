from dataclasses import replace
from functools import partial

import pytest

from benchmarks.cases import FAMILIES, Family
from benchmarks.rolling import movable_case, rolled
from tests.support.causes import has, remedies
from tests.support.clusters import apart, cluster, guest, guests, node, random_case, together, with_relations
from tests.support.judging import faults
from tests.support.planning import make_plan
from tests.support.seeds import THOROUGH, seeds
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred
from trimtab.model.kinds.roll import RollPlan
from trimtab.model.snapshot import Ceilings, DaemonSet, Quorum
from trimtab.planning.roll.plan import next_step, plan_roll
from trimtab.planning.scope import apply_goal

SEVEN = "a b c d e f g"


def roll(snapshot, at_once=99, **goal):
    return plan_roll(snapshot, Goal(**goal), snapshot.node_by_name, at_once)


def evenly(names, *sizes):
    return guests(**dict.fromkeys(names.split(), sizes))


def sizes(found):
    return sorted(map(len, found.groups))


def step(snapshot, *groups, done=(), **goal):
    return next_step(snapshot, Goal(**goal), groups, done, partial(make_plan, snapshot))


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        (FAMILIES["office"], 1),
        (FAMILIES["office"], 2),
        (Family(6, 120, fill=0.3, rules=True), 3),
        *(pytest.param(FAMILIES["office"], seed, marks=THOROUGH) for seed in range(3, 13)),
        pytest.param(Family(24, 600, fill=0.8, rules=True), 1, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("at_once", [pytest.param(1, marks=pytest.mark.slow), 99])
def test_a_roll_is_safe_and_moves_most_guests_once(family, seed, at_once):
    case = movable_case(family, seed)
    result = rolled(case, Goal(), at_once)
    names = sorted(name for group in result.roll.groups for name in group)
    assert names == sorted(each["name"] for each in case["nodes"])
    assert (len(result.roll.groups) == family.nodes) == (at_once == 1)
    assert result.faults == 0
    assert result.moves_per_guest <= 1.3


@pytest.mark.parametrize("seed", seeds(0, 2, 4, 40))
def test_every_node_is_rolled_or_named_and_each_step_is_safe(seed):
    snapshot = (
        with_relations(random_case(seed, most_guests=10)[0], seed)
        if seed % 2
        else random_case(seed, 7, 10)[0]
    )
    found = roll(snapshot)
    names = [name for group in found.groups for name in group]
    assert sorted([*names, *found.left_out, *{each.node for each in found.blocked}]) == sorted(
        snapshot.node_by_name
    )
    for group in found.groups:
        taken = step(snapshot, group)
        assert (taken.groups, taken.objections) == ((group,), [])
        assert faults(apply_goal(snapshot, taken.plan.goal), taken.plan) == []


def test_nodes_go_one_at_a_time_and_the_lightest_first():
    snapshot = cluster(SEVEN, *guests(a=[10, 10, 10], b=[10], c=[10, 10]))
    found = plan_roll(snapshot, Goal(), "abc")
    assert found.groups == (("b",), ("c",), ("a",))


def test_no_group_holds_every_node_of_a_daemon_set():
    edge = DaemonSet(name="edge", nodes=("a", "b"))
    found = roll(replace(cluster(SEVEN), daemon_sets=(edge,)))
    assert max(sizes(found)) == 3
    assert not any({"a", "b"} <= {*group} for group in found.groups)


def with_drain_ceiling(snapshot, percent):
    nodes = (
        replace(each, ceilings=Ceilings(drain={"memory": each.capacity["memory"] * percent / 100}))
        for each in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes))


@pytest.mark.parametrize(
    ("ceiling", "fill", "load", "goes"),
    [
        (95, None, 94, True),
        (95, None, 97, False),
        (98, None, 97, True),
        (95, 98, 97, True),
        (85, None, 88, False),
        (85, 90, 88, True),
        (95, 70, 88, False),
    ],
)
def test_the_others_stop_at_the_fill_or_else_at_the_drain_ceiling(ceiling, fill, load, goes):
    snapshot = with_drain_ceiling(cluster("a b c", *guests(a=[30], b=[load - 30], c=[load - 30])), ceiling)
    found = plan_roll(snapshot, Goal(fill=fill), "a")
    assert (not found.blocked, has(found.verdict, RollPlan.FILL_LIMITS_ROLL)) == (
        goes,
        bool(fill) and not goes,
    )
    assert (not step(snapshot, ("a",), fill=fill).objections) == goes


def test_quorum_counts_the_nodes_that_are_away_already():
    assert max(sizes(roll(cluster(SEVEN)))) == 3
    found = roll(cluster(SEVEN, node("f", state="maintenance"), node("g", state="offline")))
    assert (sizes(found), list(found.left_out)) == ([1] * 5, ["f", "g"])


def test_a_node_that_is_only_left_alone_still_votes():
    snapshot = cluster("a b c", node("c", state="offline"))
    assert roll(snapshot).groups == ()
    assert sizes(roll(replace(snapshot, quorums=(Quorum(name="quorum", nodes=("a", "b", "c")),)))) == [1, 1]


def test_a_quorum_with_no_vote_to_spare_is_named_and_bends_only_on_request():
    assert remedies(roll(cluster("a b")).blocked[0].reason) == [("search.relax", "quorum")]
    assert sizes(roll(cluster("a b"), relax=("quorum",))) == [1, 1]


def test_only_voters_are_bound_by_a_quorum():
    found = roll(replace(cluster(SEVEN), quorums=(Quorum(name="quorum", nodes=("a", "b", "c")),)))
    assert [len({"a", "b", "c"} & {*group}) for group in found.groups] == [1, 1, 1]


def test_room_rules_and_headroom_each_bound_a_group():
    roomy = cluster(SEVEN, *evenly(SEVEN, *[5] * 10))
    assert max(sizes(roll(roomy))) == 3
    assert max(sizes(roll(roomy, failover=1))) == 2
    assert max(sizes(roll(roomy, fill=60))) == 1
    assert max(sizes(roll(roomy, at_once=2))) == 2
    assert max(sizes(roll(replace(roomy, rules=(apart("a0", "b0", "c0", "d0", "e0", "f0"),))))) == 1


def test_guests_that_cannot_leave_are_named_and_keep_their_nodes_out():
    fixed, tied = guest("fixed", "a", 1, movable=False), guest("tied", "b", 1, allowed_nodes=("b",))
    found = roll(cluster("a b c d", fixed, tied))
    assert found.groups == (("c",), ("d",))
    assert [(each.workload, each.node) for each in found.blocked] == [("fixed", "a"), ("tied", "b")]
    assert has(found.blocked[1].reason, Barred.PINNED, nodes=["b"])


def test_a_node_whose_drain_would_cost_headroom_is_named():
    snapshot = cluster("a b c", *evenly("a b c", 20, 20))
    assert sizes(roll(snapshot)) == [1, 1, 1]
    found = roll(snapshot, failover=1)
    assert found.groups == ()
    assert all(remedies(each.reason) == [("failover", 0)] for each in found.blocked)


def test_a_node_that_can_only_go_if_others_make_room_goes_alone():
    snapshot = cluster("a b c", *guests(a=[70], b=[40], c=[40]))
    assert sizes(roll(snapshot)) == [1, 1, 1]
    assert len(step(snapshot, ("a",)).plan.moves) == 2


def test_a_group_that_is_split_already_does_not_hold_its_nodes_back():
    snapshot = cluster("a b c d e", *guests(a=[60], b=[60]), together("a0", "b0"))
    assert sizes(roll(snapshot)) == [1, 2, 2]


def test_guests_go_to_finished_nodes_and_the_largest_is_the_one_to_spill():
    snapshot = cluster("a b c", *guests(a=[60], b=[30, 10, 10, 10]))
    assert step(snapshot, ("b",), done=("a",)).plan.destinations == {
        "b0": "c",
        "b1": "a",
        "b2": "a",
        "b3": "a",
    }


def test_no_preference_is_bent_to_save_a_move():
    snapshot = cluster("a b c", *guests(a=[10], b=[10]), apart("a0", "b0", strict=False))
    assert step(snapshot, ("b",), done=("a",)).plan.destinations == {"b0": "c"}


@pytest.mark.slow
def test_a_group_that_no_longer_fits_is_halved():
    taken = step(cluster("a b c d e", *evenly("a b c d e", *[10] * 7)), ("a", "b"), ("c",))
    assert (taken.groups, taken.objections) == ((("a",), ("b",), ("c",)), [])
