"""Stands in for metrics-server. A node uses its overhead, plus what its running pods use."""

import re
import time
from collections import Counter

from tests.platforms.kubernetes.bed.kubelet import timestamp
from tests.platforms.kubernetes.bed.pods import name_of, workload_of

GROUP, VERSION = "metrics.k8s.io", "v1beta1"
ROUTE = re.compile(rf"/apis/{GROUP}/{VERSION}(?:/namespaces/([^/]+))?(?:/(nodes|pods))?")
KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
UNITS = {"m": 1e-3, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "": 1}


def amounts(quantities):
    """{"memory": "2Gi", "cpu": 0.5} as bytes and cores."""
    parts = {name: re.fullmatch(r"([\d.]+)(\w*)", str(text)) for name, text in quantities.items()}
    return Counter({name: float(part[1]) * UNITS[part[2]] for name, part in parts.items()})


def usage(amount):
    return {"cpu": f"{round(amount['cpu'] * 1e9)}n", "memory": f"{round(amount['memory'] / 1024)}Ki"}


class Metrics:
    def __init__(self, watch):
        self._watch = watch
        self.reset()

    def reset(self):
        self.lag = 0  # samples show the pods where they were this many seconds ago
        self.window = 1  # the seconds that a sample claims to cover
        self.frozen_at = None  # a time.time() at which samples stop being renewed
        self.missing = set()  # nodes, workloads and pods that have no sample
        self.down = False  # answer 503
        self._uses, self._overheads = {}, {}

    def use(self, name, **quantities):
        """Sets what each pod of a workload uses, or one pod: `use("web", memory="2Gi", cpu=0.5)`."""
        self._uses[name] = Counter({**self._uses.get(name, {}), **amounts(quantities)})

    def overhead(self, node, **quantities):
        self._overheads[node] = amounts(quantities)

    def node_use(self, moment=None):
        """Bytes and cores by node; without a moment, the present truth, whatever the samples say."""
        totals = {node: overhead.copy() for node, overhead in self._overheads.copy().items()}
        for pod in self._running(moment or time.time()):
            totals.get(pod["spec"]["nodeName"], Counter()).update(self._use_of(pod))
        return totals

    def answer(self, path):
        if not (route := ROUTE.fullmatch(path)):
            return 404, {}
        namespace, resource = route.groups()
        head = {"apiVersion": f"{GROUP}/{VERSION}", "metadata": {}}
        if not resource:
            resources = [
                {"name": name, "kind": kind, "namespaced": name == "pods", "verbs": ["get", "list"]}
                for name, kind in KINDS.items()
            ]
            return 200, {
                "kind": "APIResourceList",
                "groupVersion": head["apiVersion"],
                "resources": resources,
            }
        if self.down:
            return 503, {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 503}
        moment = self.frozen_at or time.time() - self.lag
        samples = self._node_samples(moment) if resource == "nodes" else self._pod_samples(moment, namespace)
        when = {"timestamp": timestamp(moment), "window": f"{self.window}s"}
        return 200, head | {"kind": f"{KINDS[resource]}List", "items": [each | when for each in samples]}

    def _running(self, moment):
        return [life.pod for life in self._watch.lives.copy().values() if life.started <= moment < life.ended]

    def _use_of(self, pod):
        return Counter({**self._uses.get(workload_of(pod), {}), **self._uses.get(name_of(pod), {})})

    def _node_samples(self, moment):
        for node, amount in self.node_use(moment).items():
            if node not in self.missing:
                yield {"metadata": {"name": node}, "usage": usage(amount)}

    def _pod_samples(self, moment, namespace):
        for pod in self._running(moment):
            metadata = {key: pod["metadata"].get(key) for key in ("name", "namespace", "labels")}
            names = {name_of(pod), workload_of(pod), pod["spec"]["nodeName"]}
            if namespace in (None, metadata["namespace"]) and not names & self.missing:
                container = {"name": pod["spec"]["containers"][0]["name"], "usage": usage(self._use_of(pod))}
                yield {"metadata": metadata, "containers": [container]}
