import json

import pytest

from tests.support.causes import emptied, has, kinds, quoted
from tests.support.fake_platform import cluster, guest, rule
from tests.support.operating import plan_of
from trimtab.execution.errors import StalePlan
from trimtab.model.documents import parse_plan
from trimtab.model.errors import InputError
from trimtab.model.kinds.planning import Barred, Held, NodeIs
from trimtab.model.kinds.run import MoveDetail, NotMoved, Stale


def three_on_a(*rules):
    return cluster("abc", *(guest(key, "a", name=f"vm-{key}", cost=30) for key in "xyz"), rules=rules)


def minimal(*moves):
    wave = [dict(zip(("workload", "from", "to"), move, strict=True)) for move in moves]
    return parse_plan(json.dumps({"waves": [wave]}).encode())


def test_a_minimal_file_is_filled_in_and_exactly_its_moves_are_made(rig):
    r = rig(three_on_a(), balance={"tolerance": 1})
    [move] = r.cluster.review(minimal("xab")).plan.moves
    assert (move.name, move.cost) == ("vm-x", 30)
    assert r.cluster.apply(minimal("xab"), replan=False).ok
    assert r.platform.requested() == ["x>b"]


def test_partners_in_a_minimal_file_go_as_one_and_never_alone(rig):
    r = rig(three_on_a(rule("together", "x", "y")), moves={"parallel": 1})
    with pytest.raises(StalePlan, match="Rule x-y keeps it with vm-y"):
        r.cluster.review(minimal("xab"))
    assert r.cluster.apply(minimal("xab", "zac", "yab"), replan=False).ok
    assert r.platform.requested() == ["x>b", "y>b", "z>c"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda platform: platform.change("y", node="b"), MoveDetail.NOW_ON),
        (lambda platform: platform.guests.pop("y"), Held.WORKLOAD_GONE),
        (lambda platform: platform.nodes.pop("c"), NodeIs.NO_SUCH_NODE),
        (lambda platform: platform.add(guest("big", "c", 95)), Barred.NO_ROOM),
        (lambda platform: platform.recorded.add("c"), NodeIs.IN_MAINTENANCE),
    ],
)
def test_nothing_moves_if_any_move_has_gone_stale(rig, change, cause):
    r = rig(three_on_a())
    change(r.platform)
    report = r.cluster.apply(plan_of("x:a>b", "y:a>c"), replan=False)
    assert (report.ok, r.platform.requests) == (False, [])
    assert has(report.verdict, Stale.PLAN_STALE, workload="y", source="a", target="c")
    assert has(report.verdict, cause)


def test_a_move_that_goes_stale_on_the_way_ends_the_run(rig):
    r = rig(three_on_a(), moves={"parallel": 1})
    r.clock.at(5, lambda: r.platform.change("y", movable=False, reason="it is locked"))
    report = r.cluster.apply(plan_of("x:a>b y:a>c z:a>c"), replan=False)
    assert not report.ok
    assert has(report.verdict, Stale.PLAN_STALE, workload="y", source="a", target="c")
    assert quoted(report.verdict) == "it is locked"
    assert r.platform.requested() == ["x>b"]


def test_a_failure_ends_the_run_with_no_other_move_in_its_place(rig):
    r = rig(three_on_a(), moves={"parallel": 1})
    r.fail("fail", "x>b")
    report = r.cluster.apply(plan_of("x:a>b y:a>c", purpose="drain", drain=("a",)), replan=False)
    assert r.platform.requested() == ["x>b"]
    assert not report.ok
    assert kinds([entry.reason for entry in report.unresolved]) == [
        NotMoved.ITS_MOVE_FAILED,
        NotMoved.ITS_MOVE_NOT_STARTED,
        NotMoved.NO_MOVE_PLANNED,
    ]


def test_moves_are_judged_under_the_plans_own_goal(rig):
    r = rig(cluster("ab", guest("x", "a", drain_only=True)))
    assert not r.cluster.apply(plan_of("x:a>b"), replan=False).ok
    assert emptied(r.cluster.apply(plan_of("x:a>b", drain=("a",)), replan=False).verdict) == (["a"], 1)
    assert r.platform.recorded == set()


@pytest.mark.parametrize("made", range(5))
def test_an_interrupted_plan_goes_on_where_it_left_off(rig, made):
    waves = ["x:a>c", "y:a>b", "y:b>c", "x:c>a"]
    r = rig(three_on_a())
    assert r.cluster.apply(plan_of(*waves[:made]), replan=False).ok
    assert r.cluster.apply(plan_of(*waves), replan=False).ok
    assert sorted(r.platform.requested()) == ["x>a", "x>c", "y>b", "y>c"]


@pytest.mark.parametrize(("wave", "cause"), [("x:a>a", "goes nowhere"), ("x:a>b x:b>c", "not the only move")])
def test_a_malformed_plan_is_bad_input(rig, wave, cause):
    with pytest.raises(InputError, match=cause):
        rig(three_on_a()).cluster.review(plan_of(wave))


def test_a_plan_is_stale_once_it_would_lose_failover_headroom(rig):
    r = rig(cluster("abc", guest("big", "a", 60), guest("x", "b", 30), guest("y", "b", 20), guest("z", "c")))
    plan = plan_of("x:b>c", failover=1)
    r.cluster.review(plan)
    r.platform.change("y", used={"memory": 45})
    r.platform.change("z", used={"memory": 15})
    with pytest.raises(StalePlan, match="would lose the failover headroom of a"):
        r.cluster.review(plan)
