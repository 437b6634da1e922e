"""The nodes of a policy's groups."""

import re
import threading
from collections.abc import Collection

from trimtab.config.scaling import ScalingSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError, Refused
from trimtab.model.scaling import Member
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import Absent, Client, Conflict, Row
from trimtab.platforms.kubernetes.moving.objects import ATTEMPTS, NODES, node_path
from trimtab.platforms.kubernetes.reading.nodes import CONTROL_PLANE
from trimtab.platforms.kubernetes.reading.parsing import labels_of

LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")

Outage = tuple[str, str]  # a node's UID, and when it became unreachable


class KubernetesNodes:
    def __init__(self, client: Client, settings: ScalingSettings, clock: Clock) -> None:
        self._client = client
        self._label = settings.node_label
        self._patience = settings.unreachable_timeout
        self._clock = clock
        self._lock = threading.Lock()
        self._first_seen: dict[str, dict[Outage, float]] = {}  # by group

    def members(self, group: str) -> tuple[Member, ...]:
        return tuple(_member(row) for row in self._rows(group) if _takes_work(row))

    def registered(self, group: str) -> tuple[Member, ...]:
        return tuple(map(_member, self._rows(group)))

    def everyone(self) -> tuple[Member, ...]:
        return tuple(self._client.items(NODES, _member))

    def remove_unreachable(self, groups: Collection[str]) -> list[str]:
        if self._patience is None:
            return []
        removed: list[str] = []
        for row in [row for group in groups for row in self._overdue(group, self._patience)]:
            try:
                if self._delete_unless_back(row):
                    removed.append(row["metadata"]["name"])
            except PlatformError:
                if not removed:
                    raise
                break  # what was removed must be reported; the error will come again next round
        return removed

    def remove_destroyed(self, group: str, node: str) -> bool:
        if not (row := self._client.find(node_path(node))):
            return False
        if labels_of(row).get(self._label) != group or _in_control_plane(row):
            raise Refused(f"{node} is not a worker of the group {group}, so its Node object stays")
        return self._delete(row, "uid")

    def _delete_unless_back(self, row: Row) -> bool:
        """With its version, so that a node that has just come back stays. A new taint changes that too."""

        def standing(row: Row) -> tuple[object, ...]:
            return _outage(row), labels_of(row).get(self._label)

        for _ in range(ATTEMPTS):
            if self._delete(row, "uid", "resourceVersion"):
                return True
            now = self._client.find(node_path(row["metadata"]["name"]))
            if now is None or standing(now) != standing(row):
                break
            row = now
        return False

    def _overdue(self, group: str, patience: float) -> list[Row]:
        """Timed by our own clock, as the cluster's may differ."""
        down = {outage: row for row in self._rows(group) if (outage := _outage(row))}
        with self._lock:
            now, known = self._clock.monotonic(), self._first_seen.get(group, {})
            since = self._first_seen[group] = {outage: known.get(outage, now) for outage in down}
        return [row for outage, row in down.items() if now - since[outage] >= patience]

    def _rows(self, group: str) -> list[Row]:
        if not LABEL_VALUE.fullmatch(group):  # it would be read as part of the selector
            raise Refused(f"'{group}' cannot be a value of the label {self._label}, so it can have no nodes")
        return self._client.items(NODES, lambda row: row, {"labelSelector": f"{self._label}={group}"})

    def _delete(self, row: Row, *unchanged: str) -> bool:
        options = {"preconditions": {key: row["metadata"][key] for key in unchanged}}
        try:
            self._client.change("DELETE", node_path(row["metadata"]["name"]), options)
        except (Absent, Conflict):
            return False
        return True


def _member(row: Row) -> Member:
    addresses = [each["address"] for each in row["status"].get("addresses") or ()]
    aliases = filter(None, [*addresses[1:], row["spec"].get("providerID")])
    return Member(row["metadata"]["name"], addresses[0] if addresses else "", tuple(aliases))


def _takes_work(row: Row) -> bool:
    """Our own steering taint passes within moments, and must not look like a lost node."""
    tainted = any(taint["key"] != marks.STEERING_TAINT for taint in row["spec"].get("taints") or ())
    return _ready(row).get("status") == "True" and not tainted and not row["spec"].get("unschedulable")


def _outage(row: Row) -> Outage | None:
    ready = _ready(row)
    if ready.get("status") != "Unknown" or _in_control_plane(row):
        return None
    return row["metadata"]["uid"], str(ready.get("lastTransitionTime"))


def _ready(row: Row) -> Row:
    return next((each for each in row["status"].get("conditions") or () if each["type"] == "Ready"), {})


def _in_control_plane(row: Row) -> bool:
    return any(label in labels_of(row) for label in CONTROL_PLANE)
