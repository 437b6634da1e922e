"""Plain JSON calls to the API server, by kind and `NAME` or `NAMESPACE/NAME`."""

import httpx

NAMESPACED = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "ControllerRevision": "apps/v1",
    "Job": "batch/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "PodDisruptionBudget": "policy/v1",
    "Pod": "v1",
    "PersistentVolumeClaim": "v1",
    "ConfigMap": "v1",
    "Secret": "v1",
    "Service": "v1",
    "ServiceAccount": "v1",
    "LimitRange": "v1",
    "ResourceQuota": "v1",
    "Event": "v1",
    "Lease": "coordination.k8s.io/v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
}
CLUSTER_WIDE = {
    "Node": "v1",
    "Namespace": "v1",
    "PersistentVolume": "v1",
    "StorageClass": "storage.k8s.io/v1",
    "CSINode": "storage.k8s.io/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "MutatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
    "APIService": "apiregistration.k8s.io/v1",
}
VERSIONS = NAMESPACED | CLUSTER_WIDE
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Refused(Exception):
    def __init__(self, response):
        super().__init__(f"{response.request.method} {response.url.path}: {response.text}")
        self.status = response.status_code


def split(name):
    namespace, _, short = name.rpartition("/")
    return namespace or "default", short


def joined(namespace, name):
    return name if namespace == "default" else f"{namespace}/{name}"


def collection(kind, namespace=None):
    root = "/api/v1" if VERSIONS[kind] == "v1" else f"/apis/{VERSIONS[kind]}"
    scope = f"/namespaces/{namespace}" if namespace and kind in NAMESPACED else ""
    return f"{root}{scope}/{kind.lower()}{'es' if kind.endswith('s') else 's'}"


def address(kind, name):
    namespace, short = split(name)
    return f"{collection(kind, namespace)}/{short}"


class Api:
    def __init__(self, url, token, tls):
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=url, headers=headers, verify=tls, timeout=120, trust_env=False)

    def call(self, method, path, **options):
        response = self.http.request(method, path, **options)
        if not response.is_success:
            raise Refused(response)
        return response.json()

    def get(self, kind, name):
        return self.call("GET", address(kind, name))

    def items(self, kind, namespace=None, **query):
        return self.call("GET", collection(kind, namespace), params=query)["items"]

    def create(self, kind, name, *, metadata=None, **fields):
        namespace, short = split(name)
        head = {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": {"name": short} | (metadata or {})}
        return self.call("POST", collection(kind, namespace), json=head | fields)

    def patch(self, kind, name, change, subresource=""):
        """A merge patch: lists are replaced whole, and None removes a key."""
        path = f"{address(kind, name)}/{subresource}".rstrip("/")
        return self.call("PATCH", path, json=change, headers={"Content-Type": "application/merge-patch+json"})

    def delete(self, kind, name, **options):
        return self.call("DELETE", address(kind, name), json=options)
