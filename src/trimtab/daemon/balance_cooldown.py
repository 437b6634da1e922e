"""After levelling the cluster the daemon lets it drift for a while, and only tends nodes that run hot."""

from collections.abc import Mapping

from trimtab.config.daemon import DaemonSettings
from trimtab.daemon.debounce import Debounce
from trimtab.execution.report import Report
from trimtab.model.cause import Cause
from trimtab.model.clock import DAY, Clock
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.load import spreads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.objectives.overload import Overload, find_overloads

UPHEAVAL = 30  # points by which a spread must grow to be more than drift


class BalanceCooldown:
    """The time after balancing, `daemon.calm`, in which only overloaded nodes are relieved."""

    def __init__(self, goal: Goal, settings: DaemonSettings, clock: Clock) -> None:
        self._goal, self._settings, self._clock = goal, settings, clock
        self._applies = bool(settings.calm) and goal.mode == "used" and not goal.pressure
        self._until = clock.monotonic()
        self._online: set[str] = set()
        self._spreads: Mapping[str, float] = {}
        self._heat = Debounce(clock, settings.sustain)
        self._spots: list[Overload] = []

    def begin(self, balanced: Snapshot) -> None:
        if self._applies:
            self._until = self._clock.monotonic() + self._settings.calm
            self._online, self._spreads = _online(balanced), spreads(balanced, "used", self._goal.balance)

    def note(self, feared: Snapshot) -> None:
        if _online(feared) != self._online:  # for good: a node that comes back is empty
            self._until = self._clock.monotonic()
        self._spots = list(find_overloads(feared, self._goal, self._settings.hot)) if self._applies else []
        self._heat.note((spot.node, spot.resource) for spot in self._spots)

    def forget(self) -> None:
        self._heat.forget()

    @property
    def hot_nodes(self) -> set[str]:
        return {spot.node for spot in self._spots}

    @property
    def lasting_spots(self) -> list[Overload]:
        return [spot for spot in self._spots if self._heat.has_lasted((spot.node, spot.resource))]

    def reason(self, expected: Snapshot) -> Cause | None:
        """Why the cluster is not to be levelled now."""
        left = self._until - self._clock.monotonic()
        if left <= 0:
            return None
        found = spreads(expected, "used", self._spreads)
        if any(now > self._spreads[name] + UPHEAVAL for name, now in found.items()):
            return None
        if self._goal.failover and self.lasting_spots:  # a ceiling would pass for a lack of headroom
            return None
        days = round(left / DAY) if left > 2 * DAY else None
        return Cause(Throttled.BALANCED_LATELY, days=days, seconds=None if days else round(left))


def was_held_by_backup(snapshot: Snapshot, plan: Plan, report: Report) -> bool:
    """Whether there may be more to do for balance once a backup has ended."""
    covered = {one.id: one.backup.is_in_the_way(one.cost) for one in snapshot.workloads if one.backup}
    is_uneven = any(entry.purpose == "balance" for entry in plan.unresolved)
    was_dropped = any(one.state == "stale" and one.move.workload in covered for one in report.moves)
    return was_dropped or (is_uneven and any(covered.values()))


def _online(snapshot: Snapshot) -> set[str]:
    """One that hangs takes no part in balancing either."""
    hung = {name for quorum in snapshot.quorums or () for name in quorum.in_doubt or ()}
    return {node.name for node in snapshot.nodes if node.state == "online"} - hung
