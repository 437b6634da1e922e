"""`trimtab power` through each way of waking: the simulator over HTTPS, ipmi_sim and sushy-tools."""

import json
from contextlib import ExitStack

import pytest

from tests.support.causes import has
from tests.support.chassis import PASSWORD, Bed, ipmi_bed, redfish_bed
from tests.support.command import trimtab, trimtab_in_process
from tests.support.simulated import Simulated, cluster_of, served, vm
from trimtab.app.platforms import connect
from trimtab.cli import inputs, terminal
from trimtab.model.kinds.power import PowerRefusal, PowerStep, PowerTrouble
from trimtab.simulation import cluster as simulated
from trimtab.simulation.server import Server

pytestmark = pytest.mark.power
BEDS = {"ipmi": ipmi_bed, "redfish": redfish_bed}
on_controllers = pytest.mark.parametrize("site", BEDS, indirect=True)
on_all = pytest.mark.parametrize("site", [*BEDS, "wol"], indirect=True)


def five_nodes():
    return cluster_of("a b c d e", vm(100, "c", gib=8), vm(101, "a", gib=8))


class Site:
    """Node c may be switched off."""

    def __init__(self, server, bed, folder, run):
        self.server, self.sim, self.bed, self._folder, self._run = server, server.simulator, bed, folder, run
        self.phases = []
        self.sim.node_power.listeners.append(lambda _, phase: self.phases.append(phase))

    def power(self, *arguments, expect=0, wake_timeout=200, **keys):
        """The report's cause. `keys` replace those of c."""
        login = {"user": simulated.ROOT, "password": simulated.PASSWORD}
        address = {"hosts": self.server.hosts, "fingerprints": self.server.certificate.fingerprint}
        power = {"hosts": {"c": self.bed.hosts["c"] | keys}, "wake_timeout": wake_timeout}
        (config := self._folder / "trimtab.yaml").write_text(
            json.dumps({"proxmox": address | login, "power": power, "state_dir": "state"})
        )
        result = self._run("power", *arguments, "c", "--yes", "--json", "-c", config, expect=expect)
        kept = [
            file.read_bytes().decode("latin-1") for file in self._folder.glob("state/*") if file.is_file()
        ]
        pools = [pool.comment for pool in self.sim.cluster.pools.values()]
        assert kept
        assert PASSWORD not in "".join([result.stdout, result.stderr, *kept, *pools])
        return json.loads(result.stdout)["verdict_cause"]

    @property
    def state(self):
        """The phase of c, and the node that its guest runs on."""
        self.sim.advance()
        guest = self.sim.cluster.guests[100]
        assert guest.running
        return self.sim.node_power.phase("c"), "c" if guest.node == "c" else "elsewhere"


@pytest.fixture
def site(request, tmp_path, monkeypatch):
    """The commands run on the virtual clock, as they wait for minutes."""
    sim = Simulated(five_nodes())
    monkeypatch.setitem(connect.__kwdefaults__, "clock", sim.clock)
    for module in (inputs, terminal):
        monkeypatch.setattr(module, "time", sim.clock)
    with ExitStack() as stack:
        bed = Bed({"c": {"wake": "wol"}})
        if request.param in BEDS:
            bed = stack.enter_context(BEDS[request.param](sim, "bc", tmp_path))
        yield Site(stack.enter_context(Server(sim, ports=[0])), bed, tmp_path, trimtab_in_process)
    assert set(bed.commands) <= {("c", "on")}


@on_all
def test_a_host_is_tested_switched_off_and_woken(site):
    assert has(site.power("off", expect=1), PowerRefusal.NOT_PROVED)
    site.power("test")
    assert site.state == ("up", "c")
    assert has(site.power("off"), PowerStep.NOW_ASLEEP)
    site.sim.clock.sleep(600)
    assert site.state == ("off", "elsewhere")
    site.power("on")
    assert site.state == ("up", "c")
    assert site.phases == ["stopping", "off", "booting", "up"] * 2


@on_controllers
def test_no_guest_moves_for_a_host_whose_controller_cannot_be_used(site):
    assert has(site.power("test", password="wrong", expect=1), PowerRefusal.PROBE_FAILED)
    with site.bed.frozen():
        assert has(site.power("test", timeout=1, expect=1), PowerRefusal.PROBE_FAILED)
    assert (site.phases, site.sim.migrations) == ([], [])


@on_controllers
def test_a_proof_is_not_for_another_controller(site):
    site.power("test")
    assert has(site.power("off", **site.bed.hosts["b"], expect=1), PowerRefusal.WAY_CHANGED)
    assert site.state == ("up", "c")


@on_controllers
def test_a_sleeping_host_that_cannot_be_reached_is_told_of_and_woken_once_that_is_mended(site):
    site.power("test", "--no-return")
    site.power("off")
    assert has(site.power("on", password="wrong", wake_timeout=20, expect=1), PowerTrouble.WAKE_NOT_SENT)
    with site.bed.frozen():
        assert has(site.power("on", timeout=1, wake_timeout=20, expect=1), PowerTrouble.WAKE_NOT_SENT)
    assert site.state == ("off", "elsewhere")
    site.power("on")
    assert site.state[0] == "up"


@pytest.mark.parametrize("site", ["wol"], indirect=True)
def test_a_network_card_that_does_not_listen_fails_the_test(site):
    site.sim.cluster.nodes["c"].hears_wakeonlan = False
    assert has(site.power("test", expect=1), PowerTrouble.DID_NOT_WAKE)
    assert site.state == ("off", "elsewhere")


def test_the_program_itself_does_it_on_the_real_clock(tmp_path):
    with served(five_nodes(), speed=30) as server, ipmi_bed(server.simulator, "c", tmp_path) as bed:
        site = Site(server, bed, tmp_path, trimtab)
        assert has(site.power("test", "--no-return"), PowerStep.WAKE_PROVED)
        assert (site.state, bed.commands) == (("up", "elsewhere"), [("c", "on")])
