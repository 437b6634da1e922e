"""The rules that every service gets: its replicas stay spread, and do not stay heaped on one node."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain

from trimtab.model.cause import Cause, is_kind
from trimtab.model.kinds.kubernetes import EvictionRisk, NoEviction
from trimtab.model.kinds.planning import Held
from trimtab.model.kinds.spread import Replicas
from trimtab.model.snapshot import Rule, Snapshot, Workload
from trimtab.planning.placement import Placement
from trimtab.platforms.kubernetes.reading.node_constraints import NodeSets
from trimtab.platforms.kubernetes.reading.values import KubernetesReading

ZONE = "topology.kubernetes.io/zone"
MOST_WARNINGS = 3
INTERCHANGEABLE = ("ReplicaSet", "ReplicationController")
# Pods that trimtab was told to leave out, and holds that pass by themselves.
UNREPORTED = (
    NoEviction.NAMESPACE_NOT_LISTED,
    NoEviction.NAMESPACE_IGNORED,
    NoEviction.LABEL_NOT_MATCHED,
    NoEviction.LABEL_IGNORED,
    EvictionRisk.POD_NOT_READY,
    EvictionRisk.ROLLOUT_UNDER_WAY,
    Held.USE_UNKNOWN,
)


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

    def with_heaps(self, snapshot: Snapshot) -> Snapshot:
        """With a rule for each heap that balancing can part, and a warning of those that are protected."""
        heaps = {
            owner: replicas
            for owner, replicas in self._replicas.items()
            if self._is_heaped(replicas) and None not in self._asks_together(replicas[0])
        }
        if not heaps:
            return snapshot
        placement, rules, warnings = Placement(snapshot), list[Rule](), list[Cause]()
        for owner, replicas in heaps.items():
            counts = Counter(one.node for one in replicas)
            free = [one for one in replicas if one.movable and not one.drain_only]
            is_whole = len(counts) == 1 and _has_other_node(placement, free or replicas)
            most = _spread_out(placement, free, counts.copy())
            if is_whole and free:  # even without room, which other moves may make
                most = min(most, len(replicas) - 1)
            if most < max(counts.values()):
                rules.append(_heap_rule(owner, replicas, most))
            elif is_whole and not is_kind(reason := replicas[0].reason, *UNREPORTED):
                warnings.append(Cause(Replicas.HEAP_PROTECTED, reason, owner=owner, node=replicas[0].node))
        if more := len(warnings[MOST_WARNINGS:]):
            warnings[MOST_WARNINGS:] = [Cause(Replicas.MORE_HEAPS, count=more)]
        return replace(snapshot, rules=(*snapshot.rules, *rules), warnings=(*snapshot.warnings, *warnings))

    def _is_heaped(self, replicas: Sequence[Workload]) -> bool:
        """Members of a StatefulSet, or an operator's, may vote, so there the loss of a majority counts."""
        controller = self._reading.pods[replicas[0].id].controller
        share = Fraction(2, 3) if controller and controller.kind in INTERCHANGEABLE else Fraction(1, 2)
        return max(Counter(one.node for one in replicas).values()) > share * len(replicas)

    def _asks_together(self, replica: Workload) -> set[str | None]:
        """The topologies of its affinity to its own kind. None stands for single nodes."""
        pod, sets = self._reading.pods[replica.id], self._sets
        spec = self._reading.replacement(pod)
        return {
            None if len(sets.domains(term.topology)) == len(sets.labelled(term.topology)) else term.topology
            for term in (*spec.near, *spec.preferred_near)
            if term.matches(pod.namespace, pod.labels, self._reading.namespaces)
        }


def _heap_rule(owner: str, replicas: Sequence[Workload], most: int) -> Rule:
    return Rule(
        name=f"{owner}:heaped",
        kind="apart",
        workloads=tuple(one.id for one in replicas),
        max_per_domain=most,
        strict=False,
        inferred="owner",
        reason=Cause(Replicas.NOT_ON_ONE_NODE, owner=owner),
    )


def _has_other_node(placement: Placement, replicas: Sequence[Workload]) -> bool:
    """For some replica of a heap on one node, whether or not that node has room."""
    nodes, source = placement.snapshot.node_by_name, replicas[0].node
    return nodes[source].state != "offline" and any(
        all(refusal.kind in ("limit", "ceiling") for refusal in placement.objections(one, node))
        for one in {one.pins: one for one in replicas}.values()
        for node in nodes
        if node != source
    )


def _spread_out(placement: Placement, free: Sequence[Workload], counts: Counter[str]) -> int:
    """Tries it out, so that no rule asks for more than can be done. Returns the most that a node keeps."""
    waiting, nodes = list(free), placement.snapshot.node_by_name
    while True:
        [(source, most)] = counts.most_common(1)
        mover = next((one for one in waiting if one.node == source), None)
        if most == 1 or not mover:
            return most
        held = (node for node, count in reversed(counts.most_common()) if count < most - 1)
        emptier = chain((node for node in nodes if node not in counts), held)
        if not (target := next((node for node in emptier if not placement.refusal(mover.id, node)), None)):
            return most
        placement.put({mover.id: target})
        waiting.remove(mover)
        counts.update({source: -1, target: 1})
