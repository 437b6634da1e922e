"""Keeps a drain's moves back while a backup runs or is near, and gives them up in the end."""

from collections.abc import Iterable

from trimtab.execution.context import Context
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.backups import DrainAndBackup
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.planning.backups import backup_waits, backups_lost, with_backup
from trimtab.planning.rules.mobility import is_drained

POLL_SECONDS = 15


class BackupWaits:
    """The moves that wait for a backup: each for `moves.timeout` from when that was due."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._due_at: dict[Move, float] = {}
        self.waiting: set[Move] = set()
        self.next_poll: float | None = None

    @property
    def is_due(self) -> bool:
        return self.next_poll is not None and self.next_poll <= self._context.clock.monotonic()

    def review(self, snapshot: Snapshot, wanted: Iterable[Move]) -> dict[Move, Reason]:
        """Returns the moves that are given up."""
        now, timeout = self._context.clock.monotonic(), self._context.settings.moves.timeout
        self.waiting, news, given_up = set(), [], dict[Move, Reason]()
        for move, workload, backup in with_backup(snapshot, wanted):
            waited = now - self._due_at.get(move, now)
            # The runs of a frequent job may fill the gaps that its schedule seems to leave.
            is_hurried = backup.longest_gap is not None and backup.longest_gap < timeout / 2 < waited
            is_free = workload.movable and not workload.moving_to and is_drained(snapshot, workload)
            if not (is_free and backup.holds_drain(0 if is_hurried else workload.cost)):
                continue
            if move not in self._due_at:
                self._due_at[move] = now + backup.starts_in
                news.append(move)
            if waited < timeout:
                self.waiting.add(move)
            else:
                given_up[move] = Cause(DrainAndBackup.BACKUP_OUTLASTED_WAIT, backup.reason, seconds=timeout)
        if notice := backup_waits(snapshot, news):
            self._context.notice(notice)
        self.next_poll = now + POLL_SECONDS if self.waiting else None
        return given_up

    def warn_of(self, snapshot: Snapshot, move: Move) -> None:
        """As it starts, if it may cost a backup. Nobody may have seen the plan."""
        for _, workload, backup in with_backup(snapshot, [move]):
            if lost := backups_lost(snapshot, [move]):
                self._context.notice(lost)
            elif backup.is_in_the_way(workload.cost):
                self._context.notice(
                    Cause(DrainAndBackup.DRAIN_OVERLAPS_BACKUP, backup.reason, workloads=[workload.named])
                )
