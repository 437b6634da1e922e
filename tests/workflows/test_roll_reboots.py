"""A roll that restarts the nodes itself, on a virtual clock."""

from unittest.mock import Mock

import pytest

from tests.support.causes import has
from tests.support.operating import Killed
from tests.support.rolling import Rolling
from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.model.goal import Goal
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import Noout, RollObstacle, RollProgress
from trimtab.simulation.faults import BrokenHost, HttpError, LostReply, NodeLoss
from trimtab.workflows.roll.command import NOTHING_NEEDED

pytestmark = pytest.mark.slow

REBOOT = {"method": "POST", "path": "/nodes/d/status"}


@pytest.fixture
def rolling(tmp_path):
    sim = Simulated(cluster_of("a b c d e", vm(100, "d"), vm(101, "e")), speed=10)
    return Rolling(sim, tmp_path, "d e", reboots=True, settle=0, timeout=400)


def test_each_node_is_restarted_once_it_is_empty_and_its_command_has_ended(rolling):
    assert rolling.run(takes=5).ok
    assert rolling.restarted == ["d", "e"]
    assert all(at >= began + 5 for at, began in zip(rolling.restarted_at, rolling.commanded_at, strict=True))
    assert all(guest.running for guest in rolling.sim.cluster.guests.values())
    assert rolling.left_behind() == []


def test_a_roll_without_a_command_only_restarts(rolling):
    assert rolling.run(command=None).ok
    assert rolling.restarted == ["d", "e"]


def test_a_node_whose_command_needs_no_restart_gets_none(rolling):
    assert rolling.run(lambda node: NOTHING_NEEDED * (node == "d")).ok
    assert rolling.restarted == ["e"]


def test_a_failed_command_is_followed_by_no_restart(rolling):
    assert not rolling.run(lambda node: 100).ok
    assert rolling.restarted == []


def test_the_gate_is_asked_again_after_the_command(rolling):
    report = rolling.run(lambda node: rolling.sim.inject(NodeLoss("a"), NodeLoss("b")), takes=5)
    assert has(report.verdict, Gate.QUORUM, nodes=["d"])
    assert rolling.restarted == []


def test_a_request_whose_reply_is_lost_is_not_sent_again(rolling):
    rolling.sim.inject(LostReply(**REBOOT, times=1))
    assert rolling.run().ok
    assert rolling.restarted == ["d", "e"]


def test_a_request_that_is_lost_is_sent_again(rolling):
    rolling.sim.inject(HttpError(**REBOOT, status=596, times=1))
    assert rolling.run().ok
    assert rolling.restarted == ["d", "e"]


def test_a_node_that_ignores_the_request_is_not_done(rolling, monkeypatch):
    monkeypatch.setattr(rolling.sim.node_power, "shut_down", lambda name, comes_back: None)
    assert has(rolling.run(timeout=60).verdict, RollObstacle.REBOOT_IGNORED, nodes=["d"])
    monkeypatch.undo()
    assert rolling.run().ok
    assert rolling.commanded == rolling.restarted == ["d", "e"]


@pytest.mark.parametrize("away", [5, 60], ids=["down", "back"])
def test_a_node_that_has_restarted_since_its_command_is_not_restarted_again(rolling, away):
    assert has(rolling.run(reboots=False, timeout=5).verdict, RollObstacle.NOT_REBOOTED, nodes=["d"])
    rolling.sim.node_power.shut_down("d", comes_back=True)
    rolling.sim.clock.sleep(away)
    assert rolling.run().ok
    assert rolling.commanded == rolling.restarted == ["d", "e"]


def test_a_restart_in_the_middle_of_the_command_does_not_count(rolling):
    assert rolling.run(lambda node: rolling.sim.node_power.shut_down(node, comes_back=True), takes=30).ok
    assert rolling.restarted == ["d", "d", "e", "e"]


def test_a_guest_that_arrives_during_the_command_is_moved_off_when_the_roll_resumes(rolling):
    def recover_onto(node):
        rolling.sim.cluster.guests[101].node = node

    assert has(rolling.run(recover_onto, takes=20).verdict, Gate.WORKLOADS, nodes=["d"])
    assert rolling.restarted == []
    assert rolling.run().ok
    assert rolling.commanded == rolling.restarted == ["d", "e"]
    assert all(guest.running for guest in rolling.sim.cluster.guests.values())


@pytest.mark.parametrize("comes_back", [True, False])
def test_the_only_listed_host_may_be_the_one_that_restarts(rolling, comes_back):
    down = BrokenHost(0)

    def follow(node, phase):
        if (node, phase) == ("d", "stopping"):
            rolling.sim.inject(down)
        elif (node, phase, comes_back) == ("d", "up", True):
            down.times = 0

    rolling.sim.node_power.listeners.append(follow)
    report = rolling.run(timeout=60)
    assert (report.ok, rolling.restarted) == (comes_back, ["d", "e"] if comes_back else ["d"])
    assert not has(report.verdict, Noout.NOOUT_STILL_SET)


def test_a_roll_whose_last_node_is_skipped_leaves_no_status(rolling):
    assert not rolling.run(lambda node: 1 if node == "e" else NOTHING_NEEDED).ok
    rolling.store = Mock(wraps=rolling.store, load=Mock(return_value=rolling.store.load().narrowed([], 1)))
    assert rolling.run().ok
    assert rolling.status() is None


def test_the_cluster_is_balanced_at_the_end(tmp_path):
    guests = [vm(100 + number, "abc"[number % 3], gib=10) for number in range(6)]
    rolling = Rolling(Simulated(cluster_of("a b c", *guests), speed=10), tmp_path, "a b c", settle=0)
    assert rolling.run(restarts=False, balance=Goal()).ok
    assert [len(rolling.sim.cluster.guests_on(name)) for name in "abc"] == [2, 2, 2]


def test_another_machine_sees_each_stage_and_the_estimate_learns_from_the_first_node(rolling):
    seen = []
    rolling.watch(seen, every=0.5)
    assert rolling.run(takes=20, settle=10).ok
    stages = list(dict.fromkeys((*one.under_way, one.activity) for one in seen if one))
    assert stages == [(n, one) for n in "de" for one in ("draining", "command", "restarting", "recovering")]
    assert {one.state for one in seen if one} == {"running"}
    first, last = (next(one.ends_at for one in seen if one and one.under_way == (n,)) for n in "de")
    end = rolling.sim.clock.time()
    assert abs(last - end) < 40 < abs(first - end)
    assert [cause["done"] for cause in rolling.told(RollProgress.TIME_LEFT)] == [0, 1]
    assert rolling.status() is None


def test_a_roll_that_stopped_or_was_killed_does_not_pass_for_running(rolling):
    rolling.run(lambda node: 1)
    assert (rolling.status().state, rolling.status().under_way) == ("stopped", ("d",))
    rolling.store.save(rolling.store.load().without_runs(["d"]))

    def die(node):
        raise Killed

    with pytest.raises(Killed):
        rolling.run(die)
    assert rolling.status().state == "killed"
