"""Backup jobs: each run is one task on one node, which locks its guests in turn."""

from collections.abc import Sequence
from functools import partial

from trimtab.simulation.cluster import ROOT, BackupJob, Guest
from trimtab.simulation.schedules import next_event
from trimtab.simulation.state import State

ROUND = 60  # pvescheduler's, whatever the speed
DRIFTS = (50, 5, 30)  # how far into the minute the rounds of the nodes have slipped


class Backup:
    """`arguments` are vzdump's, as its log shows them, and select the guests in `vmids`."""

    def __init__(self, state: State, node: str, arguments: str, vmids: Sequence[int], seconds: float) -> None:
        self._state, self._seconds, self._waiting = state, seconds, sorted(vmids)
        self.task = state.tasks.begin(node, "vzdump", vmids[0] if len(vmids) == 1 else "", ROOT)
        self.task.log.append(f"INFO: starting new backup job: vzdump {arguments}")
        self.missed: list[int] = []
        self._begin_next()

    def _begin_next(self) -> None:
        while self._waiting:
            guest = self._state.cluster.guests.get(vmid := self._waiting.pop(0))
            if guest and guest.node == self.task.node and not guest.lock:
                guest.lock = "backup"
                self.task.log.append(f"INFO: Starting Backup of VM {guest.vmid} ({guest.kind})")
                self._state.timeline.after(self._seconds, partial(self._finish, guest))
                return
            self.missed.append(vmid)
            self.task.log.append(f"ERROR: Backup of VM {vmid} failed - it is locked or gone")
        self._state.tasks.end(self.task, "job errors" if self.missed else "OK")

    def _finish(self, guest: Guest) -> None:
        guest.lock = None
        self.task.log.append(f"INFO: Finished Backup of VM {guest.vmid} (00:00:00)")
        self._begin_next()


class BackupScheduler:
    """Each node looks once a minute for the jobs that are due, and lists the guests that it has then."""

    def __init__(self, state: State) -> None:
        self.runs: list[Backup] = []
        self._state = state
        self._last: dict[tuple[str, str], float] = {}  # by node and job
        self._running: dict[str, Backup] = {}  # a node runs one at a time
        timeline = state.timeline
        for index, node in enumerate(state.cluster.nodes if state.cluster.backup_jobs else ()):
            timeline.at((DRIFTS[index % len(DRIFTS)] - timeline.epoch) % ROUND, partial(self._round, node))

    def _round(self, node: str) -> None:
        cluster, timeline = self._state.cluster, self._state.timeline
        timeline.at(timeline.now + ROUND, partial(self._round, node))
        for job in cluster.backup_jobs:
            key = (node, job.name)
            if not cluster.nodes[node].online:
                if not job.repeat_missed:
                    self._last[key] = timeline.epoch
            elif job.enabled and job.node in (None, node):
                is_due = next_event(job.schedule, self._last.get(key, timeline.started_at)) <= timeline.epoch
                if is_due and (node not in self._running or self._running[node].task.ended):
                    self._last[key] = timeline.epoch
                    self._start(node, job)

    def _start(self, node: str, job: BackupJob) -> None:
        vmids = [one.vmid for one in self._state.cluster.guests_on(node) if job.includes(one)]
        if job.pool:
            arguments = f"--pool {job.pool}"
        elif job.vmids is not None:
            arguments = " ".join(map(str, job.vmids))
        else:
            arguments = "--all 1" + (f" --exclude {','.join(map(str, job.exclude))}" if job.exclude else "")
        if vmids:
            self._running[node] = Backup(self._state, node, arguments, vmids, job.seconds)
            self.runs.append(self._running[node])
