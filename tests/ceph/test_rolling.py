"""`trimtab roll --reboot` on the simulator, with a real Ceph behind it."""

import json
import signal

import pytest

from tests.ceph.bed import MANAGER, NODES, SimulatorOnCeph, real_ceph
from tests.platforms.kubernetes.bed.waiting import wait_until
from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process
from tests.support.simulated import cluster_of, vm
from trimtab.cli.commands.simulate import config_for
from trimtab.model.kinds.ceph import CephTrouble
from trimtab.planning import removal
from trimtab.simulation.server import Server

pytestmark = [pytest.mark.ceph, pytest.mark.timeout(600)]

# Without "active", a placement group is only passing through these, or has not been reported yet.
IN_PASSING = {"peering", "activating", "unknown"}


@pytest.fixture
def ceph(tmp_path):
    with real_ceph(tmp_path) as ceph:
        yield ceph


@pytest.fixture
def simulator(ceph):
    guests = (vm(100 + number, node, gib=10) for number, node in enumerate(NODES))
    return SimulatorOnCeph(cluster_of(" ".join(NODES), *guests), ceph, speed=7)


@pytest.fixture
def roll(simulator, tmp_path):
    def roll(*flags, expect=0):
        command = ("roll", "--reboot", "--yes", "--settle", 0, "--json", "-c", config, *flags)
        return json.loads(trimtab_in_process(*command, expect=expect).stdout)

    with Server(simulator, ports=[0]) as server:
        (config := tmp_path / "trimtab.yaml").write_text(
            json.dumps(config_for(server, str(tmp_path / "state")))
        )
        yield roll


def test_a_client_writes_all_through_a_roll(ceph, simulator, roll, monkeypatch):
    monkeypatch.setattr(removal, "WATCH_SECONDS", 15)  # saves CI two minutes, and only makes it harder
    ceph.tell("write")
    roll("--no-balance")
    simulator.await_steps()
    seen = ceph.tell("finish")
    print(seen, simulator.writes_without)
    states = [set(state.split("+")) for state in seen["states"]]
    assert [state for state in states if state.isdisjoint({"active", *IN_PASSING})] == []
    assert any("undersized" in state for state in states)
    assert seen["intact"]
    assert [node for node in NODES if simulator.writes_without[node] < 2] == []  # one may have been under way
    assert sorted(simulator.shutdowns) == [(node, True) for node in NODES]
    assert "noout" not in ceph.do("osd dump")["flags"]


def test_no_roll_begins_with_an_osd_just_frozen_or_without_a_manager(ceph, simulator, roll):
    ceph.signal("osd.1", signal.SIGSTOP)
    roll("--dry-run")  # one look is fooled
    assert has(roll("--timeout", 45, expect=1)["verdict_cause"], CephTrouble.CEPH_DAEMONS_DOWN, nodes=["b"])
    ceph.signal("osd.1", signal.SIGCONT)
    ceph.await_health()
    ceph.signal(MANAGER, signal.SIGKILL)
    ceph.do("mgr fail")  # as the monitors would in half a minute
    wait_until(lambda: not ceph.do("mgr stat")["available"], "the manager to be missed")
    assert CephTrouble.CEPH_NO_MANAGER in kinds(roll(expect=1)["verdict_cause"])
    assert (simulator.shutdowns, simulator.migrations) == ([], [])
