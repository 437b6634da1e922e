"""Whether an owner can spare a pod, and which single replicas can have their replacement started first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trimtab.model.cause import Cause, Remedy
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


def shortfall(owner: Owner | None, pods: Sequence[Pod], now: float) -> Cause | None:
    """`pods` are all those of one controller."""
    staying = [pod for pod in pods if not pod.terminating]
    if weak := next((pod for pod in staying if not pod.ready), None):
        return Cause(EvictionRisk.SIBLING_NOT_READY, workload=weak.named)
    if owner and (
        young := next((pod for pod in staying if not pod.is_available(owner.min_ready, now)), None)
    ):
        return Cause(EvictionRisk.SIBLING_NOT_AVAILABLE, workload=young.named, seconds=owner.min_ready)
    if owner and owner.kind != "Job" and len(staying) < owner.replicas:  # a Job needs fewer towards its end
        return Cause(EvictionRisk.REPLICAS_MISSING, ready=len(staying), replicas=owner.replicas)
    return None


def lacks_replicas(reading: KubernetesReading, owner_id: str) -> bool:
    """Also of an owner that has no pod at all. One that is gone, or a Job that needs fewer, lacks none."""
    controllers = {
        uid: one for uid, one in reading.owners.items() if one.top_id == owner_id and not one.deleting
    }
    pods = [pod for pod in reading.pods.values() if pod.controller and pod.controller.uid in controllers]
    return any(
        shortfall(owner, [pod for pod in pods if pod.controller and pod.controller.uid == uid], reading.at)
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
        if (reason := shortfall(reading.owners.get(uid), pods, reading.at))
        for pod in pods
    }


def lone_replicas(
    client: KubernetesClient, reading: KubernetesReading, under_gitops: bool
) -> dict[str, Cause | None]:
    """By pod: why it cannot be surged, or nothing."""
    deployments = dict(
        client.items(f"{APPS}/deployments", lambda row: (id_of(row), objection(row, under_gitops)))
    )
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


def objection(deployment: Row, under_gitops: bool) -> Cause | None:
    return next(_objections(deployment, under_gitops), None)


def _objections(deployment: Row, under_gitops: bool) -> Iterator[Cause]:
    metadata, spec, status = deployment["metadata"], deployment["spec"], deployment.get("status") or {}
    keys = (*(metadata.get("labels") or ()), *(metadata.get("annotations") or ()))
    managers = {entry.get("manager") for entry in metadata.get("managedFields") or ()}
    is_synced = any(key.startswith(GITOPS) for key in keys) or managers.intersection(GITOPS_MANAGERS)
    if metadata.get("ownerReferences"):
        yield Cause(NoSurge.DEPLOYMENT_OWNED)
    strategy = spec.get("strategy") or {}
    if strategy.get("type") == "Recreate":
        yield Cause(NoSurge.RECREATE_STRATEGY)
    if (strategy.get("rollingUpdate") or {}).get("maxSurge") in (0, "0%"):
        yield Cause(NoSurge.MAX_SURGE_ZERO)
    if is_synced and not under_gitops:
        yield Cause(NoSurge.GITOPS_MANAGED, remedies=[Remedy("kubernetes.surge_under_gitops", True)])
    counts = {spec.get("replicas", 1), status.get("replicas", 0), status.get("updatedReplicas", 0)}
    if counts != {1} or spec.get("paused") or status.get("observedGeneration", 0) < metadata["generation"]:
        yield Cause(NoSurge.DEPLOYMENT_CHANGING)
