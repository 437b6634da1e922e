"""Stands in for every node's kubelet: starts the pods bound to it, and finishes those being deleted."""

import math
import threading
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress

import httpx

from tests.platforms.kubernetes.bed.api import Refused
from tests.platforms.kubernetes.bed.pods import is_leaving, name_of, workload_of

NEVER = math.inf
GRACE = "grace"  # as a stop delay: the pod ignores SIGTERM, and ends with its grace period
CONDITIONS = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
PULL_SECONDS, STOP_SECONDS, IMAGE_BYTES = 0.3, 0.3, 200 * 2**20
MOST_IMAGES = 50  # that a kubelet reports


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def setting(by_workload, pod, usual):
    return by_workload.get(workload_of(pod), by_workload.get("*", usual))


def images_of(pod):
    return {each["image"] for each in pod["spec"]["containers"]}


def containers(pod, state):
    usual = {"restartCount": 0, "imageID": ""} | state
    return [{"name": each["name"], "image": each["image"]} | usual for each in pod["spec"]["containers"]]


@contextmanager
def unless_changed():
    try:
        yield
    except Refused as refusal:
        if refusal.status not in (404, 409, 422):  # those mean that it is gone, or has changed
            raise


class Kubelet:
    """Each setting goes by workload, with "*" for all others. A change also applies to pods already waiting.

    pull_delay    seconds in ContainerCreating on a node that lacks the image; `startTime` is set before them
    start_delay   further seconds for which a new pod is Pending
    stop_delay    seconds of terminating, cut short by the grace period unless they are NEVER
    image_size    bytes, as the node's status reports them to the scheduler

    `age` dates back the pods started from now on. It cannot change `creationTimestamp`.
    """

    def __init__(self, api, being_built):
        """The pods of the workloads in `being_built` find their images on their nodes."""
        self._api, self._being_built = api, being_built
        self._waiting = {}  # UID -> the pod, and since when
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.reset()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def reset(self):
        self.pull_delay, self.start_delay, self.stop_delay, self.image_size, self.age = {}, {}, {}, {}, 0
        self._images, self._unreported = defaultdict(dict), set()  # by node: the size of each; nodes

    def stop(self):
        self._stopped.set()
        self._thread.join(10)

    def boot(self, *nodes):
        """Each reports a new boot ID, and is Ready. The pods that were on it are not, until `recover`."""
        for node in nodes:
            ready = [{"type": "Ready", "status": "True"}]
            status = {"nodeInfo": {"bootID": str(uuid.uuid4())}, "conditions": ready}
            self._api.patch("Node", node, {"status": status}, "status")

    def shut_down(self, node):
        unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        self._api.patch("Node", node, unready, "status")
        for pod in self._pods_on(node):
            self._api.patch("Pod", name_of(pod), unready, "status")

    def recover(self, node):
        for pod in self._pods_on(node):
            self._start(pod)

    def make_unready(self, pod):
        """It runs on, but fails its readiness probe."""
        conditions = [{"type": kind, "status": str("Ready" not in kind)} for kind in CONDITIONS]
        self._patch_status(pod, {"conditions": conditions})

    def report_images(self):
        with self._lock:
            held = {node: dict(self._images[node]) for node in self._unreported}
            self._unreported.clear()
        for node, sizes in held.items():
            largest = sorted(sizes, key=sizes.get, reverse=True)[:MOST_IMAGES]
            images = [{"names": [name], "sizeBytes": sizes[name]} for name in largest]
            with unless_changed():
                self._api.patch("Node", node, {"status": {"images": images}}, "status")

    def _pods_on(self, node):
        pods = self._api.items("Pod", fieldSelector=f"spec.nodeName={node}")
        return [pod for pod in pods if not is_leaving(pod)]

    def see(self, pod, deleted):
        uid, has_work = pod["metadata"]["uid"], is_leaving(pod) or pod["status"]["phase"] == "Pending"
        with self._lock:
            before, since = self._waiting.pop(uid, (None, None))
            if has_work and pod["spec"].get("nodeName") and not deleted:
                same_work = before and is_leaving(before) == is_leaving(pod)
                self._waiting[uid] = pod, since if same_work else time.monotonic()

    def _work(self):
        with suppress(httpx.TransportError):  # the API server has ended
            while not self._stopped.wait(0.03):
                for step, pod in self._take_due():
                    with unless_changed():
                        step(pod)
                if not self._being_built:
                    self.report_images()

    def _take_due(self):
        with self._lock:
            steps = {uid: self._due_step(*waiting) for uid, waiting in self._waiting.items()}
            due = [(step, self._waiting[uid][0]) for uid, step in steps.items() if step]
            for step, pod in due:
                if step == self._accept:
                    pod["status"]["startTime"] = timestamp(time.time() - self.age)
                else:
                    del self._waiting[pod["metadata"]["uid"]]
            return due

    def _due_step(self, pod, since):
        waited = time.monotonic() - since
        if is_leaving(pod):
            delay = setting(self.stop_delay, pod, STOP_SECONDS)
            grace = pod["metadata"]["deletionGracePeriodSeconds"]
            delay = grace if delay == GRACE else delay if delay == NEVER else min(delay, grace)
            return waited >= delay and self._finish
        delay = setting(self.start_delay, pod, 0)
        has_images = images_of(pod) <= self._images[pod["spec"]["nodeName"]].keys()
        if not has_images and workload_of(pod) not in self._being_built:
            delay += setting(self.pull_delay, pod, PULL_SECONDS)
        return self._start if waited >= delay else "startTime" not in pod["status"] and self._accept

    def _accept(self, pod):
        waiting = {"ready": False, "state": {"waiting": {"reason": "ContainerCreating"}}}
        status = {"startTime": pod["status"]["startTime"], "containerStatuses": containers(pod, waiting)}
        self._patch_status(pod, status)

    def _start(self, pod):
        now, node = timestamp(time.time() - self.age), pod["spec"]["nodeName"]
        with self._lock:
            for image in images_of(pod) - self._images[node].keys():
                self._images[node][image] = setting(self.image_size, pod, IMAGE_BYTES)
                self._unreported.add(node)
        status = {
            "phase": "Running",
            "startTime": pod["status"].get("startTime", now),
            "conditions": [
                {"type": kind, "status": "True", "lastTransitionTime": now} for kind in CONDITIONS
            ],
            "containerStatuses": containers(pod, {"ready": True, "state": {"running": {"startedAt": now}}}),
        }
        self._patch_status(pod, status)

    def _patch_status(self, pod, status):
        change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self._api.patch("Pod", name_of(pod), change, "status")

    def _finish(self, pod):
        uid = pod["metadata"]["uid"]
        self._api.delete("Pod", name_of(pod), gracePeriodSeconds=0, preconditions={"uid": uid})
