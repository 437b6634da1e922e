"""Tells imbalance and pressure that last from a spike."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

from trimtab.execution.platform import HasHistory, Platform
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.load import compared_loads, spreads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.problems import open_problems
from trimtab.planning.under_pressure import NodePressure

ROUNDING = 1e-6  # seconds
SMALLEST_SURGE = 5  # points; under a tiny tolerance every wobble would be one


class Debounce:
    """Tracks for how long each of some findings has been there without a break."""

    def __init__(self, clock: Clock, sustain: float) -> None:
        self._clock, self._sustain = clock, sustain
        self._since: dict[Hashable, float] = {}

    def note(self, found: Iterable[Hashable]) -> None:
        now = self._clock.monotonic()
        self._since = {key: self._since.get(key, now) for key in found}

    def forget(self) -> None:
        self._since.clear()

    def age(self, key: Hashable) -> float | None:
        return self._clock.monotonic() - self._since[key] if key in self._since else None

    def has_lasted(self, key: Hashable) -> bool:
        age = self.age(key)
        return age is not None and age >= self._sustain - ROUNDING


class ImbalanceDebounce:
    """Tracks for how long the cluster has been imbalanced.

    It has lasted once every poll for `sustain` seconds has found it, and found it about as large.

    Otherwise a lasting one that no move helps would let every spike through.
    """

    def __init__(self, platform: Platform, goal: Goal, sustain: float, clock: Clock) -> None:
        self._platform, self._goal, self._sustain, self._clock = platform, goal, sustain, clock
        self._since: float | None = None
        self._has_polled = False
        self._polls: deque[tuple[float, Mapping[str, float]]] = deque()  # when, and the spreads

    def note(self, snapshot: Snapshot) -> None:
        if not self._sustain:
            return
        now, goal = self._clock.monotonic(), self._goal
        found = spreads(snapshot, goal.mode, () if goal.pressure else goal.balance)
        if not any(problem.purpose == "balance" for problem in open_problems(snapshot, self._goal)):
            self._since = None
        elif self._since is None:
            is_old = not self._has_polled and self._was_there_before(snapshot, found)
            self._since = now - (self._sustain if is_old else 0)
        self._has_polled = True
        self._polls.append((now, found))
        while len(self._polls) > 1 and self._polls[1][0] <= now - self._sustain:
            self._polls.popleft()

    def forget(self) -> None:
        """After a time without polls, history has to tell again."""
        self._since, self._has_polled = None, False
        self._polls.clear()

    @property
    def young_for(self) -> float | None:
        """Its age in seconds, while that is too little to act on."""
        if self._since is None:
            return None
        latest = self._polls[-1][1]
        surges = (when for (_, before), (when, _) in pairwise(self._polls) if self._surged(before, latest))
        age = self._clock.monotonic() - max((self._since, *surges))
        return age if age < self._sustain - ROUNDING else None

    def _surged(self, before: Mapping[str, float], after: Mapping[str, float]) -> bool:
        """Whether some spread has passed the tolerance, or grown by more than that."""
        most = self._goal.tolerance
        jump = max(most, SMALLEST_SURGE)
        pairs = ((before.get(name, 0), now) for name, now in after.items())
        return any(then <= most < now or now - then > jump for then, now in pairs)

    def _was_there_before(self, snapshot: Snapshot, found: Mapping[str, float]) -> bool:
        if self._goal.mode == "assigned":  # that changes only when somebody changes it
            return True
        if self._goal.pressure:  # the history is of load
            return False
        with suppress(PlatformError):
            gaps = dict(self._lasting_gaps(snapshot))
            return bool(gaps) and not self._surged(gaps, found)
        return False

    def _lasting_gaps(self, snapshot: Snapshot) -> Iterator[tuple[str, float]]:
        """For each resource, by how much one node has stayed above another all the time."""
        if not isinstance(self._platform, HasHistory):
            return
        for resource in self._goal.balance:
            ranges = self._platform.use_ranges(resource, self._sustain)
            lows, highs = [], []
            for name, load in compared_loads(snapshot, "used", resource).items():
                if name in ranges:
                    capacity = snapshot.node_by_name[name].capacity[resource]
                    lows.append(min(load, 100 * ranges[name][0] / capacity))
                    highs.append(max(load, 100 * ranges[name][1] / capacity))
            yield resource, max(lows, default=0) - min(highs, default=0)


class PressureDebounce:
    """Tracks for how long each node and guest has been under pressure."""

    def __init__(self, goal: Goal, sustain: float, clock: Clock) -> None:
        self._goal, self._sustain = goal, sustain
        self._streaks = Debounce(clock, sustain)  # by node, and the guest or None for the node itself
        self._seen = Snapshot(nodes=())
        self.nodes: set[str] = set()  # on which something is under pressure

    def note(self, snapshot: Snapshot) -> None:
        if not self._goal.pressure:
            return
        self._seen, sources = snapshot, list(NodePressure(snapshot, self._goal).sources())
        self.nodes = {one.node.name for one in sources}
        nodes = ((one.node.name, None) for one in sources if one.is_stalled)
        guests = ((one.node.name, guest.id) for one in sources for guest in one.stalled_workloads)
        self._streaks.note((*nodes, *guests))

    def forget(self) -> None:
        self._streaks.forget()

    def holds_against(self, plan: Plan) -> list[Hold]:
        """Empty unless it acts on a spike. What it must move for other purposes stays free."""
        purposes = {move.workload: move.purpose for move in plan.moves}
        holds = {
            workload.id: Hold(workload=workload.id, reason=reason)
            for workload in self._seen.workloads
            if purposes.get(workload.id, "balance") == "balance" and (reason := self._why_young(workload))
        }
        # Those that it would move come first, as theirs is the reason to give.
        spiking = [holds.pop(key) for key in purposes if key in holds]
        return spiking and [*spiking, *holds.values()]

    def _why_young(self, workload: Workload) -> Cause | None:
        keys = (workload.node, None), (workload.node, workload.id)
        ages = [age for key in keys if (age := self._streaks.age(key)) is not None]
        if not ages or any(map(self._streaks.has_lasted, keys)):
            return None
        return Cause(
            Throttled.PRESSURE_TOO_RECENT, node=workload.node, lasted=round(max(ages)), seconds=self._sustain
        )
