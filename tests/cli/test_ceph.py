"""The commands on a cluster with Ceph."""

import pytest

from tests.support.causes import has, kinds
from tests.support.command import trimtab_in_process
from tests.support.doctor import commands, found, replay, saved_snapshot, statuses
from tests.support.simulated import vm
from tests.support.unattended import World, crowd
from trimtab.model.documents import parse_snapshot
from trimtab.model.kinds.ceph import CephNeed, CephOutlook, CephTrouble
from trimtab.model.kinds.removal import Gate
from trimtab.simulation.ceph_config import Ceph, CephPool
from trimtab.simulation.cluster import EVERY_PRIVILEGE, ROOT, Node
from trimtab.simulation.faults import CephWarning, HungRequest, StoppedCephDaemon
from trimtab.simulation.from_snapshot import cluster_from

pytestmark = pytest.mark.slow


@pytest.fixture
def site(serve):
    return serve(Node("d"), Node("e"), vm(100, "a"), vm(101, "d"), ceph=Ceph.on(["a", "b", "c"]))


def test_a_drain_is_refused_while_ceph_is_unwell_unless_relaxed(site):
    site.simulator.inject(StoppedCephDaemon("osd.0"))
    assert Gate.CEPH_NOT_READY in kinds(site.json("drain", "a", "--yes", expect=1)["causes"])
    assert site.changes == []
    site.run("drain", "a", "--yes", "--relax", "ceph")
    site.run("drain", "d", "--yes")
    assert site.on("a") | site.on("d") == set()


@pytest.mark.parametrize("fault", [StoppedCephDaemon("osd.4"), HungRequest("*/ceph/*")])
def test_the_daemon_evacuates_a_node_in_maintenance_whatever_ceph_says(tmp_path, fault):
    with World(tmp_path, "a b c", *crowd("a", 2), *crowd("b", 6, first=200), ceph=Ceph.on("abc")) as world:
        world.sim.inject(fault)
        world.maintain("a")
        world.start().run(900)
        assert world.on("a") == []
        assert len(world.on("b")) < 6  # and balancing goes on


def test_a_drain_under_way_goes_on_and_then_says_that_the_node_must_stay_up(serve):
    site = serve(*(vm(vmid, "a") for vmid in (100, 101, 102)), ceph=Ceph.on(["a", "b", "c"]))
    handle = site.simulator.handle

    def break_ceph_at_the_first_migration(request):
        if request.method == "POST" and "/migrate" in request.target:
            site.simulator.inject(StoppedCephDaemon("osd.4"))
        return handle(request)

    site.simulator.handle = break_ceph_at_the_first_migration
    report = site.json("drain", "a", "--yes", "--parallel", "1", expect=1)
    assert (site.on("a"), report["causes"][0]["kind"]) == (set(), Gate.CEPH_NOT_READY)


def test_status_and_a_saved_roll_go_by_ceph(site, saved):
    assert site.json("status")["ceph"]["healthy"]
    trimtab_in_process("roll", "--dry-run", "--snapshot", saved(site.json("snapshot")))
    site.simulator.inject(CephWarning("SLOW_OPS"))
    status = site.json("status")
    assert kinds(status["verdict_cause"])[0] == CephOutlook.CEPH_UNWELL
    assert has(status["ceph"]["reason_causes"], CephTrouble.CEPH_WARNING, code="SLOW_OPS")
    assert "SLOW_OPS" in site.run("status").stdout.splitlines()[0]
    roll = replay(saved(site.json("snapshot")), "roll", "--dry-run", expect=1)
    assert [one["node"] for one in roll["blocked"]] == ["a", "b", "c"]


def test_consolidation_keeps_the_nodes_with_ceph_on(site, saved):
    assert replay(saved(site.json("snapshot")), "plan", "--consolidate")["switch_off"] == ["d", "e"]


def test_doctor_says_what_noout_needs(site):
    assert statuses(site.json("doctor"), "ceph") == {"ok"}
    site.simulator.cluster.users[ROOT].privileges = {"/": EVERY_PRIVILEGE - {"Sys.Modify"}}
    report = site.json("doctor")
    assert found(report, "ceph") == [CephOutlook.CEPH_WELL, CephOutlook.NOOUT_NOT_GRANTED]
    assert "Sys.Modify" in commands(report, "ceph")[0]


def test_doctor_says_when_no_listed_host_has_ceph(serve):
    site = serve(Node("d"), ceph=Ceph.on(["b", "c", "d"]))
    assert CephOutlook.NOOUT_OUT_OF_REACH in found(site.json("doctor"), "ceph")


@pytest.mark.parametrize("flags", [(), ("--disguise",)])
def test_a_bundle_keeps_ceph_or_its_absence(serve, tmp_path, flags):
    ceph = Ceph.on(
        ["a", "b", "zeus"],
        pools=[CephPool("payroll", failure_domain="osd")],
        crush_hosts={"zeus": "zeus-nvme"},
        mds=["b", "zeus"],
        flags={"noout"},
    )
    bundle = tmp_path / "bundle.json"
    serve(Node("zeus"), ceph=ceph).run("doctor", "--bundle", bundle, *flags)
    assert ("zeus" in (text := bundle.read_text())) == ("payroll" in text) == (not flags)
    blocked = replay(bundle, "roll", "--dry-run", expect=1)["blocked"]
    assert [has(one["cause"], CephNeed.CEPH_MIN_SIZE, left=1) for one in blocked] == [True] * 3
    assert saved_snapshot(bundle)["ceph"]["noout"]
    serve().run("doctor", "--bundle", bundle, *flags)
    assert saved_snapshot(bundle).get("ceph") is None


def test_the_simulator_serves_the_ceph_of_a_snapshot(site):
    assert cluster_from(parse_snapshot(site.run("snapshot").stdout.encode())).ceph == Ceph.on(["a", "b", "c"])


def test_a_fault_names_a_daemon_that_there_is():
    fault = ("simulate", "proxmox", "--fault", "frozen-ceph-daemon:daemon=osd.99")
    assert "--ceph" in trimtab_in_process(*fault, expect=2).stderr
    assert "mon.pve1" in trimtab_in_process(*fault, "--ceph", expect=2).stderr
