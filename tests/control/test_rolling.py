"""A roll's waits and warnings, on a virtual clock."""

import json
from types import SimpleNamespace

import pytest

from tests.support.command import trimtab_in_process
from tests.support.fake_platform import AlarmClock, FakePlatform, cluster, guest, rule
from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.config.settings import Settings
from trimtab.control.daemon.leadership import Leadership
from trimtab.control.errors import Busy
from trimtab.control.operator import Operator
from trimtab.control.rolling import bending
from trimtab.control.rolling.record import Record, Store
from trimtab.control.rolling.roller import Orders, carry_out
from trimtab.control.stop import Stop
from trimtab.model.documents import to_json
from trimtab.model.goal import Goal
from trimtab.model.snapshot import Pin
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.faults import NodeLoss

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}


@pytest.fixture
def sim():
    return Simulated(cluster_of("a b c d e", vm(100, "d"), vm(101, "e")))


def connected(sim, state_dir):
    settings = Settings(proxmox=LOGIN, state_dir=state_dir)
    return ProxmoxPlatform(settings, sim.clock, sim.transport), settings


def roll(sim, folder, started, takes=0):
    """Rolls d and then e. `started` stands in for the command."""

    def start(nodes):
        started(*nodes)
        end = sim.clock.monotonic() + takes
        return SimpleNamespace(pid=0, poll=lambda: 0 if sim.clock.monotonic() >= end else None)

    operator = Operator(*connected(sim, folder), sim.clock)
    orders = Orders(goal=Goal(), command=SimpleNamespace(start=start), settle=30, timeout=120)
    record = Record(command="", began_at=0, groups=(("d",), ("e",)))
    return carry_out(operator, Store(folder / "roll.json", write_atomically), record, orders)


def test_a_node_that_restarts_after_its_command_has_returned_is_waited_for(sim, tmp_path):
    moments = []

    def reboot(node):
        moments.append(sim.clock.time())
        sim.inject(NodeLoss(node, after=20, seconds=40))

    assert roll(sim, tmp_path, reboot).ok
    assert [each.target for each in sim.migrations] == ["e", "d", "d"]
    assert sim.migrations[1].started >= moments[0] + 20 + 40 + 30


def test_the_loss_of_another_node_stops_the_roll(sim, tmp_path):
    report = roll(sim, tmp_path, lambda _: sim.inject(NodeLoss("b")))
    assert not report.ok
    assert "stopped at d, in maintenance: b is offline" in report.verdict
    assert len(sim.migrations) == 1


def test_a_command_that_outlasts_its_time_is_left_running(sim, tmp_path):
    assert "left running" in roll(sim, tmp_path, lambda _: None, takes=130).verdict
    assert Store(tmp_path / "roll.json", write_atomically).load().stage == "command"


def test_a_daemon_on_another_machine_stands_by_throughout(sim, tmp_path):
    platform, settings = connected(sim, tmp_path / "elsewhere")
    daemon, due, looks = Leadership([platform], settings, sim.clock, Stop(), lambda: None), [], []

    def look():
        if due and sim.clock.monotonic() >= due[-1]:
            due.append(sim.clock.monotonic() + 20)
            with pytest.raises(Busy, match="one-off command"):
                daemon.require()
            looks.append(1)

    sim.clock.after_sleep.append(look)
    assert roll(sim, tmp_path, lambda _: due.append(0), takes=100).ok
    assert len(looks) > 10
    daemon.require()


def trio(nodes, **fields):
    guests = guest("x", "a"), guest("y", "b"), guest("z", "c")
    return cluster(nodes, *guests, rules=[rule("apart", "x", "y", "z", **fields)])


def preview(folder, snapshot, *flags):
    (path := folder / "snapshot.json").write_text(json.dumps(to_json(snapshot)))
    result = trimtab_in_process("roll", "--snapshot", path, "--dry-run", "--at-once", 1, *flags)
    return " ".join(result.stderr.split())


@pytest.mark.parametrize(("strict", "flags"), [(False, ()), (True, ("--relax", "x-y-z"))])
def test_the_preview_names_a_rule_that_would_bend(tmp_path, strict, flags):
    said = preview(tmp_path, trio("abc", strict=strict), *flags)
    assert "bends what is not strict: rule x-y-z is broken" in said
    assert preview(tmp_path, trio("abcd", strict=strict), *flags) == ""


def test_the_preview_names_a_preference_that_would_bend(tmp_path):
    homely = guest("x", "a", pins=(Pin(nodes=("a",), reason="it likes a", strict=False),))
    assert "draining a bends what is not strict: x: " in preview(tmp_path, cluster("abc", homely))


def test_the_preview_says_what_it_did_not_rehearse(tmp_path, monkeypatch):
    monkeypatch.setattr(bending, "REHEARSED", 6)
    assert "2 groups could not be rehearsed" in preview(tmp_path, trio("abcd", strict=False))


def test_the_roll_itself_names_a_rule_that_it_bends(tmp_path):
    clock, events = AlarmClock(), []
    platform = FakePlatform(trio("abc", strict=False), clock)
    operator = Operator(platform, Settings(state_dir=tmp_path), clock, listener=events.append)
    command = SimpleNamespace(start=lambda nodes: SimpleNamespace(poll=lambda: 0))
    record = Record(command="", began_at=0, groups=(("a",),))
    orders = Orders(goal=Goal(), command=command, settle=0, timeout=120)
    assert carry_out(operator, Store(tmp_path / "roll.json", write_atomically), record, orders).ok
    assert events[0].text.startswith("draining a bends what is not strict: rule x-y-z is broken")
