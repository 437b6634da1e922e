"""The `kubernetes` section: which cluster to reach, which of its pods to touch, and how to evict them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from trimtab.config.values import Name, Names, Namespace, Pause, Seconds, Section, as_list
from trimtab.model.snapshot import Amount

Risk = Literal[
    "single-replicas", "jobs", "kube-system", "system-critical", "empty-dir", "host-path", "local-storage"
]
LabelValues = Mapping[str, Names]  # a label, and the values that match; * is a wildcard
NO_LABELS: LabelValues = {}
WORD = r"[A-Za-z0-9][\w./-]*"
REQUIREMENT = re.compile(
    rf"\s*(?:!\s*({WORD})|({WORD})(?:\s*(==?|!=|<|>)\s*({WORD})?|\s+(in|notin)\s*\(([\w\s.,-]*)\))?)\s*",
    re.ASCII,
)
OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", "<": "Lt", ">": "Gt"}


def requirements_in(selector: str) -> list[tuple[str, str, tuple[str, ...]]]:
    """The keys, operators and values of a selector as kubectl takes it. Raises ValueError."""
    found: list[tuple[str, str, tuple[str, ...]]] = []
    for part in re.split(r",(?![^(]*\))", selector):
        if not (match := REQUIREMENT.fullmatch(part)):
            raise ValueError("should be a label selector, such as app=web,tier!=db or 'env in (a,b)'")
        absent, key, sign, value, word, values = match.groups()
        if operator := sign or word:
            listing = tuple(one.strip() for one in (value or values or "").split(","))
            found.append((key, OPERATORS[operator], listing))
        else:
            found.append((absent, "DoesNotExist", ()) if absent else (key, "Exists", ()))
    return found


def _selector(written: str) -> str:
    requirements_in(written)
    return written


LabelSelector = Annotated[str, Field(max_length=4096), AfterValidator(_selector)]


class WebhookSettings(Section):
    """`trimtab run` serves the admission webhook if this section is there."""

    listen: Name = "127.0.0.1:8443"
    cert_file: Path | None = None
    key_file: Path | None = None
    registration: Name | None = (
        None  # the MutatingWebhookConfiguration that is to trust a self-made certificate
    )

    @model_validator(mode="after")
    def _one_certificate(self) -> Self:
        if not bool(self.cert_file) == bool(self.key_file) != bool(self.registration):
            raise ValueError("needs either cert_file and key_file, or registration")
        return self

    @field_validator("listen")
    @classmethod
    def _has_a_port(cls, listen: str) -> str:
        if not (match := re.fullmatch(r".*:([0-9]{1,5})", listen)) or int(match[1]) > 65535:
            raise ValueError("should be HOST:PORT")
        return listen


class SteeringSettings(Section):
    """The `kubernetes.steering` section."""

    taints: bool = True
    webhook: WebhookSettings | None = None


class MovingSettings(Section):
    """The timeouts, cooldown and lease namespace of evictions."""

    ready_timeout: Seconds = 300  # beyond the pod's grace period and minReadySeconds
    drain_timeout: Seconds = 1800
    metrics_timeout: Pause = 180
    rest_after_miss: Pause = 3600
    lease_namespace: Namespace = "kube-system"


class KubernetesSettings(Section):
    """The `kubernetes` section."""

    kubeconfig: Path | None = None
    context: Name | None = None  # without `kubeconfig`, one of $KUBECONFIG or ~/.kube/config
    in_cluster: bool = False  # log in as the service account of the pod that trimtab runs in
    timeout: Seconds = 30
    retries: Annotated[int, Field(ge=0, le=20)] = 2  # of a read

    control_plane: bool = False  # balance these nodes too
    node_labels: LabelValues = NO_LABELS  # only nodes that match all
    namespaces: Names = ()  # only pods of these; * is a wildcard
    ignore_namespaces: Names = ()
    labels: LabelValues = NO_LABELS  # only pods that match all
    ignore_labels: LabelValues = NO_LABELS  # no pod that matches any
    selector: LabelSelector | None = None  # only pods that it selects are balanced
    evict: Annotated[tuple[Risk, ...], BeforeValidator(as_list)] = ()
    warm_up: Amount = 120  # seconds for which a new pod counts as using what its like do

    min_pod_age: Amount = 600  # seconds, before which only a drain or a one-off command evicts a pod
    surge: bool = False  # start the replacement of a lone replica first
    surge_under_gitops: bool = False  # also where Argo CD, Flux or Fleet manages its Deployment
    steering: SteeringSettings = SteeringSettings()
    moving: MovingSettings = MovingSettings()

    @property
    def names_a_cluster(self) -> bool:
        return bool(self.kubeconfig or self.context or self.in_cluster)

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        if self.in_cluster and (self.kubeconfig or self.context):
            raise ValueError("has in_cluster and a kubeconfig or context; keep only one way to log in")
        return self
