"""The cause given for each thing that a plan leaves undone, and what is said to lift it."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.clusters import apart, cluster, guest, guests, node, together
from trimtab.model.goal import Goal
from trimtab.model.snapshot import Node, Pin, Snapshot, Workload
from trimtab.planning.explain.unresolved import leftovers
from trimtab.planning.planner import make_plan

DRAINED = node("a", state="maintenance")


def left(snapshot, **options):
    return make_plan(snapshot, Goal(**{"balance": ()} | options)).unresolved


def proof(snapshot, **options):
    """The words of the only entry, which must be proven."""
    [entry] = left(snapshot, **options)
    assert entry.proven
    return entry.reason.partition("; impossible: ")[2]


def pinned(key, on, *nodes, gib=1):
    pin = Pin(nodes=nodes, reason=f"it is tagged pin-{key}", name=f"pin-{key}")
    return guest(key, on, gib, pins=(pin,), allowed_nodes=nodes)


def test_missing_capacity_is_named_in_all_and_on_the_nearest_nodes():
    assert proof(cluster("a b c", DRAINED, *guests(a=[20], b=[94], c=[94]))) == (
        "even with all their free room, the other nodes need 8 GiB more memory; "
        "it needs 14 GiB more memory on b or c"
    )


def test_room_that_is_there_only_in_pieces_is_proven_useless():
    assert proof(cluster("a b c", DRAINED, *guests(a=[50], b=[60], c=[70]))) == (
        "no arrangement of the workloads makes room; "
        "it needs 10 GiB more memory on b, or 20 GiB more memory on c"
    )


def test_the_room_that_is_said_to_be_missing_is_enough():
    assert left(cluster("a c", DRAINED, node("b", gib=110), *guests(a=[50], b=[60], c=[70]))) == ()


def test_together_against_apart_names_both():
    snapshot = cluster(
        "a b", *guests(a=[1, 1]), together("a0", "a1", name="app"), apart("a0", "a1", name="ha")
    )
    assert proof(snapshot) == "it conflicts with rule app; --relax app would lift that conflict"


def test_the_relaxing_that_is_offered_helps():
    parts = [*guests(a=[1, 1], b=[1]), together("a0", "b0", name="app"), apart("a0", "b0", name="ha")]
    assert proof(cluster("a b", *parts)) == "it conflicts with rule ha; --relax ha would lift that conflict"
    assert [entry.rule for entry in left(cluster("a b", *parts), relax=("ha",))] == ["ha"]


def test_a_group_with_disjoint_pins_names_only_the_pins_that_conflict():
    members = [pinned("x", "a", "a"), pinned("y", "b", "b"), pinned("z", "a", "a", "b")]
    assert proof(cluster("a b c", *members, together("x", "y", "z"))) == (
        "it conflicts with the pin of x (it is tagged pin-x) and the pin of y (it is tagged pin-y); "
        "--relax pin-x or --relax pin-y would lift that conflict"
    )


def test_a_group_too_large_for_any_node_says_by_how_much():
    text = proof(cluster("a b", *guests(a=[60], b=[54]), together("a0", "b0")))
    assert "take 114 GiB of memory, and no node open to it can free over 100 GiB" in text
    assert "the group needs 14 GiB more memory on a or b" in text


@pytest.mark.parametrize(("topology", "places"), [(None, "3 nodes"), ("zone", "2 zones")])
def test_a_strict_apart_group_larger_than_its_places_says_how_to_relax_it(topology, places):
    nodes = [node(name, labels={"zone": zone}) for name, zone in zip("abc", "xxy", strict=True)]
    rule = apart("a0", "a1", "a2", "a3", name="web", topology=topology)
    assert proof(cluster("", *nodes, *guests(a=[1] * 4), rule)) == (
        f"its 4 members have only {places} open to them; --relax web would make it a preference"
    )


def test_a_conflict_that_counting_misses_is_shrunk_to_its_rules():
    ring = [apart(*pair, name="-".join(pair)) for pair in pairwise(["a0", "b0", "a1", "a0"])]
    bystanders = [apart("a2", "b1", name="far"), together("a0", "a2", name="near")]
    snapshot = cluster("a b", *guests(a=[1, 1, 1], b=[1, 1]), *bystanders, *ring)
    assert proof(snapshot).startswith("it conflicts with rule b0-a1 and rule a0-b0; --relax")


def test_no_relaxing_is_offered_that_would_not_help_or_is_not_allowed():
    rule = apart("a0", "b0", name="dns")
    assert "--relax dns" in proof(cluster("a b", DRAINED, *guests(a=[60], b=[30]), rule))
    assert "--relax" not in proof(cluster("a b", DRAINED, *guests(a=[60], b=[60]), rule))
    assert "--relax" not in proof(
        cluster("a b", DRAINED, *guests(a=[1], b=[1]), replace(rule, relaxable=False))
    )


def test_an_overload_names_the_guests_that_hold_it():
    parts = [guest("db", "a", 104, movable=False, reason="it is locked"), guest("s", "a", 1, movable=False)]
    assert proof(cluster("a b", *parts)) == "it conflicts with db staying put (it is locked)"


def test_a_swap_with_no_room_to_turn_in_is_not_called_impossible():
    entries = left(cluster("a b", pinned("x", "a", "b", gib=60), pinned("y", "b", "a", gib=60)))
    assert not any(entry.proven for entry in entries)
    assert entries[0].reason.endswith("no safe way was found; it needs 20 GiB more memory on b")


@pytest.mark.parametrize(
    ("cut_short", "said"),
    [("deadline", "not found in time (raise --seconds)"), ("budget", "over the budget (raise --max-moves)")],
)
def test_what_was_cut_short_is_kept_apart_from_what_is_impossible(cut_short, said):
    snapshot = cluster("a b c", DRAINED, *guests(a=[5, 101], b=[10] * 4))
    small, giant, spread = leftovers(snapshot, Goal(max_moves=0), never_level=False, cut_short=cut_short)
    assert [(entry.reason.endswith(said), entry.proven) for entry in (small, spread)] == [(True, False)] * 2
    assert giant.proven


def test_with_repairs_off_that_is_the_cause():
    snapshot = cluster("a b", pinned("x", "a", "b"), *guests(a=[1]), apart("x", "a0"))
    entries = left(snapshot, repair_rules=False, repair_pins=False)
    assert [(entry.reason.rpartition("; ")[2], entry.proven) for entry in entries] == [
        ("balance.repair_rules is off", False),
        ("balance.repair_pins is off", False),
    ]


def test_a_guest_that_is_leaving_already_is_not_stuck():
    [entry] = left(cluster("a b", DRAINED, guest("x", "a", 1, moving_to="b")))
    assert (entry.proven, "under way" in entry.reason) == (False, True)


@pytest.mark.parametrize(
    ("holder", "said"),
    [
        (guest("big", "a", 90), "big alone takes 90% of a; --tolerance 90 would"),
        (guest("usb", "a", 40, movable=False, reason="it has USB"), "a is held at 40% by usb (it has USB)"),
    ],
)
def test_a_spread_out_of_reach_names_what_holds_the_fullest_node(holder, said):
    assert said in proof(cluster("a b c", holder), balance=("memory",))


def test_a_file_with_only_the_required_fields_is_explained():
    nodes = (Node(name="a", state="maintenance", capacity={}), Node(name="b", state="offline", capacity={}))
    snapshot = Snapshot(nodes=nodes, workloads=(Workload(id="1", node="a"),), rules=(apart(), together()))
    assert proof(snapshot) == "no node that it could go to takes arrivals"


def test_reasons_stay_short_with_thousands_of_nodes_and_leftovers():
    names = [f"n{index}" for index in range(2000)]
    full = [guest(name, name, 95) for name in names]
    stuck = [guest(f"s{index}", "a", 10 + index % 7) for index in range(2000)]
    crowd = apart(*names, "s0", "s1", name="wide")
    snapshot = cluster(" ".join(names), DRAINED, *full, *stuck, crowd)
    entries = leftovers(snapshot, Goal(), never_level=False, cut_short=None)
    assert len(entries) == 2001
    assert max(len(entry.reason) for entry in entries) < 200
    assert entries[7].reason.endswith("it needs 5 GiB more memory on n0, n1 or n2")
