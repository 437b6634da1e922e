"""Follows a migration. Nothing is kept in memory, so any process can follow any migration."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.aftermath import Aftermath
from trimtab.model.kinds.platforms import TaskResult, TaskStage
from trimtab.model.plan import Move
from trimtab.model.platform import Disruption, Progress
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.ha import parse_manager
from trimtab.platforms.proxmox.reading import Guest, guests_in
from trimtab.platforms.proxmox.tasks import (
    Task,
    blame_in,
    cause_in,
    migration_tasks,
    shows_shutdown,
)
from trimtab.platforms.proxmox.workloads import lock_left

HA_PATIENCE = 90  # the manager decides every 10 s, and drops some requests without a word
LATE_REQUEST_SECONDS = 5  # beyond the timeout, a request that got no reply may still be carried out
MOST_LOG_LINES = 50_000
MOST_TASKS = 50
CRASHED = ("internal-error", "guest-panicked", "io-error", "inmigrate", "postmigrate")


@dataclass(frozen=True, slots=True)
class Handle:
    """Journals keep it as `STATE:UPID`. There is no UPID if we made no request."""

    state: str  # the guest's, before the migration
    upid: str = ""

    def __str__(self) -> str:
        return f"{self.state}:{self.upid}"

    @classmethod
    def parse(cls, text: str) -> Self:
        state, _, upid = text.partition(":")
        return cls(state, upid)


class MigrationFollower:
    """Tells from tasks and guests how far a migration has come."""

    def __init__(self, client: ProxmoxClient, clock: Clock, timeout: float) -> None:
        self._client = client
        self._clock = clock
        self._timeout = timeout
        self._kinds: dict[str, str] = {}  # as the cluster last listed them

    def locate(self, vmid: str, expected: str | None = None) -> Guest | None:
        """Asks the node where it is expected first, as the cluster's list grows with the guests."""
        if expected and (kind := self._kinds.get(vmid)):
            with suppress(PlatformError):
                row = self._client.row(
                    path_of("nodes", expected, kind, vmid, "status", "current"), retry=False
                )
                state = "managed" if flag((row.get("ha") or {}).get("managed")) else None
                return guests_in([row | {"vmid": vmid, "type": kind, "node": expected, "hastate": state}])[
                    vmid
                ]
        rows = self._client.rows("/cluster/resources", {"type": "vm"})
        self._kinds = {str(row.get("vmid")): str(row.get("type")) for row in rows}
        return guests_in(row for row in rows if str(row.get("vmid")) == vmid).get(vmid)

    def state_of(self, guest: Guest) -> str:
        """A VM's status is `running` as long as its process lives, so QEMU's own word counts."""
        status = self._client.row(path_of("nodes", guest.node, guest.kind, guest.vmid, "status", "current"))
        return str(status.get("qmpstatus") or "running") if status.get("status") == "running" else "stopped"

    def ha_target(self, vmid: str) -> str | None:
        return parse_manager(self._client.row("/cluster/ha/status/manager_status")).target_of(vmid)

    def tasks_of(self, move: Move) -> list[Task]:
        return migration_tasks(self.task_rows(move.source, move.workload))

    def task_rows(self, node: str, vmid: str) -> list[Row]:
        return self._client.rows(
            path_of("nodes", node, "tasks"), {"vmid": vmid, "source": "all", "limit": MOST_TASKS}
        )

    def with_outcome(self, task: Task) -> Task:
        status = self._client.row(f"{task.path}/status")
        return (
            replace(task, outcome=str(status.get("exitstatus")))
            if status.get("status") == "stopped"
            else task
        )

    def unanswered(self, move: Move, requested_at: float) -> Progress:
        """Of a request that got no reply and shows no task."""
        if self._clock.time() - requested_at < self._timeout + LATE_REQUEST_SECONDS:
            return Progress("running", move.source, Cause(TaskStage.TASK_SOUGHT))
        return Progress("absent", move.source)

    def progress(self, move: Move, handle: Handle | None, requested_at: float) -> Progress:
        own = next(iter(migration_tasks([{"upid": handle.upid}])), None) if handle else None
        if own is None:
            return self._trace(move, handle, requested_at, (int(requested_at), 0, 0))
        own = self.with_outcome(own)
        if own.outcome is None:
            return Progress(
                "running", move.source, Cause(TaskStage.ASKING_HA if own.is_request else TaskStage.MIGRATING)
            )
        if own.is_request and own.succeeded:
            return self._trace(move, handle, requested_at, own.order)
        return self._conclude(move, handle, own, self.locate(move.workload, move.target))

    def _trace(
        self, move: Move, handle: Handle | None, requested_at: float, since: tuple[int, int, int]
    ) -> Progress:
        """For a move whose task we were not told. Read in the order in which things happen."""
        ha_target = self.ha_target(move.workload)
        tasks = self.tasks_of(move)
        if any(task.outcome is None and not task.is_request for task in tasks):
            return Progress("running", move.source, Cause(TaskStage.MIGRATING))
        if ha_target or any(task.outcome is None for task in tasks):
            return Progress("running", None, Cause(TaskStage.WAITING_FOR_HA))
        last = tasks[-1] if tasks and tasks[-1].order >= since else None
        guest = self.locate(move.workload, move.target if last and last.succeeded else move.source)
        if last and not (last.is_request and last.succeeded):
            return self._conclude(move, handle, last, guest)
        if guest is None or guest.node != move.source:
            # Its task may have begun and ended between the two reads.
            made = [task for task in self.tasks_of(move) if not task.is_request]
            if made and made[-1].outcome is None:
                return Progress("running", move.source, Cause(TaskStage.MIGRATING))
            return self._conclude(move, handle, made[-1] if made and made[-1].order >= since else None, guest)
        if handle is None and last is None:
            return self.unanswered(move, requested_at)
        if self._clock.time() - requested_at < HA_PATIENCE:
            return Progress("running", guest.node, Cause(TaskStage.WAITING_FOR_HA))
        return Progress("failed", guest.node, Cause(TaskResult.HA_DID_NOT_ACT, target=move.target))

    def _conclude(
        self, move: Move, handle: Handle | None, task: Task | None, guest: Guest | None
    ) -> Progress:
        if guest is None:
            return Progress("failed", None, Cause(TaskResult.GUEST_GONE))
        before = handle.state if handle else "running" if move.downtime else None
        has_failed = task is not None and not task.succeeded
        state = "stopped" if before == "stopped" and not has_failed else self.state_of(guest)
        is_down = _went_down(before, state) and not (task and task.is_request and has_failed)
        # HA starts a container in a later round.
        if is_down and guest.in_ha and task and task.ended and self._clock.time() - task.ended < HA_PATIENCE:
            return Progress("running", guest.node, Cause(TaskStage.WAITING_FOR_HA_START))
        restarts = before == "running" and not guest.is_vm
        if task and not task.succeeded:
            return self._failure(task, guest, state, restarts=restarts, is_down=is_down)
        if guest.node != move.target:
            disruption: Disruption | None = "down" if is_down else "restarted" if restarts else None
            detail = Cause(TaskResult.TASK_MISSED_TARGET, node=guest.node)
            return Progress("failed", guest.node, detail, None, disruption)
        if is_down:
            detail = Cause(TaskResult.DOWN_ON_ARRIVAL, node=guest.node, state=state)
            return Progress("failed", guest.node, detail, None, "down")
        return Progress("arrived", guest.node, "" if not task or task.outcome == "OK" else str(task.outcome))

    def _failure(self, task: Task, guest: Guest, state: str, *, restarts: bool, is_down: bool) -> Progress:
        outcome, log = str(task.outcome), []
        with suppress(PlatformError):
            log = self._client.rows(f"{task.path}/log", {"limit": MOST_LOG_LINES})
        cause = cause_in(log)
        # Only a log can show that a container was spared, and HA stops one outside the task.
        was_stopped = restarts and not task.is_request and (guest.in_ha or not log or shows_shutdown(log))
        said = f"{outcome}: {cause}" if cause and cause not in outcome else outcome
        unharmed = (
            None if is_down or was_stopped else Cause(TaskResult.GUEST_STATE, node=guest.node, state=state)
        )
        return Progress(
            "failed",
            guest.node,
            Cause.all(said, unharmed, _next_step(task, guest)),
            blame_in([*log, {"t": outcome}]),
            "down" if is_down else "restarted" if was_stopped else None,
        )


def _next_step(task: Task, guest: Guest) -> Cause:
    """After a task that failed."""
    has_moved = guest.node != task.node
    if lock := lock_left(guest):
        return Cause.all(Cause(Aftermath.MOVED_ANYWAY, source=task.node) if has_moved else None, lock)
    return Cause(Aftermath.MOVED_ANYWAY if has_moved else Aftermath.STAYED, source=task.node)


def _went_down(before: str | None, now: str) -> bool:
    """`before` is None if it is not known. A guest may also have put itself to sleep."""
    if before == "running":
        return now not in ("running", "suspended")
    return now != before and (now in CRASHED or (now == "stopped" and before is not None))
