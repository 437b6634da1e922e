"""The cause given for each thing that a plan leaves undone, and what is said to lift it."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.causes import has, kinds, quoted, remedies
from tests.support.clusters import GIB, apart, cluster, guest, guests, node, together
from tests.support.planning import make_plan
from trimtab.model.cause import parts_of
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred, Left, Proven
from trimtab.model.snapshot import Node, Pin, Snapshot, Workload
from trimtab.planning.explain.unresolved import leftovers
from trimtab.text.say import say

DRAINED = node("a", state="maintenance")


def left(snapshot, **options):
    return make_plan(snapshot, Goal(**{"balance": ()} | options)).unresolved


def proof(snapshot, **options):
    """The causes after the problem of the only entry, which must be proven."""
    [entry] = left(snapshot, **options)
    assert entry.proven
    assert has(entry.reason, Left.IMPOSSIBLE)
    return parts_of(entry.reason)[1:]


def pinned(key, on, *nodes, gib=1):
    pin = Pin(nodes=nodes, reason=f"it is tagged pin-{key}", name=f"pin-{key}")
    return guest(key, on, gib, pins=(pin,), allowed_nodes=nodes)


def test_missing_capacity_is_named_in_all_and_on_the_nearest_nodes():
    found = proof(cluster("a b c", DRAINED, *guests(a=[20], b=[94], c=[94])))
    assert has(found, Proven.NO_ROOM_IN_SUM, short_by=pytest.approx(8 * GIB))
    assert has(found, Barred.NO_ROOM, short_by=14 * GIB, nodes=["b", "c"])


def test_room_that_is_there_only_in_pieces_is_proven_useless():
    found = proof(cluster("a b c", DRAINED, *guests(a=[50], b=[60], c=[70])))
    assert has(found, Proven.NO_ARRANGEMENT)
    assert has(found, Barred.NO_ROOM, short_by=10 * GIB, nodes=["b"])
    assert has(found, Barred.NO_ROOM, short_by=20 * GIB, nodes=["c"])


def test_the_room_that_is_said_to_be_missing_is_enough():
    assert left(cluster("a c", DRAINED, node("b", gib=110), *guests(a=[50], b=[60], c=[70]))) == ()


def test_together_against_apart_names_both():
    snapshot = cluster(
        "a b", *guests(a=[1, 1]), together("a0", "a1", name="app"), apart("a0", "a1", name="ha")
    )
    assert has(found := proof(snapshot), Proven.CONFLICTS_WITH_RULE, rules=["app"])
    assert remedies(found) == [("search.relax", "app")]


def test_the_relaxing_that_is_offered_helps():
    parts = [*guests(a=[1, 1], b=[1]), together("a0", "b0", name="app"), apart("a0", "b0", name="ha")]
    assert has(found := proof(cluster("a b", *parts)), Proven.CONFLICTS_WITH_RULE, rules=["ha"])
    assert remedies(found) == [("search.relax", "ha")]
    assert [entry.rule for entry in left(cluster("a b", *parts), relax=("ha",))] == ["ha"]


def test_a_group_with_disjoint_pins_names_only_the_pins_that_conflict():
    members = [pinned("x", "a", "a"), pinned("y", "b", "b"), pinned("z", "a", "a", "b")]
    found = proof(cluster("a b c", *members, together("x", "y", "z")))
    assert quoted(found) == "it is tagged pin-x it is tagged pin-y"
    assert remedies(found) == [("search.relax", "pin-x"), ("search.relax", "pin-y")]


def test_a_group_too_large_for_any_node_says_by_how_much():
    found = proof(cluster("a b", *guests(a=[60], b=[54]), together("a0", "b0")))
    assert has(found, Proven.TOO_LARGE, members=2, size=114 * GIB, most=pytest.approx(100 * GIB))
    assert has(found, Barred.NO_ROOM, short_by=14 * GIB, nodes=["a", "b"])


@pytest.mark.parametrize(("topology", "places"), [(None, 3), ("zone", 2)])
def test_a_strict_apart_group_larger_than_its_places_says_how_to_relax_it(topology, places):
    nodes = [node(name, labels={"zone": zone}) for name, zone in zip("abc", "xxy", strict=True)]
    rule = apart("a0", "a1", "a2", "a3", name="web", topology=topology)
    found = proof(cluster("", *nodes, *guests(a=[1] * 4), rule))
    assert has(found, Proven.TOO_FEW_DOMAINS, places=places, topology=topology or "node")
    assert (found[-1].kind, remedies(found)) == (Left.COULD_BE_SOFT, [("search.relax", "web")])


def test_a_conflict_that_counting_misses_is_shrunk_to_its_rules():
    ring = [apart(*pair, name="-".join(pair)) for pair in pairwise(["a0", "b0", "a1", "a0"])]
    bystanders = [apart("a2", "b1", name="far"), together("a0", "a2", name="near")]
    snapshot = cluster("a b", *guests(a=[1, 1, 1], b=[1, 1]), *bystanders, *ring)
    assert has(found := proof(snapshot), Proven.CONFLICTS_WITH_RULE, rules=["b0-a1", "a0-b0"])
    assert remedies(found)


def test_no_relaxing_is_offered_that_would_not_help_or_is_not_allowed():
    rule = apart("a0", "b0", name="dns")
    assert remedies(proof(cluster("a b", DRAINED, *guests(a=[60], b=[30]), rule))) == [
        ("search.relax", "dns")
    ]
    assert not remedies(proof(cluster("a b", DRAINED, *guests(a=[60], b=[60]), rule)))
    assert not remedies(proof(cluster("a b", DRAINED, *guests(a=[1], b=[1]), replace(rule, relaxable=False))))


def test_an_overload_names_the_guests_that_hold_it():
    parts = [guest("db", "a", 104, movable=False, reason="it is locked"), guest("s", "a", 1, movable=False)]
    found = proof(cluster("a b", *parts))
    assert (kinds(found), quoted(found)) == ([Left.IMPOSSIBLE, Proven.CONFLICTS_WITH_FIXED], "it is locked")


def test_a_swap_with_no_room_to_turn_in_is_not_called_impossible():
    entries = left(cluster("a b", pinned("x", "a", "b", gib=60), pinned("y", "b", "a", gib=60)))
    assert not any(entry.proven for entry in entries)
    assert has(entries[0].reason, Left.NO_SAFE_WAY)
    assert has(entries[0].reason, Barred.NO_ROOM, short_by=20 * GIB, nodes=["b"])


@pytest.mark.parametrize(
    ("cut_short", "setting"),
    [("deadline", "search.seconds"), ("budget", "search.max_moves")],
)
def test_what_was_cut_short_is_kept_apart_from_what_is_impossible(cut_short, setting):
    snapshot = cluster("a b c", DRAINED, *guests(a=[5, 101], b=[10] * 4))
    small, giant, spread = leftovers(snapshot, Goal(max_moves=0), never_balanced=False, cut_short=cut_short)
    assert [(remedies(entry.reason), entry.proven) for entry in (small, spread)] == [
        ([(setting, None)], False)
    ] * 2
    assert giant.proven


def test_with_repairs_off_that_is_the_cause():
    snapshot = cluster("a b", pinned("x", "a", "b"), *guests(a=[1]), apart("x", "a0"))
    entries = left(snapshot, repair_rules=False, repair_pins=False)
    assert [(entry.reason.find(Left.REPAIR_OFF)["setting"], entry.proven) for entry in entries] == [
        ("balance.repair_rules", False),
        ("balance.repair_pins", False),
    ]


def test_a_guest_that_is_leaving_already_is_not_stuck():
    [entry] = left(cluster("a b", DRAINED, guest("x", "a", 1, moving_to="b")))
    assert (entry.proven, has(entry.reason, Left.AWAITS_MOVE)) == (False, True)


@pytest.mark.parametrize(
    ("holder", "kind", "facts"),
    [
        (guest("big", "a", 90), Left.TOO_LARGE_A_SHARE, {"workloads": ["big"], "share": 90}),
        (guest("usb", "a", 40, movable=False, reason="it has USB"), Left.HELD_UP_BY, {"load": 40}),
    ],
)
def test_a_spread_out_of_reach_names_what_holds_the_fullest_node(holder, kind, facts):
    assert has(proof(cluster("a b c", holder), balance=("memory",)), kind, node="a", **facts)


def test_a_file_with_only_the_required_fields_is_explained():
    nodes = (Node(name="a", state="maintenance", capacity={}), Node(name="b", state="offline", capacity={}))
    snapshot = Snapshot(nodes=nodes, workloads=(Workload(id="1", node="a"),), rules=(apart(), together()))
    assert kinds(proof(snapshot)) == [Left.IMPOSSIBLE, Proven.NO_OPEN_NODE]


def test_reasons_stay_short_with_thousands_of_nodes_and_leftovers():
    names = [f"n{index}" for index in range(2000)]
    full = [guest(name, name, 95) for name in names]
    stuck = [guest(f"s{index}", "a", 10 + index % 7) for index in range(2000)]
    crowd = apart(*names, "s0", "s1", name="wide")
    snapshot = cluster(" ".join(names), DRAINED, *full, *stuck, crowd)
    entries = leftovers(snapshot, Goal(), never_balanced=False, cut_short=None)
    assert len(entries) == 2001
    assert max(len(say(entry.reason)) for entry in entries) < 200
    assert max(len(json.dumps(entry.reason.as_json())) for entry in entries) < 1000
    assert has(entries[7].reason, Barred.NO_ROOM, short_by=5 * GIB, nodes=["n0", "n1", "n2"])
