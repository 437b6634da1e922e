"""How backup jobs bear on moves."""

from trimtab.model.kinds.backups import BackupIs, DrainAndBackup
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    BackupIs.BACKUP_SCHEDULED: "The backup job {job} starts at {start:time}",
    BackupIs.BACKUP_STARTING: "The backup job {job} is just starting",
    BackupIs.BACKUP_MAY_CATCH_UP: "{node} has just booted, and may repeat a missed run of backup job {job}",
    BackupIs.BACKUP_ON_SOME_NODES: "It is backed up only on {nodes}, by {jobs}",
    BackupIs.BACKUP_LATER_ELSEWHERE: "It is backed up at {start:time}, and on {nodes} only much later",
    BackupIs.BACKUP_JOBS_UNREAD: "The backup schedule could not be read, so a move may run into a backup",
    DrainAndBackup.DRAIN_AWAITS_BACKUP: "The drain waits for the backup of {workloads}",
    DrainAndBackup.DRAIN_OVERLAPS_BACKUP: (
        "{workloads} may miss a backup, as there is no time to move {workloads:it/them} between two runs"
    ),
    DrainAndBackup.DRAIN_ENDS_BACKUP: (
        "No job backs up {workloads} on {nodes}",
        "Extend a backup job to {nodes}, or bring {workloads:it/them} back soon",
    ),
    DrainAndBackup.BACKUP_OUTLASTED_WAIT: (
        "The drain waited {seconds:duration} for its backup",
        "Drain again once that has ended",
    ),
}
