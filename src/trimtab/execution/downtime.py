"""Which workloads may be restarted while nobody is there to agree."""

from trimtab.config.settings import Settings
from trimtab.model.cause import Cause, Remedy
from trimtab.model.goal import Goal
from trimtab.model.kinds.run import NotMoved
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.scope import hold_where, nodes_to_leave

NO_CONSENT = Cause(NotMoved.NEEDS_CONSENT, remedies=[Remedy("daemon.allow_downtime", True)])


def without_unagreed_downtime(snapshot: Snapshot, goal: Goal, settings: Settings) -> Snapshot:
    """Only drains are concerned: the readers keep optional moves from any restart that is not agreed to."""
    if settings.daemon.allow_downtime:
        return snapshot
    nodes = nodes_to_leave(snapshot, goal)

    def why(workload: Workload) -> Cause | None:
        is_restarted = workload.downtime and workload.node in nodes
        return NO_CONSENT if is_restarted and not _is_agreed(workload, settings) else None

    return hold_where(snapshot, why) if nodes else snapshot


def _is_agreed(workload: Workload, settings: Settings) -> bool:
    """What may be restarted for mere balance may be restarted for a drain."""
    if not workload.drain_only:
        return True
    if workload.owner:
        return bool(settings.kubernetes and "single-replicas" in settings.kubernetes.evict)
    return settings.guests.move_containers == "always"
