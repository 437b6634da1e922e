"""Where objects are, and how to change one without undoing what another has just written."""

from collections.abc import Callable

from trimtab.model.clock import Clock
from trimtab.model.errors import Transient
from trimtab.platforms.escape import path_of
from trimtab.platforms.kubernetes.client import Conflict, KubernetesClient, NotFound, Row

ATTEMPTS = 8
NODES = "/api/v1/nodes"
APPS, AUTOSCALING = "/apis/apps/v1", "/apis/autoscaling/v2"
NOTABLE_SKEW = 3  # the server's time comes in whole seconds


def node_path(name: str) -> str:
    return NODES + path_of(name)


def path_in(namespace: str, *rest: str, group: str = "/api/v1") -> str:
    return group + path_of("namespaces", namespace, *rest)


def pod_path(pod_id: str) -> str:
    namespace, _, name = pod_id.partition("/")
    return path_in(namespace, "pods", name)


def server_now(client: KubernetesClient, clock: Clock) -> float:
    """Only just after a reply."""
    now = clock.time()
    return now if abs((client.server_time or now) - now) < NOTABLE_SKEW else client.server_time or now


def update(client: KubernetesClient, path: str, edit: Callable[[Row], Row | None]) -> bool:
    """Applies the merge patch that `edit` gives for the object as it is. False if there is neither."""
    for _ in range(ATTEMPTS):
        row = client.find(path)
        patch = edit(row) if row else None
        if row is None or patch is None:
            return False
        metadata = patch.get("metadata", {}) | {"resourceVersion": row["metadata"]["resourceVersion"]}
        try:
            client.change("PATCH", path, patch | {"metadata": metadata})
        except Conflict:
            continue
        except NotFound:
            return False
        return True
    raise Transient(f"{path} changed {ATTEMPTS} times while it was being written")


def annotations_of(row: Row) -> dict[str, str]:
    return row["metadata"].get("annotations") or {}


def scaled_by(autoscaler: Row) -> str:
    """As an owner's id."""
    target = autoscaler["spec"]["scaleTargetRef"]
    return f"{autoscaler['metadata']['namespace']}/{target['kind']}/{target['name']}"


def expiry_in(value: str) -> float:
    """Of a mark whose value ends in `.SECONDS`. One that cannot be read has expired."""
    seconds = value.rpartition(".")[2]
    return int(seconds) if seconds.isdecimal() else 0
