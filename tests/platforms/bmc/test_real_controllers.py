"""The platform against ipmi_sim and sushy-tools, on the virtual clock."""

import os
import subprocess

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.chassis import CIPHER, LAG, PASSWORD, USER, ipmi_bed, redfish_bed
from trimtab.config.settings import Settings
from trimtab.model.errors import PlatformError, Refused, Transient
from trimtab.simulation.faults import BrokenHost
from trimtab.simulation.node_power import BOOT_SECONDS, DELAY, STOP_SECONDS

pytestmark = pytest.mark.power
BEDS = {"ipmi": ipmi_bed, "redfish": redfish_bed}
on_both = pytest.mark.parametrize("wired", BEDS, indirect=True)
on_ipmi, on_redfish = (pytest.mark.parametrize("wired", [name], indirect=True) for name in BEDS)


class Wired(Rig):
    """Nodes b and c have a controller."""

    def reaching(self, **changes):
        """A platform with other keys for c."""
        own = {key: value for key, value in (self.bed.hosts["c"] | changes).items() if value is not None}
        power = {"hosts": self.bed.hosts | {"c": own}}
        self.settings = Settings(proxmox=self.settings.proxmox, power=power)
        return self.new_process()


@pytest.fixture
def wired(request, tmp_path):
    rig = Wired()
    with BEDS[request.param](rig.sim, "bc", tmp_path) as rig.bed:
        rig.platform = rig.reaching()
        yield rig


@on_both
def test_the_power_follows_the_node_and_the_node_the_power(wired):
    platform, sleep = wired.platform, wired.clock.sleep
    before = platform.probe("c")
    assert before.is_on
    assert before.identity != platform.probe("b").identity

    platform.shut_down("c")
    sleep(DELAY + 1)
    assert (wired.cluster.nodes["c"].online, platform.has_power("c")) == (False, True)
    platform.wake("c")  # too early, and lost
    sleep(STOP_SECONDS + BOOT_SECONDS + LAG)
    assert [platform.has_power(node) for node in "bc"] == [True, False]
    assert platform.probe("c").identity == before.identity

    platform.wake("c")
    sleep(LAG + 1)
    assert (wired.cluster.nodes["c"].online, platform.has_power("c")) == (False, True)
    platform.wake("c")  # while it boots
    sleep(BOOT_SECONDS)
    assert wired.cluster.nodes["c"].online
    assert wired.bed.commands == [("c", "on")]


@on_both
def test_a_wake_needs_no_proxmox(wired):
    wired.cluster.nodes["c"].online = False
    wired.sim.inject(BrokenHost(0))
    wired.platform.wake("c")
    wired.clock.sleep(LAG + BOOT_SECONDS + 1)
    assert wired.cluster.nodes["c"].online
    assert not wired.sim.requests


@on_both
def test_a_wrong_password_or_a_silent_controller_wakes_nothing(wired):
    wired.cluster.nodes["c"].online = False
    with pytest.raises(PlatformError, match="password") as wrong:
        wired.reaching(password="hunter2").wake("c")
    with wired.bed.frozen(), pytest.raises(Transient, match="controller of c") as silent:
        wired.reaching(timeout=1).wake("c")
    assert "hunter2" not in str(wrong.value)
    assert PASSWORD not in str(silent.value)
    assert wired.bed.commands == []


@on_ipmi
def test_ipmitool_finds_a_cipher_by_itself_and_a_wrong_one_is_named(wired):
    assert wired.reaching(cipher=None, timeout=19).probe("c").is_on
    with pytest.raises(Transient, match="cipher"):
        wired.reaching(cipher=17).probe("c")


@on_ipmi
def test_power_that_is_cut_at_the_controller_takes_the_node_down(wired):
    host, port = wired.bed.hosts["c"]["address"].split(":")
    command = (
        f"ipmitool -I lanplus -H {host} -p {port} -U {USER} -L OPERATOR -C {CIPHER} -E chassis power off"
    )
    subprocess.run(command.split(), env=os.environ | {"IPMI_PASSWORD": PASSWORD}, check=True, timeout=60)
    assert (wired.cluster.nodes["c"].online, wired.platform.has_power("c")) == (False, False)


@on_redfish
def test_one_of_several_systems_must_be_named(wired):
    for system in (None, "7"):
        with pytest.raises(Refused, match=rf"set power\.hosts\.c\.system .*{wired.bed.hosts['c']['system']}"):
            wired.reaching(system=system).probe("c")


@on_redfish
def test_the_certificate_is_trusted_by_its_ca_or_fingerprint_only(wired, tmp_path):
    (ca := tmp_path / "ca.pem").write_text(wired.bed.certificate.pem)
    assert wired.reaching(fingerprints=None, ca_file=ca).probe("c").is_on
    assert wired.reaching(fingerprints=None, verify_tls=False).probe("c").is_on
    for fingerprints in (None, "00" * 32):
        with pytest.raises(Refused, match=r"power\.hosts\.c\.fingerprints"):
            wired.reaching(fingerprints=fingerprints).probe("c")
