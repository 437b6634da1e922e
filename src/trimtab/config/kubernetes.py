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
    """The admission webhook's address; in a pod, `0.0.0.0:8443`. A change needs a restart."""
    cert_file: Path | None = None
    """Its certificate, in PEM. Read again for each connection."""
    key_file: Path | None = None
    """Its key."""
    registration: Name | None = None
    """In place of those files: the MutatingWebhookConfiguration in which trimtab registers its own
    certificate and a secret path."""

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
    """Steer replacement pods with soft taints."""
    webhook: WebhookSettings | None = None


class MovingSettings(Section):
    """The timeouts, cooldown and lease namespace of evictions."""

    ready_timeout: Seconds = 300
    """Seconds for a replacement to be Ready, beyond the grace period and `minReadySeconds`."""
    drain_timeout: Seconds = 1800
    """Seconds for a whole drain."""
    metrics_timeout: Pause = 180
    """Seconds that `apply` waits for metrics to show the last moves."""
    rest_after_miss: Pause = 3600
    """An owner's cooldown after a failed move."""
    lease_namespace: Namespace = "kube-system"
    """Where the Leases are kept."""


class KubernetesSettings(Section):
    """The `kubernetes` section."""

    kubeconfig: Path | None = None
    """In place of kubectl's."""
    context: Name | None = None
    """In place of the current one."""
    in_cluster: bool = False
    """Log in as the pod's service account."""
    timeout: Seconds = 30
    """Seconds of silence that end a request. A whole reply may take four times that."""
    retries: Annotated[int, Field(ge=0, le=20)] = 2
    """Further tries of a read, at most 20."""

    control_plane: bool = False
    """Balance and roll tainted control-plane nodes too."""
    node_labels: LabelValues = NO_LABELS
    """Balance only nodes with all these labels. Each takes a value or a list."""
    namespaces: Names = ()
    """Evict only pods of these."""
    ignore_namespaces: Names = ()
    """Evict no pod of these."""
    labels: LabelValues = NO_LABELS
    """Evict only pods with all these labels."""
    ignore_labels: LabelValues = NO_LABELS
    """Evict no pod with any of these labels."""
    selector: LabelSelector | None = None
    """Balance only these pods, such as `tier notin (db)`."""
    evict: Annotated[tuple[Risk, ...], BeforeValidator(as_list)] = ()
    """Protected pods to evict anyway: {choices}."""
    warm_up: Amount = 120
    """Seconds for which a new pod's use is estimated from similar pods."""

    min_pod_age: Amount = 600
    """Seconds before the daemon may evict a new pod, except for a drain."""
    surge: bool = False
    """Start the replacement of a single replica first."""
    surge_under_gitops: bool = False
    """Also where Argo CD, Flux or Fleet manages its Deployment."""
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


class AssumedKubernetes(KubernetesSettings):
    """kubectl's cluster, for a config that does not say whether there is one."""
