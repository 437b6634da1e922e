from dataclasses import replace

import pytest

from tests.support.causes import has
from tests.support.clusters import cluster, guest, guests, node
from tests.support.planning import make_plan
from tests.support.restarts import without_headroom
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.snapshot import DaemonSet, Quorum
from trimtab.planning.quorum import Tally
from trimtab.planning.removal import Removal, why_not_remove

WAYS = {
    "drain": {"asked": True},
    "roll": {},
    "consolidation": {"fate": "switched-off"},
    "scale-in": {"fate": "destroyed"},
}
EVERY_WAY = " ".join(WAYS)


def causes(snapshot, nodes, way="drain", **terms):
    return why_not_remove(snapshot, Removal(nodes=tuple(nodes), **WAYS[way], **terms))


def three(*parts, **fields):
    return replace(cluster("a b c", *parts), **{"quorums": ()} | fields)


def voting(names="abc", *parts, **fields):
    return replace(
        cluster(" ".join(names), *parts), quorums=(Quorum(name="quorum", nodes=tuple(names), **fields),)
    )


def ingress(nodes, down=""):
    return (DaemonSet(name="ingress", nodes=tuple(nodes), down=tuple(down)),)


@pytest.mark.parametrize(
    ("kind", "snapshot", "ways"),
    [
        ("workloads", three(guest("x", "a", 1)), EVERY_WAY),
        ("workloads", three(guest("x", "b", 1, moving_to="a")), EVERY_WAY),
        ("hidden", three(hidden="it lacks VM.Audit"), EVERY_WAY),
        ("terminating", three(node("a", terminating=("shop/web",))), EVERY_WAY),
        ("quorum", voting(down=("b",)), "drain roll consolidation"),
        ("voter", voting(), "scale-in"),
        ("daemon-set", three(daemon_sets=ingress("ab", down="b")), EVERY_WAY),
        ("daemon-set", three(node("b", state="maintenance"), daemon_sets=ingress("ab")), EVERY_WAY),
        ("daemon-set", three(daemon_sets=ingress("a")), "consolidation scale-in"),
        ("daemon-set", three(daemon_sets=ingress("ab", down="a")), ""),
        ("daemon-set", three(daemon_sets=ingress("ab")), ""),
        ("headroom", three(*guests(b=[60], c=[60])), "roll consolidation scale-in"),
        ("data", three(node("a", local_data=("pv-1",))), "consolidation scale-in"),
        ("kept", three(node("a", keep="it is annotated")), "consolidation scale-in"),
        ("unknown", three(node("a", protections_unread="volumes are forbidden")), "consolidation scale-in"),
        ("unlisted", replace(cluster("b c"), quorums=()), "consolidation scale-in"),
    ],
)
def test_what_counts_depends_on_the_way(kind, snapshot, ways):
    found = {way: [one for one in causes(snapshot, "a", way, failover=1) if one.kind == kind] for way in WAYS}
    assert [way for way in WAYS if found[way]] == ways.split()
    for cause in (one for way in WAYS for one in found[way]):
        assert cause["nodes"] == ("a",)


@pytest.mark.parametrize(
    ("snapshot", "going", "tally"),
    [
        (voting(), "a", None),
        (voting(), "ab", Tally(total=3, needed=2, left=1)),
        (voting("abc", node("b", state="maintenance")), "a", Tally(total=3, needed=2, left=1)),
        (voting(down=("a", "b")), "a", None),
        (voting("ab"), "a", Tally(total=2, needed=2, left=1)),
        (voting("ab", device_votes=1), "a", None),
        (voting("ab", device_votes=1, device_down=True), "a", Tally(total=3, needed=2, left=1)),
        (voting("ab", device_votes=3), "ab", Tally(total=5, needed=3, left=0)),
        (voting(votes={"a": 3}), "a", Tally(total=5, needed=3, left=2)),
        (voting(votes={"a": 3}), "bc", None),
        (voting(votes={"a": 0}, down=("b",)), "a", None),
    ],
)
def test_quorum_goes_by_votes(snapshot, going, tally):
    assert [
        Tally(total=one["total"], needed=one["needed"], left=one["left"]) for one in causes(snapshot, going)
    ] == ([tally] if tally else [])


def test_a_roll_takes_one_voter_at_a_time_even_with_quorum_relaxed():
    relaxed = {"relax": ["quorum"]}
    assert not causes(voting("ab"), "a", "roll", **relaxed)
    assert causes(voting(), "ab", "roll", **relaxed)
    assert not causes(voting(), "ab", "drain", **relaxed)
    assert causes(voting(), "a", "scale-in", **relaxed)


def test_votes_that_are_only_assumed_hold_up_all_but_a_drain():
    assert [way for way in WAYS if causes(cluster("a b"), "a", way)] == ["roll", "consolidation", "scale-in"]


def test_headroom_that_is_missing_already_holds_up_only_scale_in():
    snapshot = three(guest("tied", "b", 10, allowed_nodes=("b",)))
    assert [way for way in WAYS if causes(snapshot, "a", way, failover=1)] == ["scale-in"]


def test_a_stricter_failover_setting_is_never_less_safe():
    """No pair may fail here, which must not excuse the loss of what a single node has."""
    sizes = node("a", 16), node("b", 32), node("c", 64), node("d", 128)
    snapshot = replace(
        cluster("", *sizes, *guests(b=[11], c=[18, 10, 13, 12], d=[44, 20, 20, 20, 12])), quorums=()
    )
    for failover in (1, 2):
        plan = make_plan(snapshot, Goal(consolidate=True, failover=failover))
        nodes = tuple(replace(n, state="offline") if n.name in plan.switch_off else n for n in snapshot.nodes)
        after = replace(snapshot.with_placement(plan.destinations), nodes=nodes)
        assert without_headroom(after) <= without_headroom(snapshot)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"keep": "it is annotated"}, Gate.KEPT),
        ({"local_data": ("pv-1",)}, Gate.DATA),
    ],
)
def test_consolidation_takes_another_node_and_says_why(change, kind):
    plan = make_plan(three(node("a", **change), *guests(b=[10], c=[10])), Goal(consolidate=True))
    assert plan.switch_off == ("b", "c")
    assert has(plan.verdict, kind, nodes=["a"])


def test_consolidation_offers_no_node_while_guests_may_be_hidden():
    plan = make_plan(three(*guests(a=[10], b=[10]), hidden="it lacks VM.Audit"), Goal(consolidate=True))
    assert (plan.switch_off, plan.moves) == ((), [])
    assert has(plan.verdict, Gate.HIDDEN)


def test_consolidation_restarts_nothing_but_moves_what_is_stopped():
    parts = guest("ct", "a", 1, drain_only=True), guest("off", "b", 0, drain_only=True, running=False)
    assert make_plan(three(*parts, guest("vm", "c", 40)), Goal(consolidate=True)).switch_off == ("b", "c")


def test_votes_that_could_not_be_read_are_not_given_as_a_count():
    [cause] = causes(voting(device_votes=2, device_down=True, unread="it timed out"), "a")
    assert (cause.kind, cause.facts, cause.because) == ("votes-unread", {"nodes": ("a",)}, ("it timed out",))
