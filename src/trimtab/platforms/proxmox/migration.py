"""Requests a migration and follows it. Nothing is kept in memory, so any process can follow any migration."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from trimtab.config.settings import MoveSettings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Refused, Transient, Uncertain
from trimtab.model.kinds.platforms import TaskResult, TaskStage
from trimtab.model.plan import Move
from trimtab.model.platform import Disruption, Progress
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.ha import parse_manager
from trimtab.platforms.proxmox.host_reader import release_in
from trimtab.platforms.proxmox.reading import Guest, guests_in
from trimtab.platforms.proxmox.tasks import (
    UPID,
    Task,
    blame_in,
    cause_in,
    disk_tasks,
    migration_tasks,
    newest_since,
    shows_shutdown,
    target_in,
)
from trimtab.platforms.proxmox.workloads import NOT_LIVE
from trimtab.text.say import say

HA_PATIENCE = 90  # the manager decides every 10 s, and drops some requests without a word
LATE_REQUEST_SECONDS = 5  # beyond the timeout, a request that got no reply may still be carried out
MOST_LOG_LINES = 50_000
MOST_TASKS = 50


@dataclass(frozen=True, slots=True)
class Handle:
    """Journals keep it as `running:UPID` or `stopped:UPID`. There is no UPID if we made no request."""

    was_running: bool
    upid: str = ""

    def __str__(self) -> str:
        return f"{'running' if self.was_running else 'stopped'}:{self.upid}"

    @classmethod
    def parse(cls, text: str) -> Self:
        state, _, upid = text.partition(":")
        return cls(state == "running", upid)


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

    def is_running(self, guest: Guest) -> bool:
        status = self._client.row(path_of("nodes", guest.node, guest.kind, guest.vmid, "status", "current"))
        return status.get("status") == "running"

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
        was_running = handle.was_running if handle else move.downtime
        is_down = (
            was_running
            and not (task and task.is_request and not task.succeeded)
            and not self.is_running(guest)
        )
        # HA starts a container in a later round.
        if is_down and guest.in_ha and task and task.ended and self._clock.time() - task.ended < HA_PATIENCE:
            return Progress("running", guest.node, Cause(TaskStage.WAITING_FOR_HA_START))
        restarts = was_running and not guest.is_vm
        if task and not task.succeeded:
            return self._failure(task, guest, restarts=restarts, is_down=is_down)
        if guest.node != move.target:
            disruption: Disruption | None = "down" if is_down else "restarted" if restarts else None
            detail = Cause(TaskResult.TASK_MISSED_TARGET, node=guest.node)
            return Progress("failed", guest.node, detail, None, disruption)
        if is_down:
            return Progress(
                "failed", guest.node, Cause(TaskResult.DOWN_ON_ARRIVAL, node=guest.node), None, "down"
            )
        return Progress("arrived", guest.node, "" if not task or task.outcome == "OK" else str(task.outcome))

    def _failure(self, task: Task, guest: Guest, *, restarts: bool, is_down: bool) -> Progress:
        outcome, log = str(task.outcome), []
        with suppress(PlatformError):
            log = self._client.rows(f"{task.path}/log", {"limit": MOST_LOG_LINES})
        cause = cause_in(log)
        # Only a log can show that a container was spared, and HA stops one outside the task.
        was_stopped = restarts and not task.is_request and (guest.in_ha or not log or shows_shutdown(log))
        return Progress(
            "failed",
            guest.node,
            f"{outcome}: {cause}" if cause and cause not in outcome else outcome,
            blame_in([*log, {"t": outcome}]),
            "down" if is_down else "restarted" if was_stopped else None,
        )


class MigrationStarter:
    """Requests migrations, directly or through the HA manager."""

    def __init__(
        self, client: ProxmoxClient, clock: Clock, settings: MoveSettings, follower: MigrationFollower
    ) -> None:
        self._client = client
        self._clock = clock
        self._settings = settings
        self._follower = follower
        self._requests: dict[str, tuple[str, float]] = {}

    @property
    def requested(self) -> dict[str, str]:
        """The targets of requests that the cluster may not show yet."""
        since = self._clock.monotonic() - HA_PATIENCE
        return {vmid: target for vmid, (target, time) in self._requests.items() if time > since}

    def forget(self, vmid: str) -> None:
        self._requests.pop(vmid, None)

    def start(self, move: Move, companions: Collection[str]) -> Handle:
        """`companions` are the guests with which HA moves this one."""
        ha_target = self._follower.ha_target(move.workload)
        earlier = self._follower.task_rows(move.source, move.workload)
        bound_for = ha_target or self._bound_for(move, companions, earlier)
        guest = self._follower.locate(move.workload, move.source)
        if guest is None:
            raise Refused("the guest no longer exists")
        if guest.node not in (move.source, move.target):
            raise Refused(f"it is on {guest.node}, and no longer on {move.source}")
        if bound_for not in (None, move.target):
            raise Refused(f"it is already moving to {bound_for}")
        if bound_for or guest.node == move.target:
            return Handle(guest.status == "running")
        if guest.lock:  # a container's lock would be noticed only by the task
            raise Refused(f"it is locked ({guest.lock})")
        running = self._follower.is_running(guest)
        if running and guest.is_vm and not self._settings.live:
            raise Refused(say(NOT_LIVE))
        values = self._options(move, guest, running)
        self._requests[guest.vmid] = (move.target, self._clock.monotonic())
        try:
            upid = self._client.begin_task(
                path_of("nodes", guest.node, guest.kind, guest.vmid, "migrate"),
                values,
                lambda: newest_since(migration_tasks(earlier), self._follower.tasks_of(move)),
            )
        except (Refused, Transient):
            self.forget(guest.vmid)
            raise
        if not UPID.fullmatch(str(upid)):
            raise Uncertain("the reply to the request names no migration task")
        return Handle(running, str(upid))

    def _bound_for(self, move: Move, companions: Collection[str], rows: list[Row]) -> str | None:
        if any(task.outcome is None for task in disk_tasks(rows)):  # which puts no lock on a VM
            raise Refused("a disk of it is being moved")
        for task in migration_tasks(rows):
            if task.outcome is None and not task.is_request:
                return target_in(self._client.rows(f"{task.path}/log")) or "another node"
        requested = self.requested
        return move.target if any(requested.get(vmid) == move.target for vmid in companions) else None

    def _options(self, move: Move, guest: Guest, running: bool) -> Row:
        values: Row = {"target": move.target}
        if self._settings.bandwidth:
            values["bwlimit"] = self._settings.bandwidth // 1024
        if running and not guest.is_vm:
            values["restart"] = 1
        if running and guest.is_vm:
            values["online"] = 1
            if self._settings.local_disks:
                values["with-local-disks"] = 1
            if self._settings.conntrack and all(map(self._carries_conntrack, (move.source, move.target))):
                values["with-conntrack-state"] = 1
        return values

    def _carries_conntrack(self, node: str) -> bool:
        if release_in(self._client.row(path_of("nodes", node, "version")).get("version")) >= (9, 0):
            with suppress(Absent):
                abilities = self._client.row(path_of("nodes", node, "capabilities", "qemu", "migration"))
                return flag(abilities.get("has-dbus-vmstate"))
        return False
