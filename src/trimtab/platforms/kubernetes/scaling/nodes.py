"""The nodes of a policy's groups."""

import re
import threading
from collections.abc import Collection

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.settings import Settings
from trimtab.model.clock import Clock
from trimtab.model.errors import Refused
from trimtab.model.scaling import Member, UnreachableNode
from trimtab.model.snapshot import Node
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import Conflict, KubernetesClient, NotFound, Row
from trimtab.platforms.kubernetes.objects import NODES, node_path
from trimtab.platforms.kubernetes.reading.local_data import LocalData
from trimtab.platforms.kubernetes.reading.nodes import CONTROL_PLANE, IGNORED
from trimtab.platforms.kubernetes.reading.parser import labels_of
from trimtab.platforms.kubernetes.reading.protections import matches_any
from trimtab.platforms.kubernetes.reading.reader import KubernetesReader

LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")

Onset = tuple[str, str]  # a node's UID, and when it became unreachable


class KubernetesNodes:
    """The Node objects of node groups."""

    def __init__(self, client: KubernetesClient, settings: Settings, clock: Clock) -> None:
        self._client = client
        self._label = settings.scaling.node_label
        self._settings = settings
        self._clock = clock
        self._lock = threading.Lock()
        self._first_seen: dict[str, dict[Onset, float]] = {}  # by group

    def members(self, group: str) -> tuple[Member, ...]:
        return tuple(_member(row) for row in self._rows(group) if _takes_work(row))

    def registered(self, group: str) -> tuple[Member, ...]:
        return tuple(map(_member, self._rows(group)))

    def everyone(self) -> tuple[Member, ...]:
        return tuple(self._client.items(NODES, _member))

    def absent(self, name: str, aliases: Collection[str]) -> Node:
        own, names = self._settings.kubernetes or KubernetesSettings(), [name, *aliases]
        data = LocalData(KubernetesReader(self._client, own, self._clock).read())
        volumes = dict.fromkeys(volume for each in names for volume in data.by_node.get(each, ()))
        is_ignored = any(matches_any(each, self._settings.nodes.ignore) for each in names)
        return Node(
            name=name,
            state="offline",
            capacity={},
            local_data=tuple(volumes) or None,
            keep=IGNORED if is_ignored else None,
            protections_unread=data.unknown,
        )

    def outages(self, group: str) -> tuple[UnreachableNode, ...]:
        """Timed by our own clock, as the cluster's may differ."""
        if (patience := self._settings.scaling.unreachable_timeout) is None:
            return ()
        down = {onset: row["metadata"] for row in self._rows(group) if (onset := _onset(row))}
        with self._lock:
            now, known = self._clock.monotonic(), self._first_seen.get(group, {})
            since = self._first_seen[group] = {onset: known.get(onset, now) for onset in down}
        return tuple(
            UnreachableNode(node["name"], node["resourceVersion"], overdue=now - since[onset] >= patience)
            for onset, node in down.items()
        )

    def remove_unreachable(self, outage: UnreachableNode) -> bool:
        return self._delete(outage.node, resourceVersion=outage.version)

    def remove_destroyed(self, group: str, node: str) -> bool:
        if not (row := self._client.find(node_path(node))):
            return False
        if labels_of(row).get(self._label) != group or _in_control_plane(row):
            raise Refused(f"{node} is not a worker of the group {group}, so its Node object stays")
        return self._delete(node, uid=row["metadata"]["uid"])

    def _rows(self, group: str) -> list[Row]:
        if not LABEL_VALUE.fullmatch(group):  # it would be read as part of the selector
            raise Refused(f"'{group}' cannot be a value of the label {self._label}, so it can have no nodes")
        return self._client.items(NODES, lambda row: row, {"labelSelector": f"{self._label}={group}"})

    def _delete(self, node: str, **unchanged: str) -> bool:
        try:
            self._client.change("DELETE", node_path(node), {"preconditions": unchanged})
        except (NotFound, Conflict):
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


def _onset(row: Row) -> Onset | None:
    ready = _ready(row)
    if ready.get("status") != "Unknown" or _in_control_plane(row):
        return None
    return row["metadata"]["uid"], str(ready.get("lastTransitionTime"))


def _ready(row: Row) -> Row:
    return next((each for each in row["status"].get("conditions") or () if each["type"] == "Ready"), {})


def _in_control_plane(row: Row) -> bool:
    return any(label in labels_of(row) for label in CONTROL_PLANE)
