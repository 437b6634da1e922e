"""A node that has failed must stay up for a while before load is moved onto it."""

from collections.abc import Mapping

from trimtab.execution.platform import KeepsTasks, Platform
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.platform import Restart
from trimtab.model.snapshot import Node, Snapshot

LAG = 120  # seconds by which a poll may miss the moment of a shutdown or a start


class Probation:
    """Goes by the outages that the polls saw, and by what the platform knows of each node's last start."""

    def __init__(self, platform: Platform, seconds: float, clock: Clock) -> None:
        self._platform, self._seconds, self._clock = platform, seconds, clock
        self._before: Mapping[str, Node] | None = None
        self._lost_at: dict[str, float] = {}
        self._back_at: dict[str, float] = {}
        self._tended_at: dict[str, float] = {}  # when it was last in maintenance or asleep
        self.closed: dict[str, Cause] = {}  # by node

    def note(self, snapshot: Snapshot) -> None:
        if not self._seconds:
            return
        now, platform = self._clock.time(), self._platform
        for node in snapshot.nodes:
            self._follow(node, now)
        self._before = snapshot.node_by_name
        restarts = platform.restarts_since(now - self._seconds) if isinstance(platform, KeepsTasks) else {}
        self.closed = {
            node.name: Cause(Throttled.ON_PROBATION, node=node.name, until=back + self._seconds)
            for node in snapshot.nodes
            if node.state == "online" and (back := self._back_from_failure(node, restarts.get(node.name)))
            if abs(now - back) < self._seconds
        }

    def _follow(self, node: Node, now: float) -> None:
        name = node.name
        if node.may_go_down or node.state == "sleeping":
            self._tended_at[name] = now
        elif _is_down(node):
            # One that joins is down at first, and one that is cordoned is about to be restarted.
            if self._before is None or (name in self._before and self._before[name].state == "online"):
                self._lost_at[name] = now
                self._back_at.pop(name, None)
            return
        if name in self._lost_at:
            self._back_at.setdefault(name, now)

    def _back_from_failure(self, node: Node, restart: Restart | None) -> float | None:
        """None if it has not failed, or somebody has put it back in service since."""
        back = self._back_at.get(node.name)
        if restart and restart.after == "crash":
            back = max(back or 0, restart.at)
        elif back and restart and restart.after == "orderly" and restart.at > self._lost_at[node.name] - LAG:
            return None
        switched = (node.power.since or 0) if node.power else 0
        return back if back and back > max(self._tended_at.get(node.name, 0), switched) + LAG else None


def _is_down(node: Node) -> bool:
    """One that is only left out of balancing is `offline` too."""
    return node.state == "offline" and not (node.drainable or (node.machine and node.machine.ready))
