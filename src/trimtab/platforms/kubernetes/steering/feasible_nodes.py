"""The nodes that the scheduler may choose for a pod's replacement. Pure, and it knows nothing of scores."""

from collections import Counter, defaultdict
from functools import cached_property

from trimtab.model.snapshot import Snapshot
from trimtab.planning.placement import Placement
from trimtab.platforms.kubernetes.reading.node_constraints import CORDON, hard_taints
from trimtab.platforms.kubernetes.reading.values import KubernetesNode, KubernetesReading, Pod


class FeasibleNodes:
    """Filters a reading's nodes as the scheduler will, once the pod and all that are ending have gone."""

    def __init__(self, reading: KubernetesReading, snapshot: Snapshot) -> None:
        self._reading, self._snapshot = reading, snapshot
        self._found: dict[str, list[KubernetesNode]] = {}
        self._requested: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in reading.placed:
            if not pod.terminating:
                self._requested[pod.node].update(pod.spec.requests | {"pods": 1})

    def of(self, pod: Pod) -> list[KubernetesNode]:
        """Those with the most room come first."""
        if pod.id not in self._found:
            nodes = self._reading.nodes.values()
            room = {node.name: self._room(pod, node) for node in nodes if self._admits(pod, node)}
            names = sorted((name for name in room if room[name] >= -1e-9), key=lambda name: -room[name])
            self._found[pod.id] = [self._reading.nodes[name] for name in names]
        return self._found[pod.id]

    def _admits(self, pod: Pod, node: KubernetesNode) -> bool:
        spec = self._reading.replacement(pod)
        taints = [*hard_taints(node), *[CORDON] * node.unschedulable]
        if not (spec.selects(node.name, node.labels) and all(map(spec.tolerates, taints))):
            return False
        workload = self._snapshot.workload_by_id.get(pod.id)
        if not workload or node.name == pod.node or not (workload.pins or self._placement.rules_of(pod.id)):
            return True
        return not any(one.kind in ("rule", "pin") for one in self._placement.objections(workload, node.name))

    def _room(self, pod: Pod, node: KubernetesNode) -> float:
        """The share that the replacement would leave of the scarcest resource."""
        freed = pod.spec.requests | {"pods": 1} if node.name == pod.node else {}
        taken = self._requested[node.name]
        return min(
            1 - (taken[name] - freed.get(name, 0) + amount) / size
            if (size := node.allocatable.get(name))
            else -1
            for name, amount in (*self._reading.replacement(pod).request_items, ("pods", 1))
            if amount
        )

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self._snapshot)
