"""Moves of one disk to another storage. The faults of migrations strike them too."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from trimtab.simulation.cluster import Cluster, Guest, Storage
from trimtab.simulation.faults import FailedMigration, Faults, StuckMigration, WarnedMigration
from trimtab.simulation.guest_config import config_of, snapshots_of
from trimtab.simulation.machines import machine_version_of
from trimtab.simulation.migrations import WORKER_DIED
from trimtab.simulation.statistics import Statistics
from trimtab.simulation.tasks import Task, Tasks
from trimtab.simulation.timeline import Timeline
from trimtab.simulation.volumes import GuestVolume, free_volid, is_on, space_taken, volumes_of

DELETION_SECONDS = 2


@dataclass(frozen=True)
class DiskMove:
    """A request to move a volume to another storage."""

    guest: Guest
    volume: GuestVolume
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
        elif problem := next(self._problems(move), None):
            self._end(task, guest, problem)
        elif not self.faults.for_guest(StuckMigration, guest.vmid):
            self._later(guest.migration_seconds, task, partial(self._switch_over, task, move))
        return task

    def _problems(self, move: DiskMove) -> Iterator[str]:
        """Found only by the task."""
        guest, target = move.guest, move.target
        failed = "storage migration failed: " if guest.kind == "qemu" else ""
        if problem := self.cluster.storage_problem(target.name, guest.node, mounted=True):
            yield failed + problem
        if guest.kind == "lxc" and not target.takes("rootdir") and target.type != "zfspool":
            yield f"content type 'rootdir' is not available or configured on storage '{target.name}'"
        if guest.running and move.volume.key == "tpmstate0":
            yield f"{failed}cannot move TPM state while VM is running"
        if guest.running and self._trips_over_io_uring(move):
            yield f"{failed}target storage is known to cause issues with aio=io_uring (used by current drive)"

    def _trips_over_io_uring(self, move: DiskMove) -> bool:
        """The mirror opens the new disk as the old one is open. From machine 10.0 on it picks anew."""
        volume, node = move.volume, self.cluster.nodes[move.guest.node]
        source = self.cluster.storages[volume.storage or ""]
        if volume.unused or volume.is_cloudinit or volume.key == "efidisk0" or source is move.target:
            return False
        is_cow = node.release >= (9, 0) and source.type == "btrfs" and not is_on(source.options.get("nocow"))
        direct = volume.options.get("cache", "writeback" if is_cow else "none") in (
            "off",
            "none",
            "directsync",
        )
        if aio := volume.options.get("aio"):
            uses_it = aio == "io_uring"
        else:
            uses_it = machine_version_of(move.guest, node) < (10, 0) and _allows_io_uring(source, direct)
        return uses_it and not _allows_io_uring(move.target, direct)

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
            taken = {volume.volid for volume in volumes_of(guest)}
            volid = free_volid(move.target, guest, move.format, taken)
            guest.snapshots = snapshots_of(guest)  # they keep the old volume
            guest.sizes |= dict.fromkeys((move.volume.volid, volid), move.volume.size)
            guest.config[key] = str(config_of(guest)[key]).replace(move.volume.volid, volid, 1)
            self.statistics.book(move.target, guest.node, needed)
            step = (
                partial(self._end, task, guest, WORKER_DIED) if fault else partial(self._clean_up, task, move)
            )
            self._later(DELETION_SECONDS, task, step)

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


def _allows_io_uring(storage: Storage, direct: bool) -> bool:
    is_cached_krbd = storage.type == "rbd" and is_on(storage.options.get("krbd")) and not direct
    return storage.type not in ("lvm", "cifs") and not is_cached_krbd
