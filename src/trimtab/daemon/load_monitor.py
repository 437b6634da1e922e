"""What the polls so far say about balance: the load to plan for, and whether to act on it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from trimtab.config.daemon import DaemonSettings
from trimtab.daemon.balance_cooldown import BalanceCooldown
from trimtab.daemon.debounce import ImbalanceDebounce, PressureDebounce
from trimtab.execution.platform import HasPast, Platform
from trimtab.forecaster import Forecaster, Question
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal
from trimtab.model.kinds.daemon import Throttled
from trimtab.model.kinds.planning import Summary
from trimtab.model.kinds.run import Stale
from trimtab.model.load import compared_loads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.forecast import cautious_forecast, with_expected_use
from trimtab.planning.objectives.overload import MARGIN, Overload, OverloadRelief, why_overloads
from trimtab.planning.request import Objective

STEP = 1800  # as in the graphs that Proxmox keeps for a month
FORECAST_RESOURCES = ("memory", "cpu")


class LoadForecast:
    """The use that each workload is expected to have, learnt from its past."""

    def __init__(self, platform: Platform, goal: Goal, settings: DaemonSettings, clock: Clock) -> None:
        self._platform, self._clock = platform, clock
        applies = settings.forecast and goal.mode == "used" and not goal.pressure
        self._resources = [name for name in goal.balance if applies and name in FORECAST_RESOURCES]
        question = Question(STEP, max(round(settings.forecast / STEP), 1), peak=False)
        self._forecaster = Forecaster[tuple[str, str]](question, clock.time())
        self._recalled: set[str] = set()

    def note(self, snapshot: Snapshot) -> None:
        use = {
            (workload.id, name): amount
            for name in self._resources
            for workload in snapshot.workloads
            # What a stopped one uses says nothing of the hour after its start.
            if workload.running and (amount := workload.used.get(name, 0.0)) is not None
        }
        self._forecaster.note(self._clock.time(), use)

    def recall(self, snapshot: Snapshot, most: int | None = None) -> None:
        """Asks for the past of workloads that are new to it, the largest first. Each costs a request."""
        if not (self._resources and isinstance(self._platform, HasPast)):
            return
        self._recalled &= snapshot.workload_by_id.keys()
        new = [one for one in snapshot.workloads if one.running and one.id not in self._recalled]
        new.sort(key=lambda one: -(one.used.get(self._resources[0]) or 0))
        with suppress(PlatformError):  # it then learns that one by watching
            for workload in new[:most]:
                self._recalled.add(workload.id)
                past = self._platform.past_use(workload)
                for name in self._resources:
                    self._forecaster.recall((workload.id, name), past.get(name, ()))

    def expected(self, snapshot: Snapshot) -> Snapshot:
        """With forecasts in place of present use. The very same snapshot if none has earned trust."""
        if not (forecasts := self._forecaster.forecasts):
            return snapshot

        def expected_use(workload: Workload) -> Mapping[str, float]:
            known = (name for name in self._resources if workload.used.get(name) is not None)
            found = ((name, forecasts.get((workload.id, name))) for name in known)
            return {name: forecast for name, forecast in found if forecast is not None and workload.running}

        workloads = (replace(one, used={**one.used, **expected_use(one)}) for one in snapshot.workloads)
        return replace(snapshot, workloads=tuple(workloads))


class LoadMonitor:
    """The forecast, debounces and cooldown of one cluster, as of the last `note`."""

    def __init__(self, platform: Platform, goal: Goal, settings: DaemonSettings, clock: Clock) -> None:
        self._goal, self._settings = goal, settings
        self.forecast = LoadForecast(platform, goal, settings, clock)
        self._imbalance = ImbalanceDebounce(platform, goal, settings.sustain, clock)
        self.pressure = PressureDebounce(goal, settings.sustain, clock)
        self.cooldown = BalanceCooldown(goal, settings, clock)
        self._present = self._expected = self._feared = Snapshot(nodes=())

    def note(self, snapshot: Snapshot) -> None:
        if self._present.nodes:  # the first poll is heavy enough
            self.forecast.recall(snapshot, most=len(snapshot.nodes))
        self.forecast.note(snapshot)
        forecast, resources = self.forecast.expected(snapshot), self._goal.balance
        self._present = snapshot
        self._expected = cautious_forecast(snapshot, forecast, resources, above=self._settings.hot)
        self._feared = cautious_forecast(snapshot, forecast, resources, above=0)
        self._imbalance.note(self._expected)
        self.pressure.note(snapshot)
        self.cooldown.note(self._feared)

    def forget(self) -> None:
        """After a time without polls, nothing is known to have lasted."""
        self._imbalance.forget()
        self.pressure.forget()
        self.cooldown.forget()

    @property
    def foresees(self) -> bool:
        return self._expected is not self._present

    def to_plan(self, *, with_forecast: bool = True) -> tuple[Snapshot, Goal]:
        return with_expected_use(
            self._present, self._expected if with_forecast else self._present, self._goal
        )

    def why_too_early(self, plan: Plan) -> Cause | None:
        """A load that is expected to fall must have fallen before a node can be filled in its place."""
        if not (self.foresees and plan.moves):
            return None
        touched = {node for move in plan.moves for node in (move.source, move.target)}
        for name in self._goal.balance:
            known = (compared_loads(one, "used", name) for one in (self._present, self.expected_after(plan)))
            borne = [load for loads in known for node, load in loads.items() if node in touched]
            if cause := why_overloads(self._present, plan, name, max([self._settings.hot, *borne])):
                return Cause(Throttled.FORECAST_TOO_EARLY, cause)
        return None

    def why_cooldown(self) -> Cause | None:
        return self.cooldown.reason(self._expected)

    def why_young(self) -> Cause | None:
        age = self._imbalance.young_for
        if age is None:
            return None
        return Cause(Throttled.IMBALANCE_TOO_RECENT, lasted=round(age), seconds=self._settings.sustain)

    @property
    def spots_to_cool(self) -> list[Overload]:
        return [] if self._goal.failover else self.cooldown.lasting_spots

    def cooling(
        self,
        idle: Plan,
        throttle: Callable[[Goal], Goal],
        plan_on: Callable[[Snapshot, Goal, Objective], Plan],
    ) -> Plan:
        """In place of a plan without moves. What that left undone still is."""
        relief = OverloadRelief(self._feared, self.spots_to_cool)
        plan = plan_on(self._present, throttle(self._goal), relief)
        if plan.moves:
            return replace(plan, unresolved=tuple(idle.undrained))
        hot = (
            replace(one, reason=Cause.all(one.reason, Cause(Summary.NO_MOVE_HELPS)))
            for one in relief.problems(self._present, self._goal)
        )
        return replace(idle, unresolved=(*idle.unresolved, *hot))

    def why_not_cool(self, plan: Plan, spots: Collection[Overload]) -> Cause | None:
        """What has changed since the plan was made for these spots."""
        sources = {move.source for move in plan.moves} & {spot.node for spot in spots}
        if cooled := sorted(sources - self.cooldown.hot_nodes):
            return Cause(Stale.RELIEVED_WITHOUT_IT, nodes=cooled)
        line = max(spot.ceiling for spot in spots) + MARGIN
        found = (why_overloads(self._feared, plan, name, line) for name in self._goal.balance)
        return next(filter(None, found), None)

    def expected_after(self, plan: Plan) -> Snapshot:
        return self._expected.with_placement(plan.destinations)

    def to_carry_out(self, plan: Plan) -> Plan:
        """After a failure the executor plans again on present use. Balance is then left to the next cycle."""
        return replace(plan, goal=replace(plan.goal, balance=())) if self.foresees else plan
