"""Which disks may move, and where to."""

import pytest

from tests.platforms.proxmox.rig import PROXLB_PRIVILEGES
from tests.support.causes import has, kinds
from tests.support.simulated import ct
from tests.support.storages import StorageRig, disk, storage, stored
from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Barred, NodeIs
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.kinds.proxmox import DiskPin, NoDiskMove, NoMigration, Privilege, StorageWarning
from trimtab.model.kinds.rules import RuleHold
from trimtab.model.load import loads
from trimtab.model.plan import Move
from trimtab.planning.placement import Placement
from trimtab.simulation.cluster import EVERY_PRIVILEGE, GIB, Node, Replication, Storage
from trimtab.simulation.faults import HttpError


def refusal(rig, key="100/scsi0"):
    found = Placement(rig.platform.observe()).refusal(key, "empty")
    return found and found.reason


@pytest.mark.parametrize(
    ("fields", "parts", "kind"),
    [
        ({"tags": ["plb_ignore"]}, [], RuleHold.IGNORE_TAG),
        ({"template": True}, [], NoDiskMove.TEMPLATE_DISK),
        ({"lock": "backup"}, [], NoMigration.GUEST_LOCKED),
        ({"run_state": "paused"}, [], NoDiskMove.GUEST_STATUS),
        ({"config": {"parent": "before"}}, [], NoDiskMove.GUEST_HAS_SNAPSHOTS),
        ({"config": {"protection": 1}}, [], NoDiskMove.GUEST_PROTECTED),
        (
            {"config": {"scsi0": "full:90/base-90-disk-0.qcow2/100/vm-100-disk-0.qcow2,size=9G"}},
            [],
            NoDiskMove.LINKED_CLONE,
        ),
        ({"config": {"scsi0": disk(100, 200) + ",shared=1"}}, [], NoDiskMove.DISK_SHARED),
        ({"config": {"scsi0": disk(1000, 200)}}, [], NoDiskMove.DISK_SHARED),
        ({}, [stored(101, 1, config={"unused0": disk(100, 200)})], NoDiskMove.DISK_SHARED),
        ({}, [Replication(100, "b")], NoDiskMove.GUEST_REPLICATED),
        ({}, [Node("a", maintenance=True)], NodeIs.IN_MAINTENANCE),
        ({}, [storage("empty", 200, content="rootdir")], DiskPin.NEEDS_CONTENT_TYPE),
        ({}, [storage("empty", 200, nodes={"a", "b"})], DiskPin.NEEDS_MOUNTS),
        ({}, [storage("empty", 200, dead_on={"c"})], DiskPin.NEEDS_MOUNTS),
        ({}, [storage("empty", 200, "lvm")], DiskPin.NEEDS_FORMAT),
        (
            {"config": {"scsi0": disk(100, 200, suffix=".vmdk")}},
            [storage("empty", 200, "rbd")],
            DiskPin.NEEDS_FORMAT,
        ),
        (
            {"config": {"scsi0": disk(100, 200, suffix=".raw")}, "written": {"scsi0": GIB}},
            [storage("empty", 200, "lvm")],
            DiskPin.NEEDS_THIN_PROVISIONING,
        ),
        ({"config": {"scsi0": disk(100, 701)}, "written": {"scsi0": 200 * GIB}}, [], Barred.NO_ROOM),
    ],
)
def test_what_keeps_a_disk_from_a_storage(fields, parts, kind):
    assert kind in kinds(refusal(StorageRig(stored(100, 200, **fields), *parts)))


def test_a_disk_waits_for_its_guests_turn_in_a_running_backup():
    rig = StorageRig(stored(100, 200), stored(101, 200), stored(102, 200))
    rig.sim.back_up("a", "100 101 --mode snapshot", [100, 101], seconds=60)
    assert has(refusal(rig, "101/scsi0"), NoMigration.BACKUP_PENDING)
    assert refusal(rig, "102/scsi0") is None
    rig.clock.sleep(200)
    assert refusal(rig, "101/scsi0") is None


def test_a_node_that_the_guest_cannot_use_anyway_does_not_matter():
    two = {"a", "b"}
    assert (
        refusal(StorageRig(stored(100, 200), storage("full", 600, nodes=two), storage("empty", 0, nodes=two)))
        is None
    )


def test_only_data_disks_move_and_discs_are_no_workloads():
    config = {
        "efidisk0": disk(100, 1, number=1),
        "tpmstate0": disk(100, 1, number=2),
        "unused0": "full:100/vm-100-disk-3.qcow2",
        "ide0": "full:100/vm-100-cloudinit.qcow2,media=cdrom,size=4M",
        "ide2": "full:iso/debian.iso,media=cdrom",
    }
    workloads = StorageRig(stored(100, 200, config=config)).platform.observe().workloads
    assert {one.id: one.movable for one in workloads} == {
        f"100/{key}": key == "scsi0" for key in ("scsi0", "efidisk0", "tpmstate0", "unused0", "ide0")
    }


@pytest.mark.parametrize(("running", "cause"), [(True, Cause(NoDiskMove.CONTAINER_RUNNING)), (False, None)])
def test_a_container_is_never_stopped(running, cause):
    rig = StorageRig(ct(100, "a", running=running, config={"rootfs": disk(100, 200, suffix=".raw")}))
    assert refusal(rig, "100/rootfs") == cause


def test_thin_disks_count_with_what_is_written():
    rig = StorageRig(stored(100, 900, written={"scsi0": 50 * GIB}), stored(101, 200))
    snapshot = rig.platform.observe()
    assert [one.used["disk"] / GIB for one in snapshot.workloads] == [50, 200]
    assert loads(snapshot, "used", "disk") == {"empty": 20, "full": 60}


def test_where_the_storage_does_not_tell_disks_share_its_use_by_size():
    guests = (
        stored(vmid, 1, config={"scsi0": f"full:vm-{vmid}-disk-0,size={gib}G"})
        for vmid, gib in ((100, 900), (101, 300))
    )
    snapshot = StorageRig(*guests, storage("full", 600, "rbd")).platform.observe()
    assert [one.used["disk"] / GIB for one in snapshot.workloads] == [450, 150]


def test_missing_privileges_are_named_and_nothing_is_tried():
    plan = StorageRig(stored(100, 200), privileges={"/": PROXLB_PRIVILEGES}).plan()
    assert not plan.moves
    assert has(plan.warnings, Privilege.PRIVILEGE_MISSING, privilege="VM.Config.Disk", paths=["/vms/100"])
    paths = ["/storage/empty", "/storage/full"]
    assert has(plan.warnings, Privilege.PRIVILEGE_MISSING, privilege="Datastore.AllocateSpace", paths=paths)


def test_with_some_privileges_the_rest_is_done():
    privileges = {"/": EVERY_PRIVILEGE, "/vms/100": PROXLB_PRIVILEGES, "/storage/other": PROXLB_PRIVILEGES}
    rig = StorageRig(stored(100, 180), stored(101, 200), storage("other", 0), privileges=privileges)
    assert rig.plan().destinations == {"101/scsi0": "empty"}


def test_storages_that_are_ignored_local_strange_or_unmeasured_take_nothing():
    others = (
        storage("slow", 0),
        storage("luns", 0, "iscsi"),
        storage("dead", 0, dead_on=set("abc")),
        Storage("own"),
    )
    rig = StorageRig(stored(100, 200), *others, storage={"ignore": "sl*, typo"})
    plan = rig.plan()
    assert plan.destinations == {"100/scsi0": "empty"}
    assert [(one.kind, one.facts.get("storage")) for one in plan.warnings] == [
        (StorageWarning.STORAGE_UNMEASURED, "dead"),
        (StorageWarning.STORAGE_TYPE_UNSUPPORTED, "luns"),
        (Unmatched.UNMATCHED_STORAGE, None),
    ]


def test_a_storage_is_measured_through_another_node_if_one_fails():
    rig = StorageRig(stored(100, 200))
    rig.sim.inject(HttpError(path="/nodes/a/storage*"))
    assert rig.plan().destinations == {"100/scsi0": "empty"}


def test_a_warm_look_does_not_grow_with_the_disks():
    counts = []
    for guests in (2, 30):
        rig = StorageRig(*(stored(100 + n, 10) for n in range(guests)))
        rig.platform.observe()
        cold = len(rig.sent)
        rig.platform.observe()
        counts.append(len(rig.sent) - cold)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("version", "machine", "options", "target", "is_refused"),
    [
        ("8.4", None, "", "cifs", True),
        ("8.4", None, "", "lvm", True),
        ("8.4", None, ",aio=native", "cifs", False),
        ("8.4", None, "", "krbd", False),
        ("8.4", None, ",cache=writeback", "krbd", True),
        ("9.2", None, "", "cifs", False),
        ("9.2", "pc-i440fx-9.2", "", "cifs", True),
        ("9.2", None, ",aio=io_uring", "lvm", True),
    ],
)
def test_a_disk_that_is_open_with_io_uring_avoids_some_storages(
    version, machine, options, target, is_refused
):
    guest = stored(
        100, 200, config={"scsi0": disk(100, 200, suffix=".raw") + options}, running_machine=machine
    )
    kind = {"type": "rbd", "options": {"krbd": 1}} if target == "krbd" else {"type": target}
    rig = StorageRig(guest, Storage("empty", shared=True, size=1000 * GIB, **kind), version=version)
    assert (DiskPin.NEEDS_IO_URING in kinds(refusal(rig))) == is_refused
    move, now = Move(workload="100/scsi0", source="full", target="empty"), rig.clock.time()
    handle = rig.platform.start(move)
    rig.clock.sleep(5000)
    assert (rig.platform.progress(move, handle, now).state == "failed") == is_refused
