"""Keeps the recent history of CPU use up to date."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.client import BadParameter, ProxmoxClient
from trimtab.platforms.proxmox.cpu_history import (
    LONGEST_WINDOW,
    SHORTEST_WINDOW,
    CpuAverages,
    Samples,
    averages,
    extended,
    seconds_in_one_reply,
)
from trimtab.platforms.proxmox.hangs import EXPORT
from trimtab.platforms.proxmox.reading import Guest
from trimtab.platforms.proxmox.tasks import Task, migration_tasks, tasks_on

KEPT_SECONDS = 30
OVERLAP_SECONDS = 20  # nodes report at different moments


class CpuReader:
    """Reads and keeps recent samples of CPU use."""

    def __init__(self, client: ProxmoxClient, clock: Clock, balances_cpu: bool) -> None:
        self._client = client
        self._clock = clock
        # History is bulky, so much of it is read only where it decides moves.
        self._window = LONGEST_WINDOW if balances_cpu else SHORTEST_WINDOW
        self._samples: Samples = {}
        self._averages = CpuAverages()
        self._read_at = -math.inf
        self._read_until = 0.0
        self.trouble: str | None = None

    def read(
        self, nodes: Collection[str], guests: Mapping[str, Guest], tasks: list[Task], hung: Collection[str]
    ) -> CpuAverages:
        if self._clock.monotonic() - self._read_at < KEPT_SECONDS:
            return self._averages
        now = self._clock.time()
        since = now - self._window
        start = max(since, now - seconds_in_one_reply(len(guests)), self._read_until - OVERLAP_SECONDS)
        query = {"history": 1, "start-time": int(start)}
        try:
            points = self._export(query, nodes if hung else None).get("data") or []
            lists = self._client.each(lambda node: tasks_on(self._client, node, since=int(since)), nodes)
        except PlatformError as error:
            self.trouble = str(error)  # the last averages are still better than a single sample
            if self._read_until < since:
                self._averages = CpuAverages()
        else:
            self.trouble, self._read_until = None, now
            self._samples = extended(self._samples, points, since)
            places = {vmid: guest.node for vmid, guest in guests.items()}
            ended = tasks + migration_tasks(row for rows in lists for row in rows)
            self._averages = averages(self._samples, places, ended)
        self._read_at = self._clock.monotonic()
        return self._averages

    def _export(self, query: Row, only: Collection[str] | None) -> Row:
        """A hung peer would block one of the host's workers for 20 s. Before 9 no peers can be chosen."""
        if only:
            with suppress(BadParameter):
                return self._client.row(EXPORT, query | {"node-list": ",".join(only)}, retry=False)
        return self._client.row(EXPORT, query if only is None else query | {"local-only": 1}, retry=False)
