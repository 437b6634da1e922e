"""The rules that every service gets: its replicas stay spread, and do not stay heaped on one node."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.spread import Replicas
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.planning.placement import Placement
from trimtab.platforms.kubernetes.reading.node_constraints import NodeSets
from trimtab.platforms.kubernetes.reading.values import KubernetesReading

ZONE = "topology.kubernetes.io/zone"


class Services:
    """A service is an owner with several pods, other than a Job."""

    def __init__(self, reading: KubernetesReading, sets: NodeSets, workloads: Sequence[Workload]) -> None:
        self._reading, self._sets = reading, sets
        by_owner = defaultdict(list)
        for workload in workloads:
            if workload.owner and not workload.finite:
                by_owner[workload.owner].append(workload)
        self._replicas = {owner: found for owner, found in sorted(by_owner.items()) if len(found) > 1}

    def spread_rules(self) -> Iterator[Rule]:
        has_zones = 1 < len(self._sets.domains(ZONE)) < len(self._sets.all)
        for owner, replicas in self._replicas.items():
            together = self._asks_together(replicas[0])
            if None in together:
                continue
            rule = Rule(
                name=f"{owner}:replicas",
                kind="spread",
                workloads=tuple(one.id for one in replicas),
                strict=False,
                passive=True,
                inferred="owner",
                nodes=self._sets.open_to_any(one.pins for one in replicas),
                reason=Cause(Replicas.KEPT_SPREAD, owner=owner),
            )
            yield rule
            if has_zones and not together:
                yield replace(rule, name=f"{rule.name}:zone", topology=ZONE)

    def heap_rules(self, snapshot: Snapshot) -> Iterator[Rule]:
        """Only where balancing may evict a replica to some other node, if that had room."""
        heaps = {
            owner: replicas
            for owner, replicas in self._replicas.items()
            if len({one.node for one in replicas}) == 1 and None not in self._asks_together(replicas[0])
        }
        if not heaps:
            return
        placement = Placement(snapshot)
        for owner, replicas in heaps.items():
            if _may_part(placement, replicas):
                yield Rule(
                    name=f"{owner}:heaped",
                    kind="apart",
                    workloads=tuple(one.id for one in replicas),
                    max_per_domain=len(replicas) - 1,
                    strict=False,
                    inferred="owner",
                    reason=Cause(Replicas.NOT_ON_ONE_NODE, owner=owner),
                )

    def _asks_together(self, replica: Workload) -> set[str | None]:
        """The topologies of its affinity to its own kind. None stands for single nodes."""
        pod, sets = self._reading.pods[replica.id], self._sets
        spec = self._reading.replacement(pod)
        return {
            None if len(sets.domains(term.topology)) == len(sets.labelled(term.topology)) else term.topology
            for term in (*spec.near, *spec.preferred_near)
            if term.matches(pod.namespace, pod.labels, self._reading.namespaces)
        }


def _may_part(placement: Placement, replicas: Sequence[Workload]) -> bool:
    snapshot, source = placement.snapshot, replicas[0].node
    if snapshot.node_by_name[source].state == "offline":
        return False
    alike = {one.pins: one for one in replicas if one.movable and not one.drain_only}
    return any(
        all(refusal.kind in ("limit", "ceiling") for refusal in placement.objections(one, node))
        for one in alike.values()
        for node in snapshot.node_by_name
        if node != source
    )
