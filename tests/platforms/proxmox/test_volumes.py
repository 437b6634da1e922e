"""Volumes that a migration copies or refuses, and storages that have other names on other nodes."""

import pytest

from tests.platforms.proxmox.rig import PROXLB_PRIVILEGES, Rig
from tests.support.causes import has, kinds, quoted
from tests.support.planning import make_plan
from tests.support.simulated import ct, vm
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Barred
from trimtab.model.kinds.proxmox import (
    GuestPin,
    NoBalancing,
    NoDowntime,
    NoMigration,
    Privilege,
    ProxmoxWarning,
)
from trimtab.simulation.cluster import EVERY_PRIVILEGE, GIB, Replication, Storage
from trimtab.simulation.ha_config import HaResource

THIN = "local-lvm:vm-100-disk-0,size=8G"
ISO = "local:iso/setup.iso,media=cdrom"
QCOW2 = {"scsi0": "files:100/vm-100-disk-0.qcow2,size=8G"}
ZFS = Storage("zfs", "zfspool")
DRAIN_A = Goal(drain=("a",))


def stopped(config, **fields):
    return vm(100, "a", config=config, running=False, **fields)


@pytest.mark.parametrize("version", ["8.4", "9.2"])
@pytest.mark.parametrize(
    ("parts", "kind", "said"),
    [
        (
            lambda: [ct(100, "a", config={"rootfs": THIN}, snapshots={"s": {}})],
            NoMigration.SNAPSHOTS_NOT_COPIED,
            "non-migratable snapshot exists",
        ),
        (
            lambda: [stopped({"scsi0": THIN}, snapshots={"s": {}})],
            NoMigration.SNAPSHOTS_NOT_COPIED,
            "non-migratable snapshot exists",
        ),
        (
            lambda: [
                stopped(QCOW2, snapshots={"s": {}}),
                Storage("files", options={"snapshot-as-volume-chain": 1}),
            ],
            NoMigration.SNAPSHOTS_NOT_COPIED,
            None,
        ),
        (
            lambda: [vm(100, "a", snapshots={f"s{n}": {"ide2": ISO} if n == 10 else {} for n in range(20)})],
            NoMigration.HELD_BY_SNAPSHOT,
            "local cdrom image",
        ),
        (
            lambda: [vm(100, "a", pending={"ide2": ISO})],
            NoMigration.HELD_BY_PENDING_CHANGE,
            "local cdrom image",
        ),
        (
            lambda: [vm(100, "a", config={"scsi1": "local-lvm:vm-9999-disk-0,size=8G"})],
            NoMigration.FOREIGN_DISK,
            "owned by other VM",
        ),
        (
            lambda: [
                stopped({"scsi0": "zfs:base-100-disk-0,size=8G"}, template=True),
                vm(101, "a", config={"scsi0": "zfs:base-100-disk-0/vm-101-disk-0,size=8G"}),
                ZFS,
            ],
            NoMigration.DISK_IN_USE,
            "referenced by linked clone",
        ),
        (
            lambda: [
                stopped({"scsi0": "one:vm-100-disk-0,size=8G", "unused0": "two:vm-100-disk-0"}),
                *(Storage(name, "zfspool", options={"pool": "tank"}) for name in ("one", "two")),
            ],
            NoMigration.DISK_ALIASED,
            "aliased volumes",
        ),
        (
            lambda: [
                vm(100, "a", config={"ide2": "nas:iso/old.iso,media=cdrom"}),
                Storage("nas", "nfs", content="iso", files={"iso/new.iso": 1}, deleted={"iso/old.iso"}),
            ],
            NoMigration.ISO_GONE,
            "iso/old.iso",
        ),
        (
            lambda: [vm(100, "a", config={"scsi0": THIN}), Replication(100, "b")],
            NoMigration.NOT_REPLICABLE,
            "missing replicate feature",
        ),
    ],
)
def test_what_proxmox_refuses_is_foreseen_with_its_cause(parts, kind, said, version):
    rig = Rig(*parts(), version=version)
    workload = rig.guest(100)
    assert not workload.movable and kind in kinds(workload.reason)
    if said:
        assert said in quoted(rig.carry_out(100, "b").detail)


@pytest.mark.parametrize(
    "parts",
    [
        lambda: [stopped(QCOW2, snapshots={"s": {}}), Storage("files")],
        lambda: [ct(100, "a", config={"rootfs": "zfs:subvol-100-disk-0,size=8G"}, snapshots={"s": {}}), ZFS],
        lambda: [vm(100, "a", config={"scsi1": THIN}, snapshots={"older-than-the-disk": {"scsi1": None}})],
        lambda: [ct(100, "a", config={"lxc": [["lxc.mount.entry", "/dev/net/tun dev/net/tun none bind"]]})],
    ],
)
def test_what_would_work_is_not_refused(parts):
    rig = Rig(*parts())
    assert (rig.guest(100).movable, rig.guest(100).pins) == (True, ())
    assert rig.carry_out(100, "b").state == "arrived"


def test_every_snapshot_of_a_container_is_read_before_it_is_stopped():
    snapshots = {f"s{n}": {"mp0": f"{THIN},mp=/old"} if n == 10 else {} for n in range(20)}
    rig = Rig(ct(100, "a", snapshots=snapshots))
    rig.platform.observe()
    assert not rig.platform.observe(["100"]).workload_by_id["100"].movable
    rig.clock.sleep(1000)
    assert not rig.guest(100).movable


def test_a_container_needs_what_its_pending_changes_ask_for():
    rig = Rig(ct(100, "a", pending={"hookscript": "local:snippets/hook.sh"}))
    assert rig.guest(100).allowed_nodes == ("a",)


def test_a_hookscript_that_the_login_cannot_see_keeps_its_container_until_the_operator_vouches_for_it():
    rig = Rig(
        ct(100, "a", config={"hookscript": "local:snippets/hook.sh"}),
        Storage("local", content="snippets"),
        privileges={"/": PROXLB_PRIVILEGES},
    )
    snapshot = rig.platform.observe()
    assert has(make_plan(snapshot, DRAIN_A).undrained[0].reason, GuestPin.SNIPPET_UNSEEN)
    assert make_plan(snapshot, Goal(drain=("a",), relax=("host-files",))).moves
    progress = rig.carry_out(100, "b")
    assert (progress.node, progress.disruption) == ("b", "down")
    assert "hookscript error" in quoted(progress.detail)


def test_a_disk_that_replication_leaves_out_is_copied_and_lost_with_its_node():
    config = {"scsi0": "zfs:vm-100-disk-0,size=100G", "scsi1": "zfs:vm-100-disk-1,size=2T,replicate=0"}
    rig = Rig(vm(100, "a", config=config), Storage("zfs", "zfspool", size=1000 * GIB), Replication(100, "b"))
    workload = rig.guest(100)
    assert workload.copied_bytes == 2048 * GIB and workload.cost > 2048
    assert has(workload.node_bound, NoDowntime.LOCAL_DISK, disk="scsi1")
    assert has(make_plan(rig.platform.observe(), DRAIN_A).undrained[0].reason, Barred.NO_ROOM)


@pytest.mark.parametrize(("privileges", "is_known"), [(EVERY_PRIVILEGE, True), (PROXLB_PRIVILEGES, False)])
def test_an_unused_disk_counts_with_its_size_or_with_all_that_it_could_be(privileges, is_known):
    unused = "local-lvm:vm-100-disk-1"
    rig = Rig(
        vm(100, "a", config={"unused0": unused}, sizes={unused: 100 * GIB}),
        Storage("local-lvm", "lvmthin", used_on={"a": 120 * GIB}),
        privileges={"/": privileges},
    )
    workload = rig.guest(100)
    assert workload.copied_bytes == (100 if is_known else 120) * GIB
    assert kinds(workload.reason) == ([] if is_known else [NoBalancing.SIZE_UNKNOWN])
    assert has(rig.warnings(), ProxmoxWarning.SIZES_ESTIMATED) != is_known


def pools(*parts, b="zfspool", free_on_b=1000, **options):
    """Each of a and b has a local pool of its own."""
    own = Storage("zfs-a", "zfspool", nodes={"a"}), Storage("zfs-b", b, nodes={"b"}, size=free_on_b * GIB)
    return Rig(*parts, *own, **{"moves": {"storage_map": {"zfs-a": "zfs-*"}}} | options)


ON_A = {"scsi0": "zfs-a:vm-100-disk-0,size=8G"}


@pytest.mark.parametrize("version", ["8.4", "9.2"])
@pytest.mark.parametrize(
    "guest",
    [
        lambda: vm(100, "a", config=dict(ON_A)),
        lambda: stopped(dict(ON_A)),
        lambda: ct(100, "a", config={"rootfs": "zfs-a:subvol-100-disk-0,size=8G"}),
    ],
)
def test_a_storage_map_takes_a_guest_there_and_back(guest, version):
    rig = pools(guest(), version=version)
    assert make_plan(rig.platform.observe(), DRAIN_A).destinations == {"100": "b"}
    assert rig.carry_out(100, "b").state == "arrived"
    assert "zfs-b:" in str(rig.cluster.guests[100].config)
    assert rig.guest(100).allowed_nodes == ("a", "b")
    assert rig.carry_out(100, "a").state == "arrived"


@pytest.mark.parametrize(
    ("guest", "options", "kind"),
    [
        (vm(100, "a", config=ON_A), {"moves": {}}, GuestPin.MAP_WOULD_HELP),
        (vm(100, "a", config=ON_A), {"ha": {100: HaResource()}}, GuestPin.MAP_DROPPED_BY_HA),
        (vm(100, "a", config=ON_A), {"privileges": {"/": PROXLB_PRIVILEGES}}, Privilege.PRIVILEGE_MISSING),
        (vm(100, "a", config=ON_A), {"free_on_b": 4}, Barred.NO_ROOM),
        (stopped(ON_A), {"b": "lvmthin"}, GuestPin.MAP_CANNOT_CONVERT),
    ],
)
def test_what_a_storage_map_cannot_do(guest, options, kind):
    plan = make_plan(pools(guest, **options).platform.observe(), DRAIN_A)
    assert not plan.moves and kind in kinds(plan.undrained[0].reason)


def test_a_misspelt_storage_in_the_map_is_named():
    warnings = pools(moves={"storage_map": {"zfs-a": "zfs_b"}}).warnings()
    assert has(warnings, ProxmoxWarning.STORAGE_MAP_UNMATCHED, name="zfs_b", closest="zfs-b")
