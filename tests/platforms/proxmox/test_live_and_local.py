"""moves.live, balancing local disks, and the cost of following a move."""

import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN, Rig
from tests.support.causes import has, made
from tests.support.planning import make_plan
from tests.support.simulated import Simulated, ct, vm
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.model.errors import Refused
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.model.load import loads
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import GIB
from trimtab.simulation.from_snapshot import cluster_from


def test_without_live_moves_a_running_vm_stays_and_is_told_why():
    guests = vm(100, "a"), vm(101, "a", running=False), ct(200, "a")
    rig = Rig(*guests, moves={"live": False}, search={"drain": "a"})
    plan = make_plan(rig.platform.observe(), rig.settings.goal())
    assert sorted(plan.destinations) == ["101", "200"]
    assert has(plan.undrained[0].reason, NoMigration.LIVE_MIGRATION_OFF)
    with pytest.raises(Refused, match=r"moves\.live is off"):
        rig.platform.start(rig.move(100, "b"))
    assert rig.carry_out(101, "b").state == "arrived"
    assert [post.parameters for post in rig.posts] == [{"target": "b"}]


def test_disk_is_balanced_and_loads_are_right_at_every_moment_after(tmp_path):
    snapshot = Snapshot(
        nodes=tuple(
            Node(name=name, capacity={"disk": size * GIB}, overhead={"disk": 100 * GIB})
            for name, size in (("a", 1000), ("b", 500))
        ),
        workloads=tuple(
            Workload(id=str(100 + n), node="a", used={"disk": 100 * GIB}, cost=3) for n in range(7)
        ),
    )
    sim = Simulated(cluster_from(snapshot))
    settings = Settings(proxmox=TOKEN_LOGIN, balance={"resources": "disk"}, state_dir=tmp_path)
    cluster = Cluster(ProxmoxPlatform(settings, sim.clock, sim.transport), settings, sim.clock)
    assert loads(cluster.observe(), "used", "disk") == loads(snapshot, "used", "disk") == {"a": 80, "b": 20}
    assert made(cluster.apply(cluster.plan().plan).verdict) == 2
    for _ in range(8):
        proposal = cluster.plan()
        assert (loads(proposal.snapshot, "used", "disk"), proposal.plan.moves) == ({"a": 60, "b": 60}, [])
        sim.clock.sleep(4)


def test_moves_are_followed_without_listing_every_guest_again():
    rig = Rig(vm(100, "a"), vm(101, "a"), ct(200, "a"))
    assert [rig.carry_out(vmid, "b").state for vmid in (100, 101, 200)] == ["arrived"] * 3
    assert sum(request.path == "/cluster/resources" for request in rig.sim.requests) == 1
