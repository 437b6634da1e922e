"""What a drain's moves mean for backups. Optional moves keep clear of them, in `rules/mobility.py`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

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


def with_returns(snapshot: Snapshot, moves: Iterable[Move]) -> Snapshot:
    """Pins to their jobs' nodes the guests that these moves took out of their backup, and left so.

    Any other guest is without a backup because somebody wants that.
    """
    targets = defaultdict[str, list[str]](list)
    for move in moves:
        targets[move.workload].append(move.target)

    def returning(workload: Workload) -> Workload:
        pin, trail = workload.backed_up_elsewhere, targets.get(workload.id)
        if pin and trail and trail[-1] == workload.node and set(snapshot.nodes_of(pin)).isdisjoint(trail):
            return replace(workload, pins=(*workload.pins, pin), backed_up_elsewhere=None)
        return workload

    return replace(snapshot, workloads=tuple(map(returning, snapshot.workloads))) if targets else snapshot
