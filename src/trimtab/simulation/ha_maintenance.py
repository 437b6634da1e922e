"""HA's maintenance mode as `ha-manager` sets it: queued, taken up by the manager, then by the node."""

from collections.abc import Sequence

from trimtab.simulation.cluster import Cluster
from trimtab.simulation.timeline import Timeline

LRM_START_SECONDS = 25  # after its node has rejoined the cluster
USAGE = "USAGE: ha-manager crm-command node-maintenance enable|disable <node>"


class Maintenance:
    """The requests for maintenance. `Node.maintenance` is what the manager acts on, two rounds later."""

    def __init__(self, cluster: Cluster, timeline: Timeline) -> None:
        self._cluster, self._timeline = cluster, timeline
        self._queue: list[tuple[str, bool]] = []
        self._changes: dict[str, bool] = {}  # requests that their nodes have yet to follow
        self._lrm_from: dict[str, float] = {}

    def run(self, arguments: Sequence[str]) -> tuple[int, str]:
        """The exit code and the output. Success only means that the request is queued."""
        match arguments:
            case ["crm-command", "node-maintenance", "enable" | "disable" as action, node]:
                if node not in self._cluster.nodes:
                    return 255, f"no such cluster node '{node}'"
                if not self._cluster.quorate:
                    return 255, "cluster not ready - no quorum?"
                self._queue.append((node, action == "enable"))
                return 0, ""
        return 255, USAGE

    def is_requested(self, name: str) -> bool:
        return self._changes.get(name, self._cluster.nodes[name].maintenance)

    def has_lrm(self, name: str) -> bool:
        return self._cluster.nodes[name].online and self._timeline.now >= self._lrm_from.get(name, 0)

    def note_power(self, name: str, phase: str) -> None:
        if phase == "up":
            self._lrm_from[name] = self._timeline.now + LRM_START_SECONDS / self._timeline.speed

    def take_round(self) -> bool:
        """Says whether anything is under way. A request outlasts a reboot, and so does the mode."""
        nodes = self._cluster.nodes
        for name in list(filter(self.has_lrm, self._changes)):
            nodes[name].maintenance = self._changes.pop(name)
        queue, self._queue = self._queue, []
        for name, enable in queue:
            is_heeded = nodes[name].online and not (nodes[name].maintenance or self._cluster.ha_disarmed)
            if is_heeded or not enable:
                self._changes[name] = enable
        return any(nodes[name].online for name in self._changes)
