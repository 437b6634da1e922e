"""Scenes of ordinary clusters: operators, their webhooks and budgets, local volumes, and Jobs that finish.

    with operators(bed) as ops:
        ops.storage_engine("a")            as Longhorn: its budget goes once the node is cordoned and empty
        ops.brokers("kafka", on="ab")      as Strimzi: a webhook denies evictions, and has the pod rolled
        ops.local_path("db", on="abc")     as k3s: pods that can only wait for their nodes
        ops.job("once", on="a", ends_after=1)      without a retry; it ends so long after the cordon
        ops.placeholders("spare", on="b", memory="6Gi")
        ops.scheduler("volcano")           binds the pods with that schedulerName

Each returns once the cluster has caught up. The operators act until the block ends.
"""

import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

from tests.platforms.kubernetes.bed.api import Refused, address, joined
from tests.platforms.kubernetes.bed.extensions import Extensions, encoded
from tests.platforms.kubernetes.bed.pods import is_ready, name_of
from tests.platforms.kubernetes.bed.waiting import wait_until

HOST_PATH = {"volumes": [{"name": "host", "hostPath": {"path": "/"}}]}
PROBE = "probe"  # the name of no pod


@contextmanager
def operators(bed):
    with ExitStack() as stack:
        yield Operators(bed, stack)


class EvictionWebhook(Extensions):
    """`judge` is given a pod's name and whether it is a dry run. It returns a status code to deny it."""

    def __init__(self, judge):
        super().__init__(None)
        self._judge = judge

    def admit(self, request):
        name = joined(request["namespace"], request["name"])
        code = 418 if name == PROBE else self._judge(name, request["dryRun"])
        denial = {"allowed": False, "status": {"code": code, "message": "its operator will see to it"}}
        return {"uid": request["uid"]} | (denial if code else {"allowed": True})

    def register(self, api):
        url, name = f"https://127.0.0.1:{self.server_address[1]}/", f"hook-{uuid.uuid4().hex[:8]}"
        rule = {
            "operations": ["CREATE"],
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["pods/eviction"],
        }
        webhook = {
            "name": f"{name}.bed.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
            "clientConfig": {"url": url, "caBundle": encoded(self._certificate.pem)},
            "rules": [rule],
        }
        api.create("ValidatingWebhookConfiguration", name, webhooks=[webhook])
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": PROBE}}
        path = f"{address('Pod', PROBE)}/eviction?dryRun=All"
        wait_until(lambda: api.http.post(path, json=eviction).status_code == 418, "the webhook")
        return name


class Operators:
    """Builds the scenes, and runs their control loops in one thread."""

    def __init__(self, bed, stack):
        self._bed, self._api, self._stack = bed, bed.api, stack
        self._loops, self._stopped = [], threading.Event()
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        stack.callback(thread.join, 30)
        stack.callback(self._stopped.set)

    def pod(self, name, on, *, kind, owner=None, memory="128Mi", spec=None):
        """Of a controller that Kubernetes does not know. Its workload is `owner`, or else its name."""
        owner = owner or name
        self._bed.metrics.use(owner, memory=memory, cpu="10m")
        uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, owner))
        reference = {
            "apiVersion": "operators.bed.test/v1",
            "kind": kind,
            "name": owner,
            "uid": uid,
            "controller": True,
        }
        container = {"name": "main", "image": "none", "resources": {"requests": {"memory": memory}}}
        spec = {"containers": [container]} | ({"nodeName": on} if on else {}) | (spec or {})
        self._api.create(
            "Pod", name, metadata={"labels": {"app": owner}, "ownerReferences": [reference]}, spec=spec
        )

    def storage_engine(self, node, name=None):
        name = name or f"engine-{node}"
        self.pod(name, node, kind="InstanceManager", spec=HOST_PATH)
        self._bed.expect(name, 1)
        self._bed.budget(name, minAvailable=1)

        def release():
            if self._is_cordoned(node) and not any(map(_may_use_volumes, self._pods_on(node))):
                self._api.delete("PodDisruptionBudget", name)
                self._loops.remove(release)

        self._loops.append(release)

    def brokers(self, name, on, *, code=429, memory="128Mi", pause=0):
        """One at a time, it deletes the pods whose eviction was really requested, and makes them anew."""
        names, asked = [f"{name}-{index}" for index in range(len(on))], {}
        for each, node in zip(names, on, strict=True):
            self.pod(each, node, kind="PodSet", owner=name, memory=memory)
        self._bed.expect(name, len(on))

        def judge(pod, dry_run):
            if pod in names and not dry_run:
                with suppress(Refused):
                    asked[pod] = self._api.get("Pod", pod)["metadata"]["uid"]
                time.sleep(pause / 2)  # so the next request finds this pod gone, and none in its place
            return pod in names and code

        def roll():
            pods = {name_of(pod): pod for pod in self._api.items("Pod", labelSelector=f"app={name}")}
            for each in set(names) - pods.keys():
                time.sleep(pause)
                self.pod(each, None, kind="PodSet", owner=name, memory=memory)
            due = [each for each, pod in pods.items() if asked.get(each) == pod["metadata"]["uid"]]
            others = [pod for each, pod in pods.items() if each not in due[:1]]
            if due and len(pods) == len(names) and all(map(is_ready, others)):
                self._api.delete("Pod", due[0], preconditions={"uid": asked.pop(due[0])})

        self.webhook(judge)
        self._loops.append(roll)

    def webhook(self, judge):
        server = self._stack.enter_context(EvictionWebhook(judge))
        self._stack.callback(server.shutdown)
        self._stack.callback(self._api.delete, "ValidatingWebhookConfiguration", server.register(self._api))

    def local_path(self, name, on, **budget):
        """A StatefulSet whose every pod has a volume on its node."""
        for index, node in enumerate(on):
            self._bed.volume(
                f"data-{name}-{index}", nodes=[node], source={"hostPath": {"path": f"/srv/{name}{index}"}}
            )
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        templates = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
        self._bed.stateful_set(name, replicas=len(on), owner_spec=templates)
        if budget:
            self._bed.budget(name, **budget)

    def job(self, name, on, *, ends_after=None, **spec):
        """Its pod ends so many seconds after its node is cordoned, or else never."""
        self._bed.job(name, on=[on], owner_spec={"backoffLimit": 0} | spec)
        cordoned = []

        def finish():
            if not cordoned and self._is_cordoned(on):
                cordoned.append(time.monotonic())
            if cordoned and time.monotonic() - cordoned[0] >= ends_after:
                for pod in self._bed.pods(name):
                    status = {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}
                    self._api.patch("Pod", name_of(pod), {"status": status}, "status")
                self._loops.remove(finish)

        if ends_after is not None:
            self._loops.append(finish)

    def placeholders(self, name, on, *, memory):
        self._api.create("PriorityClass", name, value=-10)
        self._bed.deployment(
            name, on=on, memory=memory, uses={"memory": "1Mi"}, spec={"priorityClassName": name}
        )

    def scheduler(self, name):
        """It takes the first node that is not cordoned."""

        def bind():
            nodes = [
                node["metadata"]["name"]
                for node in self._api.items("Node")
                if not node["spec"].get("unschedulable")
            ]
            for pod in (
                self._api.items("Pod", fieldSelector=f"spec.nodeName=,spec.schedulerName={name}")
                if nodes
                else ()
            ):
                binding = {
                    "metadata": {"name": pod["metadata"]["name"]},
                    "target": {"kind": "Node", "name": nodes[0]},
                }
                self._api.call("POST", f"{address('Pod', name_of(pod))}/binding", json=binding)

        self._loops.append(bind)

    def _work(self):
        while not self._stopped.wait(0.2):
            for loop in self._loops.copy():
                with suppress(Refused):  # the object has changed, and the next round will see how
                    loop()

    def _is_cordoned(self, node):
        return self._api.get("Node", node)["spec"].get("unschedulable")

    def _pods_on(self, node):
        return self._api.items("Pod", fieldSelector=f"spec.nodeName={node},status.phase=Running")


def _may_use_volumes(pod):
    """One that tolerates the cordon may be back already."""
    kinds = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())}
    is_tolerant = {"operator": "Exists"} in pod["spec"].get("tolerations", ())
    return not (kinds & {"DaemonSet", "InstanceManager"} or is_tolerant)
