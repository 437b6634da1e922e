"""Drains, limits, rules and pins."""

from collections import Counter
from itertools import pairwise

import pytest

from tests.support.causes import has, kinds, quoted, remedies
from tests.support.clusters import apart, cluster, guest, guests, node, together
from tests.support.judging import faults
from tests.support.planning import make_plan
from trimtab.model.goal import Goal
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.planning import Caveat, Motive, NodeIs, Summary
from trimtab.model.snapshot import Pin
from trimtab.planning.scope import apply_goal


def planned(snapshot, **options):
    goal = Goal(**{"balance": ()} | options)
    plan = make_plan(snapshot, goal)
    assert faults(apply_goal(snapshot, goal), plan) == []
    return plan


def test_a_drain_by_flag_or_by_state_gives_the_same_moves():
    parts = guests(a=[10, 20, 30], b=[40], c=[20])
    by_flag = planned(cluster("a b c", *parts), drain=("A",))
    by_state = planned(cluster("a b c", node("a", state="maintenance"), *parts))
    assert by_flag.destinations == by_state.destinations
    assert kinds(by_flag.verdict) == [Summary.MOVES_PLANNED, Summary.NODES_EMPTIED]


def test_a_drain_spreads_its_guests_even_with_balancing_off():
    plan = planned(cluster("a b c", *guests(a=[10] * 4)), drain=("a",))
    assert Counter(plan.destinations.values()) == {"b": 2, "c": 2}


@pytest.mark.parametrize("state", ["maintenance", "offline"])
def test_an_empty_maintenance_node_causes_no_move(state):
    snapshot = cluster("a b c", node("a", state=state), *guests(b=[26, 26], c=[25, 25]))
    assert planned(snapshot, balance=("memory",), drain=("a",)).moves == []


def test_others_make_room_for_a_drain():
    plan = planned(cluster("a b c", *guests(a=[40], b=[50, 20], c=[72])), drain=("a",))
    assert [[(move.workload, move.purpose) for move in wave] for wave in plan.waves] == [
        [("b1", "make-room")],
        [("a0", "drain")],
    ]
    assert has(plan.moves[0].reason, Motive.MAKES_ROOM, node="b", workloads=["a0"])


def test_one_guest_that_cannot_move_does_not_hold_back_the_others():
    stuck = guest("usb", "a", 4, movable=False, reason="it has a USB device")
    plan = planned(cluster("a b", stuck, guest("ct", "a", 2, drain_only=True)), drain=("a",))
    assert plan.destinations == {"ct": "b"}
    [entry] = plan.undrained
    assert entry.workload == "usb"
    assert quoted(entry.reason) == "it has a USB device"


def test_with_every_node_in_maintenance_each_guest_is_named():
    plan = planned(cluster("a b", *guests(a=[1], b=[1])), drain=("a", "b"))
    assert {entry.workload for entry in plan.undrained} == {"a0", "b0"}


def test_a_node_over_its_limit_is_relieved_at_least_cost():
    plan = planned(cluster("a b", *guests(a=[60, 30, 12, 2])))
    assert [(move.workload, move.purpose) for move in plan.moves] == [("a2", "relieve")]


def test_a_swap_goes_through_a_third_node():
    prefers = (Pin(nodes=("b",), reason="it prefers b", strict=False),)
    plan = planned(
        cluster("a b c", guest("x", "a", 60, pins=prefers), guest("y", "b", 60, allowed_nodes=("a",)))
    )
    assert [(move.workload, move.target) for move in plan.moves] == [("x", "c"), ("y", "a"), ("x", "b")]


def test_a_swap_with_no_room_to_turn_in_is_left_and_named():
    pinned = [guest("x", "a", 60, allowed_nodes=("b",)), guest("y", "b", 60, allowed_nodes=("a",))]
    plan = planned(cluster("a b", *pinned))
    assert plan.moves == []
    assert {entry.workload for entry in plan.unresolved} == {"x", "y"}


def test_a_broken_apart_rule_is_repaired_by_its_cheaper_member():
    snapshot = cluster("a b", *guests(a=[4, 2], b=[6]), apart("a0", "a1", name="web"))
    [move] = planned(snapshot).moves
    assert move.workload == "a1"
    assert has(move.reason, Motive.LEAVES_GROUP, rule="web", workloads=["a0"])
    assert planned(snapshot, repair_rules=False).moves == []


def test_a_chain_of_together_rules_ends_on_one_node():
    members = ["a0", "b0", "c0", "c1", "d0"]
    chain = [together(*pair, name=str(pair)) for pair in pairwise(members)]
    snapshot = cluster("a b c d", *guests(a=[5], b=[5], c=[20, 5], d=[5]), *chain)
    assert planned(snapshot).destinations == {"a0": "c", "b0": "c", "d0": "c"}


def test_a_together_group_moves_as_one_step():
    plan = planned(cluster("a b c", *guests(a=[10, 10]), together("a0", "a1")), drain=("a",))
    [(first, second)] = plan.waves
    assert first.target == second.target
    assert first.group == second.group is not None


def test_a_strict_rule_holds_up_a_drain_until_it_is_relaxed():
    snapshot = cluster("a b", *guests(a=[1], b=[1]), apart("a0", "b0", name="dns"))
    [entry] = planned(snapshot, drain=("a",)).undrained
    assert remedies(entry.reason) == [("search.relax", "dns")]
    assert planned(snapshot, drain=("a",), relax=("dns",)).destinations == {"a0": "b"}


def test_a_loose_group_is_split_only_if_a_drain_needs_it():
    rule = together("a0", "a1", strict=False)
    tight = planned(cluster("a b c", *guests(a=[30, 30], b=[60], c=[60]), rule), drain=("a",))
    roomy = planned(cluster("a b c", *guests(a=[30, 30], b=[60], c=[30]), rule), drain=("a",))
    assert sorted(tight.destinations.values()) == ["b", "c"]
    assert roomy.destinations == {"a0": "c", "a1": "c"}


def test_a_loose_rule_does_not_yield_to_balance():
    snapshot = cluster("a b", *guests(a=[30, 30]), together("a0", "a1", strict=False))
    assert planned(snapshot, balance=("memory",)).moves == []


def test_a_loose_apart_group_larger_than_the_cluster_is_spread_evenly():
    members = guests(a=[1] * 7)
    plan = planned(cluster("a b c", *members, apart(*(each.id for each in members), strict=False)))
    assert Counter(plan.destinations.values()) == {"b": 2, "c": 2}


def test_a_strict_apart_group_larger_than_the_cluster_is_reported():
    plan = planned(cluster("a b c", *guests(a=[1] * 5), apart("a0", "a1", "a2", "a3", "a4", name="web")))
    assert sorted(plan.destinations.values()) == ["b", "c"]
    assert [entry.rule for entry in plan.unresolved] == ["web"]


def test_rules_hold_across_zones():
    nodes = [node(name, labels={"zone": zone}) for name, zone in zip("abcd", "xxyy", strict=True)]
    rules = [apart("a0", "b0", topology="zone"), together("a1", "c0", topology="zone")]
    plan = planned(cluster("", *nodes, *guests(a=[1, 1], b=[9], c=[9]), *rules))
    assert plan.destinations.keys() == {"a0", "a1"}
    assert set(plan.destinations.values()) <= {"c", "d"}


def test_a_preferred_node_is_gone_back_to_but_yields_to_a_drain():
    prefers = (Pin(nodes=("a",), reason="it prefers a", strict=False),)
    assert planned(cluster("a b", guest(1, "b", 5, pins=prefers))).destinations == {"1": "a"}
    assert planned(cluster("a b", guest(1, "b", 5, pins=prefers)), repair_pins=False).moves == []
    assert planned(cluster("a b", guest(1, "a", 5, pins=prefers)), drain=("a",)).destinations == {"1": "b"}


def test_a_pin_to_an_unknown_node_is_named_and_the_rest_goes_on():
    lost = guest("lost", "a", 10, allowed_nodes=("zz",))
    plan = planned(cluster("a b", lost, *guests(a=[10])), balance=("memory",))
    assert plan.destinations == {"a0": "b"}
    assert [entry.workload for entry in plan.unresolved] == ["lost"]


def test_bringing_back_moves_only_those_asked_for_that_fit():
    plan = planned(
        cluster("a b c", guest("b0", "b", 60, drain_only=True), *guests(c=[50])),
        bring_back={"b0": "a", "c0": "a", "gone": "a"},
    )
    assert plan.destinations == {"b0": "a"}
    assert [(entry.workload, entry.purpose) for entry in plan.unresolved] == [("c0", "return")]


def test_a_loose_group_is_split_for_a_strict_rule_inside_it():
    plan = planned(cluster("a b", *guests(a=[1, 2]), together("a0", "a1", strict=False), apart("a0", "a1")))
    assert plan.destinations == {"a0": "b"}


def test_a_drain_of_an_offline_node_names_what_it_keeps():
    plan = planned(cluster("b", node("a", state="offline"), *guests(a=[1])), drain=("a",))
    [entry] = plan.undrained
    assert entry.workload == "a0"
    assert has(entry.reason, NodeIs.NODE_STATE, node="a", state="offline")


def test_a_relaxed_pin_bends_only_for_a_guest_that_must_leave_and_the_move_says_so():
    def same_make(name):
        return (Pin(nodes=(name,), reason=f"only {name} has its CPU", name="cpu"),)

    parts = [guest("x", "a", 50, pins=same_make("a")), guest("y", "b", 30, pins=same_make("b"))]
    [move] = planned(cluster("a b", *parts), drain=("a",), relax=("cpu",)).moves
    assert kinds(move.reason) == [Assumed.TO_BE_DRAINED, Motive.VIOLATES_PIN]
    assert quoted(move.reason) == "only a has its CPU"
    crowded = cluster("a b c", *parts, guest("z", "b", 40, movable=False), guest("w", "c", 60, movable=False))
    assert planned(crowded, drain=("a",), relax=("cpu",)).moves == []


def test_relaxing_a_pin_leaves_other_allowed_nodes_in_force():
    pin = Pin(nodes=("a",), reason="it is tagged", name="tag")
    snapshot = cluster("a b c", guest(1, "a", 5, pins=(pin,), allowed_nodes=("a", "b")), *guests(b=[80]))
    assert planned(snapshot, drain=("a",), relax=("tag",)).destinations == {"1": "b"}


def test_a_node_without_capacity_is_no_target():
    snapshot = cluster("a c", node("b", gib=0, limits={}), *guests(a=[40], c=[10]))
    assert planned(snapshot, drain=("a",), balance=("memory",)).destinations == {"a0": "c"}


def test_a_topology_that_no_node_has_is_warned_of():
    snapshot = cluster(
        "b", node("a", labels={"rack": "1"}), *guests(a=[1], b=[1]), apart("a0", "b0", topology="Rack")
    )
    assert has(planned(snapshot).warnings, Caveat.TOPOLOGY_MISSING, label="Rack", closest="rack")


def test_a_guest_pinned_to_its_partners_node_makes_the_partner_leave():
    snapshot = cluster("a b c", guest(0, "b", 10, allowed_nodes=("c",)), guest(1, "c", 10), apart("0", "1"))
    plan = planned(snapshot)
    assert (plan.unresolved, plan.destinations["0"]) == ((), "c")


@pytest.mark.parametrize("seed", range(5))
def test_repairing_a_rule_does_not_take_the_one_node_that_a_pinned_member_needs(seed):
    members = guest(0, "a", 10), guest(1, "c", 10, allowed_nodes=("a",)), guest(2, "c", 10)
    snapshot = cluster("a b c", *members, apart("0", "1", "2"))
    assert planned(snapshot, seed=seed).unresolved == ()
