"""Moves of one disk to another storage. The faults of migrations strike them too."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trimtab.simulation.cluster import Cluster, Guest, Storage
from trimtab.simulation.faults import FailedMigration, Faults, StuckMigration, WarnedMigration
from trimtab.simulation.guest_config import Volume, config_of, space_taken, volumes_of
from trimtab.simulation.migrations import WORKER_DIED
from trimtab.simulation.statistics import Statistics
from trimtab.simulation.tasks import Task, Tasks
from trimtab.simulation.timeline import Timeline

FILE_TYPES = ("dir", "nfs", "cifs")
DELETION_SECONDS = 2


@dataclass(frozen=True)
class DiskMove:
    """A request to move a volume to another storage."""

    guest: Guest
    volume: Volume
    target: Storage
    format: str
    delete: bool


@dataclass
class DiskMoves:
    """Runs disk moves as tasks."""

    cluster: Cluster
    timeline: Timeline
    statistics: Statistics
    tasks: Tasks
    faults: Faults

    def start(self, move: DiskMove, login: str) -> Task:
        """A container is locked meanwhile. A VM shows no lock, though a second task cannot get at it."""
        guest = move.guest
        busy = any(
            (task.type, task.vmid, task.ended) == ("qmmove", guest.vmid, None)
            for task in self.tasks.by_node[guest.node]
        )
        task = self.tasks.begin(
            guest.node, "qmmove" if guest.kind == "qemu" else "move_volume", guest.vmid, login
        )
        if guest.kind == "lxc":
            guest.lock = "disk"
        task.on_cancel = partial(self._end, task, guest, "storage migration failed: interrupted by signal")
        if busy:
            self.tasks.end(
                task, f"can't lock file '/var/lock/qemu-server/lock-{guest.vmid}.conf' - got timeout"
            )
        elif not self.faults.for_guest(StuckMigration, guest.vmid):
            self._later(guest.migration_seconds, task, partial(self._switch_over, task, move))
        return task

    def _later(self, seconds: float, task: Task, step: Callable[[], None]) -> None:
        self.timeline.after(seconds, lambda: step() if task.ended is None else None)

    def _switch_over(self, task: Task, move: DiskMove) -> None:
        guest, key = move.guest, move.volume.key
        fault = self.faults.for_guest(FailedMigration, guest.vmid)
        size, used = move.target.space_on(guest.node)
        needed = space_taken(guest, move.volume, move.target)
        if (fault and fault.when == "crash") or not self.cluster.nodes[guest.node].online:
            self.tasks.end(task, WORKER_DIED)
        elif fault and fault.when == "early":
            self._end(task, guest, "storage migration failed: block job (mirror) error: Input/output error")
        elif used + needed > size:
            self._end(task, guest, "storage migration failed: No space left on device")
        else:
            guest.config[key] = str(config_of(guest)[key]).replace(move.volume.volid, self._new_name(move), 1)
            self.statistics.book(move.target, guest.node, needed)
            step = (
                partial(self._end, task, guest, WORKER_DIED) if fault else partial(self._clean_up, task, move)
            )
            self._later(DELETION_SECONDS, task, step)

    def _new_name(self, move: DiskMove) -> str:
        guest, target = move.guest, move.target
        pattern = f"{guest.vmid}/vm-{guest.vmid}-disk-{{}}.{move.format}"
        pattern = pattern if target.type in FILE_TYPES else f"vm-{guest.vmid}-disk-{{}}"
        taken = {volume.volid for volume in volumes_of(guest, self.cluster)}
        names = (f"{target.name}:{pattern.format(number)}" for number in itertools.count())
        return next(name for name in names if name not in taken)

    def _clean_up(self, task: Task, move: DiskMove) -> None:
        guest, source = move.guest, self.cluster.storages[move.volume.storage or ""]
        if move.delete:
            self.statistics.book(source, guest.node, -space_taken(guest, move.volume, source))
        else:
            key = next(key for number in itertools.count() if (key := f"unused{number}") not in guest.config)
            guest.config[key] = move.volume.volid
        self._end(task, guest, "WARNINGS: 1" if self.faults.for_guest(WarnedMigration, guest.vmid) else "OK")

    def _end(self, task: Task, guest: Guest, status: str) -> None:
        if guest.lock == "disk":
            guest.lock = None
        self.tasks.end(task, status)
