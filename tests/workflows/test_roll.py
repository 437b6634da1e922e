"""A roll's waits and warnings, on a virtual clock."""

import json

import pytest

from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process
from tests.support.fake_platform import AlarmClock, FakePlatform, cluster, guest, rule
from tests.support.operating import Killed
from tests.support.rolling import FakeCommand
from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.cluster.election import DaemonRole
from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.errors import Busy
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import NodeIs, Wrong
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import RollCommand, RollObstacle, RollProgress, RollWarning
from trimtab.model.snapshot import Pin
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import QDevice
from trimtab.simulation.faults import NodeLoss, StalledStatistics
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.workflows.roll import violations
from trimtab.workflows.roll.options import RollOptions
from trimtab.workflows.roll.runner import carry_out
from trimtab.workflows.roll.state import RollState, RollStore

pytestmark = pytest.mark.slow

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}


@pytest.fixture
def sim():
    return Simulated(cluster_of("a b c d e", vm(100, "d"), vm(101, "e")))


def connected(sim, state_dir):
    settings = Settings(proxmox=LOGIN, state_dir=state_dir)
    return ProxmoxPlatform(settings, sim.clock, sim.transport), settings


def roll(sim, folder, started, takes=0, groups=("d", "e"), **options):
    """`started` stands in for the command. Each call is a new process, and resumes what is stored."""
    store = RollStore(folder / "roll.json", write_atomically)
    stack = Stack.open(*connected(sim, folder), sim.clock, listener=options.pop("listener", lambda _: None))
    command = FakeCommand(sim.clock, started, takes)
    roll_options = RollOptions(goal=Goal(), command=command, **{"settle": 30, "timeout": 150} | options)
    record = store.load() or RollState(command="", began_at=0, groups=tuple(map(tuple, groups)))
    return carry_out(stack, store, record, roll_options)


def rebooting(sim, calls, after=0):
    def reboot(node):
        calls.append((node, sim.clock.time()))
        sim.inject(NodeLoss(node, after=after, seconds=40))

    return reboot


@pytest.mark.parametrize(("after", "has_just_booted"), [(20, False), (70, False), (70, True)])
def test_a_node_that_restarts_after_its_command_has_returned_is_waited_for(
    sim, tmp_path, after, has_just_booted
):
    if has_just_booted:
        sim.inject(NodeLoss("d", seconds=1))
        sim.clock.sleep(11)
    calls = []
    assert roll(sim, tmp_path, rebooting(sim, calls, after)).ok
    assert [each.target for each in sim.migrations] == ["e", "d", "d"]
    assert sim.migrations[1].started >= calls[0][1] + after + 40 + 30


def test_a_node_that_does_not_restart_is_not_done_and_the_flag_is_named_early(sim, tmp_path):
    calls, said = [], []
    report = roll(sim, tmp_path, calls.append, listener=lambda event: said.append((sim.clock.time(), event)))
    assert has(report.verdict, RollObstacle.NOT_REBOOTED, nodes=["d"])
    assert has(report.verdict, RollProgress.ROLL_RESUMABLE, nodes=["d"])
    [told_at] = [at for at, event in said if has(getattr(event, "text", ""), RollObstacle.NOT_REBOOTED)]
    assert told_at < sim.clock.time() - 140
    assert roll(sim, tmp_path, calls.append, restarts=False).ok
    assert calls == ["d", "e"]


def test_an_outage_of_the_statistics_is_no_restart(sim, tmp_path):
    report = roll(sim, tmp_path, lambda node: sim.inject(StalledStatistics(node, seconds=60)))
    assert has(report.verdict, RollObstacle.NOT_REBOOTED, nodes=["d"])


@pytest.mark.parametrize("away", [0, 60 * 86_400])
def test_the_proof_survives_a_kill(sim, tmp_path, away):
    def kill():
        if calls:
            raise Killed

    calls = []
    sim.clock.after_sleep.append(kill)
    with pytest.raises(Killed):
        roll(sim, tmp_path, rebooting(sim, calls, after=70))
    sim.clock.after_sleep.remove(kill)
    sim.clock.sleep(away)
    assert roll(sim, tmp_path, rebooting(sim, calls)).ok
    assert [node for node, _ in calls] == ["d", "e"]
    assert sim.migrations[1].started >= calls[0][1] + 70 + 40


def test_a_restart_does_not_make_up_for_a_lost_connection(sim, tmp_path):
    report = roll(sim, tmp_path, lambda node: sim.inject(NodeLoss(node, seconds=40)) or 255, takes=60)
    assert {RollCommand.SSH_LOST, RollCommand.RERUN_OR_MARK_DONE} <= set(kinds(report.verdict))
    assert has(report.verdict, RollProgress.ROLL_TALLY, done=0)


def test_a_rerun_does_not_take_the_restart_of_the_failed_run_for_its_own(sim, tmp_path):
    roll(sim, tmp_path, lambda node: sim.inject(NodeLoss(node, seconds=100)) or 255)
    store = RollStore(tmp_path / "roll.json", write_atomically)
    store.save(store.load().without_runs(["d"]))
    assert has(roll(sim, tmp_path, lambda _: None).verdict, RollObstacle.NOT_REBOOTED, nodes=["d"])


def test_a_rerun_asks_the_gate_again(sim, tmp_path):
    roll(sim, tmp_path, lambda _: 1)
    store, calls = RollStore(tmp_path / "roll.json", write_atomically), []
    store.save(store.load().without_runs(["d"]))
    sim.inject(NodeLoss("a"), NodeLoss("b"))
    assert has(roll(sim, tmp_path, calls.append).verdict, Gate.QUORUM, nodes=["d"])
    assert calls == []


def test_the_runs_of_a_group_overlap_and_each_node_must_restart(sim, tmp_path):
    calls = []

    def only_d_reboots(node):
        calls.append(sim.clock.time())
        sim.inject(*[NodeLoss(node, seconds=40)] * (node == "d"))

    assert has(
        roll(sim, tmp_path, only_d_reboots, takes=50, groups=["de"]).verdict,
        RollObstacle.NOT_REBOOTED,
        nodes=["e"],
    )
    assert calls == [calls[0]] * 2


def test_the_loss_of_another_node_stops_the_roll(sim, tmp_path):
    report = roll(sim, tmp_path, lambda _: sim.inject(NodeLoss("b")))
    assert not report.ok
    assert has(report.verdict, NodeIs.NODE_STATE, node="b", state="offline")
    assert has(report.verdict, RollProgress.ROLL_RESUMABLE, nodes=["d"])
    assert len(sim.migrations) == 1


def test_a_command_that_outlasts_its_time_is_left_running(sim, tmp_path):
    assert has(roll(sim, tmp_path, lambda _: None, takes=160).verdict, RollCommand.COMMAND_LEFT_RUNNING)
    assert RollStore(tmp_path / "roll.json", write_atomically).load().stage == "command"


def test_a_daemon_on_another_machine_stands_by_throughout(sim, tmp_path):
    platform, settings = connected(sim, tmp_path / "elsewhere")
    daemon, due, looks = DaemonRole([platform], settings, sim.clock, Stop(), lambda: None), [], []

    def look():
        if due and sim.clock.monotonic() >= due[-1]:
            due.append(sim.clock.monotonic() + 20)
            with pytest.raises(Busy, match="one-off command"):
                daemon.lead()
            looks.append(1)

    sim.clock.after_sleep.append(look)
    assert roll(sim, tmp_path, lambda _: due.append(0), takes=100, restarts=False).ok
    assert len(looks) > 10
    daemon.lead()


def trio(nodes, **fields):
    guests = guest("x", "a"), guest("y", "b"), guest("z", "c")
    return cluster(nodes, *guests, rules=[rule("apart", "x", "y", "z", **fields)])


def preview(folder, snapshot, *flags):
    (path := folder / "snapshot.json").write_text(json.dumps(to_json(snapshot)))
    result = trimtab_in_process("roll", "--snapshot", path, "--dry-run", *flags)
    return " ".join(result.stderr.split())


@pytest.mark.parametrize(("strict", "flags"), [(False, ()), (True, ("--relax", "x-y-z"))])
def test_the_preview_names_a_rule_that_would_bend(tmp_path, strict, flags):
    said = preview(tmp_path, trio("abc", strict=strict), *flags)
    assert say(Cause(Wrong.RULE_VIOLATED, rule="x-y-z")) in said
    assert preview(tmp_path, trio("abcd", strict=strict), *flags) == ""


def test_the_preview_names_a_preference_that_would_bend(tmp_path):
    homely = guest("x", "a", pins=(Pin(nodes=("a",), reason="it likes a", strict=False),))
    assert f"{say(Cause(RollWarning.VIOLATES_SOFT, nodes=['a']))} x: " in preview(
        tmp_path, cluster("abc", homely)
    )


def test_the_preview_says_what_it_did_not_rehearse(tmp_path, monkeypatch):
    monkeypatch.setattr(violations, "REHEARSED", 6)
    assert "2 groups could not be rehearsed" in preview(tmp_path, trio("abcd", strict=False))


def test_the_roll_itself_names_a_rule_that_it_bends(tmp_path):
    clock, events = AlarmClock(), []
    platform = FakePlatform(trio("abc", strict=False), clock)
    stack = Stack.open(platform, Settings(state_dir=tmp_path), clock, listener=events.append)
    record = RollState(command="", began_at=0, groups=(("a",),))
    roll_options = RollOptions(goal=Goal(), command=FakeCommand(clock), restarts=False, settle=0, timeout=120)
    assert carry_out(stack, RollStore(tmp_path / "roll.json", write_atomically), record, roll_options).ok
    assert has(events[0].text, RollWarning.VIOLATES_SOFT, nodes=["a"])
    assert has(events[0].text, Wrong.RULE_VIOLATED, rule="x-y-z")


def test_a_roll_of_two_nodes_waits_for_the_qdevice_to_be_back(tmp_path):
    sim = Simulated(cluster_of("d e", vm(100, "d"), vm(101, "e"), qdevice=QDevice()))

    def lose_the_device_for_a_while(node):
        sim.cluster.qdevice.connected = False
        sim.after(400, lambda: setattr(sim.cluster.qdevice, "connected", True))

    assert roll(sim, tmp_path, lose_the_device_for_a_while, restarts=False, timeout=600).ok
