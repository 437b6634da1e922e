"""The scheduled backup jobs: which guests each covers, on which nodes, and when it runs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from trimtab.model.errors import PlatformError
from trimtab.platforms.proxmox.api_values import Row, flag, number, words
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import Guest

LATE_START = 90  # each node looks for due jobs once a minute, and the task takes a moment to show
CALENDAR_KEPT_SECONDS = 3600  # the time zone may change
FEWEST_RUNS_AHEAD = 5  # of the ten that Proxmox gives


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduledBackup:
    """An enabled job of /cluster/backup."""

    name: str
    vmids: frozenset[str] | None  # None is all that are not excluded
    excluded: frozenset[str]
    pool: str | None
    node: str | None
    storage: str | None
    repeats_missed: bool
    runs: tuple[float, ...]  # by the cluster's clock; the first may be due already

    def selects(self, guest: Guest, visible_pools: Collection[str]) -> bool | None:
        """None if its pool is hidden from us."""
        if self.pool:
            return guest.pool == self.pool if self.pool in visible_pools else None
        return guest.vmid not in self.excluded if self.vmids is None else guest.vmid in self.vmids


@dataclass(frozen=True, slots=True)
class _Calendar:
    runs: tuple[float, ...]
    kept_until: float


class BackupJobReader:
    """Reads the jobs. Proxmox itself works out their calendars, in its own time zone."""

    def __init__(self, client: ProxmoxClient) -> None:
        self._client = client
        self._calendars: dict[str, _Calendar] = {}  # by schedule

    def read(self) -> tuple[list[ScheduledBackup], float]:
        """With the cluster's time."""
        rows = [row for row in self._client.rows("/cluster/backup") if flag(row.get("enabled", 1))]
        now = self._client.cluster_time()
        next_runs = {str(row.get("schedule", "")): number(row.get("next-run")) for row in rows}
        calendars = self._client.each(lambda one: self._calendar(one, next_runs[one], now), next_runs)
        self._calendars = dict(zip(next_runs, calendars, strict=True))
        return [self._job(row, now) for row in rows], now

    def _calendar(self, schedule: str, next_run: float | None, now: float) -> _Calendar:
        """`next-run` skips a run that is due and has yet to start, and jobs in vzdump.cron lack it."""
        kept, since = self._calendars.get(schedule, _Calendar((), 0)), now - LATE_START
        if now < kept.kept_until and (next_run is None or next_run in kept.runs):
            return kept
        runs = {*(run for run in kept.runs if since < run <= now), next_run}
        ahead: list[float] = []
        with suppress(PlatformError):
            rows = self._client.rows(
                "/cluster/jobs/schedule-analyze", {"schedule": schedule, "starttime": int(since)}
            )
            ahead = sorted(filter(None, (number(row.get("timestamp")) for row in rows)))
        until = ahead[-FEWEST_RUNS_AHEAD] if len(ahead) > FEWEST_RUNS_AHEAD else now + LATE_START
        return _Calendar(
            tuple(sorted(filter(None, runs.union(ahead)))), min(until, now + CALENDAR_KEPT_SECONDS)
        )

    def _job(self, row: Row, now: float) -> ScheduledBackup:
        vmids = frozenset(words(row.get("vmid")))
        return ScheduledBackup(
            name=str(row.get("id")),
            vmids=None if not vmids and (flag(row.get("all")) or row.get("exclude")) else vmids,
            excluded=frozenset(words(row.get("exclude"))),
            pool=row.get("pool") or None,
            node=row.get("node") or None,
            storage=row.get("storage") or None,
            repeats_missed=flag(row.get("repeat-missed")),
            runs=tuple(
                run for run in self._calendars[str(row.get("schedule", ""))].runs if run > now - LATE_START
            ),
        )
