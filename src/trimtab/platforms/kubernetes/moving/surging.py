"""Starts a lone replica's replacement first, by scaling its Deployment up and then down."""

from collections.abc import Iterator, Mapping

from trimtab.model.errors import Transient
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import Client, Denied, Row
from trimtab.platforms.kubernetes.moving.objects import annotations_of, path_in, pod_path, update
from trimtab.platforms.kubernetes.reading.parsing import id_of, labels_of, pod_of
from trimtab.platforms.kubernetes.reading.selectors import selector_of
from trimtab.platforms.kubernetes.reading.values import Pod, Reading

APPS = "/apis/apps/v1"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LOWEST_COST = str(1 - 2**31)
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


def lone_replicas(client: Client, reading: Reading) -> dict[str, str]:
    """By pod: why it cannot be surged, or nothing."""
    deployments = dict(client.items(f"{APPS}/deployments", lambda row: (id_of(row), _objection(row))))
    scaled = set(client.items("/apis/autoscaling/v2/horizontalpodautoscalers", _scaled_by))
    found = {}
    for pod in reading.placed:
        owner, owner_id = reading.owner_of(pod), reading.owner_id(pod)
        if not (owner and owner.replicas == 1 and pod.ready and pod.is_workload):
            continue
        reason = deployments.get(_deployment(owner_id), "only a Deployment can be scaled for that")
        if owner_id in scaled:
            reason = "a HorizontalPodAutoscaler sets its count"
        if any(volume.one_node for _, volume in reading.volumes_of(pod)):
            reason = "its volume attaches to one node only"
        found[pod.id] = reason
    return found


def scale_up(client: Client, owner_id: str, until: float) -> None:
    """The count and its record change in one write. A label, as annotations get copied to the ReplicaSet."""

    def raised(row: Row) -> Row:
        if reason := _objection(row):
            raise Transient(f"{owner_id} has changed: {reason}")
        return {"metadata": {"labels": {marks.SURGE: f"1.{until:.0f}"}}, "spec": {"replicas": 2}}

    if not update(client, _path(_deployment(owner_id)), raised):
        raise Transient(f"{owner_id} has gone")


def scale_down(client: Client, owner_id: str, leaver: Pod | None) -> None:
    """Without a `leaver` the controller chooses: a pod that is not Ready, or else either."""

    def lowered(row: Row) -> Row | None:
        patch = _lowered(row)
        if leaver and patch and patch["spec"]:
            _make_cheapest(client, leaver)
        return patch

    update(client, _path(_deployment(owner_id)), lowered)


def spare(old: Pod | None, new: Pod | None) -> Pod | None:
    """The leaver of a surge that is given up: the old pod stays for as long as it serves."""
    return new if old and old.ready and not old.terminating else None


def unfinished(client: Client) -> list[Row]:
    try:
        return client.items(f"{APPS}/deployments", lambda row: row, {"labelSelector": marks.SURGE})
    except Denied:
        return []  # such a login has begun none


def undo(client: Client, deployment: Row) -> None:
    """The pods first: the Deployment's label is what leads to them."""
    query = {"labelSelector": str(selector_of(deployment["spec"]["selector"]))}
    pods = client.items(path_in(deployment["metadata"]["namespace"], "pods"), pod_of, query)
    for pod in pods:
        restore_cost(client, pod.id)
    match sorted((pod for pod in pods if not pod.terminating), key=lambda pod: pod.created):
        case [old, new] if old.created < new.created and old.controller == new.controller:
            leaver = spare(old, new)
        case _:
            leaver = None
    scale_down(client, id_of(deployment), leaver)


def restore_cost(client: Client, pod_id: str) -> None:
    def restored(row: Row) -> Row | None:
        before = annotations_of(row).get(marks.SURGE)
        notes = {marks.SURGE: None, DELETION_COST: before or None}
        return None if before is None else {"metadata": {"annotations": notes}}

    update(client, pod_path(pod_id), restored)


def _make_cheapest(client: Client, leaver: Pod) -> None:
    def cheapest(row: Row) -> Row | None:
        notes = annotations_of(row)
        if row["metadata"]["uid"] != leaver.uid or marks.SURGE in notes:
            return None
        mark = {marks.SURGE: notes.get(DELETION_COST, ""), DELETION_COST: LOWEST_COST}
        return {"metadata": {"annotations": mark}}

    update(client, pod_path(leaver.id), cheapest)


def _lowered(row: Row) -> Row | None:
    """A count that somebody else has set since stays."""
    if (record := labels_of(row).get(marks.SURGE)) is None:
        return None
    count = record.partition(".")[0]
    is_ours = count.isdecimal() and row["spec"].get("replicas") == int(count) + 1
    return {"metadata": {"labels": {marks.SURGE: None}}, "spec": {"replicas": int(count)} if is_ours else {}}


def _objection(deployment: Row) -> str:
    return next(_objections(deployment["metadata"], deployment["spec"], deployment.get("status") or {}), "")


def _objections(metadata: Row, spec: Row, status: Mapping[str, int]) -> Iterator[str]:
    keys = (*(metadata.get("labels") or ()), *(metadata.get("annotations") or ()))
    managers = {entry.get("manager") for entry in metadata.get("managedFields") or ()}
    if any(key.startswith(GITOPS) for key in keys) or managers.intersection(GITOPS_MANAGERS):
        yield "a GitOps tool keeps its Deployment"
    if metadata.get("ownerReferences"):
        yield "another controller keeps its Deployment"
    if (spec.get("strategy") or {}).get("type") == "Recreate":
        yield "its Deployment's strategy is Recreate, so two must not run at once"
    counts = {spec.get("replicas", 1), status.get("replicas", 0), status.get("updatedReplicas", 0)}
    if counts != {1} or spec.get("paused") or status.get("observedGeneration", 0) < metadata["generation"]:
        yield "its Deployment is being scaled or rolled out"


def _scaled_by(autoscaler: Row) -> str:
    target = autoscaler["spec"]["scaleTargetRef"]
    return f"{autoscaler['metadata']['namespace']}/{target['kind']}/{target['name']}"


def _deployment(owner_id: str) -> str:
    return owner_id.replace("/Deployment/", "/")


def _path(deployment_id: str) -> str:
    namespace, _, name = deployment_id.partition("/")
    return path_in(namespace, "deployments", name, group=APPS)
