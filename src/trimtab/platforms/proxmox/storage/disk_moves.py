"""Requests the move of a disk and follows it. Any process can follow any move: the guest's config decides."""

from collections.abc import Mapping

from trimtab.config.settings import MoveSettings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, Transient, Uncertain
from trimtab.model.kinds.platforms import TaskResult, TaskStage
from trimtab.model.plan import Move
from trimtab.model.platform import Progress
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.migration import MigrationFollower
from trimtab.platforms.proxmox.reading import Guest
from trimtab.platforms.proxmox.storage.disks import format_after
from trimtab.platforms.proxmox.tasks import Task, disk_tasks, migration_tasks, newest_since
from trimtab.platforms.proxmox.volumes import Volume, volumes_in

ALREADY_MADE = "made"  # the handle of a move that needed no request


class DiskMover:
    """Starts and follows moves of disks between storages."""

    def __init__(self, client: ProxmoxClient, clock: Clock, settings: MoveSettings, timeout: float) -> None:
        self._client = client
        self._settings = settings
        self._follower = MigrationFollower(client, clock, timeout)

    def start(self, move: Move, types: Mapping[str, str]) -> str:
        """`types` are those of the storages, by name."""
        vmid, _, key = move.workload.partition("/")
        guest = self._follower.locate(vmid)
        if guest is None:
            raise Refused("its guest no longer exists")
        rows = self._follower.task_rows(guest.node, guest.vmid)
        self._require_idle(guest, rows)
        config = self._config(guest)
        volume = _volume(config, key)
        if volume is not None and volume.storage == move.target:
            return ALREADY_MADE
        if volume is None or volume.storage != move.source:
            raise Refused(f"it is no longer on {move.source}")
        # A pending change would go on naming the volume that the move deletes.
        if self._config(guest, current=False).get(key) != config[key]:
            raise Refused("it has a pending change, which waits for a restart of its guest")
        after = format_after(
            volume.format, types.get(move.source, ""), types.get(move.target, ""), guest.is_vm
        )
        if after is None:
            raise Refused(f"{move.target} cannot take its format")
        # With the digest, Proxmox refuses the request once anything has changed, this very move included.
        values: Row = {"storage": move.target, "delete": 1, "digest": config.get("digest", "")}
        values |= {"disk": key, "format": after} if guest.is_vm else {"volume": key}
        if self._settings.bandwidth:
            values["bwlimit"] = self._settings.bandwidth // 1024
        action = "move_disk" if guest.is_vm else "move_volume"
        upid = self._client.begin_task(
            path_of("nodes", guest.node, guest.kind, vmid, action),
            values,
            lambda: newest_since(disk_tasks(rows), self._disk_tasks(guest)),
        )
        if not disk_tasks([{"upid": upid}]):
            raise Uncertain("the reply to the request names no task")
        return str(upid)

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        task = next(iter(disk_tasks([{"upid": handle}])), None)
        if task:
            task = self._follower.with_outcome(task)
            if task.outcome is None:
                return Progress("running", move.source, Cause(TaskStage.COPYING))
        vmid, _, key = move.workload.partition("/")
        guest = self._follower.locate(vmid)
        if guest is None:
            return Progress("failed", None, Cause(TaskResult.GUEST_GONE))
        if task is None:
            # Before the config, which names the target some time before the task ends, and again after it.
            tasks = self._disk_tasks(guest)
            task = tasks[-1] if tasks and tasks[-1].order[0] >= int(requested_at) else None
            volume = _volume(self._config(guest), key)
            if any(one.outcome is None for one in tasks) or tasks != self._disk_tasks(guest):
                return Progress("running", move.source, Cause(TaskStage.COPYING))
        else:
            volume = _volume(self._config(guest), key)
        if volume is None:
            return Progress("failed", None, Cause(TaskResult.DISK_GONE))
        if task is None and handle is None and volume.storage == move.source:
            return self._follower.unanswered(move, requested_at)
        return _concluded(move, task, volume)

    def _require_idle(self, guest: Guest, rows: list[Row]) -> None:
        """A VM whose disk is being copied shows no lock, and a migration shows none at first."""
        if any(task.outcome is None for task in disk_tasks(rows)):
            raise Refused("a disk of its guest is being moved")
        if any(task.outcome is None for task in migration_tasks(rows)) or self._follower.ha_target(
            guest.vmid
        ):
            raise Refused("its guest is migrating")

    def _disk_tasks(self, guest: Guest) -> list[Task]:
        return disk_tasks(self._follower.task_rows(guest.node, guest.vmid))

    def _config(self, guest: Guest, current: bool = True) -> Row:
        try:
            return self._client.row(
                path_of("nodes", guest.node, guest.kind, guest.vmid, "config"), {"current": int(current)}
            )
        except Absent:
            raise Transient(f"its guest has just left {guest.node}") from None


def _volume(config: Row, key: str) -> Volume | None:
    return next((one for one in volumes_in(config) if one.key == key), None)


def _concluded(move: Move, task: Task | None, volume: Volume) -> Progress:
    if task and not task.succeeded:
        return Progress("failed", volume.storage, str(task.outcome))
    if volume.storage != move.target:
        return Progress("failed", volume.storage, Cause(TaskResult.TASK_MISSED_TARGET, node=volume.storage))
    if task and task.outcome != "OK":
        return Progress(
            "arrived", move.target, Cause(TaskResult.ORIGINAL_MAY_REMAIN, task.outcome, source=move.source)
        )
    return Progress("arrived", move.target)
