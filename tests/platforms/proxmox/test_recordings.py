"""Plans on what Proxmox's own daemons answered, against what then happened to each guest."""

import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN
from tests.support.causes import has
from tests.support.data import data_json
from tests.support.planning import make_plan
from trimtab.config.settings import Settings
from trimtab.model.goal import Goal
from trimtab.model.kinds.proxmox import GuestPin, NoMigration, ProxmoxWarning
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.platforms.recording.playback import Playback

GIB = 2**30


class StoppedClock:
    def __init__(self, now):
        self.time = self.monotonic = lambda: now

    def sleep(self, seconds):
        pass


@pytest.fixture(scope="module", params=["pve8", "pve9"])
def recorded(request):
    recording = data_json(f"pve-recordings/{request.param}.json")
    playback = Playback(recording["replies"])
    platform = ProxmoxPlatform(
        Settings(proxmox=TOKEN_LOGIN), StoppedClock(recording["recorded_at"]), playback
    )
    outcomes = data_json("pve-recordings/outcomes.json")[request.param]
    return platform.observe(), outcomes, playback


def test_a_drain_plans_exactly_the_guests_that_really_moved(recorded):
    snapshot, outcomes, _ = recorded
    planned = make_plan(snapshot, Goal(drain=(outcomes["node"],))).destinations
    tried = outcomes["guests"]
    assert planned.keys() & tried.keys() == {vmid for vmid, guest in tried.items() if guest["moved"]}
    failed = {(vmid, one["target"]) for vmid in tried for one in tried[vmid]["attempts"] if not one["worked"]}
    assert not failed & planned.items()


@pytest.mark.parametrize(
    ("vmid", "kind", "facts"),
    [
        ("110", NoMigration.SNAPSHOTS_NOT_COPIED, {"disk": "rootfs", "snapshots": ["before"]}),
        ("111", NoMigration.SNAPSHOTS_NOT_COPIED, {"disk": "scsi0"}),
        ("112", NoMigration.HELD_BY_SNAPSHOT, {"snapshots": ["installed"]}),
        ("112", NoMigration.LOCAL_ISO, {"volume": "iso/setup.iso"}),
        ("116", GuestPin.SNIPPET_UNSEEN, {"setting": "hookscript"}),
        ("118", GuestPin.HA_FAILBACK, {}),
        ("120", NoMigration.FOREIGN_DISK, {"owner": "9999"}),
        ("133", GuestPin.NEEDS_MAPPING, {"mapping": "dir/share"}),
        ("140", GuestPin.BRIDGE_NOT_APPLIED, {"nodes": ["pve2"]}),
    ],
)
def test_each_guest_that_stays_is_given_its_real_cause(recorded, vmid, kind, facts):
    plan = make_plan(recorded[0], Goal(drain=("pve1",)))
    assert has([entry.reason for entry in plan.undrained if entry.workload == vmid], kind, **facts)


def test_disks_that_are_copied_in_full_count(recorded):
    snapshot = recorded[0]
    assert snapshot.workload_by_id["132"].assigned["storage:zpool"] == 2048 * GIB
    assert snapshot.workload_by_id["138"].assigned["storage:local-lvm"] > 200 * GIB
    assert has(snapshot.warnings, ProxmoxWarning.SIZES_ESTIMATED, workloads=["138"])


def test_a_read_asks_for_nothing_that_the_real_api_was_not_seen_to_answer(recorded):
    # The recordings lack these two, which are as in Proxmox's source.
    assert set(recorded[2].missed) <= {"GET /access/acl", "GET /cluster/ceph/metadata?scope=versions"}
