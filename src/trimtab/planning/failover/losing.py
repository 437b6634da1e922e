"""Whether one change to a cluster would lose headroom that it has."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.failover.failures import failures_of, nodes_in
from trimtab.planning.failover.outage import Failure
from trimtab.planning.failover.survey import Lack, smallest, survey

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


def lost_without(
    nodes: Collection[str], after: Snapshot, at_once: int, before: Snapshot | None, most: int | None = None
) -> dict[Failure, Lack]:
    """The failures that `after` could not absorb with these nodes off, less those that `before` could not.

    With `most`, only so many of the largest failures are tried.
    """
    off = (replace(node, state="offline") if node.name in nodes else node for node in after.nodes)
    after = replace(after, nodes=tuple(off))
    tried = [each for each in failures_of(after, at_once).tried if not any(name in nodes for name in each)]
    if most is not None:
        size = {node.name: node.capacity.get("memory", 0) for node in after.nodes}
        tried = sorted(tried, key=lambda failure: -sum(size[name] for name in failure))[:most]
    lacks = survey(after, tried).lacks
    excused = survey(before, lacks).lacks if before and lacks else {}
    return smallest({failure: lack for failure, lack in lacks.items() if failure not in excused})
