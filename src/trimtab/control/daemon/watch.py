"""What the looks so far say about balance: the load to plan for, and whether to act on it."""

from collections.abc import Callable, Collection
from dataclasses import replace

from trimtab.config.daemon import DaemonSettings
from trimtab.control.daemon.calm import Calm
from trimtab.control.daemon.lasting import Imbalance
from trimtab.control.daemon.outlook import Outlook
from trimtab.control.daemon.stalls import Stalls
from trimtab.control.platform import Platform
from trimtab.model.clock import Clock
from trimtab.model.goal import Goal
from trimtab.model.load import compared_loads
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import duration_text, listed
from trimtab.planning.cooling import MARGIN, HotSpot, heat_text, overheated, plan_cooling
from trimtab.planning.foresight import cautious, foreseen


class Watch:
    """Everything here is as of the last `note`."""

    def __init__(self, platform: Platform, goal: Goal, settings: DaemonSettings, clock: Clock) -> None:
        self._goal, self._settings = goal, settings
        self.outlook = Outlook(platform, goal, settings, clock)
        self._imbalance = Imbalance(platform, goal, settings.sustain, clock)
        self.stalls = Stalls(goal, settings.sustain, clock)
        self.calm = Calm(goal, settings, clock)
        self._present = self._expected = self._feared = Snapshot(nodes=())

    def note(self, snapshot: Snapshot) -> None:
        if self._present.nodes:  # the first look is heavy enough
            self.outlook.recall(snapshot, most=len(snapshot.nodes))
        self.outlook.note(snapshot)
        forecast, resources = self.outlook.expected(snapshot), self._goal.balance
        self._present = snapshot
        self._expected = cautious(snapshot, forecast, resources, above=self._settings.hot)
        self._feared = cautious(snapshot, forecast, resources, above=0)
        self._imbalance.note(self._expected)
        self.stalls.note(snapshot)
        self.calm.note(self._feared)

    def forget(self) -> None:
        """After a time without looks, nothing is known to have lasted."""
        self._imbalance.forget()
        self.stalls.forget()
        self.calm.forget()

    @property
    def foresees(self) -> bool:
        return self._expected is not self._present

    def to_plan(self, *, with_forecast: bool = True) -> tuple[Snapshot, Goal]:
        return foreseen(self._present, self._expected if with_forecast else self._present, self._goal)

    def why_too_early(self, plan: Plan) -> str | None:
        """A load that is expected to fall must have fallen before a node can be filled in its place."""
        if not (self.foresees and plan.moves):
            return None
        touched = {node for move in plan.moves for node in (move.source, move.target)}
        for name in self._goal.balance:
            known = (compared_loads(one, "used", name) for one in (self._present, self.expected_after(plan)))
            borne = [load for loads in known for node, load in loads.items() if node in touched]
            if text := overheated(self._present, plan, name, max([self._settings.hot, *borne])):
                return f"levelling the expected load now {text}"
        return None

    def why_calm(self) -> str | None:
        return self.calm.reason(self._expected)

    def why_young(self) -> str | None:
        age = self._imbalance.young_for
        if age is None:
            return None
        return f"the imbalance has lasted {duration_text(age)} of {duration_text(self._settings.sustain)}"

    @property
    def spots_to_cool(self) -> list[HotSpot]:
        return [] if self._goal.failover else self.calm.lasting_spots

    def cooling(
        self, idle: Plan, restrain: Callable[[Goal], Goal], plan_on: Callable[[Snapshot, Goal], Plan]
    ) -> Plan:
        """In place of a plan without moves. What that left undone still is."""
        spots = self.spots_to_cool
        plan = plan_cooling(self._present, self._feared, spots, restrain(self._goal), plan_on)
        if plan.moves:
            return replace(plan, unresolved=tuple(idle.undrained))
        reasons = (f"{heat_text(spot, self._present)}, and no move that is allowed helps" for spot in spots)
        hot = (Unresolved(reason=reason, purpose="relieve") for reason in reasons)
        return replace(idle, unresolved=(*idle.unresolved, *hot))

    def why_not_cool(self, plan: Plan, spots: Collection[HotSpot]) -> str | None:
        """What has changed since the plan was made for these spots."""
        sources = {move.source for move in plan.moves} & {spot.node for spot in spots}
        if cooled := sorted(sources - self.calm.hot_nodes):
            return f"{listed(cooled)} cooled down without it"
        line = max(spot.ceiling for spot in spots) + MARGIN
        found = (overheated(self._feared, plan, name, line) for name in self._goal.balance)
        return next((f"it {text}" for text in found if text), None)

    def expected_after(self, plan: Plan) -> Snapshot:
        return self._expected.with_placement(plan.destinations)

    def to_carry_out(self, plan: Plan) -> Plan:
        """After a setback the executor plans again on present use. Balance is then left to the next cycle."""
        return replace(plan, goal=replace(plan.goal, balance=())) if self.foresees else plan
