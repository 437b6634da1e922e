from dataclasses import replace

import pytest

from tests.support.causes import has, kinds, made, quoted
from tests.support.fake_platform import cluster, guest, rule
from tests.support.operating import plan_of
from trimtab.model.kinds.planning import NodeIs, Wrong
from trimtab.model.kinds.run import MoveEvent, RunEnd, RunNotice, RunSummary
from trimtab.text.json import to_json

SERIAL = {"parallel": 1}
WAYS_TO_SHOW_A_MOVE = pytest.mark.parametrize("shows", ["moving_to", "lock", "nothing"])


def pair_and_single(**fields):
    guests = guest("x", "a"), guest("y", "a"), guest("z", "a", **fields)
    return cluster("abc", *guests, rules=[rule("together", "x", "y")])


def test_moves_are_made_journalled_and_told(rig):
    r = rig(cluster("ab", guest("x", "a")))
    report = r.cluster.apply(plan_of("x:a>b"))
    assert (report.ok, kinds(report.verdict), made(report.verdict)) == (True, [RunSummary.MOVES_MADE], 1)
    assert r.platform.places() == {"x": "b"}
    assert r.rows() == [("x", "arrived")]
    assert [to_json(event)["event"] for event in r.events] == ["started", "advanced", "ended"]
    assert to_json(report)["moves"][0]["move"]["to"] == "b"


def test_no_more_moves_run_than_allowed_overall_and_on_a_node(rig):
    routes = ["a>b"] * 3 + ["c>b", "c>d", "c>d", "e>f", "e>f"]
    guests = [guest(f"g{i}", route[0]) for i, route in enumerate(routes)]
    r = rig(cluster("abcdef", *guests), moves={"parallel": 3, "parallel_per_node": 2})
    assert r.cluster.apply(plan_of(" ".join(f"g{i}:{route}" for i, route in enumerate(routes)))).ok
    assert r.platform.most_at_once() == 3
    assert max(map(r.platform.most_at_once, "abcdef")) == 2


def test_a_slot_is_refilled_while_a_slow_move_goes_on(rig):
    quick = [guest(key, "a") for key in "xyz"]
    r = rig(cluster("ab", guest("slow", "a", cost=600), *quick), moves={"parallel": 2})
    assert r.cluster.apply(plan_of("slow:a>b x:a>b", "y:a>b", "z:a>b")).ok
    assert r.platform.task_of("z").ends < r.platform.task_of("slow").ends


@WAYS_TO_SHOW_A_MOVE
def test_a_move_waits_for_the_room_that_an_earlier_one_frees(rig, shows):
    r = rig(cluster("abc", guest("x", "b", 60), guest("y", "a", 60)), shows=shows)
    assert made(r.cluster.apply(plan_of("x:b>c", "y:a>b")).verdict) == 2
    assert r.platform.task_of("y").began >= r.platform.task_of("x").ends


@WAYS_TO_SHOW_A_MOVE
def test_our_own_arrival_holds_room_however_the_platform_shows_it(rig, shows):
    r = rig(cluster("abc", guest("x", "a", 60), guest("y", "c", 60)), shows=shows)
    report = r.cluster.apply(plan_of("x:a>b", "y:c>b"))
    assert [(o.move.workload, o.state) for o in report.moves] == [("x", "arrived"), ("y", "stale")]


def test_a_later_move_does_not_take_the_room_that_a_waiting_one_needs(rig):
    # x passes through b, and has to wait for w to free a slot on a. y would fit on b at once.
    guests = guest("w", "a", cost=100), guest("x", "a", 60), guest("y", "c", 60)
    r = rig(cluster("abcde", *guests), moves={"parallel_per_node": 1})
    report = r.cluster.apply(plan_of("w:a>e x:a>b", "x:b>d", "y:c>b"), replan=False)
    assert report.ok
    assert r.platform.requested() == ["w>e", "x>b", "x>d", "y>b"]


def test_a_later_move_does_not_take_the_place_that_a_waiting_partner_needs(rig):
    guests = guest("w", "a", cost=100), guest("x", "a"), guest("y", "c")
    r = rig(cluster("abcde", *guests, rules=[rule("apart", "x", "y")]), moves={"parallel_per_node": 1})
    assert r.cluster.apply(plan_of("w:a>e x:a>b", "x:b>d", "y:c>b"), replan=False).ok
    assert r.platform.requested() == ["w>e", "x>b", "x>d", "y>b"]


def test_a_later_move_overtakes_when_there_is_room_for_both(rig):
    guests = guest("w", "a", cost=100), guest("x", "a"), guest("y", "c")
    r = rig(cluster("abce", *guests), moves={"parallel_per_node": 1})
    assert r.cluster.apply(plan_of("w:a>e x:a>b", "y:c>b")).ok
    assert r.platform.requested() == ["w>e", "y>b", "x>b"]


def test_a_group_goes_one_straight_after_the_other(rig):
    r = rig(pair_and_single(), moves=SERIAL)
    assert r.cluster.apply(plan_of("x:a>b+g z:a>c y:a>b+g")).ok
    assert r.platform.requested() == ["x>b", "y>b", "z>c"]
    assert r.platform.most_at_once() == 1


def test_no_member_of_a_group_goes_unless_all_can(rig):
    r = rig(pair_and_single(), moves=SERIAL)
    r.platform.change("y", movable=False, reason="it is being backed up")
    report = r.cluster.apply(plan_of("x:a>b+g y:a>b+g"))
    assert r.platform.requested() == []
    assert [(o.move.workload, o.detail) for o in report.moves] == [("y", "it is being backed up")]


@WAYS_TO_SHOW_A_MOVE
@pytest.mark.parametrize(("parallel", "seconds"), [(1, 5), (4, 10)])
def test_a_partner_that_the_platform_takes_along_is_not_moved_twice(rig, shows, parallel, seconds):
    r = rig(pair_and_single(), shows=shows, moves={"parallel": parallel})
    r.platform.takes_partners_along = True
    r.platform.change("y", cost=seconds)
    assert made(r.cluster.apply(plan_of("x:a>b+g y:a>b+g")).verdict) == 2
    assert r.platform.requested() == ["x>b"]


def test_a_move_that_the_platform_has_begun_is_followed_to_its_end(rig):
    r = rig(pair_and_single(), moves=SERIAL)
    r.platform.takes_partners_along = True
    r.platform.change("y", cost=300)
    assert r.cluster.apply(plan_of("x:a>b+g y:a>b+g")).ok
    assert r.platform.requested() == ["x>b"]
    assert r.platform.places()["y"] == "b"


def test_quick_moves_are_seen_to_end_quickly_and_long_ones_are_asked_about_seldom(rig):
    quick = rig(cluster("ab", *(guest(f"g{i}", "a", 1, cost=0.005) for i in range(70))), moves=SERIAL)
    assert quick.cluster.apply(plan_of(" ".join(f"g{i}:a>b" for i in range(70)))).ok
    assert quick.clock.now < 3
    slow = rig(cluster("ab", guest("x", "a", cost=600)))
    assert slow.cluster.apply(plan_of("x:a>b")).ok
    assert slow.platform.calls["progress"] < 600 / 2
    assert slow.platform.calls["observe"] == 2


def test_a_stop_starts_nothing_new_and_names_what_still_runs(rig):
    r = rig(cluster("ab", guest("x", "a"), guest("y", "a")), moves=SERIAL)
    r.clock.at(3, r.stop.request)
    report = r.cluster.apply(plan_of("x:a>b y:a>b"))
    assert not report.ok
    assert kinds(report.verdict) == [
        RunEnd.STOPPED_ON_REQUEST,
        MoveEvent.MOVE_RUNS,
        RunSummary.NO_MOVE_COMPLETED,
        RunSummary.MOVES_NOT_STARTED,
    ]
    assert (has(report.verdict, MoveEvent.MOVE_RUNS, workload="x"), quoted(report.verdict)) == (
        True,
        "copying",
    )
    assert r.clock.now < 4
    assert r.rows() == [("x", "running")]
    assert made(r.restart().adopt().verdict) == 1
    assert r.platform.requested() == ["x>b"]


def test_a_stop_lets_a_half_moved_group_follow(rig):
    r = rig(pair_and_single(), moves=SERIAL)
    r.clock.at(3, r.stop.request)
    report = r.cluster.apply(plan_of("x:a>b+g y:a>b+g z:a>c"))
    assert r.platform.requested() == ["x>b", "y>b"]
    assert [outcome.move.workload for outcome in report.running] == ["y"]
    assert has(r.told("notice")[0].text, RunNotice.FINISHING_GROUP)


def test_a_second_stop_leaves_the_group_to_the_next_run(rig):
    r = rig(pair_and_single(), moves=SERIAL, balance={"tolerance": 100, "repair_rules": False})
    r.clock.at(3, r.stop.request)
    r.clock.at(4, r.stop.request)
    report = r.cluster.apply(plan_of("x:a>b+g y:a>b+g"))
    assert r.platform.requested() == ["x>b"]
    assert has(report.verdict, Wrong.RULE_VIOLATED, rule="x-y")
    r.restart().adopt()
    assert r.cluster.apply(r.cluster.plan().plan).ok
    assert r.platform.places()["x"] == r.platform.places()["y"]


def test_a_target_that_closes_during_the_run_gets_no_more(rig):
    r = rig(cluster("ab", guest("x", "a"), guest("y", "a")), moves=SERIAL)
    r.clock.at(3, lambda: r.platform.nodes.update(b=replace(r.platform.nodes["b"], state="cordoned")))
    report = r.cluster.apply(plan_of("x:a>b y:a>b"))
    assert r.platform.requested() == ["x>b"]
    assert has(report.moves[-1].detail, NodeIs.NODE_STATE, node="b", state="cordoned")


def test_arrivals_per_node_are_limited_while_departures_are_not(rig):
    guests = guest("x", "a"), guest("y", "b"), guest("z", "a")
    r = rig(cluster("abcd", *guests), moves={"arrivals_per_node": 1, "parallel_per_node": 4})
    assert r.cluster.apply(plan_of("x:a>c y:b>c z:a>d")).ok
    assert (r.platform.most_at_once("c"), r.platform.most_at_once("a")) == (1, 2)
