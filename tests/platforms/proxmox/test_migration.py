"""Requesting moves, and following them to their real end."""

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has, quoted
from tests.support.simulated import ct, vm
from trimtab.model.errors import Refused, Uncertain
from trimtab.model.kinds.platforms import TaskResult
from trimtab.model.plan import Move
from trimtab.simulation.cluster import Node, Storage
from trimtab.simulation.faults import (
    BrokenArrival,
    FailedMigration,
    HttpError,
    LostReply,
    RefusedMigration,
    WarnedMigration,
)
from trimtab.simulation.ha_config import HaResource, ResourceAffinity

LIVE = {"target": "b", "online": "1", "with-local-disks": "1"}
WITH_AND_WITHOUT_HA = pytest.mark.parametrize("ha", [{}, {100: HaResource()}], ids=["plain", "ha"])


@pytest.mark.parametrize(
    ("guest", "version", "moves", "sent"),
    [
        (vm(100, "a"), "9.2", {}, LIVE | {"with-conntrack-state": "1"}),
        (vm(100, "a"), "8.4", {}, LIVE),
        (vm(100, "a"), "9.2", {"conntrack": False, "bandwidth": "200MiB"}, LIVE | {"bwlimit": "204800"}),
        (vm(100, "a"), "8.4", {"local_disks": False}, {"target": "b", "online": "1"}),
        (vm(100, "a", template=True), "9.2", {}, {"target": "b"}),
        (ct(100, "a"), "8.4", {"bandwidth": "1GiB"}, {"target": "b", "restart": "1", "bwlimit": "1048576"}),
        (ct(100, "a", running=False), "9.2", {}, {"target": "b"}),
    ],
)
def test_the_request_fits_guest_version_and_settings(guest, version, moves, sent):
    rig = Rig(guest, version=version, moves=moves)
    progress = rig.carry_out(100, "b")
    assert (progress.state, progress.node) == ("arrived", "b")
    assert [(post.path, post.parameters) for post in rig.posts] == [
        (f"/nodes/a/{guest.kind}/100/migrate", sent)
    ]


def test_conntrack_is_left_out_between_versions():
    rig = Rig(vm(100, "a"), Node("a", version="8.4"))
    assert rig.carry_out(100, "b").state == "arrived"
    assert rig.posts[0].parameters == LIVE


@WITH_AND_WITHOUT_HA
@pytest.mark.parametrize("make", [vm, ct])
def test_a_later_process_follows_a_move_to_its_real_end(ha, make):
    rig = Rig(make(100, "a", migration_seconds=120), ha=ha)
    move, now = rig.move(100, "b"), rig.clock.time()
    assert rig.follow(move, rig.platform.start(move), now, rig.new_process()).state == "arrived"
    assert [migration.status for migration in rig.sim.migrations] == ["OK"]


@WITH_AND_WITHOUT_HA
@pytest.mark.parametrize(
    ("when", "node", "words"),
    [
        ("early", "a", "migration aborted: connection to the target was lost"),
        ("late", "b", "migration problems: cleanup on the source failed"),
        ("crash", "a", "unexpected status"),
    ],
)
def test_a_failure_comes_with_its_cause_and_the_guests_place(ha, when, node, words):
    rig = Rig(vm(100, "a"), ha=ha)
    rig.sim.inject(FailedMigration(100, when))
    progress = rig.carry_out(100, "b")
    assert (progress.state, progress.node, quoted(progress.detail)) == ("failed", node, words)
    assert has(progress.detail, TaskResult.GUEST_STATE, node=node, state="running")


def test_an_earlier_failure_is_not_taken_for_the_next_moves():
    rig = Rig(vm(100, "a"), ha={100: HaResource()}, speed=1000)
    rig.sim.inject(FailedMigration(100, times=1))
    assert [rig.carry_out(100, target).state for target in "bc"] == ["failed", "arrived"]


def test_warnings_are_success():
    rig = Rig(vm(100, "a"))
    rig.sim.inject(WarnedMigration(100))
    assert rig.carry_out(100, "b").state == "arrived"


def test_a_guest_that_dies_on_arrival_is_a_failure():
    progress = Rig(vm(100, "a", config={"cpu": "host"}), Node("b", cpu_flags="fpu")).carry_out(100, "b")
    assert (progress.state, progress.node) == ("failed", "b")
    assert has(progress.detail, TaskResult.DOWN_ON_ARRIVAL, node="b")


def test_a_request_that_ha_drops_is_not_waited_for_without_end():
    progress = Rig(vm(100, "a"), Node("b", maintenance=True), ha={100: HaResource()}).carry_out(100, "b")
    assert (progress.state, progress.node) == ("failed", "a")
    assert has(progress.detail, TaskResult.HA_DID_NOT_ACT, target="b")


def test_a_request_that_ha_refuses_says_why():
    ha = {100: HaResource(), 101: HaResource()}
    rig = Rig(vm(100, "a"), vm(101, "b"), ResourceAffinity("apart", [100, 101], "negative"), ha=ha)
    assert "cannot migrate resource 'vm:100'" in quoted(rig.carry_out(100, "b").detail)


def test_a_refusal_is_in_proxmoxs_words():
    rig = Rig(
        vm(100, "a"), vm(101, "a", config={"scsi0": "fast:vm-101-disk-0"}), Storage("fast", nodes={"a"})
    )
    rig.sim.inject(RefusedMigration(100, message="storage is busy"))
    for vmid, words in ((100, "storage is busy"), (101, "storage 'fast' is not available on node 'b'")):
        with pytest.raises(Refused, match=words):
            rig.carry_out(vmid, "b")
    assert len(rig.posts) == 2


@pytest.mark.parametrize(
    ("vmid", "words"), [("100", "it is on c"), ("101", "locked"), ("102", "no longer exists")]
)
def test_a_stale_move_is_not_requested(vmid, words):
    rig = Rig(vm(100, "c"), ct(101, "a", lock="backup"))
    with pytest.raises(Refused, match=words):
        rig.platform.start(Move(workload=vmid, source="a", target="b"))
    assert rig.posts == []


@WITH_AND_WITHOUT_HA
@pytest.mark.parametrize("pause", [0, 12, 100])
@pytest.mark.parametrize("fails", [False, True])
def test_after_a_lost_reply_the_move_is_found_without_a_handle(ha, pause, fails):
    rig = Rig(vm(100, "a"), ha=ha)
    rig.sim.inject(LostReply(), FailedMigration(times=int(fails)))
    move, now = rig.move(100, "b"), rig.clock.time()
    with pytest.raises(Uncertain):
        rig.platform.start(move)
    rig.clock.sleep(pause)
    assert rig.follow(move, None, now, rig.new_process()).state == ("failed" if fails else "arrived")


@WITH_AND_WITHOUT_HA
def test_a_request_that_never_ran_is_absent_whatever_ran_before(ha):
    rig = Rig(vm(100, "a"), ha=ha)
    rig.sim.inject(FailedMigration(times=1))
    rig.carry_out(100, "b")
    rig.sim.inject(HttpError("*/migrate", "POST", 596))
    move, now = rig.move(100, "b"), rig.clock.time()
    with pytest.raises(Uncertain):
        rig.platform.start(move)
    assert rig.platform.progress(move, None, now).state == "running"  # it may yet be carried out
    assert rig.follow(move, None, now).state == "absent"


@WITH_AND_WITHOUT_HA
@pytest.mark.parametrize("pause", [20, 200])
def test_a_move_that_is_begun_or_made_is_not_requested_again(ha, pause):
    rig = Rig(vm(100, "a", migration_seconds=60), ha=ha)
    move = rig.move(100, "b")
    rig.new_process().start(move)
    rig.clock.sleep(pause)
    assert rig.follow(move, rig.platform.start(move), rig.clock.time()).state == "arrived"
    assert len(rig.posts) == 1


@WITH_AND_WITHOUT_HA
def test_anothers_migration_holds_room_on_its_target(ha):
    rig = Rig(vm(100, "a", migration_seconds=60), ha=ha)
    rig.new_process().start(rig.move(100, "c"))
    rig.clock.sleep(20)
    assert (rig.guest(100).node, rig.guest(100).moving_to) == ("a", "c")
    with pytest.raises(Refused, match="already moving to c"):
        rig.platform.start(rig.move(100, "b"))
    rig.clock.sleep(80)
    assert (rig.guest(100).node, rig.guest(100).moving_to, rig.guest(100).movable) == ("c", None, True)


def test_a_guest_that_ha_takes_along_is_not_requested():
    ha = {100: HaResource(), 101: HaResource()}
    rig = Rig(vm(100, "a"), vm(101, "a"), ResourceAffinity("pair", [100, 101], "positive"), ha=ha)
    rig.platform.observe()
    moves, now = [rig.move(100, "b"), rig.move(101, "b")], rig.clock.time()
    handles = [rig.platform.start(move) for move in moves]
    assert [rig.follow(*pair, now).state for pair in zip(moves, handles, strict=True)] == ["arrived"] * 2
    assert len(rig.posts) == 1


@pytest.mark.parametrize("state", ["paused", "internal-error", "io-error", "guest-panicked"])
def test_a_vm_whose_process_lives_on_has_not_therefore_arrived(state):
    rig = Rig(vm(100, "a"))
    rig.sim.inject(BrokenArrival(100, state))
    progress = rig.carry_out(100, "b")
    assert (progress.state, progress.disruption) == ("failed", "down")
    assert has(progress.detail, TaskResult.DOWN_ON_ARRIVAL, node="b", state=state)


def test_a_vm_that_was_paused_arrives_paused():
    assert Rig(vm(100, "a", run_state="paused")).carry_out(100, "b").state == "arrived"


def test_a_failed_start_on_the_target_is_told_by_what_the_target_said():
    progress = Rig(vm(100, "a"), Node("b", qemu="10.0")).carry_out(100, "b")
    assert "is too old to run machine type" in quoted(progress.detail)
