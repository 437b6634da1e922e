"""Only the VMs that trimtab made are destroyed, and only with the disks that it gave them."""

from copy import deepcopy
from dataclasses import replace

import pytest

from tests.support.simulated import vm
from tests.support.workers import Workers
from trimtab.model.errors import Refused
from trimtab.simulation.cluster import Pool, Replication
from trimtab.simulation.ha_config import HaResource


@pytest.fixture
def w(tmp_path):
    workers = Workers(tmp_path)
    workers.grow(1)
    workers.pool()
    return workers


def is_untouched(w):
    return not (w.sent("POST", "stop") or w.sent("DELETE"))


def test_it_is_destroyed_where_it_is_now_and_nothing_is_purged(w):
    [made] = w.vms
    made.config["description"] = f"A note.\n{made.config['description']}Another."
    made.config["scsi1"] = "shared:vm-9999-pvc-1,size=1G"
    w.cluster.pools.setdefault("other", Pool("other"))
    made.node, made.lock, name, made.name = "c", "migrate", made.name, "renamed"
    w.sim.after(20, lambda: vars(made).update(node="b", lock=None))
    w.drop(name)
    [request] = w.sent("DELETE")
    assert (request.path, set(request.parameters.values())) == ("/nodes/b/qemu/100", {"0"})
    assert (w.vms, w.records, w.pool().machines) == ([], {}, ())
    w.drop(name)


def test_a_copy_is_no_member_and_outlives_the_original(w):
    [made] = w.vms
    values = {"newid": 101, "name": made.name, "pool": made.pool}
    w.sim.client().post(f"/nodes/{made.node}/qemu/100/clone", data=values).raise_for_status()
    w.clock.sleep(100)
    assert w.cluster.guests[101].config["description"] == made.config["description"]
    assert w.pool().target == 1
    w.drop(made.name)
    assert ([one.vmid for one in w.vms], w.pool().target) == ([101], 0)


def test_a_backup_that_is_restored_to_its_vmid_after_the_destroy_is_no_member(w):
    backup = deepcopy(w.vms[0])
    w.drop(backup.name)
    w.cluster.add(backup)
    w.drop(backup.name)
    assert (w.vms, backup.running, w.pool().target) == ([backup], True, 0)


@pytest.mark.parametrize("kind", ["qemu", "lxc"])
def test_a_guest_that_reuses_the_vmid_is_no_member(w, kind):
    [made] = w.vms
    w.cluster.add(theirs := vm(100, "a", kind=kind, name=made.name, pool=made.pool, tags=made.tags))
    w.drop(made.name)
    assert (w.vms, is_untouched(w), w.records) == ([theirs], True, {})


@pytest.mark.parametrize(
    "lines", [{"vmgenid": "restored"}, {"smbios1": "uuid=restored-as-unique"}, {"description": "mine"}]
)
def test_a_vm_that_was_restored_or_lost_its_mark_leaves_the_group(w, lines):
    [made] = w.vms
    made.config |= lines
    with pytest.raises(Refused, match="left alone"):
        w.drop(made.name)
    assert (w.pool().target, is_untouched(w)) == (0, True)
    assert [one.running for one in w.grow(1)] == [True, True]
    assert f"trimtab/vm-{made.name}" not in w.records


@pytest.mark.parametrize(("last_step", "stops"), [("PUT /pools", 0), ("POST /stop", 1)])
def test_the_mark_is_read_again_before_the_stop_and_before_the_destroy(w, last_step, stops):
    [made], (method, ending) = w.vms, last_step.split()

    def unmark(request):
        if request.method == method and request.url.path.endswith(ending):
            made.config["description"] = "mine"

    w.wire.after = unmark
    with pytest.raises(Refused, match="left alone"):
        w.drop(made.name)
    assert (len(w.sent("POST", "stop")), w.sent("DELETE")) == (stops, [])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda w, one: one.config.update(protection=1), "is protected"),
        (lambda w, one: one.config.update(scsi1="shared:vm-100-disk-1,size=1G"), "delete scsi1"),
        (lambda w, one: one.config.update(unused0="files:100/data.raw"), "delete unused0"),
        (lambda w, one: one.pending.update(scsi0="shared:vm-100-disk-7,size=1G"), "delete scsi0"),
        (lambda w, one: w.cluster.ha.update({100: HaResource()}), "ha-manager remove vm:100"),
        (lambda w, one: w.cluster.add(Replication(100, "c")), "replication job"),
        (lambda w, one: w.cluster.add(replace(one, pool=None)), "lacks VM.Allocate and VM.PowerMgmt"),
    ],
)
def test_what_a_person_added_keeps_it_running_and_is_told_before_the_drain(w, change, words):
    [made] = w.vms
    change(w, made)
    w.clock.sleep(30)
    for call in (w.orchestrator.check_drop, w.orchestrator.drop):
        with pytest.raises(Refused, match=words):
            call("worker", [made.name])
    assert is_untouched(w)
    assert [one.broken for one in w.pool().machines] == [False]


def test_another_clusters_group_of_the_same_name_is_never_ours(w):
    [theirs] = w.vms
    w.cluster.name = "another"
    w.restart()
    with pytest.raises(Refused, match="a pool of its own"):
        w.pool()
    w.group["pool"], w.user.privileges["/pool/second"] = "second", w.user.privileges["/pool/workers"]
    w.cluster.add(Pool("second"))
    w.restart()
    assert w.pool().target == 0
    w.drop(theirs.name)
    assert ([one.pool for one in w.grow(1)], is_untouched(w)) == (["workers", "second"], True)
    assert len(w.records) == 2
