"""Hosts that HA prefers for a guest."""

from dataclasses import replace

import pytest

from tests.support.causes import has
from tests.support.sleeping import Site
from trimtab.model.kinds.power import PowerRefusal
from trimtab.platforms.proxmox import ha_command
from trimtab.simulation.ha_rules import prefer_own_nodes
from trimtab.workflows.drain import drain, undrain

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path).proved("e")
    prefer_own_nodes(site.cluster)
    site.sections["proxmox"]["ha_command"] = ["ha-manager"]
    monkeypatch.setattr(ha_command, "run", lambda arguments: site.sim.ha_manager(arguments[1:]))
    site.clock.sleep(30)
    return site


def is_as_before(site):
    node, guest = site.node("e"), site.cluster.guests[100]
    found = (node.state, node.ha_maintenance, node.power.stage, guest.node, guest.running)
    return found == ("online", None, "awake", "e", True)


def test_a_host_that_ha_prefers_stays_on_until_a_drain_has_told_ha(site):
    assert has(site.start().off("e").verdict, PowerRefusal.NOT_EMPTIED)
    assert is_as_before(site) and not site.sim.migrations

    instance = site.start()
    assert drain(instance.session, replace(instance.settings.goal(), drain=("e",))).ok
    assert site.start().off("e").ok and site.node("e").state == "sleeping"
    assert site.start().on("e").ok and site.cluster.nodes["e"].maintenance
    assert undrain(site.start().session, "e", bring_back=True).ok
    site.clock.sleep(60)
    assert is_as_before(site)


def test_a_guest_under_ha_runs_on_through_a_cycle(site):
    site.cluster.ha[100].failback = False
    site.cluster.ha_rules.clear()
    assert site.start().test("e").ok
    assert is_as_before(site) and not site.cluster.nodes["e"].maintenance
