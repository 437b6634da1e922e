"""Taints turn every new pod towards the target. This tells when others are coming, and which ones came."""

from collections import defaultdict

from trimtab.model.cause import Cause
from trimtab.model.kinds.steering import Bystanders
from trimtab.platforms.kubernetes.client import KubernetesClient
from trimtab.platforms.kubernetes.reading.parser import pod_of
from trimtab.platforms.kubernetes.reading.reader import UNFINISHED
from trimtab.platforms.kubernetes.reading.values import REVISION, KubernetesReading, Pod

RECENT = 60  # seconds; an owner or a pod that has not got on for longer is stuck, and is not waited for


def busy_owner(reading: KubernetesReading) -> Cause | None:
    """One that is being scaled up or rolled out, and so may make a pod at any moment."""
    pods: dict[str, list[Pod]] = defaultdict(list)  # by controller
    generations: dict[str, set[str]] = defaultdict(set)  # by owner: its controllers with pods
    for pod in reading.pods.values():
        if pod.controller and pod.is_workload:
            pods[pod.controller.uid].append(pod)
            generations[reading.owner_id(pod)].add(pod.controller.uid)
    for uid, owner in reading.owners.items():
        if owner.kind == "Job" or owner.deleting:
            continue
        revisions = {pod.labels.get(REVISION, owner.revision) for pod in pods[uid]}
        is_rolling = len(generations[owner.top_id]) > 1 or (owner.revision and revisions - {owner.revision})
        is_active = not owner.current or any(reading.at - pod.created < RECENT for pod in pods[uid])
        if is_active and (is_rolling or len(pods[uid]) < owner.replicas):
            return Cause(Bystanders.PODS_EXPECTED, owner=owner.top_id)
    return None


def unscheduled(client: KubernetesClient, now: float) -> list[Pod]:
    """The pods that the scheduler has yet to try. A soft taint changes nothing for one that fits nowhere."""
    return [pod for pod in pods_on(client, "") if not pod.waiting and now - pod.created < RECENT]


def pods_on(client: KubernetesClient, node: str) -> list[Pod]:
    pods = client.items("/api/v1/pods", pod_of, {"fieldSelector": f"spec.nodeName={node},{UNFINISHED}"})
    return [pod for pod in pods if pod.is_workload]
