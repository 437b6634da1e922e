"""trimtab finds the guest that it runs in by the MAC addresses of this machine."""

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.simulated import ct, vm
from trimtab.model.kinds.planning import Shutdown
from trimtab.model.kinds.proxmox import NoBalancing, NoMigration
from trimtab.platforms.proxmox import own_machine

LOOPBACK, OURS = "00:00:00:00:00:00", "bc:24:11:aa:00:01"
CT_CARD = {"net1": f"name=eth1,bridge=vmbr0,hwaddr={OURS.upper()},type=veth"}


@pytest.fixture(autouse=True)
def this_machine(tmp_path, monkeypatch):
    for name, address in (("lo", LOOPBACK), ("eth0", OURS)):
        (tmp_path / "net" / name).mkdir(parents=True)
        (tmp_path / "net" / name / "address").write_text(f"{address}\n")
    (tmp_path / "net/gone/address").mkdir(parents=True)
    monkeypatch.setattr(own_machine, "INTERFACES", tmp_path / "net")


def read(*guests, **settings):
    return Rig(*guests, **settings).platform.observe().workload_by_id


def test_no_drain_restarts_the_container_that_it_runs_in():
    found = read(ct(100, "a", config=CT_CARD), ct(101, "a"))
    assert (found["100"].movable, found["101"].movable) == (False, True)
    assert has(found["100"].reason, NoMigration.OWN_CONTAINER)


@pytest.mark.parametrize("card", [f"virtio={OURS.upper()}", f"model=e1000,macaddr={OURS}"])
def test_its_vm_is_not_balanced_and_never_shut_down(card):
    own = read(vm(100, "a", config={"net1": f"{card},bridge=vmbr0"}))["100"]
    assert (own.movable, has(own.reason, NoBalancing.OWN_GUEST)) == (True, True)
    assert has(own.no_shutdown, Shutdown.RUNS_TRIMTAB)


@pytest.mark.parametrize(
    "other",
    [
        ct(100, "a", config=CT_CARD, running=False),  # as a restored backup has the same address
        ct(100, "a", pending=CT_CARD),
        ct(100, "a", config={"description": OURS}),
        vm(100, "a", config={"net1": f"virtio={LOOPBACK},bridge=vmbr0"}),  # as in a bundle
    ],
)
def test_no_other_guest_passes_for_it(other):
    found = read(other)["100"]
    assert (found.movable, found.no_shutdown) == (True, None)


def test_the_setting_takes_the_place_of_the_addresses():
    found = read(ct(100, "a", config=CT_CARD), ct(101, "a"), guests={"own": "101"})
    assert (found["100"].movable, found["101"].movable) == (True, False)
