"""Follows every pod's life, for the stand-ins and the record."""

import json
import math
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

import httpx

from tests.platforms.kubernetes.bed.api import METADATA_ONLY
from tests.platforms.kubernetes.bed.pods import is_ready, workload_of
from tests.platforms.kubernetes.bed.waiting import wait_until


@dataclass
class Life:
    pod: dict
    started: float = math.inf
    ended: float = math.inf


class PodWatch:
    def __init__(self, api, on_change):
        self._api, self._on_change = api, on_change
        self.forget()
        self._version = api.call("GET", "/api/v1/pods")["metadata"]["resourceVersion"]
        threading.Thread(target=self._follow, daemon=True).start()

    def forget(self):
        self.lives = {}  # by UID, of deleted pods too
        self.ready = defaultdict(set)  # UIDs by workload
        self.lowest_ready = {}

    def catch_up(self):
        """Returns once the watch has seen all that happened before the call."""
        known = self._present()

        listed = [
            pod["metadata"]
            for pod in self._api.call("GET", "/api/v1/pods", headers=METADATA_ONLY)["items"] or []
        ]
        newest = max((int(each["resourceVersion"]) for each in listed), default=0)
        gone = known - {each["uid"] for each in listed}
        wait_until(lambda: int(self._version) >= newest and not gone & self._present(), "the watch on pods")

    def _present(self):
        return {uid for uid, life in self.lives.copy().items() if life.ended == math.inf}

    def _follow(self):
        try:
            while True:
                query = {"watch": "true", "resourceVersion": self._version, "timeoutSeconds": 3000}
                with self._api.http.stream("GET", "/api/v1/pods", params=query, timeout=3600) as response:
                    for event in map(json.loads, response.iter_lines()):
                        self._see(event["object"], deleted=event["type"] == "DELETED")
        except httpx.TransportError:
            return  # the API server has ended

    def _see(self, pod, deleted):
        uid, workload = pod["metadata"]["uid"], workload_of(pod)
        pod["metadata"].pop("managedFields", None)
        life = self.lives.setdefault(uid, Life(pod))
        life.pod = pod
        if pod["status"]["phase"] == "Running":
            life.started = min(life.started, time.time())
        ready = self.ready[workload]
        if is_ready(pod) and not deleted:
            ready.add(uid)
        else:
            ready.discard(uid)
        if workload in self.lowest_ready:
            self.lowest_ready[workload] = min(self.lowest_ready[workload], len(ready))
        if deleted:
            life.ended = time.time()
        self._on_change(pod, deleted)
        self._version = pod["metadata"]["resourceVersion"]
