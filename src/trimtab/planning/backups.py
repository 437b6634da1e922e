"""What a drain's moves mean for backups. Optional moves keep clear of them, in `rules/mobility.py`."""

from collections.abc import Iterable, Iterator

from trimtab.model.cause import Cause
from trimtab.model.kinds.backups import DrainAndBackup
from trimtab.model.plan import Move
from trimtab.model.snapshot import NextBackup, Snapshot, Workload
from trimtab.planning.rules.mobility import is_drained


def with_backup(snapshot: Snapshot, moves: Iterable[Move]) -> Iterator[tuple[Move, Workload, NextBackup]]:
    for move in moves:
        if (workload := snapshot.workload_by_id.get(move.workload)) and workload.backup:
            yield move, workload, workload.backup


def backup_waits(snapshot: Snapshot, moves: Iterable[Move]) -> Cause | None:
    waiting = {
        workload.named: backup.reason
        for _, workload, backup in with_backup(snapshot, moves)
        if is_drained(snapshot, workload) and backup.holds_drain(workload.cost)
    }
    why = Cause.all(*waiting.values(), most=2)
    return Cause(DrainAndBackup.DRAIN_AWAITS_BACKUP, why, workloads=waiting) if waiting else None


def backups_lost(snapshot: Snapshot, moves: Iterable[Move]) -> Cause | None:
    """Names the workloads that these moves take to a node where no job covers them."""
    lost = {
        workload.named: move.target
        for move, workload, backup in with_backup(snapshot, moves)
        if backup.nodes and move.target not in backup.nodes
    }
    return (
        Cause(DrainAndBackup.DRAIN_ENDS_BACKUP, workloads=lost, nodes=sorted(set(lost.values())))
        if lost
        else None
    )
