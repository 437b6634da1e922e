"""Starts a lone replica's replacement first, by scaling its Deployment up and then down."""

from collections.abc import Sequence

from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, Transient
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import Denied, KubernetesClient, Row
from trimtab.platforms.kubernetes.eviction.replicas import deployment_id, objection
from trimtab.platforms.kubernetes.objects import APPS, annotations_of, path_in, pod_path, update
from trimtab.platforms.kubernetes.reading.parser import id_of, labels_of, pod_of
from trimtab.platforms.kubernetes.reading.reader import UNFINISHED
from trimtab.platforms.kubernetes.reading.selectors import selector_of
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.text.say import say

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LOWEST_COST = str(1 - 2**31)
LOWERED = "lowered"  # takes the count's place in the label
PAUSE = 0.1
WAIT_IN_A_RUN, WAIT_TO_UNDO = 5, 30  # a run has other moves to follow and a lease to renew, and looks again


def check_markable(client: KubernetesClient, pod: Pod) -> None:
    """Without the mark, the scale-down would take either pod."""
    mark = {"metadata": {"annotations": {marks.SURGE: "", DELETION_COST: LOWEST_COST}}}
    client.change("PATCH", pod_path(pod.id), mark, {"dryRun": "All"})


def scale_up(client: KubernetesClient, owner_id: str, until: float, under_gitops: bool) -> None:
    """The count and its record change in one write. A label, as annotations get copied to the ReplicaSet."""

    def raised(row: Row) -> Row:
        if reason := objection(row, under_gitops):
            raise Transient(f"{owner_id} has changed. {say(reason)}")
        return {"metadata": {"labels": {marks.SURGE: f"1.{until:.0f}"}}, "spec": {"replicas": 2}}

    if not update(client, _path(deployment_id(owner_id)), raised):
        raise Transient(f"{owner_id} has gone")


def scale_down(client: KubernetesClient, clock: Clock, owner_id: str, leaver: Pod | None) -> None:
    """Returns once the extra pod is ending and the marks are gone. If it raises, it can be called again.

    Without a `leaver` the controller chooses: a pod that is not Ready, or else either.
    """
    _scale_down(client, clock, _path(deployment_id(owner_id)), leaver, WAIT_IN_A_RUN)


def give_up(client: KubernetesClient, clock: Clock, owner_id: str, old: Pod | None, new: Pod | None) -> None:
    _give_up(client, clock, _path(deployment_id(owner_id)), old, new, WAIT_IN_A_RUN)


def unfinished(client: KubernetesClient) -> list[Row]:
    try:
        return client.items(f"{APPS}/deployments", lambda row: row, {"labelSelector": marks.SURGE})
    except Denied:
        return []  # such a login has begun none


def undo(client: KubernetesClient, clock: Clock, deployment: Row) -> None:
    match sorted(_staying(_pods(client, deployment)), key=lambda pod: pod.created):
        case [old, new] if old.created < new.created and old.controller == new.controller:
            _give_up(client, clock, _path(id_of(deployment)), old, new, WAIT_TO_UNDO)
        case _:
            _scale_down(client, clock, _path(id_of(deployment)), None, WAIT_TO_UNDO)


def _give_up(
    client: KubernetesClient, clock: Clock, path: str, old: Pod | None, new: Pod | None, wait: float
) -> None:
    """The old pod stays for as long as it serves. The count comes down even if no pod may be marked."""
    try:
        _scale_down(client, clock, path, new if old and old.ready and not old.terminating else None, wait)
    except Refused:
        _scale_down(client, clock, path, None, wait)


def _scale_down(client: KubernetesClient, clock: Clock, path: str, leaver: Pod | None, wait: float) -> None:
    """The label goes last: it leads the next run to the pods, and keeps it from planning with both."""

    def lowered(row: Row) -> Row | None:
        count, _, expiry = labels_of(row).get(marks.SURGE, "").partition(".")
        if not count.isdecimal() or row["spec"].get("replicas") != int(count) + 1:
            return None  # a count that somebody else has set since stays
        for pod in _pods(client, row):
            if not leaver or pod.uid != leaver.uid:
                _restore_cost(client, pod)
        if leaver:
            _make_cheapest(client, leaver)
        label = {marks.SURGE: f"{LOWERED}.{expiry}"}
        return {"metadata": {"labels": label}, "spec": {"replicas": int(count)}}

    def unlabelled(row: Row) -> Row | None:
        return {"metadata": {"labels": {marks.SURGE: None}}} if marks.SURGE in labels_of(row) else None

    update(client, path, lowered)
    for pod in _once_shrunk(client, clock, path, wait):
        _restore_cost(client, pod)
    update(client, path, unlabelled)


def _once_shrunk(client: KubernetesClient, clock: Clock, path: str, wait: float) -> list[Pod]:
    """Its pods, once the controllers have acted on its count."""
    deadline = clock.monotonic() + wait
    while row := client.find(path):
        pods = _pods(client, row)
        if _has_shrunk(row, _staying(pods)):
            return pods
        if clock.monotonic() >= deadline:
            raise Transient(f"after {wait} s Kubernetes has not removed the extra replica of {id_of(row)}")
        clock.sleep(PAUSE)
    return []


def _has_shrunk(deployment: Row, staying: Sequence[Pod]) -> bool:
    status = deployment.get("status") or {}
    if status.get("observedGeneration", 0) < deployment["metadata"]["generation"]:
        return False
    is_rolling = len({pod.controller for pod in staying}) > 1  # a rollout has extra pods of its own
    return is_rolling or max(len(staying), status.get("replicas", 0)) <= deployment["spec"]["replicas"]


def _pods(client: KubernetesClient, deployment: Row) -> list[Pod]:
    """Its selector may match those of others too. Its ReplicaSets are called `NAME-HASH`."""
    metadata, selector = deployment["metadata"], selector_of(deployment["spec"]["selector"])
    query = {"labelSelector": str(selector), "fieldSelector": UNFINISHED}
    return [
        pod
        for pod in client.items(path_in(metadata["namespace"], "pods"), pod_of, query)
        if pod.controller and pod.controller.kind == "ReplicaSet"
        if pod.controller.name.rpartition("-")[0] == metadata["name"]
    ]


def _staying(pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if not pod.terminating]


def _restore_cost(client: KubernetesClient, pod: Pod) -> None:
    def restored(row: Row) -> Row | None:
        before = annotations_of(row).get(marks.SURGE)
        notes = {marks.SURGE: None, DELETION_COST: before or None}
        return None if before is None else {"metadata": {"annotations": notes}}

    update(client, pod_path(pod.id), restored)


def _make_cheapest(client: KubernetesClient, leaver: Pod) -> None:
    def cheapest(row: Row) -> Row | None:
        notes = annotations_of(row)
        if row["metadata"]["uid"] != leaver.uid or marks.SURGE in notes:
            return None
        mark = {marks.SURGE: notes.get(DELETION_COST, ""), DELETION_COST: LOWEST_COST}
        return {"metadata": {"annotations": mark}}

    update(client, pod_path(leaver.id), cheapest)


def _path(key: str) -> str:
    namespace, _, name = key.partition("/")
    return path_in(namespace, "deployments", name, group=APPS)
