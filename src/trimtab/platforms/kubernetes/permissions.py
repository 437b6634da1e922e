"""What a login must be allowed for a config, asked by access reviews, and the commands that allow it."""

import hashlib
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.scaling import ScalingSettings
from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.diagnosis import CheckStatus, Observation
from trimtab.model.kinds.doctor import Access
from trimtab.platforms.kubernetes.client import KubernetesClient

REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
READ = (
    *("nodes", "pods", "namespaces", "persistentvolumeclaims", "persistentvolumes", "replicationcontrollers"),
    *(
        "replicasets.apps",
        "statefulsets.apps",
        "jobs.batch",
        "poddisruptionbudgets.policy",
        "csinodes.storage.k8s.io",
    ),
)
LEASES = "leases.coordination.k8s.io"
REGISTRATIONS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
AUTOSCALERS = "horizontalpodautoscalers.autoscaling"
FOR_PENDING_PODS = ("daemonsets.apps", "storageclasses.storage.k8s.io")
SCALES = ("deployments.apps/scale", "statefulsets.apps/scale")


@dataclass(frozen=True, slots=True)
class Permission:
    """Each of some verbs on each of some resources, written as kubectl takes them."""

    verbs: Sequence[str]
    resources: Sequence[str]
    without: CheckStatus
    why: Cause
    namespace: str = ""
    names: Sequence[str] = ()

    def commands(self, user: str) -> tuple[str, ...]:
        digest = hashlib.sha256(repr((user, self.verbs, self.resources)).encode()).hexdigest()[:6]
        name, kind = f"trimtab-{self.verbs[0]}-{digest}", "role" if self.namespace else "clusterrole"
        scope = [f"--namespace={self.namespace}"] if self.namespace else []
        rule = [f"--verb={','.join(self.verbs)}", f"--resource={','.join(self.resources)}"]
        rule += (f"--resource-name={one}" for one in self.names)
        return (
            shlex.join(("kubectl", "create", kind, name, *scope, *rule)),
            shlex.join(
                ("kubectl", "create", f"{kind}binding", name, *scope, f"--{kind}={name}", f"--user={user}")
            ),
        )


def missing_permissions(
    client: KubernetesClient, settings: Settings, own: KubernetesSettings, user: str, *, has_metrics: bool
) -> Iterator[Observation]:
    def lacking(needed: Permission) -> Permission:
        asked = [(verb, resource) for verb in needed.verbs for resource in needed.resources]
        denied = [
            pair
            for pair in asked
            if not all(_may(client, *pair, needed.namespace, name) for name in needed.names or [""])
        ]
        verbs, resources = (list(dict.fromkeys(pair[at] for pair in denied)) for at in (0, 1))
        return replace(needed, verbs=verbs, resources=resources)

    with ThreadPoolExecutor(4) as pool:
        for one in pool.map(lacking, _needed(settings, own, has_metrics)):
            if one.verbs:
                cause = Cause(
                    Access.RBAC_MISSING,
                    one.why,
                    login=user,
                    verbs=one.verbs,
                    resources=one.resources,
                    namespace=one.namespace or None,
                )
                yield Observation(one.without, cause, one.commands(user))


def _may(client: KubernetesClient, verb: str, written: str, namespace: str, name: str) -> bool:
    kind, _, subresource = written.partition("/")
    resource, _, group = kind.partition(".")
    asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    attributes = {
        key: value for key, value in (asked | {"namespace": namespace, "name": name}).items() if value
    }
    review = client.change("POST", REVIEWS, {"spec": {"resourceAttributes": attributes}})
    return bool((review.get("status") or {}).get("allowed"))


def _needed(settings: Settings, own: KubernetesSettings, has_metrics: bool) -> Iterator[Permission]:
    def setting(key: str) -> Cause:
        return Cause(Access.NEEDED_FOR_SETTING, setting=key)

    scaling = settings.scaling
    scales = scaling.model_dump() != ScalingSettings().model_dump()
    yield Permission(("get", "list"), READ, "failed", Cause(Access.NEEDED_TO_READ))
    if has_metrics:
        metrics = ("nodes.metrics.k8s.io", "pods.metrics.k8s.io")
        without: CheckStatus = "failed" if settings.balance.mode == "used" else "warning"
        yield Permission(("list",), metrics, without, Cause(Access.NEEDED_FOR_USE))
    if own.surge:
        yield Permission(("get", "list"), ("deployments.apps",), "failed", setting("kubernetes.surge"))
    if own.surge or scales:
        yield Permission(
            ("list",), (AUTOSCALERS,), "failed", setting("scaling" if scales else "kubernetes.surge")
        )
    if scales:
        yield Permission(
            ("get",), ("deployments.apps", *SCALES), "failed", setting("scaling"), scaling.namespace or ""
        )
        yield Permission(("get", "list"), FOR_PENDING_PODS, "warning", setting("scaling"))
    yield from _for_certificate(own)
    if not settings.moves.enabled:
        return
    to_act: CheckStatus = "failed" if settings.acts_unattended else "warning"
    # A config that names its namespaces needs to evict only there.
    listed = own.namespaces if not any(set(name) & set("*?[") for name in own.namespaces) else ()
    for namespace in listed or ("",):
        yield Permission(("create",), ("pods/eviction",), to_act, Cause(Access.NEEDED_TO_MOVE), namespace)
        if own.surge:
            yield Permission(
                ("patch",), ("deployments.apps", "pods"), to_act, setting("kubernetes.surge"), namespace
            )
    with_events = dict.fromkeys((*listed, "default")) if listed else ("",)  # a node's are kept in default
    why = Cause(Access.NEEDED_FOR_EVENTS)
    yield from (Permission(("create",), ("events",), "warning", why, each) for each in with_events)
    yield Permission(("patch",), ("nodes",), to_act, Cause(Access.NEEDED_TO_CORDON))
    namespace, why = own.moving.lease_namespace, Cause(Access.NEEDED_FOR_LEASES)
    kept = ("daemon", "command", "scaling", "steering", "roll", "problems", "pause", "groups")
    names = [f"trimtab-{name}" for name in kept]
    yield Permission(("create",), (LEASES,), "warning", why, namespace)
    yield Permission(("get", "update"), (LEASES,), "warning", why, namespace, names)
    if scales:
        yield Permission(("patch",), SCALES, to_act, setting("scaling"), scaling.namespace or "")
    if scaling.proxmox or scaling.terraform or scaling.occopus:
        yield Permission(("delete",), ("nodes",), to_act, setting("scaling"))
    if scaling.terraform and scaling.terraform.pod:
        why = setting("scaling.terraform.pod")
        yield Permission(("get", "create"), ("pods/exec",), to_act, why, scaling.terraform.pod_namespace)


def _for_certificate(own: KubernetesSettings) -> Iterator[Permission]:
    if (webhook := own.steering.webhook) and webhook.registration:
        why = Cause(Access.NEEDED_FOR_SETTING, setting="kubernetes.steering.webhook.registration")
        yield Permission(("get", "patch"), (REGISTRATIONS,), "warning", why, names=[webhook.registration])
