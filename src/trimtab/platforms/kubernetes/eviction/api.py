"""The Eviction API, always with the pod's UID so that a successor is safe, and the Events that say why."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import PlatformError, Refused, Transient
from trimtab.model.kinds.kubernetes import EvictionWaits
from trimtab.model.wording import listed
from trimtab.platforms.kubernetes.client import Conflict, Failed, KubernetesClient, NotFound, Query, TryLater
from trimtab.platforms.kubernetes.objects import path_in, pod_path
from trimtab.platforms.kubernetes.reading.parser import budget_of
from trimtab.platforms.kubernetes.reading.values import Pod
from trimtab.text.say import say

POLICY = "/apis/policy/v1"
MAX_MESSAGE = 1000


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


def _post(client: KubernetesClient, pod: Pod, query: Query, annotations: Mapping[str, str]) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name, "annotations": annotations},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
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
    """A move does not depend on it, so a login may do without the permission."""
    moment = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    subject = {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
    }
    event = {
        "metadata": {"generateName": "trimtab-"},
        "involvedObject": subject,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:MAX_MESSAGE],
        "source": {"component": "trimtab"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
    with suppress(PlatformError):
        client.change("POST", path_in(pod.namespace, "events"), event)
