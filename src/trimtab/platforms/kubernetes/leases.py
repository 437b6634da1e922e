"""Short texts in Lease objects, written by compare-and-swap. None is ever deleted."""

from datetime import UTC, datetime

from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, Transient, Uncertain
from trimtab.platforms.escape import path_of
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import Conflict, Denied, KubernetesClient, NotFound

TEXT = f"{marks.PREFIX}claim"


class LeaseObjects:
    """Reads and swaps texts in Lease objects."""

    def __init__(self, client: KubernetesClient, namespace: str, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._path = f"/apis/coordination.k8s.io/v1{path_of('namespaces', namespace, 'leases')}"

    def read(self, name: str) -> tuple[str, str]:
        """A login that may not read it sees none, and is told when it writes."""
        try:
            metadata = self._client.get(f"{self._path}/trimtab-{name}")["metadata"]
        except (NotFound, Denied):
            return "", ""
        return metadata["resourceVersion"], (metadata.get("annotations") or {}).get(TEXT, "")

    def swap(self, name: str, version: str, text: str, holder: str = "") -> bool:
        """`holder` is for those who look at it with kubectl."""
        now = datetime.fromtimestamp(self._clock.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        metadata = {"name": f"trimtab-{name}", "annotations": {TEXT: text} if text else {}}
        spec = {"renewTime": now, "holderIdentity": holder}
        lease = {"metadata": metadata | {"resourceVersion": version}, "spec": spec}
        try:
            if version:
                self._client.change("PUT", f"{self._path}/trimtab-{name}", lease)
            else:
                self._client.change("POST", self._path, lease)
        except Conflict:
            return False
        except NotFound as error:
            raise NotPermitted(f"kubernetes.moving.lease_namespace: {error}") from error
        except Uncertain as error:
            raise Transient(f"the lease may not have been written: {error}") from error
        return True
