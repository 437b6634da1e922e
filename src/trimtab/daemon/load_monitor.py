"""What the polls so far say about load: who is overloaded, what imbalance lasts, and who is left alone."""

from contextlib import suppress

from trimtab.cluster.cluster import Cluster
from trimtab.cluster.emptied_nodes import EmptiedNodes
from trimtab.daemon.debounce import Debounce, ImbalanceDebounce, PressureDebounce
from trimtab.daemon.manual_moves import ManualMoves
from trimtab.daemon.probation import Probation
from trimtab.execution.platform import AveragesCpu, HasPast
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import DaemonState, Throttled
from trimtab.model.kinds.planning import NodeIs
from trimtab.model.kinds.run import Stale
from trimtab.model.load import compared_loads, unmeasured_nodes
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.contention.history import UseHistory
from trimtab.planning.contention.lasting import has_lasting_imbalance, with_wide_band
from trimtab.planning.contention.overload import CONTENDED, Overload, overloads
from trimtab.planning.objectives.contention import Contention
from trimtab.planning.problems import open_problems
from trimtab.planning.reprieve import Reprieve
from trimtab.planning.scope import apply_goal

FIRST_MINUTE = 60  # of an overload, in which each poll adds to the evidence for a move

LEAST_MINUTES = 1  # of overload, that count as a difference


class LoadMonitor:
    """The past use, debounces and reprieves of one cluster, as of the last `note`."""

    def __init__(self, cluster: Cluster) -> None:
        platform, settings, clock = cluster.platform, cluster.settings.daemon, cluster.context.clock
        self._platform, self._settings, self._clock = platform, settings, clock
        self._goal = goal = cluster.settings.goal()
        self._goes_by_use = goal.mode == "used" and not goal.pressure and bool({*goal.balance} & {*CONTENDED})
        self.by_contention = self._goes_by_use and settings.objective == "contention"
        if self.by_contention and isinstance(platform, AveragesCpu):
            platform.average_cpu_briefly()
        self._line = max(min(settings.overload, goal.trigger or 100), goal.threshold or 0)
        self._history = UseHistory()
        self.contention = Contention(self._history, self._line)
        # What is held against it is the imbalance that sets levelling off.
        self._alarm = with_wide_band(goal) if self.by_contention else goal
        self._imbalance = ImbalanceDebounce(platform, self._alarm, settings.sustain, clock)
        self.pressure = PressureDebounce(goal, settings.sustain, clock)
        self._overloaded = Debounce(clock, FIRST_MINUTE)
        self._manual = ManualMoves(
            platform,
            lambda moment: cluster.journal.since(moment),
            lambda: EmptiedNodes(cluster.context).recent(),
            settings.manual_cooldown,
            clock,
        )
        self._probation = Probation(platform, settings.probation, clock)
        self._recalled: set[str] = set()
        self.present = self.to_plan = Snapshot(nodes=())
        self.reprieve = Reprieve()
        self.overloaded: set[str] = set()

    def note(self, snapshot: Snapshot) -> None:
        if self.by_contention and self._settings.use_history:
            self._history.note(self._clock.time(), snapshot)
            if self.present.nodes:  # the first poll is heavy enough
                self.recall(snapshot, most=len(snapshot.nodes))
        self._manual.note(snapshot)
        self._probation.note(snapshot)
        self.reprieve = Reprieve(self._manual.closed | self._probation.closed, self._manual.held)
        self.present, self.to_plan = snapshot, self.reprieve.applied_to(snapshot, self._goal)
        self._imbalance.note(self.to_plan)
        self.pressure.note(snapshot)
        self.overloaded = {one.node for one in self.overloads(snapshot) if self.by_contention}
        self._overloaded.note(self.overloaded)

    def recall(self, snapshot: Snapshot, most: int | None = None) -> None:
        """Asks for the past of workloads that are new to it, the largest first. Each costs a request."""
        if not (self.by_contention and self._settings.use_history and isinstance(self._platform, HasPast)):
            return
        self._recalled &= snapshot.workload_by_id.keys()
        new = [one for one in snapshot.workloads if one.running and one.id not in self._recalled]
        new.sort(key=lambda one: -(one.used.get(self._goal.balance[0]) or 0))
        with suppress(PlatformError):  # it then learns that one by watching
            for workload in new[:most]:
                self._recalled.add(workload.id)
                self._history.recall(workload.id, self._platform.past_use(workload), self._clock.time())

    def forget(self) -> None:
        """After a time without polls, nothing is known to have lasted."""
        self._imbalance.forget()
        self.pressure.forget()
        self.forget_lead()

    def forget_lead(self) -> None:
        """Until the next poll, another instance may move workloads."""
        self._manual.forget_lead()

    def overloads(self, snapshot: Snapshot) -> list[Overload]:
        """None where the settings have the daemon go by something else than use."""
        return overloads(snapshot, self._line) if self._goes_by_use else []

    @property
    def has_new_overload(self) -> bool:
        return not all(map(self._overloaded.has_lasted, self.overloaded))

    def why_young(self) -> Cause | None:
        age = self._imbalance.young_for
        if age is None:
            return None
        return Cause(Throttled.IMBALANCE_TOO_RECENT, lasted=round(age), seconds=self._settings.sustain)

    def is_lopsided(self) -> bool:
        """Whether the imbalance is wide, and would have been there nearly all the time."""
        snapshot = apply_goal(self.to_plan, self._alarm)
        return has_lasting_imbalance(snapshot, self._alarm, self._history, self._line)

    def why_no_gain(self, plan: Plan) -> Cause | None:
        """Levelling must add no overload. Other moves of load must save some."""
        saved = self.contention.saving(self.present, plan.destinations)
        if saved <= -LEAST_MINUTES:
            return Cause(Stale.ADDS_OVERLOAD, minutes=round(-saved))
        return None if plan.goal.balance or saved >= LEAST_MINUTES else Cause(Stale.SAVES_NO_OVERLOAD)

    def notes(self, idle: Plan) -> Cause:
        """What a cycle without moves adds to the verdict of its plan."""
        closed = Cause.all(*self.reprieve.closed.values(), most=3)
        if not self.by_contention or self.overloaded or (idle.goal.balance and idle.verdict):
            return closed
        each = ((name, compared_loads(self.present, "used", name)) for name in CONTENDED)
        found = [(load, name, node) for name, loads in each for node, load in loads.items()]
        load, resource, node = max(found, default=(0, "", ""))
        unknown = unmeasured_nodes(self.present, "used")
        return Cause.all(
            Cause(NodeIs.LOAD_UNKNOWN, nodes=unknown) if unknown else None,
            Cause(DaemonState.HIGHEST_LOAD, node=node, resource=resource, load=round(load, 2))
            if node
            else None,
            closed,
        )

    def problems(self, snapshot: Snapshot, goal: Goal, *, is_levelling: bool) -> list[Reason]:
        """What the daemon would act on, besides drains, if no throttle held it back."""
        found = [one for one in open_problems(snapshot, goal) if one.purpose != "drain"]
        if not self.by_contention:
            return [one.reason for one in found]
        is_wide = any(one.purpose == "balance" for one in open_problems(snapshot, with_wide_band(goal)))
        wanted = (one.reason for one in found if is_wide or is_levelling or one.purpose != "balance")
        return [*(one.cause for one in self.overloads(snapshot)), *wanted]
