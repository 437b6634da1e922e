"""The Eviction API: always with the pod's UID, so that a successor of the same name is safe."""

from collections.abc import Mapping, Sequence

from trimtab.model.errors import Refused, Transient
from trimtab.model.wording import listed
from trimtab.platforms.kubernetes.client import Absent, Busy, Client, Conflict, Failed, Query
from trimtab.platforms.kubernetes.moving.objects import pod_path
from trimtab.platforms.kubernetes.reading.values import Budget, Pod


def rehearse(client: Client, pod: Pod, annotations: Mapping[str, str]) -> None:
    _post(client, pod, {"dryRun": "All"}, annotations)


def obstacle(client: Client, pod: Pod, budgets: Sequence[Budget]) -> str | None:
    """Why an eviction would be put off now. Raises Refused if it never could pass."""
    try:
        rehearse(client, pod, {})
    except (Absent, Conflict):
        return None  # the next look will show what became of it
    except Busy as error:
        return _why_busy(error, budgets)
    except Failed as error:
        _refuse_for_two_budgets(error, budgets)
        return str(error)
    return None


def evict(client: Client, pod: Pod, budgets: Sequence[Budget]) -> None:
    try:
        _post(client, pod, {}, {})
    except (Absent, Conflict) as error:
        raise Transient(f"the pod that was read has gone: {error}") from error
    except Busy as error:
        raise Transient(_why_busy(error, budgets)) from error
    except Failed as error:
        _refuse_for_two_budgets(error, budgets)
        raise


def _post(client: Client, pod: Pod, query: Query, annotations: Mapping[str, str]) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name, "annotations": annotations},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    client.change("POST", f"{pod_path(pod.id)}/eviction", eviction, query)


def _why_busy(error: Busy, budgets: Sequence[Budget]) -> str:
    if "DisruptionBudget" in error.causes and budgets:
        return f"the disruption budget {listed(budget.id for budget in budgets)} allows no eviction now"
    return str(error)


def _refuse_for_two_budgets(error: Failed, budgets: Sequence[Budget]) -> None:
    if "more than one PodDisruptionBudget" in str(error):
        names = f" ({listed(budget.id for budget in budgets)})" if len(budgets) > 1 else ""
        raise Refused(f"Kubernetes evicts no pod that several disruption budgets select{names}") from error
