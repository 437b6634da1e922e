"""Whether one change to a cluster would lose headroom that it has."""

from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.failover.failures import failures_of, nodes_in
from trimtab.planning.failover.survey import smallest, survey

WORK = 50_000  # restarts of workloads, in all the changes that one answer compares
FEWEST_CHANGES = 3


class Baseline:
    def __init__(self, snapshot: Snapshot, at_once: int) -> None:
        """`snapshot` has no holds or relaxations in it, which mean nothing to a restart."""
        self.snapshot = snapshot
        restarts = survey(snapshot, failures_of(snapshot, at_once).tried).restarts
        self._absorbed = list(restarts)
        size = max(sum(map(len, restarts.values())), len(snapshot.workloads), 1)
        self.affordable = max(WORK // size, FEWEST_CHANGES)  # changes to judge

    def loss_in(self, changed: Snapshot) -> str | None:
        lost = sorted(nodes_in(smallest(survey(changed, self._absorbed).lacks)))
        return f"it would lose the failover headroom of {listed(lost)}" if lost else None
