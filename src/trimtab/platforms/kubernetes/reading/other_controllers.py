"""The nodes that balancing leaves to an autoscaler or to kured. A drain may still use them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from trimtab.model.cause import Cause
from trimtab.model.kinds.spread import Avoided
from trimtab.platforms.kubernetes.reading.node_constraints import soft_taints
from trimtab.platforms.kubernetes.reading.parser import KURED_REBOOT, MEASURED
from trimtab.platforms.kubernetes.reading.protections import NODE_OPT_OUTS
from trimtab.platforms.kubernetes.reading.values import KubernetesNode, KubernetesReading, Pod

UNNEEDED = "DeletionCandidateOfClusterAutoscaler"
KARPENTER_POOLS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
KURED_TAINT = "weave.works/kured-node-reboot"
NEARLY_EMPTY = 0.2  # of what is allocatable, by requests and by use


def avoided_nodes(reading: KubernetesReading, online: Collection[str]) -> dict[str, Cause]:
    """Each with the reason."""
    residents: dict[str, list[Pod]] = defaultdict(list)
    for pod in reading.placed:
        if pod.is_workload:
            residents[pod.node].append(pod)
    found = ((name, _why_avoided(reading, reading.nodes[name], residents)) for name in online)
    return {name: why for name, why in found if why}


def avoidance_warnings(avoided: Mapping[str, Cause]) -> Iterator[Cause]:
    by_reason = defaultdict(list)
    for name, why in avoided.items():
        by_reason[why].append(name)
    for why, nodes in by_reason.items():
        yield Cause(Avoided.NODES_LEFT_ALONE, why, nodes=nodes)


def _why_avoided(
    reading: KubernetesReading, node: KubernetesNode, residents: Mapping[str, list[Pod]]
) -> Cause | None:
    keys, pods = {taint.key for taint in node.taints}, residents.get(node.name, [])
    if UNNEEDED in keys:
        return Cause(Avoided.REMOVAL_CANDIDATE)
    if KURED_TAINT in keys or KURED_REBOOT in node.annotations:
        return Cause(Avoided.REBOOT_PENDING)
    is_kept = any(node.annotations.get(key, "").lower() == "true" for key in NODE_OPT_OUTS)
    if any(key in node.labels for key in KARPENTER_POOLS) and not is_kept and _is_idle(reading, node, pods):
        return Cause(Avoided.NEARLY_EMPTY)
    if not pods and (taints := soft_taints(node)):
        specs = (reading.replacement(pod) for others in residents.values() for pod in others)
        if not any(all(map(spec.tolerates, taints)) for spec in specs):
            return Cause(Avoided.EMPTY_AND_TAINTED)
    return None


def _is_idle(reading: KubernetesReading, node: KubernetesNode, pods: Collection[Pod]) -> bool:
    requested: Counter[str] = Counter()
    used: Counter[str] = Counter()
    for pod in pods:
        requested.update(pod.spec.requests)
        used.update(reading.usage.pods.get(pod.id, {}))
    return all(
        max(requested[name], used[name]) <= NEARLY_EMPTY * node.allocatable.get(name, 0) for name in MEASURED
    )
