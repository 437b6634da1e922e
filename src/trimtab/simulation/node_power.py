"""Nodes that shut down, are off, and boot. The cluster sees only whether one is online."""

from collections.abc import Callable
from typing import Literal

from trimtab.simulation.cluster import Cluster, Node
from trimtab.simulation.ha_rules import is_managed
from trimtab.simulation.startup import start_cold
from trimtab.simulation.statistics import Statistics
from trimtab.simulation.timeline import Timeline
from trimtab.simulation.volumes import is_on

DELAY = 2  # between the reply and the shutdown, in which the node still looks healthy
STOP_SECONDS, BOOT_SECONDS = 20, 70

Phase = Literal["up", "stopping", "off", "booting"]


class NodePower:
    """The power of the simulated nodes. Hold the simulator's lock to call it."""

    def __init__(self, cluster: Cluster, timeline: Timeline, statistics: Statistics) -> None:
        self._cluster, self._timeline, self._statistics = cluster, timeline, statistics
        self._phases: dict[str, Phase] = {}
        self.listeners: list[Callable[[str, Phase], None]] = []
        self.unbootable: set[str] = set()  # they take power, and never come online

    def phase(self, name: str) -> Phase:
        """A node that was lost some other way is off."""
        if self._cluster.nodes[name].online:
            return "up"
        return "off" if (phase := self._phases.get(name, "off")) == "up" else phase

    def shut_down(self, name: str, *, comes_back: bool) -> None:
        """The guests that are still on it are stopped."""

        def begin() -> None:
            if self.phase(name) == "up":
                self._enter(name, "stopping")
                self._timeline.after(STOP_SECONDS, end)

        def end() -> None:
            self._enter(name, "off")
            if comes_back:
                self.switch_on(name)

        self._timeline.after(DELAY, begin)

    def switch_on(self, name: str) -> None:
        """Lost on a node that is not off, as on one that is still shutting down."""
        if self.phase(name) == "off":
            self._enter(name, "booting")
            if name not in self.unbootable:
                self._timeline.after(BOOT_SECONDS, lambda: self._enter(name, "up"))

    def _enter(self, name: str, phase: Phase) -> None:
        self._statistics.look()  # so that the change is dated now
        node, self._phases[name] = self._cluster.nodes[name], phase
        node.online = phase == "up"
        self._follow(node)
        self._statistics.look()
        for listener in self.listeners:
            listener(name, phase)

    def _follow(self, node: Node) -> None:
        for guest in self._cluster.guests_on(node.name):
            if not node.online:
                guest.running = False
            elif is_on(guest.config.get("onboot")) and not is_managed(self._cluster, guest.vmid):
                start_cold(self._cluster, guest)
