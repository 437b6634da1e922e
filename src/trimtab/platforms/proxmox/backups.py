"""Guests that a running backup job has yet to finish with.

A job lists its guests when it starts, and locks each only in its turn. One that has left by then is missed.
"""

import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile

from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.model.snapshot import Snapshot
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import words
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading

UPID = re.compile(r"UPID:([^:]+):(?:[0-9A-F]+:){3}vzdump:(\d*):.+:")
COMMAND = re.compile(r"INFO: starting new backup job: vzdump (.*)")
ENDED = re.compile(r"INFO: Finished Backup of VM (\d+)|ERROR: Backup of VM (\d+) failed")
MOST_LOG_LINES = 50_000  # in one read
REASON = Cause(NoMigration.BACKUP_PENDING)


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
                    self._select(shlex.split(command[1]))

    def _select(self, arguments: list[str]) -> None:
        vmids = list(takewhile(str.isdigit, arguments))
        options = dict(zip(arguments[len(vmids) :: 2], arguments[len(vmids) + 1 :: 2], strict=False))
        self.vmids, self.pool = set(vmids), options.get("--pool")
        if not self.pool:
            self.spared.update(words(options.get("--exclude")))


class Backups:
    """Tells which guests a running backup has yet to reach."""

    def __init__(self, client: ProxmoxClient) -> None:
        self._client = client
        self._jobs: dict[str, RunningBackup] = {}

    def pending(self, reading: ProxmoxReading) -> set[str]:
        rows = self._client.rows("/cluster/tasks")
        running = filter(None, (UPID.fullmatch(str(row.get("upid"))) for row in rows if "endtime" not in row))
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


def with_backups(snapshot: Snapshot, pending: set[str]) -> Snapshot:
    workloads = tuple(
        replace(workload, movable=False, reason=REASON, busy=True)
        if workload.id in pending and workload.movable
        else workload
        for workload in snapshot.workloads
    )
    return replace(snapshot, workloads=workloads)
