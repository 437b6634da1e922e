"""Proxmox's worker tasks."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from trimtab.simulation.statistics import UPTIME_AT_START
from trimtab.simulation.timeline import Timeline

ROOT = "root@pam"


@dataclass
class Task:
    """A simulated worker task."""

    node: str
    type: str
    vmid: int | str  # empty for a job over several guests
    login: str
    pid: int
    started: float
    ended: float | None = None
    exit_status: str | None = None
    log: list[str] = field(default_factory=list)
    on_cancel: Callable[[], None] | None = None

    @property
    def pstart(self) -> int:
        return 0x14000000 + self.pid

    @property
    def upid(self) -> str:
        numbers = f"{self.pid:08X}:{self.pstart:08X}:{int(self.started):08X}"
        return f"UPID:{self.node}:{numbers}:{self.type}:{self.vmid}:{self.login}:"


class Tasks:
    """The simulated tasks, running and ended."""

    def __init__(self, timeline: Timeline) -> None:
        self.by_upid: dict[str, Task] = {}
        self.by_node: defaultdict[str, list[Task]] = defaultdict(list)  # oldest first
        self._timeline = timeline
        self._pids = itertools.count(0xA000)

    def begin(self, node: str, kind: str, vmid: int | str, login: str) -> Task:
        task = Task(node, kind, vmid, login, next(self._pids), self._timeline.epoch)
        self.by_upid[task.upid] = task
        self.by_node[node].append(task)
        return task

    def note_power(self, node: str, phase: str) -> None:
        """The service pve-guests runs a task at each boot and at each orderly shutdown."""
        if phase not in ("up", "stopping"):
            return
        if not any(task.type == "startall" for task in self.by_node[node]):
            first = self.begin(node, "startall", "", ROOT)
            self.end(first, "OK")
            first.started = first.ended = self._timeline.started_at - UPTIME_AT_START
            self.by_node[node].insert(0, self.by_node[node].pop())
        self.end(self.begin(node, "startall" if phase == "up" else "stopall", "", ROOT), "OK")

    def end(self, task: Task, exit_status: str) -> None:
        task.ended, task.exit_status, task.on_cancel = self._timeline.epoch, exit_status, None
        if exit_status == "OK" or exit_status.startswith("WARNINGS"):
            task.log.append(f"TASK {exit_status}")
        elif exit_status != "unexpected status":  # a dead worker writes no last line
            task.log.append(f"TASK ERROR: {exit_status}")
