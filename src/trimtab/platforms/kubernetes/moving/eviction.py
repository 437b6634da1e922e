"""The Eviction API: always with the pod's UID, so that a successor of the same name is safe."""

from collections.abc import Mapping

from trimtab.model.errors import PlatformError, Refused, Transient
from trimtab.model.wording import listed
from trimtab.platforms.kubernetes.client import Absent, Busy, Client, Conflict, Failed, Query
from trimtab.platforms.kubernetes.moving.objects import path_in, pod_path
from trimtab.platforms.kubernetes.reading.parsing import budget_of
from trimtab.platforms.kubernetes.reading.values import Pod

POLICY = "/apis/policy/v1"


def rehearse(client: Client, pod: Pod, annotations: Mapping[str, str]) -> None:
    _post(client, pod, {"dryRun": "All"}, annotations)


def obstacle(client: Client, pod: Pod) -> str | None:
    """Why an eviction would be put off now. Raises Refused if it never could pass."""
    try:
        rehearse(client, pod, {})
    except (Absent, Conflict):
        return None  # the next look will show what became of it
    except Busy as error:
        return _why_busy(client, pod, error)
    except Failed as error:
        _refuse_for_two_budgets(client, pod, error)
        return str(error)
    return None


def evict(client: Client, pod: Pod) -> None:
    try:
        _post(client, pod, {}, {})
    except (Absent, Conflict) as error:
        raise Transient(f"the pod that was read has gone: {error}") from error
    except Busy as error:
        raise Transient(_why_busy(client, pod, error)) from error
    except Failed as error:
        _refuse_for_two_budgets(client, pod, error)
        raise


def _post(client: Client, pod: Pod, query: Query, annotations: Mapping[str, str]) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name, "annotations": annotations},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    client.change("POST", f"{pod_path(pod.id)}/eviction", eviction, query)


def _why_busy(client: Client, pod: Pod, error: Busy) -> str:
    if "DisruptionBudget" in error.causes and (budgets := _budgets_of(client, pod)):
        return f"the disruption budget {listed(budgets)} allows no eviction now"
    return str(error)


def _refuse_for_two_budgets(client: Client, pod: Pod, error: Failed) -> None:
    if "more than one PodDisruptionBudget" in str(error):
        names = f" ({listed(budgets)})" if len(budgets := _budgets_of(client, pod)) > 1 else ""
        raise Refused(f"Kubernetes evicts no pod that several disruption budgets select{names}") from error


def _budgets_of(client: Client, pod: Pod) -> list[str]:
    """Read afresh, as one may be newer than the plan. They only serve to word a refusal."""
    try:
        budgets = client.items(path_in(pod.namespace, "poddisruptionbudgets", group=POLICY), budget_of)
    except PlatformError:
        return []
    return [budget.id for budget in budgets if budget.selector and budget.selector.matches(pod.labels)]
