"""Takes a cluster back to what it held at its start. Namespaces stay, emptied: deleting one takes seconds."""

from tests.platforms.kubernetes.bed.api import METADATA_ONLY, VERSIONS, Refused, collection, joined
from tests.platforms.kubernetes.bed.extensions import NAMESPACE
from tests.platforms.kubernetes.bed.waiting import wait_until

AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
WEBHOOKS = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
KINDS = WEBHOOKS + [kind for kind in VERSIONS if kind not in (*WEBHOOKS, "Namespace", "APIService", "Event")]
MADE_BY_CONTROLLERS = ("ReplicaSet", "ControllerRevision", "Pod")


def is_built_in(kind, metadata):
    return (
        metadata.get("namespace") == NAMESPACE
        or (kind, metadata["name"]) == ("ServiceAccount", "default")
        or "apiserver.kubernetes.io/identity" in metadata.get("labels", {})
    )


class Sweeper:
    def __init__(self, api):
        self._api = api
        self._original = {each["uid"] for kind in KINDS for each in self._listed(kind)}

    def sweep(self):
        kinds = KINDS

        def is_empty():
            """A controller may create a last pod after its owner has gone, so look until nothing is left."""
            nonlocal kinds
            found = [kind for kind in kinds if self._delete_added(kind)]
            kinds = [kind for kind in KINDS if kind in (*found, *MADE_BY_CONTROLLERS)]
            return not found

        wait_until(is_empty, "an empty cluster", seconds=300)
        for namespace in {each["namespace"] for each in self._listed("Event")}:
            self._api.call("DELETE", collection("Event", namespace))

    def _listed(self, kind):
        items = self._api.call("GET", collection(kind), headers=METADATA_ONLY)["items"]
        return [item["metadata"] for item in items or [] if not is_built_in(kind, item["metadata"])]

    def _delete_added(self, kind):
        added = [each for each in self._listed(kind) if each["uid"] not in self._original]
        for metadata in added:
            name = joined(metadata.get("namespace", "default"), metadata["name"])
            try:
                if metadata.get("finalizers"):
                    self._api.patch(kind, name, {"metadata": {"finalizers": None}})
                self._api.delete(kind, name, **AT_ONCE)
            except Refused as refusal:
                if refusal.status != 404:
                    raise
        return len(added)
