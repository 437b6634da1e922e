"""Whether an owner can spare a pod, and which single replicas can have their replacement started first."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from trimtab.model.cause import Cause
from trimtab.model.kinds.kubernetes import EvictionRisk, NoSurge
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import APPS, AUTOSCALING, scaled_by
from trimtab.platforms.kubernetes.reading.parser import id_of
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Owner, Pod

GITOPS = (
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "objectset.rio.cattle.io/",
)
GITOPS_MANAGERS = (
    "argocd-controller",
    "argocd-application-controller",
    "kustomize-controller",
    "helm-controller",
)


def shortfall(owner: Owner | None, pods: Sequence[Pod]) -> Cause | None:
    """`pods` are all those of one controller."""
    staying = [pod for pod in pods if not pod.terminating]
    if weak := next((pod for pod in staying if not pod.ready), None):
        return Cause(EvictionRisk.SIBLING_NOT_READY, workload=weak.named)
    if owner and owner.kind != "Job" and len(staying) < owner.replicas:  # a Job needs fewer towards its end
        return Cause(EvictionRisk.REPLICAS_MISSING, ready=len(staying), replicas=owner.replicas)
    return None


def lacks_replicas(reading: KubernetesReading, owner_id: str) -> bool:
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


def shortfalls(reading: KubernetesReading) -> dict[str, Cause]:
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


def lone_replicas(client: KubernetesClient, reading: KubernetesReading) -> dict[str, Cause | None]:
    """By pod: why it cannot be surged, or nothing."""
    deployments = dict(client.items(f"{APPS}/deployments", lambda row: (id_of(row), objection(row))))
    scaled = set(client.items(f"{AUTOSCALING}/horizontalpodautoscalers", scaled_by))
    found = {}
    for pod in reading.placed:
        owner, owner_id = reading.owner_of(pod), reading.owner_id(pod)
        if not (owner and owner.replicas == 1 and pod.ready and pod.is_workload):
            continue
        reason = deployments.get(deployment_id(owner_id), Cause(NoSurge.NOT_A_DEPLOYMENT))
        if owner_id in scaled:
            reason = Cause(NoSurge.HPA_SETS_REPLICAS)
        if any(volume.one_node for _, volume in reading.volumes_of(pod)):
            reason = Cause(NoSurge.SINGLE_NODE_VOLUME)
        found[pod.id] = reason
    return found


def deployment_id(owner_id: str) -> str:
    return owner_id.replace("/Deployment/", "/")


def objection(deployment: Row) -> Cause | None:
    return next(_objections(deployment["metadata"], deployment["spec"], deployment.get("status") or {}), None)


def _objections(metadata: Row, spec: Row, status: Mapping[str, int]) -> Iterator[Cause]:
    keys = (*(metadata.get("labels") or ()), *(metadata.get("annotations") or ()))
    managers = {entry.get("manager") for entry in metadata.get("managedFields") or ()}
    if any(key.startswith(GITOPS) for key in keys) or managers.intersection(GITOPS_MANAGERS):
        yield Cause(NoSurge.GITOPS_MANAGED)
    if metadata.get("ownerReferences"):
        yield Cause(NoSurge.DEPLOYMENT_OWNED)
    if (spec.get("strategy") or {}).get("type") == "Recreate":
        yield Cause(NoSurge.RECREATE_STRATEGY)
    counts = {spec.get("replicas", 1), status.get("replicas", 0), status.get("updatedReplicas", 0)}
    if counts != {1} or spec.get("paused") or status.get("observedGeneration", 0) < metadata["generation"]:
        yield Cause(NoSurge.DEPLOYMENT_CHANGING)
