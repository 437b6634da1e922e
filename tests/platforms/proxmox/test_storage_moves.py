"""Disks on their way, through the real planner and executor."""

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has, kinds, made, quoted
from tests.support.operating import Killed
from tests.support.simulated import Intercepted, ct
from tests.support.storages import StorageRig, disk, storage, stored
from trimtab.cluster.cluster import Cluster, history
from trimtab.model.errors import Refused
from trimtab.model.kinds.platforms import TaskResult
from trimtab.model.kinds.proxmox import NoDiskMove, NoMigration
from trimtab.model.plan import Move
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import GIB
from trimtab.simulation.faults import FailedMigration, HttpError, LostReply, WarnedMigration


def balance(rig):
    cluster = rig.open_cluster()
    cluster.adopt()
    return cluster.apply(cluster.plan().plan)


def used(rig):
    return [rig.cluster.storages[name].used / GIB for name in ("full", "empty")]


@pytest.mark.parametrize("version", ["8.4", "9.2"])
def test_storages_are_levelled_and_the_next_plan_is_empty(tmp_path, version):
    rig = StorageRig(
        stored(100, 200), stored(101, 20), version=version, state_dir=tmp_path, moves={"bandwidth": "50MiB"}
    )
    assert made(balance(rig).verdict) == 1
    assert rig.cluster.guests[100].config == {"scsi0": disk(100, 200, "empty")}
    assert used(rig) == [400, 400]
    assert rig.posts[0].parameters["bwlimit"] == "51200"
    assert not rig.plan().moves
    assert [(e.move.platform, e.move.action, e.state) for e in history(rig.settings)] == [
        ("proxmox-storage", "move-disk", "arrived")
    ]


def test_a_stopped_container_moves_through_its_own_endpoint(tmp_path):
    rig = StorageRig(
        ct(100, "a", running=False, config={"rootfs": disk(100, 200, suffix=".raw")}), state_dir=tmp_path
    )
    assert balance(rig).ok
    assert [post.path for post in rig.posts] == ["/nodes/a/lxc/100/move_volume"]
    assert used(rig) == [400, 400]


def test_a_disk_from_ceph_keeps_the_use_of_snapshots_on_files(tmp_path):
    guest = stored(100, 1, config={"scsi0": "full:vm-100-disk-0,size=200G"})
    rig = StorageRig(guest, storage("full", 600, "rbd"), state_dir=tmp_path)
    assert balance(rig).ok
    assert guest.config == {"scsi0": disk(100, 200, "empty")}


def test_guests_move_side_by_side_and_two_disks_of_one_never_do(tmp_path):
    more = {f"scsi{n}": disk(100, 50, number=n) for n in (1, 2, 3)}
    rig = StorageRig(
        stored(100, 50, config=more), stored(101, 60), state_dir=tmp_path, storage={"parallel": 4}
    )
    plan = rig.plan()
    assert sorted(move.workload[:3] for move in plan.moves) == ["100", "101"]
    assert not plan.unresolved[0].proven
    assert made(balance(rig).verdict) == 2
    assert rig.posts[1].time - rig.posts[0].time < 1
    assert made(balance(rig).verdict) == 1
    assert not rig.plan().moves


def test_while_a_disk_moves_neither_another_nor_the_guest_does():
    rig = StorageRig(stored(100, 50, config={"scsi1": disk(100, 50, number=1)}))
    guests = ProxmoxPlatform(rig.settings, rig.clock, rig.sim.transport)
    rig.platform.start(rig.move())
    assert has(rig.disk("100/scsi1").reason, NoMigration.DISK_MOVE_UNDER_WAY)
    assert has(guests.observe().workload_by_id["100"].reason, NoMigration.DISK_MOVE_UNDER_WAY)
    with pytest.raises(Refused, match="being moved"):
        rig.platform.start(rig.move("100/scsi1"))
    with pytest.raises(Refused, match="being moved"):
        guests.start(Move(workload="100", source="a", target="b"))
    assert len(rig.posts) == 1


def test_the_disks_of_a_migrating_guest_wait():
    rig = StorageRig(stored(100, 200))
    ProxmoxPlatform(rig.settings, rig.clock, rig.sim.transport).start(
        Move(workload="100", source="a", target="b")
    )
    assert kinds(rig.disk().reason) == [NoDiskMove.HELD_BY_GUEST, NoMigration.MIGRATION_UNDER_WAY]
    with pytest.raises(Refused, match="migrating"):
        rig.platform.start(rig.move())


def test_a_pending_change_is_not_left_naming_a_deleted_volume():
    rig = StorageRig(stored(100, 200, pending={"scsi0": disk(100, 200) + ",cache=writeback"}))
    with pytest.raises(Refused, match="pending change"):
        rig.platform.start(rig.move())


@pytest.mark.parametrize("with_handle", [True, False])
def test_a_move_ends_only_once_the_original_is_gone(with_handle):
    rig = StorageRig(stored(100, 200))
    now, handle = rig.clock.time(), rig.platform.start(rig.move())
    progress = rig.follow(rig.move(), handle if with_handle else None, now, rig.new_process())
    assert (progress.state, progress.node, used(rig)) == ("arrived", "empty", [400, 400])
    assert rig.follow(rig.move(), rig.platform.start(rig.move()), rig.clock.time()).state == "arrived"
    assert len(rig.posts) == 1


@pytest.mark.parametrize(
    ("fault", "state", "node", "detail"),
    [
        (FailedMigration(100), "failed", "full", "Input/output error"),
        (FailedMigration(100, when="crash"), "failed", "full", "unexpected status"),
        (FailedMigration(100, when="late"), "failed", "empty", "unexpected status"),
        (WarnedMigration(100), "arrived", "empty", "WARNINGS"),
    ],
)
@pytest.mark.parametrize("with_handle", [True, False])
def test_trouble_is_reported_with_where_the_disk_is(fault, state, node, detail, with_handle):
    rig = StorageRig(stored(100, 200))
    rig.sim.inject(fault)
    now, handle = rig.clock.time(), rig.platform.start(rig.move())
    progress = rig.follow(rig.move(), handle if with_handle else None, now)
    assert (progress.state, progress.node) == (state, node)
    assert detail in quoted(progress.detail)
    assert has(progress.detail, TaskResult.ORIGINAL_MAY_REMAIN, source="full") == (state == "arrived")


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        (LostReply(path="*/move_disk", times=1), 1),
        (LostReply(path="*/move_disk", status=596, times=1), 1),
        (HttpError(path="*/move_disk", status=596, times=1), 2),
    ],
)
def test_after_no_answer_the_disk_moves_once(tmp_path, fault, requests):
    rig = StorageRig(stored(100, 200), state_dir=tmp_path)
    rig.sim.inject(fault)
    assert balance(rig).ok
    assert (len(rig.posts), used(rig)) == (requests, [400, 400])


@pytest.mark.parametrize("pause", [0, 11, 600])
@pytest.mark.parametrize("sent", [False, True])
@pytest.mark.slow
def test_after_a_kill_the_disk_moves_once(tmp_path, sent, pause):
    rig = StorageRig(stored(100, 200), stored(101, 210), state_dir=tmp_path)

    def die_at_the_request(request):
        reply = rig.sim.transport.handle_request(request) if sent or request.method == "GET" else None
        if request.method == "POST":
            raise Killed
        return reply

    doomed = rig.open_cluster(Intercepted(die_at_the_request))
    with pytest.raises(Killed):
        doomed.apply(doomed.plan().plan)
    rig.clock.sleep(pause)
    guests = ProxmoxPlatform(rig.settings, rig.clock, rig.sim.transport)
    assert not Cluster(guests, rig.settings, rig.clock).adopt().moves
    assert balance(rig).ok
    assert (len(rig.posts), used(rig)) == (1, [400, 400])


def test_a_config_that_changed_since_it_was_read_stops_the_request():
    rig = StorageRig(stored(100, 200))

    def change_first(request):
        if request.method == "POST":
            rig.cluster.guests[100].config["scsi0"] = disk(100, 300, number=7)
        return rig.sim.transport.handle_request(request)

    with pytest.raises(Refused, match="modified configuration"):
        rig.new_process(Intercepted(change_first)).start(rig.move())


def test_the_two_platforms_are_two_clusters_to_the_journal():
    assert StorageRig().platform.cluster_id() != Rig().platform.cluster_id()
