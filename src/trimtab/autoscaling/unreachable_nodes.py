"""Deletes the Node objects of a group's nodes that stay unreachable, so that their pods are replaced."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence

from trimtab.autoscaling.clients import GroupNodes
from trimtab.autoscaling.machines import MachineRegistry
from trimtab.autoscaling.runtime import ScalingRuntime
from trimtab.autoscaling.scale_in_candidates import bars
from trimtab.model.cause import Cause
from trimtab.model.kinds.scaling import NodeOutage
from trimtab.model.scaling import UnreachableNode
from trimtab.model.snapshot import Snapshot

FORMAT = "trimtab-node-deletions/1"
MOST_DELETIONS, WITHIN = 3, 3600  # in the whole cluster
JUDGE_EVERY = 60  # seconds, as it takes a read of the whole cluster


class UnreachableNodes:
    """Deletes the Node objects of one group that stay unreachable, where that is safe."""

    def __init__(self, runtime: ScalingRuntime, nodes: GroupNodes, group: str) -> None:
        self._runtime, self._nodes, self._group = runtime, nodes, group
        self._due, self._warnings = -math.inf, list[Cause]()

    def delete_overdue(self) -> list[Cause]:
        """Call each round. Returns why some stay."""
        outages, now = self._nodes.outages(self._group), self._runtime.clock.monotonic()
        if not any(one.overdue for one in outages):
            self._due, self._warnings = -math.inf, []
        elif now >= self._due:
            self._warnings = list(self._judge(outages))
            self._due = now + JUDGE_EVERY if self._warnings else now
        return self._warnings

    def _judge(self, outages: Sequence[UnreachableNode]) -> Iterator[Cause]:
        with self._runtime.connect(self._runtime.settings.for_inner()) as platform:
            snapshot = platform.observe()
        members = [one.name for one in self._nodes.registered(self._group)]
        common = _common_outage(snapshot, members, {one.node for one in outages})
        for outage in (one for one in outages if one.overdue):
            if why := Cause.all(*bars(snapshot, (outage.node,)), most=3) or common or self._cap():
                yield Cause(NodeOutage.NODE_OBJECT_KEPT, why, node=outage.node)
            else:
                self._delete(outage)

    def _cap(self) -> Cause | None:
        if len(self._recent()) < MOST_DELETIONS:
            return None
        return Cause(NodeOutage.DELETIONS_CAPPED, most=MOST_DELETIONS)

    def _delete(self, outage: UnreachableNode) -> None:
        runtime = self._runtime
        MachineRegistry(runtime.store, self._group).release(outage.node)
        if self._nodes.remove_unreachable(outage):
            cause = Cause(NodeOutage.NODE_OBJECT_DELETED, node=outage.node)
            runtime.reporter.tell(logging.WARNING, "unreachable", cause, alert=True, node=outage.node)
            times = [*self._recent(), runtime.clock.time()]
            runtime.store.put("deletions", "nodes", {"format": FORMAT, "times": times})

    def _recent(self) -> list[float]:
        document = self._runtime.store.get("deletions", "nodes", FORMAT) or {"times": []}
        return [at for at in document["times"] if at > self._runtime.clock.time() - WITHIN]


def _common_outage(snapshot: Snapshot, members: Collection[str], unreachable: set[str]) -> Cause | None:
    """When many fail together, the network or the control plane is the likelier cause."""
    down = unreachable | {node.name for node in snapshot.nodes if node.machine and not node.machine.ready}
    for names in (members, snapshot.node_by_name):
        if (count := len(down.intersection(names))) > max(1, len(names) / 3):
            return Cause(
                NodeOutage.GROUP_OUTAGE if names is members else NodeOutage.CLUSTER_OUTAGE,
                down=count,
                total=len(names),
            )
    return None
