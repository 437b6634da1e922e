"""What clients did to the cluster, from the API server's audit log, and how far workloads dipped."""

import json
from dataclasses import dataclass

from tests.platforms.kubernetes.bed.api import joined
from tests.platforms.kubernetes.bed.pods import name_of, workload_of

READS = ("get", "list", "watch")


@dataclass(frozen=True)
class Request:
    user: str
    verb: str
    resource: str  # such as "nodes" or "pods/eviction"
    name: str
    status: int
    body: dict | list | None
    dry_run: bool


@dataclass(frozen=True)
class Eviction:
    pod: str
    workload: str
    node: str
    uid: str | None  # the precondition that came with it


def request_from(entry):
    target, body = entry.get("objectRef", {}), entry.get("requestObject")
    options = body.get("deleteOptions", {}) if isinstance(body, dict) else {}
    return Request(
        user=entry["user"].get("username", ""),
        verb=entry["verb"],
        resource="/".join(target[key] for key in ("resource", "subresource") if key in target),
        name=joined(target.get("namespace", "default"), target.get("name", "")),
        status=entry["responseStatus"]["code"],
        body=body,
        dry_run="dryRun=" in entry["requestURI"] or "dryRun" in options,
    )


class Record:
    def __init__(self, audit_log, watch):
        self._audit_log, self._watch = audit_log, watch
        self._offset, self._earlier = 0, set()

    def clear(self):
        """Starts afresh from the present."""
        self._watch.catch_up()
        self._offset = self._audit_log.stat().st_size
        self._earlier = set(self._watch.lives.copy())
        self._watch.lowest_ready = {name: len(uids) for name, uids in self._watch.ready.copy().items()}

    def requests(self):
        """All but those of the bed itself and of the controllers, refused ones included."""
        with self._audit_log.open("rb") as log:
            log.seek(self._offset)
            entries = [json.loads(line) for line in log if line.endswith(b"\n")]
        return [request_from(entry) for entry in entries if entry["stage"] == "ResponseComplete"]

    def writes(self):
        return [each for each in self.requests() if each.verb not in READS and not each.dry_run]

    def evictions(self):
        """Those that the API server accepted, in order."""
        self._watch.catch_up()
        lives = self._watch.lives.copy()
        by_name = {name_of(life.pod): life for life in reversed(lives.values())}
        evictions = []
        for request in self.writes():
            if request.resource == "pods/eviction" and request.status == 201:
                uid = request.body.get("deleteOptions", {}).get("preconditions", {}).get("uid")
                pod = lives.get(uid, by_name[request.name]).pod
                evictions.append(Eviction(request.name, workload_of(pod), pod["spec"].get("nodeName"), uid))
        return evictions

    def arrivals(self):
        """By workload: the nodes of the pods that were made since `clear`, in order."""
        self._watch.catch_up()
        nodes = {}
        for uid, life in self._watch.lives.copy().items():
            if uid not in self._earlier:
                nodes.setdefault(workload_of(life.pod), []).append(life.pod["spec"].get("nodeName"))
        return nodes

    def lowest_ready(self, workload):
        """The fewest pods that were Ready and not terminating at any moment since it was built."""
        return self.lows()[workload]

    def lows(self):
        """`lowest_ready` of every workload. Catching up lists all pods, so ask once for many."""
        self._watch.catch_up()
        return self._watch.lowest_ready.copy()
