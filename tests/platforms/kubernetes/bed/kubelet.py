"""Stands in for every node's kubelet: starts the pods bound to it, and finishes those being deleted."""

import math
import threading
import time
import uuid

import httpx

from tests.platforms.kubernetes.bed.api import Refused
from tests.platforms.kubernetes.bed.pods import is_leaving, name_of, workload_of

NEVER = math.inf
GRACE = "grace"  # as a stop delay: the pod ignores SIGTERM, and ends with its grace period
CONDITIONS = ("PodScheduled", "Initialized", "ContainersReady", "Ready")


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class Kubelet:
    """`start_delay["web"] = 2` keeps that workload's new pods Pending for 2 s; `stop_delay` keeps its old
    ones terminating. The key "*" stands for all others. A change also applies to pods already waiting.

    `age` dates back the `startTime` of pods started from now on. It cannot change `creationTimestamp`.
    """

    def __init__(self, api):
        self._api = api
        self._waiting = {}  # UID -> the pod, and since when
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.reset()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def reset(self):
        self.start_delay, self.stop_delay, self.age = {}, {}, 0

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
        while not self._stopped.wait(0.03):
            for pod in self._take_due():
                try:
                    self._finish(pod) if is_leaving(pod) else self._start(pod)
                except Refused as refusal:
                    if refusal.status not in (404, 409, 422):  # those mean that it is gone, or has changed
                        raise
                except httpx.TransportError:
                    return

    def _take_due(self):
        with self._lock:
            due = [uid for uid, waiting in self._waiting.items() if self._is_due(*waiting)]
            return [self._waiting.pop(uid)[0] for uid in due]

    def _is_due(self, pod, since):
        delays = self.stop_delay if is_leaving(pod) else self.start_delay
        delay = delays.get(workload_of(pod), delays.get("*", 0))
        delay = pod["metadata"]["deletionGracePeriodSeconds"] if delay == GRACE else delay
        return time.monotonic() - since >= delay

    def _start(self, pod):
        now = timestamp(time.time() - self.age)
        running = {"ready": True, "restartCount": 0, "imageID": "", "state": {"running": {"startedAt": now}}}
        status = {
            "phase": "Running",
            "startTime": now,
            "conditions": [
                {"type": kind, "status": "True", "lastTransitionTime": now} for kind in CONDITIONS
            ],
            "containerStatuses": [
                {"name": each["name"], "image": each["image"]} | running for each in pod["spec"]["containers"]
            ],
        }
        change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self._api.patch("Pod", name_of(pod), change, "status")

    def _finish(self, pod):
        uid = pod["metadata"]["uid"]
        self._api.delete("Pod", name_of(pod), gracePeriodSeconds=0, preconditions={"uid": uid})
