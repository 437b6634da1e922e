"""A roll's waits, on the simulator's virtual clock."""

from types import SimpleNamespace

import pytest

from tests.support.simulated import Simulated, cluster_of, vm
from trimtab.config.settings import Settings
from trimtab.control.daemon.leadership import Leadership
from trimtab.control.errors import Busy
from trimtab.control.operator import Operator
from trimtab.control.rolling.record import Record, Store
from trimtab.control.rolling.roller import Orders, carry_out
from trimtab.control.stop import Stop
from trimtab.model.goal import Goal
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
