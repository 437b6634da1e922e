"""What a pause and `daemon.ask_first` mean for scaling."""

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.autoscaling.test_rounds import HOT, ON_ALERT
from tests.autoscaling.test_scale_in import AS_A, GUESTS, is_untouched
from tests.autoscaling.world import World
from tests.support.causes import has
from tests.support.fake_platform import cluster, guest
from trimtab.daemon.pause import Pause
from trimtab.model.errors import Uncertain
from trimtab.model.kinds.scaling import Resize, Shrink, ShrinkObstacle
from trimtab.text.say import say

ASKS = {"ask_first": True}


def pause(w):
    (one := Pause(w.settings().state_dir)).begin(w.clock.time())
    return one


@pytest.mark.parametrize("count", [2, 4])
def test_a_pause_holds_each_change_and_journals_it(world, count):
    w = world(*GUESTS, nodes=AS_A, web="m_container_count = A")
    paused = pause(w)
    w.round(A=count), w.round()
    held = [(one["name"], one["count"], one["result"], one["detail_cause"]["kind"]) for one in w.journal()]
    assert held == [(name, count, "held", Resize.SCALING_PAUSED) for name in ("worker", "web")]
    assert (w.outside.counts["web"], len(w.outside.machines), w.platform.requests) == (3, 3, [])
    paused.end()
    assert [one.result for one in w.round().values()] == ["done"] * 2
    assert (w.outside.counts["web"], len(w.outside.machines)) == (count, count)


def test_an_alert_waits_for_the_end_of_a_pause_and_counts_once(world):
    w = world(web=ON_ALERT)
    paused = pause(w)
    w.restart().fire(HOT)
    w.round(), w.round()
    assert w.outside.counts["web"] == 3
    paused.end()
    w.round(), w.round()
    assert w.outside.counts["web"] == 4


def test_a_pause_calls_a_drain_off_without_waiting_for_a_round(world):
    w = world(guest("x", "a"), guest("y", "a"), nodes="m_nodes_todrop = ['a']", moves={"parallel": 1})
    w.clock.at(16, lambda: pause(w))
    detail = w.round()["worker"].detail
    assert has(detail, Shrink.NOT_REMOVED, nodes=["a"]) and "paused" in say(detail)
    assert len(w.platform.requests) == 1
    assert is_untouched(w)


def test_a_removal_in_doubt_is_not_finished_during_a_pause(world):
    w = world(*GUESTS, nodes=AS_A)
    w.outside.faults["drop"] = Uncertain("the apply failed")
    w.round(A=2)
    w.outside.faults.clear()
    paused = pause(w)
    w.round(), w.round(300)
    assert (w.outside.destroyed, w.platform.recorded) == ([], {"b"})
    paused.end()
    w.round()
    assert w.outside.destroyed == ["b"]


def test_clearing_up_destroys_nothing_once_it_is_called_off(world):
    w = world(*GUESTS, nodes=AS_A)
    w.outside.faults["drop"] = Uncertain("the apply failed")
    w.round(A=2)
    w.outside.faults.clear()
    w.jobs = []
    w.round()
    w.scaler.reconfigure(w.settings(daemon={"observe_only": True}), None)
    w.round()
    w.jobs.pop()()
    assert w.outside.destroyed == []


@pytest.mark.parametrize("off", [{"daemon": {"observe_only": True}}, {"moves": {"enabled": False}}])
def test_a_round_acts_on_nothing_once_a_reload_has_turned_acting_off(world, off):
    w = world(web="m_container_count = A")
    w.outside.faults["ask"] = lambda: w.scaler.reconfigure(w.settings(**off), None)
    w.round(A=5)
    assert w.outside.counts["web"] == 3


def test_asking_first_removes_a_node_only_once_it_is_empty(world):
    w = world(*GUESTS, nodes=AS_A, daemon=ASKS)
    assert has(w.round(A=2)["worker"].detail, ShrinkObstacle.REMOVAL_NEEDS_APPROVAL, nodes=["b"], moves=1)
    assert (w.platform.requests, is_untouched(w)) == ([], True)
    w.platform.change("x", node="c")
    w.scaler.runtime.relief_of_hosts = lambda: {"b": 0.9}
    w.round(60)
    assert (w.platform.requests, w.outside.destroyed) == ([], ["a"])


def test_asking_first_destroys_no_machine_whose_node_cannot_be_seen(tmp_path, sandbox):
    text = policy_text([], [group("worker", AS_A)], ("A",), constants={"m_dryrun": ["k8s"]})
    w = World(tmp_path, sandbox, cluster("abc", *GUESTS), text, daemon=ASKS)
    assert has(w.round(A=2)["worker"].detail, ShrinkObstacle.DRY_RUN_NEEDS_APPROVAL)
    assert w.outside.destroyed == []


def test_asking_first_moves_no_workload_that_arrives_at_the_last_moment(world):
    w = world(*GUESTS[:2], nodes=AS_A, daemon=ASKS)
    w.platform.boundary = lambda: w.platform.recorded and w.platform.add(guest("late", "c"))
    detail = w.round(A=2)["worker"].detail
    assert has(detail, Shrink.NOT_REMOVED, nodes=["c"]) and "late" in say(detail)
    assert (w.platform.requests, is_untouched(w)) == ([], True)
