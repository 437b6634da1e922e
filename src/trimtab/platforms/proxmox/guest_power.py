"""Shuts a guest down or starts it, and finds out how that went. It never pulls the plug."""

import re

from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PutOff, Refused, Uncertain
from trimtab.model.kinds.platforms import TaskResult, TaskStage
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.model.plan import Move
from trimtab.model.platform import Progress
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import flag
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.ha import why_no_shutdown
from trimtab.platforms.proxmox.migration import HA_PATIENCE, MigrationFollower
from trimtab.platforms.proxmox.tasks import ANY_UPID, Task, newest_since, tasks_in
from trimtab.text.say import say

TASKS = {
    "shut-down": re.compile(ANY_UPID.format("qmshutdown|vzshutdown|hastop")),
    "start": re.compile(ANY_UPID.format("qmstart|vzstart|hastart")),
}
NO_REQUEST = "none"  # a handle is otherwise the UPID


class GuestPower:
    """Starts guests and shuts them down."""

    def __init__(self, client: ProxmoxClient, clock: Clock, follower: MigrationFollower, grace: int) -> None:
        """`grace` is what a guest gets to shut down."""
        self._client, self._clock, self._follower = client, clock, follower
        self._grace = grace

    def request(self, move: Move) -> str:
        guest, starts = self._follower.locate(move.workload, move.source), move.action == "start"
        if guest is None or guest.node != move.source:
            raise Refused(f"it is no longer on {move.source}")
        status = path_of("nodes", guest.node, guest.kind, guest.vmid, "status")
        current = self._client.row(f"{status}/current")  # the cluster's list lags
        # A backup runs a stopped VM without booting it, and stops it again at the end.
        is_running = current.get("status") == "running" and current.get("qmpstatus") != "prelaunch"
        if current.get("lock") == "backup" and is_running != starts:
            reason = Cause(NoMigration.GUEST_LOCKED, lock="backup")
            raise PutOff(say(reason), reason)
        if is_running == starts:
            if starts:
                return NO_REQUEST
            raise Refused("something else has stopped it")  # so it is not ours to start again
        if not starts and guest.is_vm and flag((current.get("ha") or {}).get("managed")):
            raise Refused(say(why_no_shutdown(guest.vmid)))
        earlier = self._tasks(move)
        upid = self._client.begin_task(
            f"{status}/start" if starts else f"{status}/shutdown",
            {} if starts else {"timeout": self._grace_for(move)},
            lambda: newest_since(earlier, self._tasks(move)),
        )
        if not TASKS[move.action].fullmatch(str(upid)):
            raise Uncertain("the reply to the request names no task")
        return str(upid)

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        starts, waited = move.action == "start", self._clock.time() - requested_at
        tasks = [
            task
            for task in self._tasks(move)
            if (task.upid == handle if handle else task.order[0] >= int(requested_at))
        ]
        if any(task.outcome is None for task in tasks):
            stage = Cause(TaskStage.GUEST_STARTING if starts else TaskStage.GUEST_SHUTTING_DOWN)
            return Progress("running", move.source, stage)
        guest = self._follower.locate(move.workload, move.source)
        if guest is None:
            return Progress("failed", None, Cause(TaskResult.GUEST_GONE))
        if (self._follower.state_of(guest) != "stopped") == starts:
            return Progress("arrived", guest.node)
        if tasks and not tasks[-1].succeeded:
            return Progress("failed", guest.node, str(tasks[-1].outcome))
        if not (tasks or handle):
            return self._follower.unanswered(move, requested_at)
        if guest.in_ha and waited < HA_PATIENCE + self._grace_for(move):  # its task only queues the request
            return Progress("running", guest.node, Cause(TaskStage.WAITING_FOR_HA))
        result = Cause(TaskResult.GUEST_DID_NOT_START if starts else TaskResult.GUEST_DID_NOT_STOP)
        return Progress("failed", guest.node, result)

    def _grace_for(self, move: Move) -> int:
        """The guest's own settings may ask for more."""
        return max(self._grace, round(move.cost))

    def _tasks(self, move: Move) -> list[Task]:
        return list(tasks_in(self._follower.task_rows(move.source, move.workload), TASKS[move.action]))
