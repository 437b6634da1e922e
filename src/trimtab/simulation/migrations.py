"""Migrations as tasks that take time, hold the lock and can fail at each stage."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from trimtab.simulation.cluster import Cluster, Guest
from trimtab.simulation.faults import (
    BrokenArrival,
    FailedMigration,
    Faults,
    IgnoredShutdown,
    StuckMigration,
    WarnedMigration,
)
from trimtab.simulation.messages import Row
from trimtab.simulation.obstacles import NO_SSH, Attempt
from trimtab.simulation.startup import Startup, as_running, start_cold
from trimtab.simulation.statistics import Statistics, amount
from trimtab.simulation.tasks import Task, Tasks
from trimtab.simulation.timeline import Timeline
from trimtab.simulation.transfer import VolumeCopy, VolumeTransfer
from trimtab.simulation.volumes import rename, space_taken

CHECK_SECONDS = 1
REPLICATION_LOCK_SECONDS = 10
SHUTDOWN_TIMEOUT = 180
ABORTED = "migration aborted"
PROBLEMS = "migration problems"
WORKER_DIED = "unexpected status"
BY_HA = "task started by HA resource agent"
LOST_TARGET = "connection to the target was lost"
NO_CONNTRACK = "conntrack state migration not supported or disabled, active connections might get dropped"


@dataclass
class Migration:
    """One qmigrate or vzmigrate. `ended` and `status` are None while it runs."""

    vmid: int
    source: str
    target: str
    parameters: Row
    task: Task
    by_ha: bool
    moved: bool = False
    holds_lock: bool = False
    shut_down: bool = False  # a running container is, before its volumes are looked at
    is_live: bool = False  # the VM's process on the target has been asked for
    copies: list[VolumeCopy] = field(default_factory=list)

    @property
    def started(self) -> float:
        return self.task.started

    @property
    def ended(self) -> float | None:
        return self.task.ended

    @property
    def status(self) -> str | None:
        return self.task.exit_status


@dataclass
class Migrations:
    """Runs migrations as tasks."""

    cluster: Cluster
    timeline: Timeline
    statistics: Statistics
    tasks: Tasks
    faults: Faults

    def __post_init__(self) -> None:
        self.log: list[Migration] = []

    def attempt(self, guest: Guest, target: str, parameters: Row) -> Attempt:
        nodes = self.cluster.nodes
        return Attempt(self.cluster, guest, nodes[guest.node], nodes[target], parameters)

    def start(self, attempt: Attempt, login: str, by_ha: bool = False) -> Migration:
        guest, target = attempt.guest, attempt.target.name
        task = self.tasks.begin(
            guest.node, "qmigrate" if guest.kind == "qemu" else "vzmigrate", guest.vmid, login
        )
        if by_ha:
            task.log.append(BY_HA)
        migration = Migration(guest.vmid, guest.node, target, attempt.parameters, task, by_ha)
        self.log.append(migration)
        task.on_cancel = partial(self._fail, migration, guest, "interrupted by signal")
        if any(job.syncing and job.vmid == guest.vmid for job in self.cluster.replications):
            cause = f"can't lock file '/var/lock/pve-manager/pve-migrate-{guest.vmid}' - got timeout"
            self._later(REPLICATION_LOCK_SECONDS, migration, partial(self.tasks.end, task, cause))
        else:
            checking = min(CHECK_SECONDS, guest.migration_seconds / 2)
            self._later(checking, migration, partial(self._prepare, migration, attempt, checking))
        return migration

    def _prepare(self, migration: Migration, attempt: Attempt, seconds_spent: float) -> None:
        """Until now the task has run without the lock, and its log has not named the target."""
        guest = attempt.guest
        if (
            attempt.is_live
            and attempt.source.release >= (9, 0)
            and not attempt.parameters.get("with-conntrack-state")
        ):
            self._write(migration, NO_CONNTRACK)
        problem = next(attempt.failed_checks(), None)
        if problem or self.faults.refuse_ssh(migration.target):
            self._fail(migration, guest, problem or NO_SSH)
            return
        self._write(migration, *attempt.device_notes())
        if guest.kind == "lxc" and guest.running:
            self._write(migration, f"shutdown CT {guest.vmid}")
            if self.faults.for_guest(IgnoredShutdown, guest.vmid):
                step = partial(self._fail, migration, guest, "container did not stop")
                self._later(attempt.parameters.get("timeout", SHUTDOWN_TIMEOUT), migration, step)
                return
            migration.shut_down, guest.running = True, False
            self.statistics.record(guest)
        guest.lock, migration.holds_lock = "migrate", True
        where = f"'{migration.target}' ({self.cluster.address_of(migration.target)})"
        transfer, lines = (
            VolumeTransfer(attempt),
            [f"starting migration of {guest.label} {guest.vmid} to node {where}"],
        )
        problem = transfer.scan(lines)
        self._write(migration, *lines)
        if problem:
            seconds = CHECK_SECONDS if migration.shut_down else 0  # so that it is seen to be down
            self._later(seconds, migration, partial(self._fail, migration, guest, problem))
        else:
            migration.copies = transfer.copies
            self._copy(migration, attempt, transfer, self._duration(attempt, transfer) - seconds_spent)

    def _write(self, migration: Migration, *lines: str) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(self.timeline.epoch))
        migration.task.log += [f"{stamp} {line}" for line in lines]

    def _later(self, seconds: float, migration: Migration, step: Callable[[], None]) -> None:
        self.timeline.after(seconds, lambda: step() if migration.ended is None else None)

    def _duration(self, attempt: Attempt, transfer: VolumeTransfer) -> float:
        guest = attempt.guest
        if not (limit := attempt.parameters.get("bwlimit")):
            return guest.migration_seconds
        memory = amount(guest.memory_used, self.timeline.now) if attempt.is_live else 0
        copied = memory + sum(one.volume.size for one in transfer.copies)
        return max(guest.migration_seconds, copied / (1024 * float(limit)))

    def _copy(self, migration: Migration, attempt: Attempt, transfer: VolumeTransfer, seconds: float) -> None:
        guest = attempt.guest
        if attempt.is_live:
            migration.is_live = True
            self._write(migration, f"starting VM {guest.vmid} on remote node '{migration.target}'")
            if cause := self._start_on_target(migration, attempt, transfer):
                self._later(
                    min(seconds, CHECK_SECONDS), migration, partial(self._fail, migration, guest, cause)
                )
                return
        if self.faults.for_guest(StuckMigration, guest.vmid):
            return
        fault = self.faults.for_guest(FailedMigration, guest.vmid)
        if fault and fault.when == "crash":
            self._later(seconds / 2, migration, partial(self.tasks.end, migration.task, WORKER_DIED))
        elif fault and fault.when == "early":
            self._later(seconds / 2, migration, partial(self._abort, migration, guest, LOST_TARGET))
        else:
            self._later(
                seconds, migration, partial(self._finish, migration, attempt, transfer, fault is not None)
            )

    def _start_on_target(
        self, migration: Migration, attempt: Attempt, transfer: VolumeTransfer
    ) -> str | None:
        """The error that ends the task, which does not name the cause: an earlier line does."""
        arriving = copy.deepcopy(as_running(self.cluster, attempt.guest))
        rename(arriving, {one.volume.volid: one.new_volid for one in transfer.copies})
        startup = Startup(self.cluster, arriving, attempt.target, incoming=True)
        if problem := next(transfer.mirror_problems(), None) or next(startup.problems(), None):
            self._write(migration, f"[{migration.target}] {problem}")
            return "remote command failed with exit code 255"
        self._write(
            migration, f"starting online/live migration on unix:/run/qemu-server/{arriving.vmid}.migrate"
        )
        return next(attempt.migration_blockers(), None)

    def _finish(
        self, migration: Migration, attempt: Attempt, transfer: VolumeTransfer, fails_late: bool
    ) -> None:
        guest = attempt.guest
        if not attempt.source.online:
            self.tasks.end(migration.task, WORKER_DIED)
        elif not attempt.target.online:
            self._fail(migration, guest, LOST_TARGET)
        elif full := transfer.overflowing():
            what = f"storage migration for '{full.volume.volid}' to storage '{full.target.name}'"
            migration.is_live &= full.is_mirrored
            self._fail(migration, guest, f"{what} failed - No space left on device")
        elif not self.cluster.quorate:
            self._fail(migration, guest, "failed to move config to the target: Permission denied")
        else:
            errors = [*transfer.undeletable(), *(["cleanup on the source failed"] if fails_late else [])]
            self._hand_over(migration, attempt)
            self._arrive(migration, attempt, errors)

    def _hand_over(self, migration: Migration, attempt: Attempt) -> None:
        guest = attempt.guest
        if migration.is_live:
            running = as_running(self.cluster, guest)
            guest.running_machine, guest.running_mtus = running.running_machine, running.running_mtus
        for one in migration.copies:
            self.statistics.book(one.source, migration.source, -space_taken(guest, one.volume, one.source))
            self.statistics.book(one.target, migration.target, space_taken(guest, one.volume, one.target))
        if migration.copies:
            rename(guest, {one.volume.volid: one.new_volid for one in migration.copies})
        if job := attempt.replication:
            job.target = migration.source
            if job.removing:
                self.cluster.replications.remove(job)
        guest.node, guest.lock, migration.moved = migration.target, None, True
        guest.memory_shared = guest.memory_swapped = 0  # every page arrives, by itself

    def _arrive(self, migration: Migration, attempt: Attempt, errors: list[str]) -> None:
        guest = attempt.guest
        if guest.kind == "lxc":
            self._write(migration, "start final cleanup")
        if migration.shut_down:
            errors += self._start_container(migration, guest)
        elif migration.is_live:
            guest.run_state = "paused" if guest.run_state in ("paused", "prelaunch") else "running"
            guest.running = not attempt.crashes_on_arrival
        if guest.running and (fault := self.faults.for_guest(BrokenArrival, guest.vmid)):
            guest.running = guest.kind == "qemu" and fault.state != "stopped"
            guest.run_state = fault.state if guest.running else "running"
        self.statistics.record(guest)
        self._write(migration, *(f"ERROR: {error}" for error in errors))
        if errors:
            self._end_with_problems(migration)
        else:
            self._write(migration, f"migration finished successfully {self._took(migration)}")
            warned = self.faults.for_guest(WarnedMigration, guest.vmid)
            self.tasks.end(migration.task, "WARNINGS: 1" if warned else "OK")

    def _start_container(self, migration: Migration, guest: Guest) -> list[str]:
        ssh = f"/usr/bin/ssh -e none -o 'BatchMode=yes' -o 'HostKeyAlias={migration.target}'"
        command = f"{ssh} root@{self.cluster.address_of(migration.target)} pct start {guest.vmid}"
        self._write(migration, "start container on target node", f"# {command}")
        if (problem := start_cold(self.cluster, guest)) is None:
            return []
        self._write(migration, problem)
        return [f"command '{command}' failed: exit code 255"]

    def _fail(self, migration: Migration, guest: Guest, cause: str) -> None:
        """The guest stays on the source."""
        if not migration.is_live:
            self._abort(migration, guest, cause)
            return
        guest.lock = None
        cleanup = ("aborting phase 2 - cleanup resources", "migrate_cancel")
        self._write(migration, f"ERROR: online migrate failure - {cause}", *cleanup)
        self._end_with_problems(migration)

    def _abort(self, migration: Migration, guest: Guest, cause: str) -> None:
        if migration.holds_lock:
            guest.lock = None
            self._write(migration, f"ERROR: {cause}", "aborting phase 1 - cleanup resources")
            if guest.kind == "lxc":
                self._write(migration, "start final cleanup")
        if migration.shut_down:
            self._write(migration, "start container on source node")
            if problem := start_cold(self.cluster, guest):
                self._write(migration, f"ERROR: {problem}")
            self.statistics.record(guest)
        self._write(migration, f"ERROR: migration aborted {self._took(migration)}: {cause}")
        self.tasks.end(migration.task, ABORTED)

    def _end_with_problems(self, migration: Migration) -> None:
        self._write(migration, f"ERROR: migration finished with problems {self._took(migration)}")
        self.tasks.end(migration.task, PROBLEMS)

    def _took(self, migration: Migration) -> str:
        return time.strftime("(duration %H:%M:%S)", time.gmtime(self.timeline.epoch - migration.started))
