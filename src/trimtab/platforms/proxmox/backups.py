"""Gives each workload its running or next backup.

A job lists its guests when it starts, and locks each only in its turn. One that has left by then is missed.
"""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise, takewhile

from trimtab.model.cause import Cause
from trimtab.model.clock import HOUR
from trimtab.model.errors import PlatformError, Refused
from trimtab.model.kinds.backups import BackupIs
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.model.snapshot import NextBackup, Pin, Snapshot, Workload
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import number, words
from trimtab.platforms.proxmox.backup_jobs import LATE_START, BackupJobReader, ScheduledBackup
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading

UPID = re.compile(r"UPID:([^:]+):(?:[0-9A-F]+:){3}vzdump:(\d*):.+:")
COMMAND = re.compile(r"INFO: starting new backup job: vzdump (.*)")
ENDED = re.compile(r"INFO: Finished Backup of VM (\d+)|ERROR: Backup of VM (\d+) failed")
MOST_LOG_LINES = 50_000  # in one read
PENDING = NextBackup(reason=Cause(NoMigration.BACKUP_PENDING))
LOCKED = NextBackup(reason=Cause(NoMigration.GUEST_LOCKED, lock="backup"))
CATCH_UP_SECONDS = 300  # of uptime, by which a node has started the runs that it missed
GAPS_WITHIN = 1800  # a drain does not wait for a longer gap that comes later than this
SHORT_DELAY = 12 * HOUR  # by which a move may put a backup off, however frequent that is


@dataclass
class RunningBackup:
    """Until its log says more, it is taken to cover every guest of its node."""

    node: str
    vmids: set[str]
    pool: str | None = None
    spared: set[str] = field(default_factory=set)  # left out, or finished
    lines_read: int = 0

    def covers(self, guest: Guest, visible_pools: Collection[str]) -> bool:
        in_pool = self.pool not in visible_pools or self.pool == guest.pool
        chosen = in_pool and (not self.vmids or guest.vmid in self.vmids)
        return chosen and guest.node == self.node and guest.vmid not in self.spared

    def read(self, lines: Iterable[str]) -> None:
        for line in lines:
            if ended := ENDED.match(line):
                self.spared.add(ended[1] or ended[2])
            elif command := COMMAND.match(line):
                with suppress(ValueError):  # a line break in a quoted note cuts the line short
                    self._select(command[1])

    def _select(self, arguments: str) -> None:
        vmids, options = vzdump_arguments(arguments)
        self.vmids, self.pool = set(vmids), options.get("--pool")
        if not self.pool:
            self.spared.update(words(options.get("--exclude")))


def vzdump_arguments(text: str) -> tuple[list[str], dict[str, str]]:
    """The VMIDs and the options of a command line, as a task's log shows it."""
    arguments = shlex.split(text)
    vmids = list(takewhile(str.isdigit, arguments))
    return vmids, dict(zip(arguments[len(vmids) :: 2], arguments[len(vmids) + 1 :: 2], strict=False))


class Backups:
    """Reads the backups that run and those that are scheduled."""

    def __init__(self, client: ProxmoxClient) -> None:
        self._client = client
        self._jobs: dict[str, RunningBackup] = {}
        self._scheduled = BackupJobReader(client)

    def add_to(self, snapshot: Snapshot, reading: ProxmoxReading) -> Snapshot:
        """The schedule is read first, so that a job which starts in between shows in one of the two."""
        try:
            jobs, now = self._scheduled.read()
        except Refused as error:
            jobs, now, warning = [], 0, Cause(BackupIs.BACKUP_JOBS_UNREAD, str(error))
            snapshot = replace(snapshot, warnings=(*snapshot.warnings, warning))
        schedule, pending = _Schedule(jobs, now, reading), self._pending(reading)

        def marked(workload: Workload) -> Workload:
            guest = reading.guests[workload.part_of or workload.id]
            cover = schedule.of(guest)
            backup = cover.backup
            if guest.lock == "backup" or guest.vmid in pending:
                backup, workload = LOCKED if guest.lock == "backup" else PENDING, replace(workload, busy=True)
            if (cover.pins or cover.elsewhere) and not workload.part_of:
                backup = replace(backup, nodes=cover.only_on) if backup else None
                pins = (*workload.pins, *cover.pins)
                return replace(workload, backup=backup, pins=pins, backed_up_elsewhere=cover.elsewhere)
            return replace(workload, backup=backup) if backup else workload

        return replace(snapshot, workloads=tuple(map(marked, snapshot.workloads)))

    def _pending(self, reading: ProxmoxReading) -> set[str]:
        running = filter(None, map(UPID.fullmatch, reading.running_tasks))
        self._jobs = {
            task[0]: self._jobs.get(task[0]) or RunningBackup(task[1], set(words(task[2])))
            for task in running
        }
        for upid, job in self._jobs.items():
            if job.node in reading.hosts:
                with suppress(PlatformError):
                    self._catch_up(upid, job)
        return {
            vmid
            for vmid, guest in reading.guests.items()
            if any(job.covers(guest, reading.pools) for job in self._jobs.values())
        }

    def _catch_up(self, upid: str, job: RunningBackup) -> None:
        query = {"start": job.lines_read, "limit": MOST_LOG_LINES}
        rows = self._client.rows(path_of("nodes", job.node, "tasks", upid, "log"), query)
        job.read(str(row.get("t")) for row in rows)
        job.lines_read += max(len(rows) - 1, 0)  # the last may be half written, or stand for an empty log


@dataclass(frozen=True, slots=True)
class _Cover:
    """What the jobs mean for a guest on its node."""

    backup: NextBackup | None = None
    pins: tuple[Pin, ...] = ()  # keep it where it loses no backup
    only_on: tuple[str, ...] | None = None
    elsewhere: Pin | None = None


class _Schedule:
    """The jobs at one moment. Most guests of a node share theirs, so each set is judged once."""

    def __init__(self, jobs: list[ScheduledBackup], now: float, reading: ProxmoxReading) -> None:
        self._jobs, self._now, self._reading = jobs, now, reading
        self._judged = cache(self._judge)

    def of(self, guest: Guest) -> _Cover:
        return self._judged(guest.node, tuple(job.selects(guest, self._reading.pools) for job in self._jobs))

    def _judge(self, node: str, selected: tuple[bool | None, ...]) -> _Cover:
        jobs = [
            (job, sure, self._nodes(job))
            for job, sure in zip(self._jobs, selected, strict=True)
            if sure is not False and job.runs
        ]
        # A job that may not cover it at all is no reason to leave one that may.
        everywhere = self._reading.nodes.keys()
        counted = [
            (job, nodes) for job, sure, nodes in jobs if sure or (node in nodes and nodes != everywhere)
        ]
        covered = tuple(sorted({name for _, nodes in counted for name in nodes}))
        why = Cause(BackupIs.BACKUP_ON_SOME_NODES, nodes=covered, jobs=[job.name for job, _ in counted])
        pin = Pin(nodes=covered, reason=why, strict=False)
        if not (here := [job for job, _, nodes in jobs if node in nodes]):
            return _Cover(elsewhere=pin if covered else None)
        backup = self._next(here, node)
        if node not in covered:
            return _Cover(backup)
        in_time = tuple(self._in_time(node, counted))
        if everywhere == set(covered):
            return _Cover(backup, in_time)
        return _Cover(backup, (pin, *in_time), only_on=covered)

    def _in_time(self, node: str, jobs: list[tuple[ScheduledBackup, set[str]]]) -> Iterator[Pin]:
        """Keeps it off the nodes whose own jobs have had their turn, while that of its node is to come."""
        runs = min(job.runs for job, nodes in jobs if node in nodes)
        latest = runs[0] + max(SHORT_DELAY, (runs[1] - runs[0]) / 2 if len(runs) > 1 else 0)
        timely = {name for job, nodes in jobs if job.runs[0] <= latest for name in nodes}
        if late := {name for _, nodes in jobs for name in nodes} - timely:
            why = Cause(BackupIs.BACKUP_LATER_ELSEWHERE, start=runs[0], nodes=sorted(late))
            others = tuple(sorted(self._reading.nodes.keys() - late))
            yield Pin(nodes=others, reason=why, strict=False, passive=True)

    def _nodes(self, job: ScheduledBackup) -> set[str]:
        """Those on which it runs, and has its storage. One that no node shows may be hidden from us."""
        reading = self._reading
        stored = {name for name in reading.nodes if job.storage in reading.storages.get(name, {})}
        return {name for name in stored or reading.nodes if job.node in (None, name)}

    def _next(self, jobs: list[ScheduledBackup], node: str) -> NextBackup:
        uptime = number(self._reading.nodes[node].get("uptime"))
        if (
            uptime is not None
            and uptime < CATCH_UP_SECONDS
            and (late := [job for job in jobs if job.repeats_missed])
        ):
            return NextBackup(reason=Cause(BackupIs.BACKUP_MAY_CATCH_UP, node=node, job=late[0].name))
        start, name = min((job.runs[0], job.name) for job in jobs)
        # Past the last known run of a job, a gap between those of the others may be none.
        known_until = min((job.runs[-1] for job in jobs if len(job.runs) > 1), default=start)
        runs = sorted({run for job in jobs for run in job.runs if run <= known_until})
        gaps = [
            max(later - run - LATE_START, 0) for run, later in pairwise(runs) if run - start <= GAPS_WITHIN
        ]
        return NextBackup(
            reason=Cause(BackupIs.BACKUP_SCHEDULED, job=name, start=start)
            if start > self._now
            else Cause(BackupIs.BACKUP_STARTING, job=name),
            starts_in=max(round(start - self._now), 0),
            longest_gap=max(gaps, default=None),
        )
