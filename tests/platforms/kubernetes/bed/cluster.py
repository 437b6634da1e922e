"""The bed as tests see it: builds nodes and workloads, and says where the pods are."""

import math
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.platforms.kubernetes.bed.api import address, split
from tests.platforms.kubernetes.bed.control_plane import PROGRAMS, ControlPlane
from tests.platforms.kubernetes.bed.extensions import Extensions
from tests.platforms.kubernetes.bed.kubelet import Kubelet
from tests.platforms.kubernetes.bed.metrics import GROUP, SERVER, VERSION, Metrics, amounts
from tests.platforms.kubernetes.bed.pods import is_leaving, workload_of
from tests.platforms.kubernetes.bed.record import Record
from tests.platforms.kubernetes.bed.sweeping import Sweeper
from tests.platforms.kubernetes.bed.waiting import BOUND, wait_until
from tests.platforms.kubernetes.bed.watch import PodWatch

HOSTNAME = "kubernetes.io/hostname"
RESERVED = {"memory": "1Gi", "cpu": "100m"}


@contextmanager
def running_bed():
    with ExitStack() as stack:
        plane = ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trimtab-bed-"))))
        stack.callback(plane.stop)
        plane.start()
        yield Bed(plane, stack)


def taint_from(text):
    pair, effect = text.split(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def selector_of(name):
    return {"matchLabels": {"app": split(name)[1]}}


class Bed:
    def __init__(self, plane, stack):
        self._plane, self.api, self.kubeconfig = plane, plane.api, plane.kubeconfig
        self._expected = {}  # workload -> how many pods it has, until they are Ready
        self._young = set()  # of those, the ones that are not to pass for old
        self.kubelet = Kubelet(self.api, self._expected)
        stack.callback(self.kubelet.stop)
        self._watch = PodWatch(self.api, self.kubelet.see)
        self.metrics, self.record = Metrics(self._watch), Record(plane.audit_log, self._watch)
        self._extensions = stack.enter_context(Extensions(self.metrics))
        stack.callback(self._extensions.shutdown)
        self._extensions.register(self.api)
        self._wait_for(f"/apis/{GROUP}/{VERSION}/nodes")
        self._wait_for(address("ServiceAccount", "default"))
        self._sweeper = Sweeper(self.api)

    def reset(self):
        self._plane.check_alive()
        for settings in (self._extensions.seats, self._extensions.seated, self._expected, self._young):
            settings.clear()
        self.kubelet.reset()
        self.metrics.reset()
        self._sweeper.sweep()
        self.record.clear()
        self._watch.forget()

    def node(self, name, **options):
        self.nodes(name, **options)

    def nodes(
        self, *names, memory="16Gi", cpu=8, pods=110, resources=None, labels=None, taints=(),
        overhead=None, reserved=RESERVED, system=None,
    ):  # fmt: skip
        """`memory` and `cpu` are allocatable, and the capacity is `reserved` more. All of that is in use,
        or `system`, and `overhead` besides. `resources` are extended ones.
        A taint is `KEY[=VALUE]:EFFECT`."""
        room = {"memory": memory, "cpu": cpu, "pods": pods, "ephemeral-storage": "100Gi"} | (resources or {})
        total = amounts({"memory": memory, "cpu": cpu}) + amounts(reserved)
        capacity = room | {"memory": round(total["memory"]), "cpu": f"{round(total['cpu'] * 1000)}m"}
        ready = [{"type": "Ready", "status": "True"}]
        status = {"capacity": capacity, "allocatable": room, "conditions": ready}
        for name in names:
            self.metrics.overhead(name, **overhead or {})
            self.metrics.system(name, **system or reserved)
            metadata = {"labels": {HOSTNAME: name, "kubernetes.io/os": "linux"} | (labels or {})}
            spec = {"taints": [taint_from(text) for text in taints]}
            self.api.create("Node", name, metadata=metadata, spec=spec, status=status)
        for name in names:  # a new node is tainted as not ready, until the node controller has seen it
            wait_until(lambda name=name: len(self.taints(name)) == len(taints), f"node {name}")

    def namespace(self, name, labels=None):
        """Workloads make their own. Call this after them to set its labels."""
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}
        if not self.api.http.put(address("Namespace", name), json=body).is_success:
            self.api.create("Namespace", name, metadata=body["metadata"])
        self._wait_for(address("ServiceAccount", f"{name}/default"))

    def deployment(self, name, on=(), *, replicas=None, **options):
        """Pods beyond those in `on` are left to the scheduler. For the options, see `_workload`."""
        count = len(on) if replicas is None else replicas
        self._workload(
            "Deployment", name, on, count, {"replicas": count, "selector": selector_of(name)}, **options
        )

    def stateful_set(self, name, on=(), *, replicas=None, **options):
        count = len(on) if replicas is None else replicas
        self._workload(
            "StatefulSet", name, on, count, {"replicas": count, "selector": selector_of(name)}, **options
        )

    def daemon_set(self, name, *, spec=None, **options):
        """One pod on every node that exists by now, tainted or not."""
        spec, count = {"tolerations": [{"operator": "Exists"}]} | (spec or {}), len(self.api.items("Node"))
        self._workload("DaemonSet", name, (), count, {"selector": selector_of(name)}, spec=spec, **options)

    def job(self, name, on, *, spec=None, **options):
        spec = {"restartPolicy": "Never"} | (spec or {})
        self._workload("Job", name, on, len(on), {"parallelism": len(on)}, spec=spec, **options)

    def pod(self, name, on=None, **options):
        """A pod without an owner, on one node or wherever the scheduler puts it."""
        self._workload("Pod", name, [on] if on else [], 1, {}, **options)

    def metrics_server(self, on, **options):
        """Makes it a pod, like the real one. Otherwise it is out of reach, as in a managed cluster."""
        spec = {"priorityClassName": "system-cluster-critical", "volumes": [{"name": "tmp", "emptyDir": {}}]}
        self.deployment(SERVER, on=[on], spec=spec | options.pop("spec", {}), **options)
        self.metrics.is_a_pod = True

    def budget(self, workload, name=None, **spec):
        """A PodDisruptionBudget, such as `budget("web", minAvailable=2)`."""
        name = name or workload
        self.api.create("PodDisruptionBudget", name, spec={"selector": selector_of(workload)} | spec)
        wait_until(
            lambda: self.api.get("PodDisruptionBudget", name)["status"].get("observedGeneration"), name
        )

    def volume(self, claim, *, nodes=(), key=HOSTNAME, mode="ReadWriteOnce", labels=None, source=None):
        """A claim and its bound volume. With `nodes`, only those with such a value of label `key` reach it.

        Returns the entry for a pod's `volumes`.
        """
        namespace, short = self._in_namespace(claim)
        name, size, modes = f"{namespace}-{short}", {"storage": "1Gi"}, {"accessModes": [mode]}
        spec = modes | {"capacity": size, "claimRef": {"namespace": namespace, "name": short}}
        spec |= source or {"csi": {"driver": "disks.bed.test", "volumeHandle": name}}
        if nodes:
            term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(nodes)}]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        self.api.create("PersistentVolume", name, metadata={"labels": labels}, spec=spec)
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        wanted = modes | {"volumeName": name, "resources": {"requests": size}}
        self.api.create("PersistentVolumeClaim", claim, metadata=bound, spec=wanted)
        for kind, each in (("PersistentVolume", name), ("PersistentVolumeClaim", claim)):
            self.api.patch(kind, each, {"status": {"phase": "Bound"}}, "status")
        return {"name": short, "persistentVolumeClaim": {"claimName": short}}

    def expect(self, workload, count):
        """For pods that were made through the API: waits for them as for any other workload's."""
        self._expected[workload] = count
        self.settle()

    def settle(self, seconds=BOUND):
        """Waits for the workloads that were built with `wait=False`, which is quicker for many."""
        ready, expected = self._watch.ready, self._expected
        wait_until(
            lambda: all(len(ready[name]) >= expected[name] for name in expected), list(expected), seconds
        )
        for name, count in expected.items():
            self._watch.lowest_ready[name] = count
            for uid in () if name in self._young else ready[name].copy():
                self._watch.lives[uid].started = -math.inf  # so that lagging metrics know them too
        for kind in ("Deployment", "StatefulSet"):
            wait_until(lambda kind=kind: self._statuses_agree(kind), f"each {kind}'s status", seconds)
        self.kubelet.report_images()
        expected.clear()

    def controllers_paused(self):
        return self._plane.controllers_paused()

    def catch_up(self):
        """Returns once the metrics know of all that has happened to pods."""
        self._watch.catch_up()

    def pods(self, workload=None):
        """The JSON of its pods, or of all, leaving out those that are terminating."""
        pods = [pod for pod in self.api.items("Pod") if not is_leaving(pod)]
        return [pod for pod in pods if workload in (None, workload_of(pod))]

    def where(self, workload):
        """The nodes of its pods, sorted, with "" for a pod that has none."""
        return sorted(pod["spec"].get("nodeName", "") for pod in self.pods(workload))

    def taints(self, node):
        return self.api.get("Node", node)["spec"].get("taints", [])

    def kubectl(self, *arguments, stdin=None):
        cache = f"--cache-dir={self._plane.folder / 'cache'}"
        command = [PROGRAMS / "kubectl", f"--kubeconfig={self.kubeconfig}", cache, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def credentials_of(self, service_account):
        """The files that a pod of that account is given."""
        path = f"{address('ServiceAccount', service_account)}/token"
        return {
            "token": self.api.call("POST", path, json={"spec": {}})["status"]["token"],
            "ca.crt": self._plane.authority.read_text(),
            "namespace": split(service_account)[0],
        }

    def kubeconfig_of(self, service_account):
        token = self.credentials_of(service_account)["token"]
        return self._plane.write_kubeconfig(service_account.replace("/", "."), token)

    def _workload(
        self, kind, name, on, count, defaults, *, memory="128Mi", cpu="100m", uses=None,
        labels=None, annotations=None, spec=None, container=None, owner_spec=None, wait=True, young=False,
    ):  # fmt: skip
        """`labels`, `annotations` and `spec` go to the pod, `container` to its one container, and
        `owner_spec` to the Deployment or the like. It uses what it requests, unless `uses` says otherwise.
        Its first pods have samples at once, unless they are `young`."""
        _, short = self._in_namespace(name)
        requests = {key: amount for key, amount in (("memory", memory), ("cpu", cpu)) if amount}
        self.metrics.use(name, **requests | (uses or {}))
        main = {"name": "main", "image": f"bed.test/{short}:1", "resources": {"requests": requests}}
        main |= container or {}
        if young:
            self._young.add(name)
        metadata = {"labels": {"app": short} | (labels or {}), "annotations": annotations}
        template = {"metadata": metadata, "spec": {"containers": [main]} | (spec or {})}
        self._extensions.seats[name], self._expected[name] = list(on), count
        if kind == "Pod":
            self.api.create(kind, name, **template)
        else:
            self.api.create(kind, name, spec=defaults | {"template": template} | (owner_spec or {}))
        if wait:
            self.settle()

    def _statuses_agree(self, kind):
        for owner in self.api.items(kind):
            name = workload_of(owner)
            if owner["status"].get("readyReplicas", 0) < self._expected.get(name, 0):
                return False
        return True

    def _in_namespace(self, name):
        namespace, short = split(name)
        if namespace != "default":
            self.namespace(namespace)
        return namespace, short

    def _wait_for(self, path):
        wait_until(lambda: self._plane.check_alive() or self.api.http.get(path).is_success, path, seconds=120)
