"""The number of replicas of Deployments and StatefulSets."""

import re

from trimtab.model.clock import Clock
from trimtab.model.errors import Refused, Transient
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import (
    APPS,
    AUTOSCALING,
    expiry_in,
    path_in,
    scaled_by,
    server_now,
    update,
)
from trimtab.platforms.kubernetes.reading.parser import id_of, labels_of

KINDS = {"Deployment": "deployments", "StatefulSet": "statefulsets"}  # where both exist, the first counts
NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")


class KubernetesServices:
    """Reads and sets the replicas of Deployments and StatefulSets."""

    def __init__(self, client: KubernetesClient, namespace: str, clock: Clock) -> None:
        self._client = client
        self._namespace = namespace
        self._clock = clock

    def replicas(self, name: str, namespace: str | None = None) -> int:
        return _replicas(self._ours_to_scale(name, namespace or self._namespace)[1])

    def scale(self, name: str, namespace: str | None = None, *, seen: int, count: int) -> None:
        path, _ = self._ours_to_scale(name, namespace or self._namespace)
        found = []

        def edit(scale: Row) -> Row | None:
            found.append(now := _replicas(scale))
            if now not in (seen, count):
                raise Transient(f"someone else has just scaled {name} from {seen} to {now}")
            return None if now == count else {"spec": {"replicas": count}}

        if not update(self._client, f"{path}/scale", edit) and found[-1:] != [count]:
            raise Transient(f"{name} was deleted while it was being scaled")

    def _ours_to_scale(self, name: str, namespace: str) -> tuple[str, Row]:
        if not NAME.fullmatch(name) or not NAME.fullmatch(namespace):
            raise Refused(f"{namespace}/{name} cannot be the name of a Deployment or StatefulSet")
        for kind, plural in KINDS.items():
            path = path_in(namespace, plural, name, group=APPS)
            if row := self._client.find(path):
                self._check_no_surge(name, row)
                self._check_no_autoscaler(kind, name, namespace)
                return path, row
        raise Refused(f"there is no Deployment or StatefulSet {name} in the namespace {namespace}")

    def _check_no_surge(self, name: str, row: Row) -> None:
        mark = labels_of(row).get(marks.SURGE)
        if mark and expiry_in(mark) > server_now(self._client, self._clock):
            raise Transient(f"{name} has an extra replica while one of its pods is moved")

    def _check_no_autoscaler(self, kind: str, name: str, namespace: str) -> None:
        path = path_in(namespace, "horizontalpodautoscalers", group=AUTOSCALING)
        for scaler, target in self._client.items(path, lambda row: (id_of(row), scaled_by(row))):
            if target == f"{namespace}/{kind}/{name}":
                raise Refused(
                    f"the HorizontalPodAutoscaler {scaler} scales {name} already; "
                    "delete it, or take the service out of the policy"
                )


def _replicas(row: Row) -> int:
    return int(row["spec"].get("replicas", 0))  # a Scale leaves out 0
