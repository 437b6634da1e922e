"""Scheduled and running backups. The virtual clock starts on a Friday at 08:00 UTC."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.causes import has
from tests.support.rolling import Rolling
from tests.support.simulated import VirtualClock, ct, vm
from tests.support.storages import StorageRig, stored
from tests.support.unattended import World, crowd
from trimtab.cluster.cluster import Cluster
from trimtab.model.documents import parse_snapshot
from trimtab.model.goal import Goal
from trimtab.model.kinds.backups import BackupIs, DrainAndBackup
from trimtab.model.kinds.planning import Left
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.planning.placement import Placement
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import BackupJob, Pool, Storage
from trimtab.simulation.faults import HttpError
from trimtab.text.json import to_json

SOON = "08:01"


def held(platform):
    placement = Placement(platform.observe())
    return [int(one.id) for one in placement.snapshot.workloads if placement.refusal(one.id, "c")]


def missed(sim):
    return [vmid for run in sim.scheduled_backups for vmid in run.missed]


class Operated(Rig):
    def __init__(self, state_dir, *parts, **options):
        super().__init__(*parts, state_dir=state_dir, **options)
        self.events = []
        self.operator = Cluster(self.platform, self.settings, self.clock, listener=self.events.append)

    def plan_drain(self, **goal):
        return self.operator.plan(replace(self.settings.goal(), drain=("a",), balance=(), **goal)).plan

    @property
    def notices(self):
        return [event.text for event in self.events if event.event == "notice"]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({}, [100, 101, 200]),
        ({"vmids": [101, 999]}, [101]),
        ({"pool": "prod"}, [100]),
        ({"exclude": [100]}, [101, 200]),
        ({"node": "b"}, [200]),
        ({"enabled": False}, []),
        ({"schedule": "09:00"}, []),
        ({"schedule": "sat 08:01"}, []),
    ],
)
def test_a_job_that_is_about_to_start_holds_the_guests_that_it_covers(job, expected):
    guests = vm(100, "a", pool="prod"), vm(101, "a"), vm(200, "b")
    assert held(Rig(Pool("prod"), *guests, BackupJob("j", **{"schedule": SOON} | job)).platform) == expected


def test_a_longer_move_is_held_sooner():
    assert held(Rig(vm(100, "a", 1), vm(101, "a", 80), BackupJob("j", "08:02")).platform) == [101]


def test_a_new_process_sees_a_job_that_is_due_and_has_no_task_yet():
    rig = Rig(vm(100, "a"), BackupJob("j", SOON, seconds=5))
    rig.clock.sleep(80)
    assert not rig.sim.scheduled_backups
    assert has(rig.guest(100).backup.reason, BackupIs.BACKUP_STARTING, job="j")
    assert held(rig.platform) == [100]
    rig.clock.sleep(80)
    assert held(rig.platform) == []


@pytest.mark.parametrize("skew", [-900, 900])
def test_the_schedule_is_read_by_the_clusters_clock(skew):
    rig = Rig(vm(100, "a"), BackupJob("j", SOON))
    assert held(ProxmoxPlatform(rig.settings, VirtualClock(rig.clock.time() + skew), rig.sim.transport)) == [
        100
    ]


def test_a_node_that_has_just_booted_may_repeat_a_missed_run():
    rig = Rig(vm(100, "a"), vm(200, "b"), BackupJob("j", "08:02", repeat_missed=True))
    for online, seconds in ((False, 600), (True, 20)):
        rig.cluster.nodes["a"].online = online
        rig.sim.advance()
        rig.clock.sleep(seconds)
    assert held(rig.platform) == [100]


def test_without_the_calendar_next_run_is_used_and_remembered():
    rig = Rig(vm(100, "a"), BackupJob("j", SOON))
    rig.sim.inject(HttpError("/cluster/jobs/*", status=501))
    for _ in range(2):
        assert held(rig.platform) == [100]
        rig.clock.sleep(70)


def test_a_schedule_that_may_not_be_read_is_said():
    rig = Rig(vm(100, "a"))
    rig.sim.inject(HttpError("/cluster/backup", status=403))
    assert has(rig.warnings(), BackupIs.BACKUP_JOBS_UNREAD)


def test_a_warm_read_asks_only_for_the_jobs_and_a_saved_snapshot_keeps_them():
    rig = Rig(vm(100, "a"), BackupJob("j", SOON), BackupJob("k", SOON, vmids=[100]))
    for _ in range(3):
        snapshot = rig.platform.observe()
    assert len([one for one in rig.sim.requests if "/jobs/" in one.path]) == 1
    assert (
        parse_snapshot(json.dumps(to_json(snapshot)).encode()).workloads[0].backup
        == snapshot.workloads[0].backup
    )


def test_a_disk_does_not_move_into_a_backup():
    rig = StorageRig(stored(100, 200), stored(101, 200), BackupJob("j", "08:10", vmids=[100]))
    placement = Placement(rig.platform.observe())
    assert has(placement.refusal("100/scsi0", "empty").reason, BackupIs.BACKUP_SCHEDULED)
    assert placement.refusal("101/scsi0", "empty") is None


def test_a_run_starts_no_optional_move_once_a_job_comes_due(tmp_path):
    rig = Operated(tmp_path, *crowd(count=9), BackupJob("j", "08:02", seconds=5), moves={"parallel": 1})
    plan = rig.operator.plan().plan
    rig.clock.sleep(20)
    rig.operator.apply(plan)
    rig.clock.sleep(300)
    assert 0 < len(rig.sim.migrations) < len(plan.moves)
    assert rig.sim.scheduled_backups and not missed(rig.sim)


@pytest.mark.parametrize("job", [{"node": "a"}, {"storage": "tape"}])
def test_only_a_drain_takes_a_guest_out_of_its_only_backup_and_says_so(job, tmp_path):
    tape = Storage("tape", "dir", content="backup", nodes={"a"})
    rig = Operated(tmp_path, *crowd(count=3, gib=25), tape, BackupJob("j", vmids=[100, 101], **job))
    assert rig.operator.plan().plan.destinations.keys() == {"102"}
    drain = rig.plan_drain()
    assert has(drain.verdict, DrainAndBackup.DRAIN_ENDS_BACKUP, workloads=["100", "101"])
    assert rig.operator.drain(drain).ok
    assert has(rig.notices, DrainAndBackup.DRAIN_ENDS_BACKUP)


@pytest.mark.parametrize("wait", [0, 70, 120])
def test_a_drain_waits_for_a_backup_that_is_near_due_or_running(wait, tmp_path):
    rig = Operated(tmp_path, *crowd(count=2), vm(102, "a"), BackupJob("j", SOON, exclude=[102]))
    rig.clock.sleep(wait)
    plan = rig.plan_drain()
    assert not plan.undrained
    assert has(plan.verdict, DrainAndBackup.DRAIN_AWAITS_BACKUP, workloads=["100", "101"])
    assert rig.operator.drain(plan).ok
    assert [one.vmid for one in rig.sim.migrations] == [102, 100, 101]
    assert has(rig.notices, DrainAndBackup.DRAIN_AWAITS_BACKUP)
    assert len(rig.sim.scheduled_backups) == 1 and not missed(rig.sim)


def test_the_wait_has_a_bound(tmp_path):
    rig = Operated(tmp_path, vm(100, "a", lock="backup"), vm(101, "a"), moves={"timeout": 100})
    report = rig.operator.drain(rig.plan_drain())
    [stays] = [one for one in report.unresolved if one.purpose == "drain"]
    assert has(stays.reason, DrainAndBackup.BACKUP_OUTLASTED_WAIT) and has(
        stays.reason, NoMigration.GUEST_LOCKED
    )
    assert not has(stays.reason, Left.IMPOSSIBLE)
    assert 100 <= rig.clock.monotonic() < 150
    assert [one.vmid for one in rig.sim.migrations] == [101]


@pytest.mark.parametrize(("schedule", "seconds", "gib"), [("*/1", 5, 1), ("*/4", 5, 80), ("*/5", 150, 50)])
@pytest.mark.slow
def test_a_job_that_leaves_no_time_does_not_stop_a_drain(schedule, seconds, gib, tmp_path):
    job = BackupJob("j", schedule, seconds=seconds)
    rig = Operated(tmp_path, vm(100, "a", gib), job, moves={"timeout": 900})
    rig.clock.sleep(240)
    assert rig.operator.drain(rig.plan_drain()).ok
    assert has(rig.notices, DrainAndBackup.DRAIN_OVERLAPS_BACKUP, workloads=["100"])


@pytest.mark.slow
@pytest.mark.parametrize("nodes", [{}, {"maintenance": "a"}])
def test_the_daemon_moves_between_the_runs_of_a_frequent_job(nodes, tmp_path):
    with World(tmp_path, "a b c", *crowd(count=9), BackupJob("j", "*/15", seconds=20)) as w:
        w.clock.sleep(870)
        w.start(nodes=nodes).run(2400)
        assert len(w.on("a")) == (0 if nodes else 3)
        assert w.sim.scheduled_backups and not missed(w.sim)


def drained_out_of_its_backup(tmp_path, guest):
    rig = Operated(tmp_path, guest, vm(200, "b"), BackupJob("j", node="a"))
    assert rig.operator.apply(rig.plan_drain()).ok
    assert rig.cluster.guests[100].node != "a"
    return rig


def test_a_guest_that_a_drain_took_out_of_its_backup_returns_and_no_other(tmp_path):
    rig = drained_out_of_its_backup(tmp_path, vm(100, "a"))
    snapshot, plan = (proposal := rig.operator.plan()).snapshot, proposal.plan
    assert plan.destinations == {"100": "a"}
    assert parse_snapshot(json.dumps(to_json(snapshot)).encode(), "saved").workloads == snapshot.workloads
    assert rig.operator.apply(plan).ok
    assert not rig.operator.plan().plan.moves


@pytest.mark.parametrize("since", ["job extended", "job deleted", "migrated by hand"])
def test_it_stays_once_the_operator_has_decided_otherwise(since, tmp_path):
    rig = drained_out_of_its_backup(tmp_path, vm(100, "a"))
    guest, jobs = rig.cluster.guests[100], rig.cluster.backup_jobs
    if since == "job extended":
        jobs[0].node = None
    elif since == "job deleted":
        jobs.clear()
    else:
        guest.node = "b" if guest.node == "c" else "c"
    rig.clock.sleep(60)
    assert not rig.operator.plan().plan.moves


@pytest.mark.slow
def test_a_roll_ends_with_its_guests_in_their_backup(tmp_path):
    rig = Rig(vm(100, "a"), vm(200, "b"), vm(300, "c"), BackupJob("j", node="c"))
    assert Rolling(rig.sim, tmp_path, "a b c", restarts=False, settle=0, balance=Goal()).run().ok
    assert rig.cluster.guests[300].node == "c"


def test_a_journal_of_the_first_release_calls_no_guest_back(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "releases/0.1.0/state/journal.sqlite", tmp_path)
    rig = Operated(tmp_path, vm(100, "b"), BackupJob("j", node="a"))
    plan = rig.operator.plan().plan
    assert not plan.moves and not plan.warnings


@pytest.mark.slow
def test_after_a_maintenance_the_daemon_restores_a_backup_or_says_that_it_is_lost(tmp_path):
    with World(tmp_path, "a b c", vm(100, "a"), ct(101, "a"), BackupJob("j", node="a")) as w:
        window = {"nodes": "a", "start": "8:00", "hours": 1, "timezone": "UTC"}
        daemon = w.start(nodes={"maintenance_windows": [window]}, daemon={"allow_downtime": True})
        daemon.run(120)
        assert not w.on("a")
        assert not [one for one in daemon.status.problems if one.severity != "info"]
        daemon.after(3600)
        daemon.run(120)
        assert w.on("a") == [100]
        [lost] = [one for one in daemon.status.problems if one.severity != "info"]
        assert has(lost.reason, BackupIs.BACKUP_ON_SOME_NODES) and [one.id for one in lost.workloads] == [
            "101"
        ]


@pytest.mark.parametrize(
    ("here", "there", "may_go"),
    [
        ("09:00", "07:00", False),
        ("09:00", "11:00", True),
        ("11:00", "09:00", True),
        ("sat 09:00", "sun 09:00", True),
        ("sat 09:00", "thu 09:00", False),
    ],
)
def test_only_a_drain_takes_a_guest_to_a_node_whose_job_has_had_its_turn(here, there, may_go, tmp_path):
    jobs = (BackupJob(node, when, node=node) for node, when in {"a": here, "b": there, "c": there}.items())
    rig = Operated(tmp_path, *crowd(count=3, gib=25), *jobs)
    assert bool(rig.operator.plan().plan.moves) == may_go
    assert rig.operator.drain(rig.plan_drain()).ok
