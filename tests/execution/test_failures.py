import pytest

from tests.support.causes import emptied, has, kinds, made, quoted
from tests.support.fake_platform import cluster, guest, rule
from tests.support.operating import plan_of
from trimtab.execution.context import PATIENCE
from trimtab.execution.run import MOST_PLANS
from trimtab.model.kinds.run import MoveDetail, MoveEvent, RunEnd, RunSummary


def lopsided(nodes="abc"):
    return cluster(nodes, *(guest(key, "a", 20) for key in "xyz"))


@pytest.mark.parametrize(
    ("fault", "kind"), [("fail", MoveEvent.MOVE_FAILED), ("refuse", MoveEvent.MOVE_REFUSED)]
)
def test_a_move_that_goes_wrong_is_planned_around_and_never_hidden(rig, fault, kind):
    r = rig(lopsided(), balance={"tolerance": 10})
    plan = r.cluster.plan().plan
    first = plan.moves[0]
    r.fail(fault, f"{first.workload}>{first.target}")
    report = r.cluster.apply(plan)
    assert sorted(r.platform.places().values()) == ["a", "b", "c"]
    assert r.platform.requested().count(f"{first.workload}>{first.target}") == 1
    assert not report.ok
    assert has(report.verdict, kind, workload=first.workload, source="a", target=first.target)
    assert has(r.told("replanned")[0].reason, kind)


def test_a_late_failure_says_where_the_workload_is(rig):
    r = rig(lopsided())
    r.fail("fail-late", "x>b")
    report = r.cluster.apply(plan_of("x:a>b"))
    assert kinds(report.verdict) == [MoveEvent.MOVE_FAILED, MoveDetail.NOW_ON, RunSummary.NO_MOVE_COMPLETED]
    assert (has(report.verdict, MoveDetail.NOW_ON, node="b"), quoted(report.verdict)) == (
        True,
        "migration aborted",
    )


def test_a_workload_that_keeps_failing_is_left_alone_and_named(rig):
    r = rig(lopsided("abcde"))
    r.fail("fail", "x>")
    report = r.drain("a")
    assert len([text for text in r.platform.requested() if text.startswith("x")]) == 2
    assert not report.ok
    assert (kinds(report.verdict).count(MoveEvent.MOVE_FAILED), made(report.verdict)) == (2, 2)
    assert has(report.verdict, RunSummary.WORKLOADS_STAY, workloads=["x"], nodes=["a"])
    assert "migration aborted" in quoted(report.unresolved[0].reason)


def test_a_drain_that_gets_there_by_another_way_succeeds_and_names_the_failure(rig):
    r = rig(lopsided())
    r.fail("fail", "x>", times=1)
    report = r.drain("a")
    assert report.ok
    assert emptied(report.verdict) == (["a"], 3)
    assert has(report.verdict, MoveEvent.MOVE_FAILED, workload="x", source="a")


def test_a_node_that_fails_every_arrival_is_soon_left_out(rig):
    r = rig(cluster("abc", *(guest(f"g{i}", "a", 2) for i in range(30))), moves={"parallel": 1})
    r.fail("fail", ">b")
    report = r.cluster.drain(plan_of(" ".join(f"g{i}:a>b" for i in range(30)), purpose="drain", drain=("a",)))
    assert report.ok
    assert sum(move.target == "b" for move in r.platform.requests) == 3


def test_a_new_plan_has_only_what_is_left_of_the_budget(rig):
    r = rig(cluster("abcd", *(guest(key, "a") for key in "wxyz")), search={"max_moves": 3})
    r.fail("fail", ">b", ">c", ">d", times=1)
    report = r.drain("a")
    assert len(r.platform.requests) == 3
    assert len(report.unresolved) == 2
    assert not report.ok


@pytest.mark.parametrize("repair_rules", [True, False])
def test_a_group_split_by_a_failure_is_reunited(rig, repair_rules):
    guests = guest("x", "a"), guest("y", "a"), guest("p", "c"), guest("q", "c")
    r = rig(cluster("abc", *guests, rules=[rule("together", "x", "y"), rule("apart", "p", "q")]))
    r.fail("fail", "y>b")
    r.cluster.apply(plan_of("x:a>b+g y:a>b+g", repair_rules=repair_rules))
    places = r.platform.places()
    assert places["x"] == places["y"]
    assert (places["p"] != places["q"]) == repair_rules


def test_a_group_whose_first_member_fails_stays_whole(rig):
    r = rig(
        cluster("ab", guest("x", "a"), guest("y", "a"), rules=[rule("together", "x", "y")]),
        moves={"parallel": 1},
    )
    r.fail("fail", "x>b")
    r.cluster.apply(plan_of("x:a>b+g y:a>b+g"))
    assert r.platform.requested() == ["x>b"]


def test_a_lost_reply_is_not_answered_with_a_second_request(rig):
    r = rig(lopsided())
    r.fail("lose-reply", "x>b")
    assert made(r.cluster.apply(plan_of("x:a>b")).verdict) == 1
    assert r.platform.requested() == ["x>b"]


@pytest.mark.parametrize("fault", ["busy", "drop"])
def test_a_request_that_took_no_effect_is_sent_again_a_few_times(rig, fault):
    once, always = rig(lopsided()), rig(lopsided())
    once.fail(fault, "x>b", times=1)
    assert once.cluster.apply(plan_of("x:a>b")).ok
    assert once.rows() == [("x", "unsent"), ("x", "arrived")]
    always.fail(fault, "x>b")
    report = always.cluster.apply(plan_of("x:a>b"))
    assert not report.ok
    assert has(report.verdict, MoveDetail.REQUESTS_INEFFECTIVE, count=4)


def test_an_overdue_move_keeps_its_slot_and_the_run_ends(rig):
    r = rig(lopsided(), moves={"parallel": 1, "timeout": 60})
    r.fail("hang", "x>b")
    report = r.cluster.apply(plan_of("x:a>b y:a>c"))
    assert 70 < r.clock.now < 80
    assert r.platform.requested() == ["x>b"]
    assert not report.ok
    assert 60 <= report.verdict.find(MoveEvent.MOVE_RUNS).find(MoveDetail.OVERDUE)["seconds"] < 120
    r.restart().apply(plan_of("y:a>c"))
    assert r.platform.requested() == ["x>b"]


def test_an_overdue_move_keeps_its_room_while_others_go_on(rig):
    guests = guest("x", "a", 60), guest("y", "c", 60), guest("z", "c")
    r = rig(cluster("abc", *guests), shows="nothing", moves={"timeout": 60})
    r.fail("hang", "x>b")
    r.cluster.apply(plan_of("x:a>b"))
    report = r.restart().apply(plan_of("y:c>b z:c>b"))
    assert r.platform.requested() == ["x>b", "z>b"]
    assert [move.workload for move in report.not_started] == ["y"]


def test_a_short_outage_is_outlived_and_nothing_starts_during_it(rig):
    r = rig(lopsided(), moves={"parallel": 1})
    r.clock.at(5, lambda: r.platform.down.update({"observe", "progress"}))
    r.clock.at(30, lambda: r.platform.down.discard("progress"))
    r.clock.at(60, r.platform.down.clear)
    assert r.cluster.apply(plan_of("x:a>b y:a>c")).ok
    assert r.platform.task_of("y").began >= 60


@pytest.mark.parametrize("calls", [{"observe"}, {"observe", "progress"}])
def test_a_long_outage_ends_the_run_with_its_cause(rig, calls):
    r = rig(lopsided(), moves={"parallel": 1})
    r.clock.at(5, lambda: r.platform.down.update(calls))
    report = r.cluster.apply(plan_of("x:a>b y:a>c"))
    assert r.clock.now < 3 * PATIENCE
    assert r.platform.requested() == ["x>b"]
    assert not report.ok
    assert quoted(report.verdict.find(RunEnd.STOPPED_BY_ERROR)) == "no host answers"


def test_a_task_that_can_never_be_read_again_is_settled_by_the_workloads_place(rig):
    r = rig(lopsided(), moves={"timeout": 600})
    r.platform.down.add("progress")
    assert r.cluster.apply(plan_of("x:a>b")).running
    r.clock.sleep(600)
    assert made(r.restart().adopt().verdict) == 1
    assert r.rows() == [("x", "arrived")]


def test_balance_that_drifts_during_a_clean_run_is_not_chased(rig):
    r = rig(lopsided(), balance={"tolerance": 10})
    r.clock.at(5, lambda: [r.platform.add(guest(key, "b", 20)) for key in "pqr"])
    assert made(r.cluster.apply(r.cluster.plan().plan).verdict) == 2


def test_a_node_that_keeps_filling_up_is_not_drained_for_ever(rig):
    r = rig(cluster("ab", guest("x", "a", 1)))
    for index in range(100):
        r.clock.at(5 * index + 1, lambda index=index: r.platform.add(guest(f"new{index}", "a", 0)))
    report = r.drain("a")
    assert not report.ok
    assert has(report.verdict, RunEnd.TOO_MANY_PLANS, count=MOST_PLANS)
