"""A command that starts long after a node died has neither statistics nor configs of its guests."""

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import BackupJob
from trimtab.simulation.faults import HttpError


def long_dead(*jobs):
    rig = Rig(vm(100, "a", name="web"), vm(101, "c", name="db"), ct(102, "c", name="mail"), *jobs)
    rig.cluster.nodes["c"].online = False
    rig.clock.sleep(400)
    return rig


def names(rig):
    return [one.name for one in rig.platform.observe().workloads]


@pytest.mark.parametrize(
    "jobs",
    [(), (BackupJob("all"),), (BackupJob("web", vmids=[100]), BackupJob("db", vmids=[101], enabled=False))],
)
def test_the_guests_of_a_dead_node_keep_their_names(jobs):
    rig = long_dead(*jobs)
    assert names(rig) == names(rig) == ["web", "db", "mail"]
    assert sum("not-backed-up" in one.path for one in rig.sim.requests) == 1


def test_a_cluster_is_read_without_the_names_that_it_does_not_give():
    rig = long_dead()
    rig.sim.inject(HttpError(path="*/not-backed-up"))
    assert names(rig) == ["web", "", ""]


def test_a_healthy_cluster_is_not_asked():
    rig = Rig(vm(100, "a"))
    rig.platform.observe()
    assert not [one for one in rig.sim.requests if "backup-info" in one.path]
