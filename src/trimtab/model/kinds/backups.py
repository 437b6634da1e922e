"""How backup jobs bear on moves."""

from enum import auto

from trimtab.model.cause import Kind


class BackupIs(Kind):
    """Why a move waits for a backup, or would cost one."""

    BACKUP_SCHEDULED = auto()
    BACKUP_STARTING = auto()
    BACKUP_MAY_CATCH_UP = auto()
    BACKUP_ON_SOME_NODES = auto()
    BACKUP_LATER_ELSEWHERE = auto()
    BACKUP_JOBS_UNREAD = auto()


class DrainAndBackup(Kind):
    """What a drain does about a backup."""

    DRAIN_AWAITS_BACKUP = auto()
    DRAIN_OVERLAPS_BACKUP = auto()
    DRAIN_ENDS_BACKUP = auto()
    BACKUP_OUTLASTED_WAIT = auto()
