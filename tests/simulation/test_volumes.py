"""Which local volumes go along, by Proxmox's source."""

import pytest

from tests.simulation.asking import Api, data
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import AUDITOR, GIB, ROOT, Replication, Storage
from trimtab.simulation.ha_config import HaResource

STORAGES = {
    "dir": {},
    "zfspool": {},
    "btrfs": {},
    "lvm": {},
    "lvmthin": {},
    "cifs": {},
    "chain": {"type": "dir", "options": {"snapshot-as-volume-chain": 1}},
    "krbd": {"type": "rbd", "options": {"krbd": 1}},
}
THIN, ZFS, SUBVOL = "lvmthin:vm-100-disk-1", "zfspool:vm-100-disk-1", "zfspool:subvol-100-disk-1"
RAW, QCOW2 = "dir:100/vm-100-disk-1.raw", "dir:100/vm-100-disk-1.qcow2"
SNAPSHOT = {"before": {}}


def api_with(*parts, **fields):
    return Api(*(Storage(name, **{"type": name} | own) for name, own in STORAGES.items()), *parts, **fields)


def live(disk=None, **fields):
    return vm(100, "a", **{"config": {"scsi1": f"{disk},size=8G"} if disk else {}} | fields)


def stopped(disk=None, **fields):
    return live(disk, running=False, **fields)


def container(disk=None, **fields):
    return ct(100, "a", **{"config": {"mp0": f"{disk},mp=/srv,size=8G"} if disk else {}} | fields)


def move(api, storage=None):
    is_vm = api.cluster.guests[100].kind == "qemu"
    options = {"targetstorage" if is_vm else "target-storage": storage} if storage else {}
    return api.move(100, **options | ({"with-local-disks": 1} if is_vm else {}))


@pytest.mark.parametrize(
    ("guest", "storage", "cause"),
    [
        (stopped(THIN, snapshots=SNAPSHOT), None, "non-migratable snapshot"),
        (stopped("chain:100/vm-100-disk-1.qcow2", snapshots=SNAPSHOT), None, "non-migratable snapshot"),
        (stopped(snapshots={"old": {"scsi1": THIN}}), None, "non-migratable snapshot"),
        (live(ZFS, snapshots=SNAPSHOT), None, "non-replicated snapshot"),
        (live(pending={"ide2": "local:iso/a.iso,media=cdrom"}), None, "local cdrom image"),
        (live(snapshots={"old": {"ide2": "cdrom,media=cdrom"}}), None, "local cdrom drive"),
        (live(config={"unused0": "lvmthin:vm-7000-disk-0"}), None, "owned by other VM"),
        (live("zfspool:base-900-disk-0/vm-100-disk-1"), None, "clone of 'base-900-disk-0'"),
        (live("/dev/sdb"), None, "local file/device"),
        (live(config={"scsi1": THIN, "scsi2": "/dev/sdb,shared=1"}), None, "unable to parse volume ID"),
        (live(config={"scsi1": ZFS, "tpmstate0": "zfspool:vm-100-disk-2"}), "lvmthin", "cannot migrate from"),
        (stopped(THIN), "zfspool", "from storage type 'lvmthin' to 'zfspool'"),
        (stopped(QCOW2), "lvmthin", "unsupported format 'qcow2'"),
        (container(QCOW2, snapshots=SNAPSHOT), None, "non-migratable snapshot"),
        (container(SUBVOL), "lvmthin", "unsupported format 'subvol'"),
        (container(pending={"mp0": "lvmthin:vm-7000-disk-0,mp=/a"}), None, "owned by other guest"),
    ],
)
def test_what_cannot_go(guest, storage, cause):
    api, was_running = api_with(guest), guest.running
    status, log = move(api, storage)
    assert status.startswith("migration ")
    assert cause in log
    assert (guest.node, guest.running, guest.lock) == ("a", was_running, None)
    assert api.migrations[0].shut_down == (guest.kind == "lxc")


@pytest.mark.parametrize(
    ("guest", "storage", "arrives_as"),
    [
        (stopped(ZFS, snapshots=SNAPSHOT), None, ZFS),
        (stopped(QCOW2, snapshots=SNAPSHOT), None, QCOW2),
        (stopped(THIN, snapshots={"older": {"scsi1": None}}), None, THIN),
        (stopped(THIN), "lvmthin:dir", RAW),
        (live(QCOW2), "zfspool", "zfspool:vm-100-disk-0"),
        (live(THIN), "cifs", "cifs:100/vm-100-disk-0.raw"),
        (live(snapshots={"ram": {"vmstate": "lvmthin:vm-100-state-ram"}}), None, "shared:vm-100-disk-0"),
        (container(SUBVOL, snapshots=SNAPSHOT), None, SUBVOL),
        (container(RAW), "lvm", "lvm:vm-100-disk-1"),
    ],
)
def test_what_can_go(guest, storage, arrives_as):
    api = api_with(guest)
    assert move(api, storage)[0] == "OK"
    assert arrives_as in str(api.get(f"/nodes/b/{guest.kind}/100/config"))


@pytest.mark.parametrize(
    ("guest", "cause"),
    [
        (live(ZFS, snapshots=SNAPSHOT), "finished successfully"),
        (live(f"{ZFS},replicate=0", snapshots=SNAPSHOT), "non-replicated snapshot"),
        (live(THIN), "missing replicate feature"),
        (container("/mnt/nfs,shared=1"), "unable to replicate mountpoint type 'bind'"),
        (container("/mnt/nfs,shared=1,replicate=0"), "finished successfully"),
    ],
)
def test_the_replication_job_is_run_once_more(guest, cause):
    assert cause in move(api_with(guest, Replication(100, "b")))[1]


@pytest.mark.parametrize(("gib", "status", "used"), [(90, "OK", 90), (110, "migration aborted", 0)])
def test_an_unused_disk_needs_room_though_only_the_storage_knows_its_size(gib, status, used):
    storage = Storage("lvmthin", "lvmthin", size=100 * GIB)
    api = api_with(stopped(config={"unused0": THIN}, sizes={THIN: gib * GIB}), storage)
    assert "size" not in api.get("/nodes/a/qemu/100/migrate")["local_disks"][0]
    assert api.get("/nodes/a/storage/lvmthin/content")[0]["size"] == gib * GIB
    assert (move(api)[0], storage.space_on("b")[1]) == (status, used * GIB)


def test_the_precondition_call_misses_the_storage_of_an_unused_disk():
    api = api_with(stopped(config={"unused0": THIN}), Storage("lvmthin", "lvmthin", nodes={"a"}))
    assert api.get("/nodes/a/qemu/100/migrate")["allowed_nodes"] == ["b", "c"]
    assert "not available on node 'b'" in move(api)[1]


def test_an_auditor_sees_only_the_isos_on_a_storage():
    guest = live(
        config={"scsi1": RAW, "ide2": "dir:iso/a.iso,media=cdrom", "hookscript": "dir:snippets/a.sh"}
    )
    api = api_with(guest, Storage("dir", content="images,iso,snippets"))
    assert len(api.get("/nodes/a/storage/dir/content")) == 3
    api.cluster.users[ROOT].privileges = {"/": AUDITOR}
    assert [row["volid"] for row in api.get("/nodes/a/storage/dir/content")] == ["dir:iso/a.iso"]


@pytest.mark.parametrize("lacking", ["VM.Config.Disk", "Datastore.AllocateSpace"])
def test_a_storage_map_needs_more_privileges(lacking):
    api = api_with(stopped(THIN))
    api.cluster.users[ROOT].privileges["/"] -= {lacking}
    reply = api.post_move(100, targetstorage="lvmthin:dir")
    assert (reply.status_code, lacking in reply.reason_phrase) == (403, True)
    assert api.move(100, targetstorage="1")[0] == "OK"


def test_ha_drops_a_storage_map_and_its_task_still_ends_well():
    api = api_with(live(THIN), Storage("lvmthin", "lvmthin", nodes={"a"}), ha={100: HaResource()})
    assert move(api, "lvmthin:dir")[0] == "OK"
    assert api.cluster.guests[100].node == "a"


@pytest.mark.parametrize(
    ("version", "disk", "machine", "target", "works"),
    [
        ("8.4", RAW, "q35", "cifs", False),
        ("8.4", RAW, "q35", "lvm", False),
        ("8.4", RAW, "q35", "krbd", True),
        ("8.4", f"{RAW},cache=writeback", "q35", "krbd", False),
        ("8.4", f"{RAW},aio=threads", "q35", "lvm", True),
        ("8.4", "lvm:vm-100-disk-1", "q35", "cifs", True),
        ("9.2", RAW, "q35", "lvm", True),
        ("9.2", RAW, "pc-q35-9.2", "lvm", False),
        ("9.2", f"{RAW},aio=io_uring", "q35", "lvm", False),
    ],
)
def test_a_live_disk_move_keeps_io_uring(version, disk, machine, target, works):
    api = api_with(live(config={"scsi1": disk, "machine": machine}), version=version)
    upid = data(api.http.post("/nodes/a/qemu/100/move_disk", data={"disk": "scsi1", "storage": target}))
    api.clock.sleep(60)
    status = api.exit_status(f"/nodes/a/tasks/{upid}")
    assert status == "OK" if works else "io_uring" in status
