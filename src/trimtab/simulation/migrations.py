"""Migrations as tasks that take time, hold the lock and can fail at each stage."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trimtab.simulation.cluster import Cluster, Guest
from trimtab.simulation.faults import FailedMigration, Faults, StuckMigration, WarnedMigration
from trimtab.simulation.guest_config import Volume, space_taken
from trimtab.simulation.messages import Row
from trimtab.simulation.obstacles import NO_SSH, Attempt
from trimtab.simulation.statistics import Statistics, amount
from trimtab.simulation.tasks import Task, Tasks
from trimtab.simulation.timeline import Timeline

CHECK_SECONDS = 1
REPLICATION_LOCK_SECONDS = 10
ABORTED = "migration aborted"
PROBLEMS = "migration problems"
WORKER_DIED = "unexpected status"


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
    shut_down: bool = False  # a running container is, before anything is copied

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
        migration = Migration(guest.vmid, guest.node, target, attempt.parameters, task, by_ha)
        self.log.append(migration)
        task.on_cancel = partial(self._fail, migration, guest, "interrupted by signal")
        if any(job.syncing and job.vmid == guest.vmid for job in self.cluster.replications):
            cause = f"can't lock file '/var/lock/pve-manager/pve-migrate-{guest.vmid}' - got timeout"
            self._later(REPLICATION_LOCK_SECONDS, migration, partial(self._fail, migration, guest, cause))
        else:
            seconds = self._duration(attempt)
            checking = min(CHECK_SECONDS, seconds / 2)
            self._later(checking, migration, partial(self._check, migration, attempt, seconds - checking))
        return migration

    def _check(self, migration: Migration, attempt: Attempt, seconds_left: float) -> None:
        """Until now the task has run without the lock, and its log has not named the target."""
        guest = attempt.guest
        if problem := next(attempt.failed_checks(), None):
            self._fail(migration, guest, problem)
            return
        if self.faults.refuse_ssh(migration.target):
            self._fail(migration, guest, NO_SSH)
            return
        if guest.kind == "lxc" and guest.running:
            self._write(migration, f"shutdown CT {guest.vmid}")
            migration.shut_down = True
            self._switch(guest, running=False)
        guest.lock, migration.holds_lock = "migrate", True
        label = guest.sid.upper().replace(":", " ")
        self._write(migration, f"starting migration of {label} to node '{migration.target}'")
        if problem := next(attempt.unmovable_volumes(), None):
            self._write(migration, problem)
            self._fail(migration, guest, f"can't migrate {label.split()[0]} - check log")
            return
        self._copy(migration, attempt, seconds_left)

    def _switch(self, guest: Guest, *, running: bool) -> None:
        guest.running = running
        self.statistics.record(guest)

    def _write(self, migration: Migration, text: str) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(self.timeline.epoch))
        migration.task.log.append(f"{stamp} {text}")

    def _later(self, seconds: float, migration: Migration, step: Callable[[], None]) -> None:
        self.timeline.after(seconds, lambda: step() if migration.ended is None else None)

    def _copy(self, migration: Migration, attempt: Attempt, seconds: float) -> None:
        guest = attempt.guest
        if guest.kind == "qemu" and (problem := next(attempt.failures_to_start(), None)):
            step = partial(self._fail, migration, guest, f"[{migration.target}] {problem}", PROBLEMS)
            self._later(min(seconds, CHECK_SECONDS), migration, step)
            return
        if self.faults.for_guest(StuckMigration, guest.vmid):
            return
        fault = self.faults.for_guest(FailedMigration, guest.vmid)
        if fault and fault.when != "late":
            status = ABORTED if fault.when == "early" else WORKER_DIED
            step = partial(self._fail, migration, guest, "connection to the target was lost", status)
            self._later(seconds / 2, migration, step)
        else:
            self._later(seconds, migration, partial(self._finish, migration, attempt, fault is not None))

    def _duration(self, attempt: Attempt) -> float:
        guest = attempt.guest
        if not (limit := attempt.parameters.get("bwlimit")):
            return guest.migration_seconds
        live = guest.running and guest.kind == "qemu"
        memory = amount(guest.memory_used, self.timeline.now) if live else 0
        copied = memory + sum(volume.size for volume in attempt.local_volumes)
        return max(guest.migration_seconds, copied / (1024 * float(limit)))

    def _finish(self, migration: Migration, attempt: Attempt, fails_late: bool) -> None:
        guest = attempt.guest
        if not attempt.source.online:
            self._fail(migration, guest, "the node went down", WORKER_DIED)
        elif not attempt.target.online:
            self._fail(migration, guest, "connection to the target was lost", PROBLEMS)
        elif not self.cluster.quorate:
            self._fail(migration, guest, "failed to move config to the target: Permission denied", PROBLEMS)
        else:
            self._arrive(migration, attempt, fails_late)

    def _arrive(self, migration: Migration, attempt: Attempt, fails_late: bool) -> None:
        guest = attempt.guest
        if migration.shut_down:
            self._write(migration, "start container on target node")
            guest.running = True
        problem = next(attempt.failures_to_start(), None)
        if problem or attempt.crashes_on_arrival:
            guest.running = False
        self._hand_over(attempt)
        migration.moved = True
        if problem or fails_late:
            self._fail(migration, guest, problem or "cleanup on the source failed", PROBLEMS)
            return
        guest.lock = None
        self._write(migration, "migration finished successfully")
        warned = self.faults.for_guest(WarnedMigration, guest.vmid)
        self.tasks.end(migration.task, "WARNINGS: 1" if warned else "OK")

    def _hand_over(self, attempt: Attempt) -> None:
        guest = attempt.guest
        for volume in attempt.local_volumes:
            self._book(attempt, volume)
            if volume.key in guest.config and (storage := attempt.storage_for(volume)):
                line = str(guest.config[volume.key])
                guest.config[volume.key] = line.replace(f"{volume.storage}:", f"{storage}:", 1)
        for job in self.cluster.replications:
            if (job.vmid, job.target) == (guest.vmid, attempt.target.name):
                job.target = attempt.source.name
        guest.node = attempt.target.name
        guest.memory_shared = guest.memory_swapped = 0  # every page arrives, by itself
        self.statistics.record(guest)

    def _book(self, attempt: Attempt, volume: Volume) -> None:
        """A replica takes up its space on both nodes all along."""
        guest, storages = attempt.guest, self.cluster.storages
        if any(
            (job.vmid, job.target) == (guest.vmid, attempt.target.name) for job in self.cluster.replications
        ):
            return
        ends = ((volume.storage, attempt.source, -1), (attempt.storage_for(volume), attempt.target, 1))
        for name, node, sign in ends:
            if storage := storages.get(name or ""):
                self.statistics.book(storage, node.name, sign * space_taken(guest, volume, storage))

    def _fail(self, migration: Migration, guest: Guest, cause: str, status: str = ABORTED) -> None:
        if status != WORKER_DIED:
            self._write(migration, f"ERROR: {cause}")
            if migration.holds_lock:
                guest.lock = None
            if migration.shut_down and not migration.moved:
                self._write(migration, "start container on source node")
                self._switch(guest, running=True)
        self.tasks.end(migration.task, status)
