"""Whether an owner can spare a pod: only if all its others are there, and Ready. Pure."""

from collections import defaultdict
from collections.abc import Sequence

from trimtab.platforms.kubernetes.reading.values import Owner, Pod, Reading


def shortfall(owner: Owner | None, pods: Sequence[Pod]) -> str | None:
    """`pods` are all those of one controller."""
    staying = [pod for pod in pods if not pod.terminating]
    if weak := next((pod for pod in staying if not pod.ready), None):
        return f"{weak.name}, of the same owner, is not Ready"
    if owner and owner.kind != "Job" and len(staying) < owner.replicas:  # a Job needs fewer towards its end
        return f"only {len(staying):,} of its owner's {owner.replicas:,} pods are Ready"
    return None


def lacks_replicas(reading: Reading, owner_id: str) -> bool:
    """Also of an owner that has no pod at all. One that is gone, or a Job that needs fewer, lacks none."""
    controllers = {}
    for owner in reading.owners.values():
        top = owner.controller if owner.kind == "ReplicaSet" and owner.controller else owner
        if f"{owner.namespace}/{top.kind}/{top.name}" == owner_id and not owner.deleting:
            controllers[owner.uid] = owner
    pods = [pod for pod in reading.pods.values() if pod.controller and pod.controller.uid in controllers]
    return any(
        shortfall(owner, [pod for pod in pods if pod.controller and pod.controller.uid == uid])
        for uid, owner in controllers.items()
    )


def shortfalls(reading: Reading) -> dict[str, str]:
    """By pod, for those whose owner has one."""
    families = defaultdict(list)
    for pod in reading.pods.values():
        if pod.controller and not pod.belongs_to_node:
            families[pod.controller.uid].append(pod)
    return {
        pod.id: reason
        for uid, pods in families.items()
        if (reason := shortfall(reading.owners.get(uid), pods))
        for pod in pods
    }
