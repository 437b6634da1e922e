"""Whether emptying nodes gives up failover headroom that the cluster has."""

from dataclasses import replace
from functools import cached_property

from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.planning.failover.failures import failures_of, nodes_in
from trimtab.planning.failover.survey import smallest, survey

HARDEST = 64  # failures that are tried for a set of nodes that is only a candidate


class Headroom:
    def __init__(self, snapshot: Snapshot, at_once: int) -> None:
        self._snapshot, self._at_once = snapshot, at_once

    @cached_property
    def lacking(self) -> frozenset[str]:
        """The nodes that have none to lose."""
        tried = failures_of(self._snapshot, self._at_once).tried if self._at_once else []
        return frozenset(nodes_in(smallest(survey(self._snapshot, tried).lacks)))

    def is_kept(self, emptied: tuple[str, ...], moves: dict[str, str]) -> bool:
        nodes = (replace(n, state="offline") if n.name in emptied else n for n in self._snapshot.nodes)
        after = replace(self._snapshot.with_placement(moves), nodes=tuple(nodes))
        size = {node.name: node.capacity.get("memory", 0) for node in after.nodes}
        excused = self.lacking.union(emptied)
        tried = [each for each in failures_of(after, self._at_once).tried if excused.isdisjoint(each)]
        tried.sort(key=lambda failure: -sum(size[name] for name in failure))
        return not survey(after, tried[:HARDEST]).lacks

    def objections(self, plan: Plan) -> list[Unresolved]:
        """What speaks against a plan to drain nodes: those who would stay on them, or else lost headroom."""
        running = (entry for entry in plan.undrained if entry.workload not in (plan.shutdowns or ()))
        staying = [entry for entry in running if entry.node in plan.goal.drain]
        return staying or [
            replace(entry, reason=f"it would cost headroom: {entry.reason} (--failover 0 would accept that)")
            for entry in plan.unresolved
            if entry.purpose == "failover" and entry.node not in self.lacking
        ]
