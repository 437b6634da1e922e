"""Stands in for metrics-server. A node's sample holds its system, its overhead and its running pods."""

import math
import re
import time
from collections import Counter

from tests.platforms.kubernetes.bed.kubelet import timestamp
from tests.platforms.kubernetes.bed.pods import name_of, workload_of

GROUP, VERSION = "metrics.k8s.io", "v1beta1"
ROUTE = re.compile(rf"/apis/{GROUP}/{VERSION}(?:/namespaces/([^/]+))?(?:/(nodes|pods))?")
KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
UNITS = {"m": 1e-3, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "": 1}
SERVER = "kube-system/metrics-server"
FIRST_SAMPLE_SECONDS = 1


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
        self.absent = False  # answer 404, as if it were not installed
        self.first_sample = FIRST_SAMPLE_SECONDS  # until then a pod is only in its node's sample
        self.is_a_pod = False  # it then answers only while a pod of SERVER is Ready
        self._uses, self._overheads, self._systems = {}, {}, {}

    def use(self, name, **quantities):
        """Sets what each pod of a workload uses, or one pod: `use("web", memory="2Gi", cpu=0.5)`."""
        self._uses[name] = Counter({**self._uses.get(name, {}), **amounts(quantities)})

    def overhead(self, node, **quantities):
        self._overheads[node] = amounts(quantities)

    def system(self, node, **quantities):
        """What the kubelet, the runtime and the kernel use of the node's reserve."""
        self._systems[node] = amounts(quantities)

    def node_use(self, moment=None):
        """Bytes and cores by node, besides its system's; without a moment, the present truth."""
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
        if self.absent:
            return 404, {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 404}
        if self.down or (up_since := self._up_since()) == math.inf:
            return 503, {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 503}
        moment = self.frozen_at or time.time() - self.lag
        samples = self._node_samples(moment) if resource == "nodes" else self._pod_samples(moment, namespace)
        if up_since > -math.inf and time.time() - up_since < self.first_sample:
            samples = ()  # it keeps nothing over a restart
        when = {"timestamp": timestamp(moment), "window": f"{self.window}s"}
        return 200, head | {"kind": f"{KINDS[resource]}List", "items": [each | when for each in samples]}

    def _up_since(self):
        if not self.is_a_pod:
            return -math.inf
        servers = self._watch.ready[SERVER].copy()
        return min((self._watch.lives[uid].started for uid in servers), default=math.inf)

    def _running(self, moment, for_seconds=0):
        lives = self._watch.lives.copy().values()
        return [life.pod for life in lives if moment - life.started >= for_seconds and moment < life.ended]

    def _use_of(self, pod):
        return Counter({**self._uses.get(workload_of(pod), {}), **self._uses.get(name_of(pod), {})})

    def _node_samples(self, moment):
        for node, amount in self.node_use(moment).items():
            if node not in self.missing:
                yield {
                    "metadata": {"name": node},
                    "usage": usage(amount + self._systems.get(node, Counter())),
                }

    def _pod_samples(self, moment, namespace):
        for pod in self._running(moment, self.first_sample):
            metadata = {key: pod["metadata"].get(key) for key in ("name", "namespace", "labels")}
            names = {name_of(pod), workload_of(pod), pod["spec"]["nodeName"]}
            if namespace in (None, metadata["namespace"]) and not names & self.missing:
                container = {"name": pod["spec"]["containers"][0]["name"], "usage": usage(self._use_of(pod))}
                yield {"metadata": metadata, "containers": [container]}
