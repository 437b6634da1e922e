"""Finds out how far a move has come. It relies on nothing in memory, so any process can follow any move."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.plan import Move
from trimtab.model.progress import Disruption, Progress
from trimtab.platforms.proxmox.client import Client
from trimtab.platforms.proxmox.ha import parse_manager
from trimtab.platforms.proxmox.reading import Guest, guests_in
from trimtab.platforms.proxmox.tasks import Task, blame_in, cause_in, migration_tasks, shows_shutdown
from trimtab.platforms.proxmox.wire import Row, flag
from trimtab.platforms.quoting import path_of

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


class Follower:
    def __init__(self, client: Client, clock: Clock, timeout: float) -> None:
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
            return Progress("running", move.source, "looking for its task")
        return Progress("absent", move.source)

    def progress(self, move: Move, handle: Handle | None, requested_at: float) -> Progress:
        own = next(iter(migration_tasks([{"upid": handle.upid}])), None) if handle else None
        if own is None:
            return self._trace(move, handle, requested_at, (int(requested_at), 0, 0))
        own = self.with_outcome(own)
        if own.outcome is None:
            return Progress("running", move.source, "asking HA" if own.is_request else "migrating")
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
            return Progress("running", move.source, "migrating")
        if ha_target or any(task.outcome is None for task in tasks):
            return Progress("running", None, "waiting for HA")
        last = tasks[-1] if tasks and tasks[-1].order >= since else None
        guest = self.locate(move.workload, move.target if last and last.succeeded else move.source)
        if last and not (last.is_request and last.succeeded):
            return self._conclude(move, handle, last, guest)
        if guest is None or guest.node != move.source:
            # Its task may have begun and ended between the two reads.
            made = [task for task in self.tasks_of(move) if not task.is_request]
            if made and made[-1].outcome is None:
                return Progress("running", move.source, "migrating")
            return self._conclude(move, handle, made[-1] if made and made[-1].order >= since else None, guest)
        if handle is None and last is None:
            return self.unanswered(move, requested_at)
        if self._clock.time() - requested_at < HA_PATIENCE:
            return Progress("running", guest.node, "waiting for HA")
        cause = f"HA did not act on the request, as when {move.target} is offline or in maintenance"
        return Progress("failed", guest.node, cause)

    def _conclude(
        self, move: Move, handle: Handle | None, task: Task | None, guest: Guest | None
    ) -> Progress:
        if guest is None:
            return Progress("failed", None, "the guest no longer exists")
        was_running = handle.was_running if handle else move.downtime
        is_down = (
            was_running
            and not (task and task.is_request and not task.succeeded)
            and not self.is_running(guest)
        )
        # HA starts a container in a later round.
        if is_down and guest.in_ha and task and task.ended and self._clock.time() - task.ended < HA_PATIENCE:
            return Progress("running", guest.node, "waiting for HA to start it")
        restarts = was_running and not guest.is_vm
        if task and not task.succeeded:
            return self._failure(task, guest, restarts=restarts, is_down=is_down)
        if guest.node != move.target:
            disruption: Disruption | None = "down" if is_down else "restarted" if restarts else None
            detail = f"its migration has ended, but it is on {guest.node}"
            return Progress("failed", guest.node, detail, None, disruption)
        if is_down:
            return Progress(
                "failed", guest.node, f"it reached {guest.node}, but is no longer running", None, "down"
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
