from dataclasses import replace

import pytest

from tests.support.causes import emptied, has, kinds, made, quoted
from tests.support.fake_platform import cluster, guest, rule
from tests.support.operating import plan_of
from trimtab.model.errors import InputError, NotPermitted
from trimtab.model.kinds.run import Maintenance, NotMoved, RunSummary
from trimtab.model.plan import Move


def two_on_a(**fields):
    return cluster("abc", guest("x", "a"), guest("y", "a", **fields), guest("z", "b"))


def test_maintenance_is_recorded_before_the_first_move_and_not_by_planning(rig):
    r = rig(two_on_a())
    plan = r.plan_drain("A.example.net")
    assert r.platform.recorded == set()
    seen = []
    r.platform.fault = lambda move: seen.append(set(r.platform.recorded))
    assert emptied(r.cluster.drain(plan).verdict) == (["a"], 2)
    assert seen == [{"a"}, {"a"}]


def test_with_moves_disabled_a_cluster_only_plans(rig):
    r = rig(two_on_a(), moves={"enabled": False})
    plan = r.plan_drain("a")
    for act, subject in ((r.cluster.apply, plan), (r.cluster.drain, plan), (r.cluster.undrain, "a")):
        with pytest.raises(InputError, match="only plans"):
            act(subject)
    assert (r.platform.recorded, r.plan_drain("a").moves) == (set(), plan.moves)


def test_an_empty_node_is_recorded_too(rig):
    r = rig(two_on_a())
    report = r.drain("c")
    assert (report.ok, emptied(report.verdict)) == (True, (["c"], 0))
    assert r.platform.recorded == {"c"}


def test_a_workload_that_appears_during_a_drain_is_moved_too(rig):
    r = rig(two_on_a())
    r.clock.at(5, lambda: r.platform.add(guest("new", "a")))
    assert emptied(r.drain("a").verdict) == (["a"], 3)


def test_a_workload_that_stays_is_named_with_its_reason(rig):
    report = rig(two_on_a(name="db", movable=False, reason="it has a USB device")).drain("a")
    assert (report.ok, made(report.verdict)) == (False, 1)
    assert has(report.verdict, RunSummary.WORKLOADS_STAY, workloads=["y"], nodes=["a"])
    [entry] = report.unresolved
    assert (entry.workload, entry.node) == ("y", "a")
    assert "it has a USB device" in quoted(entry.reason)


@pytest.mark.parametrize(("key", "source", "target"), [("y", "a", "c"), ("z", "b", "a")])
def test_a_drain_outlasts_what_others_are_moving_on_or_off_the_node(rig, key, source, target):
    r = rig(two_on_a())
    r.platform.change(key, cost=200)
    r.platform.begin(Move(workload=key, source=source, target=target), ours=False)
    assert r.drain("a").ok
    assert r.clock.now >= 200
    assert "a" not in r.platform.places().values()


def test_the_wait_for_others_has_a_bound(rig):
    r = rig(two_on_a(), moves={"timeout": 60})
    r.platform.begin(Move(workload="y", source="a", target="c"), "hang", ours=False)
    report = r.drain("a")
    assert not report.ok
    assert has(report.unresolved[0].reason, NotMoved.STILL_MOVING, target="c")


def test_a_relaxed_rule_bends_for_the_drain(rig):
    snapshot = cluster("ab", guest("x", "a"), guest("y", "b"), rules=[rule("apart", "x", "y")])
    assert not rig(snapshot).drain("a").ok
    r = rig(snapshot, search={"relax": ["x-y"]})
    assert r.drain("a").ok
    assert r.platform.unsafe.pop() == "x to b: it meets a partner"


def test_without_the_privilege_a_drain_is_recorded_locally_until_undrain(rig):
    r = rig(two_on_a(), balance={"tolerance": 5})
    r.platform.may_record = False
    report = r.drain("a")
    assert report.ok
    assert has(report.warnings[0], Maintenance.DRAIN_NOT_SHARED, node="a")
    assert "lacks Modify" in quoted(report.warnings[0])
    node = r.restart().observe().node_by_name["a"]
    assert (node.state, node.drained, kinds(node.reason)) == (
        "maintenance",
        True,
        [Maintenance.DRAINED_LOCALLY],
    )
    assert r.cluster.plan().plan.moves == []
    assert r.cluster.undrain("a").still_in_maintenance is None
    assert r.restart().observe().node_by_name["a"].state == "online"


def test_a_local_record_belongs_to_one_cluster(rig):
    r = rig(two_on_a())
    r.platform.may_record = False
    r.drain("a")
    r.platform.identity = "another"
    assert r.restart().observe().node_by_name["a"].state == "online"


def test_undrain_offers_to_bring_back_what_the_drain_took_off(rig):
    r = rig(cluster("abc", guest("x", "a"), guest("y", "a"), guest("earlier", "a"), guest("z", "b")))
    r.cluster.apply(plan_of("earlier:a>c", purpose="drain"))
    r.drain("a")
    undrained = r.restart().undrain("a")
    assert kinds(undrained.verdict) == [Maintenance.DRAIN_ENDED, Maintenance.CAN_RETURN]
    assert has(undrained.verdict, Maintenance.CAN_RETURN, count=2, away=2)
    assert r.platform.recorded == set()
    assert "a" not in r.platform.places().values()
    assert r.cluster.apply(undrained.return_plan).ok
    assert r.platform.places() == {"x": "a", "y": "a", "earlier": "c", "z": "b"}
    assert r.cluster.undrain("a").return_plan is None


def test_the_offer_covers_every_run_of_one_drain_and_skips_what_is_gone(rig):
    r = rig(two_on_a(movable=False))
    r.platform.add(guest("deleted", "a"))
    r.drain("a")
    r.platform.change("y", movable=True)
    r.drain("a")
    del r.platform.guests["deleted"]
    assert r.cluster.undrain("a").return_plan.destinations == {"x": "a", "y": "a"}


def test_undrain_says_when_the_node_stays_in_maintenance_and_offers_later(rig):
    r = rig(two_on_a())
    r.drain("a")
    online = r.platform.nodes["a"]
    r.platform.nodes["a"] = replace(online, state="maintenance", reason="listed in the config")
    undrained = r.cluster.undrain("a")
    assert (quoted(undrained.still_in_maintenance), undrained.return_plan) == ("listed in the config", None)
    r.platform.nodes["a"] = online
    assert len(r.cluster.undrain("a").return_plan.moves) == 2


def test_undrain_names_a_missing_privilege_and_a_node_that_is_not_there(rig):
    r = rig(two_on_a())
    r.drain("a")
    r.platform.may_record = False
    with pytest.raises(NotPermitted, match="lacks Modify"):
        r.cluster.undrain("a")
    with pytest.raises(InputError, match="no node 'q'"):
        r.cluster.undrain("q")


def test_a_drain_that_harmed_an_arrival_has_failed(rig):
    r = rig(two_on_a())
    r.fail("fail-late", "x>")
    report = r.drain("a")
    assert "a" not in r.platform.places().values()
    assert not report.ok


def test_an_arrival_without_statistics_does_not_close_its_target(rig):
    guests = (guest(key, "a", assigned={"memory": 20}) for key in "xyz")
    r = rig(cluster("ab", *guests), moves={"parallel": 1})
    r.platform._shown = lambda each: replace(each, used={"memory": None}) if each.node == "b" else each
    assert emptied(r.drain("a").verdict) == (["a"], 3)
