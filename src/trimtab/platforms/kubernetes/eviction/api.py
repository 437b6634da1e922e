"""The Eviction API, always with the pod's UID so that a successor is safe, and the Events that say why."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import PlatformError, PutOff, Refused, Transient
from trimtab.model.kinds.kubernetes import EvictionWaits
from trimtab.model.wording import listed
from trimtab.platforms.kubernetes.client import (
    Answered,
    Conflict,
    Denied,
    Failed,
    KubernetesClient,
    NotFound,
    Query,
    Rejected,
    TryLater,
)
from trimtab.platforms.kubernetes.objects import node_path, path_in, pod_path
from trimtab.platforms.kubernetes.reading.parser import budget_of
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.text.say import say

POLICY = "/apis/policy/v1"
MAX_MESSAGE = 1000
BY_ADMISSION = (
    "admission webhook",
    "calling webhook",
    "ValidatingAdmissionPolicy",
)  # in the server's messages


def rehearse(client: KubernetesClient, pod: Pod, annotations: Mapping[str, str]) -> None:
    _post(client, pod, {"dryRun": "All"}, annotations)


def obstacle(client: KubernetesClient, pod: Pod) -> Reason | None:
    """Why an eviction would be put off now. Raises Refused if it never could pass."""
    try:
        rehearse(client, pod, {})
    except (NotFound, Conflict):
        return None  # the next look will show what became of it
    except TryLater as error:
        return _why_busy(client, pod, error)
    except Failed as error:
        _refuse_for_two_budgets(client, pod, error)
        return str(error)
    return None


def evict(client: KubernetesClient, pod: Pod) -> None:
    try:
        _post(client, pod, {}, {})
    except (NotFound, Conflict) as error:
        raise Transient(f"the pod that was read has gone: {error}") from error
    except TryLater as error:
        raise Transient(say(_why_busy(client, pod, error))) from error
    except Failed as error:
        _refuse_for_two_budgets(client, pod, error)
        raise


def dry_run_refusal(client: KubernetesClient, pod: Pod) -> Reason | None:
    """As `obstacle`, but what admission says to a dry run need not hold for the real request."""
    try:
        return obstacle(client, pod)
    except (Denied, Rejected) as error:
        if not _is_from_admission(error):
            raise
        return str(error)


def insist(client: KubernetesClient, pod: Pod, grace: int | None) -> None:
    """As `evict`, for a drain that asks until it succeeds. Some webhooks say "later" with a 500."""
    try:
        _post(client, pod, {}, {}, grace)
    except (NotFound, Conflict) as error:
        raise Transient(f"the pod that was read has gone: {error}") from error
    except TryLater as error:
        raise PutOff(str(error), _why_busy(client, pod, error)) from error
    except (Failed, Denied) as error:
        if isinstance(error, Failed):
            _refuse_for_two_budgets(client, pod, error)
        if "NamespaceTerminating" in error.causes or (
            isinstance(error, Failed) and _is_from_admission(error)
        ):
            raise PutOff(str(error), str(error)) from error
        raise


def _is_from_admission(error: Answered) -> bool:
    return "NamespaceTerminating" in error.causes or any(words in str(error) for words in BY_ADMISSION)


def _post(
    client: KubernetesClient, pod: Pod, query: Query, annotations: Mapping[str, str], grace: int | None = None
) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name, "annotations": annotations},
        "deleteOptions": {"preconditions": {"uid": pod.uid}}
        | ({} if grace is None else {"gracePeriodSeconds": grace}),
    }
    client.change("POST", f"{pod_path(pod.id)}/eviction", eviction, query)


def _why_busy(client: KubernetesClient, pod: Pod, error: TryLater) -> Reason:
    if "DisruptionBudget" in error.causes and (budgets := _budgets_of(client, pod)):
        return Cause(EvictionWaits.PDB_EXHAUSTED, pdbs=budgets)
    return str(error)


def _refuse_for_two_budgets(client: KubernetesClient, pod: Pod, error: Failed) -> None:
    if "more than one PodDisruptionBudget" in str(error):
        names = f" ({listed(budgets)})" if len(budgets := _budgets_of(client, pod)) > 1 else ""
        raise Refused(f"Kubernetes evicts no pod that several PodDisruptionBudgets select{names}") from error


def _budgets_of(client: KubernetesClient, pod: Pod) -> list[str]:
    """Read afresh, as one may be newer than the plan. They only serve to word a refusal."""
    try:
        budgets = client.items(path_in(pod.namespace, "poddisruptionbudgets", group=POLICY), budget_of)
    except PlatformError:
        return []
    return [budget.id for budget in budgets if budget.selector and budget.selector.matches(pod.labels)]


def tell(
    client: KubernetesClient, pod: Pod, reason: str, message: str, now: float, *, warning: bool = False
) -> None:
    subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    _record_event(client, subject, reason, message, now, warning)


def tell_of_node(
    client: KubernetesClient, node: str, reason: str, message: str, now: float, *, warning: bool
) -> None:
    with suppress(PlatformError):
        subject = {"kind": "Node", "name": node, "uid": client.get(node_path(node))["metadata"]["uid"]}
        _record_event(client, subject, reason, message, now, warning)


def _record_event(
    client: KubernetesClient, subject: dict[str, str], reason: str, message: str, now: float, warning: bool
) -> None:
    """Nothing depends on it, so a login may do without the permission."""
    moment = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"generateName": "trimtab-"},
        "involvedObject": {"apiVersion": "v1"} | subject,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:MAX_MESSAGE],
        "source": {"component": "trimtab"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
    with suppress(PlatformError):
        client.change("POST", path_in(subject.get("namespace", "default"), "events"), event)
