"""Offers each cycle a host to empty and switch off, or the moves that spread the load again."""

import logging
import math
from dataclasses import replace
from typing import Literal, Self

from trimtab.cluster.stack import Stack
from trimtab.daemon.cycle import moves_load
from trimtab.daemon.pending_plans import Draft
from trimtab.daemon.power.demand import RECENT
from trimtab.daemon.power.hours import why_all_on
from trimtab.daemon.power.watch import PowerWatch
from trimtab.daemon.reporter import Reporter
from trimtab.daemon.status import PowerStatus
from trimtab.daemon.throttles import Bounds
from trimtab.execution.report import Report
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import HOUR
from trimtab.model.goal import Goal
from trimtab.model.kinds.power_saving import Needed, PowerMove, StaysOn
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.power_saving import moves
from trimtab.planning.power_saving.need import RESOURCES, Demand, bearable, highest_load, with_awake
from trimtab.planning.power_saving.policy import Situation, Wake, why_spare, why_unsettled, why_woken_lately
from trimtab.planning.reprieve import Reprieve
from trimtab.planning.request import Objective
from trimtab.workflows.power.steps import HostPower, SwitchesPower
from trimtab.workflows.power.switching_off import SwitchOff, power_goal

Search = Literal["any", "relief", "emptying", "room"]

RETRY = 280  # seconds until a search that found nothing is made again


class PowerSaving:
    """Switching off is an optional gain, and heeds the throttles. Undoing its effects does not."""

    def __init__(self, stack: Stack, reporter: Reporter) -> None:
        self._stack, self._reporter, self._clock = stack, reporter, stack.outer.context.clock
        self._settings, self._saving = stack.settings, stack.settings.power.saving
        self._off = SwitchOff(stack)
        self.watch = PowerWatch(stack, HostPower(stack), reporter)
        self._began, self._failed_until = self._clock.time(), -math.inf
        self._searched_at: dict[Search, float] = {}
        self._passed_over: dict[str, tuple[float, Reason]] = {}  # until when, and why
        self._no_plan: Reason = ""  # why the last search emptied no host
        self._emptying: tuple[str, ...] = ()
        self._reprieve = Reprieve()

    @classmethod
    def of(cls, stack: Stack, reporter: Reporter) -> Self | None:
        """Also with saving off, as hosts may still be asleep."""
        return cls(stack, reporter) if isinstance(stack.outer.platform, SwitchesPower) else None

    def note(self, snapshot: Snapshot) -> None:
        self.watch.note(snapshot)
        self._publish()

    @property
    def verdict(self) -> Reason:
        return self._reporter.status.power.verdict

    @property
    def is_pressed(self) -> bool:
        """Whether there may be moves to make, which must not wait for a long `daemon.interval`."""
        if not ((situation := self.watch.situation) and self._saving.enabled and self._is_due("any")):
            return False
        return bool(
            self.watch.waker.to_fill or self._spare(situation)[0] or moves.crowded(*self._feared(situation))
        )

    @property
    def has_spare_host(self) -> bool:
        """Levelling would then fill a host that is about to be emptied."""
        situation = self.watch.situation
        return bool(situation and self._saving.enabled and self._spare(situation)[0] and not self._no_plan)

    def amend(self, draft: Draft, closed: Cause | None, reprieve: Reprieve) -> Draft:
        """The cycle's draft, or one that goes before its balancing. `closed` forbids optional moves."""
        if not (situation := self.watch.situation):
            return draft
        self._put_off("any")
        self._reprieve = reprieve
        if moves.duties(draft.plan.unresolved):
            self._wake_for_room(situation)
        has_duties = any(move.purpose in moves.DUTIES for move in draft.plan.moves)
        if has_duties or not self._saving.enabled:
            return draft
        # While hosts sleep or have just woken, an overload is of our own making.
        just_woken = self.watch.waker.to_fill or why_woken_lately(situation, self._saving.min_on)
        is_owed = bool(situation.own_sleepers or situation.waking or just_woken)
        plan = self._relief(situation, draft.bounds, is_owed=is_owed) if is_owed or not closed else None
        bounds = replace(draft.bounds, only_urgent=bool(plan) and is_owed)
        saves_overload = moves_load(draft.plan) and not draft.plan.goal.balance
        if not (
            plan := plan or (None if closed or saves_overload else self._emptying_plan(situation, bounds))
        ):
            return draft
        plan = replace(plan, unresolved=tuple(draft.plan.undrained))
        return Draft(snapshot=situation.snapshot, goal=plan.goal, plan=plan, bounds=bounds, saves_power=True)

    def why_stale(self, plan: Plan) -> Reason | None:
        """Of a plan that has waited for approval."""
        emptied = {move.source for move in plan.moves if move.purpose == "consolidate"}
        if not (situation := self.watch.situation) or not (emptied := emptied.union(plan.switch_off or ())):
            return None
        needs = self.watch.policy.spare(situation, emptied)
        return self._why_all_stay(situation) or Cause.all(*needs.values())

    def carry_out(self, plan: Plan) -> Report:
        """Exactly these moves, as a new plan would not know what they were for."""
        if not plan.switch_off:
            self.watch.waker.to_fill.clear()
            return self._stack.outer.apply(plan, replan=False)
        self._emptying = plan.switch_off
        self._failed_until = self._clock.time() + max(self._saving.min_on, RETRY)
        try:
            report = self._off.run(plan, by="daemon")
        finally:
            self._emptying = ()
        motive = "failed"
        if report.ok:
            self._failed_until, motive = -math.inf, "schedule" if self._saving.sleep_hours else "load"
        else:  # so that another gets the next try
            self._passed_over[plan.switch_off[0]] = self._failed_until + RETRY, report.verdict
        report = report.adding(plan.verdict if report.ok else None)
        self._reporter.switched("sleep", motive, plan.switch_off[0], report.verdict)
        return report

    def why_end_early(self) -> Cause | None:
        """Of the emptying that is running."""
        if not (self._emptying and (situation := self.watch.situation)):
            return None
        return why_all_on(self._saving, situation.now, 0) or why_unsettled(situation, but=self._emptying)

    def _why_all_stay(self, situation: Situation) -> Cause | None:
        saving, now = self._saving, situation.now
        why = why_all_on(saving, now, self.watch.lead + saving.min_off)
        if why := why or why_unsettled(situation) or why_woken_lately(situation, saving.min_on):
            return why
        if now < self._failed_until:
            return Cause(StaysOn.FAILED_LATELY, until=self._failed_until)
        if 0 <= now - self._began < RECENT:
            return Cause(StaysOn.STILL_WATCHING, lasted=round(now - self._began), seconds=RECENT)
        return None

    def _spare(self, situation: Situation) -> tuple[list[str], Reason | None]:
        """The hosts of which one could go, or why there are none."""
        nodes = situation.snapshot.nodes
        if not any(node.power and node.power.proved for node in nodes):
            return [], Cause(StaysOn.NONE_PROVED)
        if why := self._why_all_stay(situation):
            return [], why
        due = self.watch.closing(situation.snapshot, self.watch.lead + self._saving.min_off)
        candidates = [
            node.name
            for node in nodes
            if node.state == "online" and node.power and node.power.may_sleep
            if not (node.name in due or self._saving.keeps_on(node.name))
        ]
        needs: dict[str, Reason | None] = {
            **self.watch.policy.spare(replace(situation, closing=due), candidates)
        }
        for name, (until, trouble) in self._passed_over.items():
            if name in needs and situation.now < until:
                needs[name] = needs[name] or trouble
        if spare := [name for name, need in needs.items() if not need]:
            return spare, None
        return [], next(iter(needs.values()), Cause(StaysOn.NO_CANDIDATE))

    def _emptying_plan(self, situation: Situation, bounds: Bounds) -> Plan | None:
        if not self._is_due("emptying") or not (spare := self._spare(situation)[0]):
            return None
        snapshot, line = situation.snapshot, self._saving.wake_above
        feared = self.watch.demand.feared(snapshot, situation.outlook.later, len(situation.serving) - 1)
        goal = replace(power_goal(self._settings), fill=line, holds=bounds.backing_off)
        plan = moves.plan_emptying(feared, spare, goal, self._plan)
        harm = Cause.all(*(moves.why_overloads(snapshot, plan, name, line) for name in RESOURCES))
        self._no_plan = harm or ("" if plan.switch_off else plan.verdict)
        if harm or not plan.switch_off:
            self._put_off("emptying")
            self._publish()
            return None
        name = plan.switch_off[0]
        if trouble := self._off.why_not_off(snapshot.node_by_name[name], "daemon"):
            self._passed_over[name] = situation.now + HOUR, trouble
            self._reporter.tell(logging.WARNING, "power", trouble, node=name)
            return None
        plan = replace(plan, verdict=why_spare(situation, name))
        plan = plan if bounds.moves_left is None else moves.first_moves(plan, snapshot, bounds.moves_left)
        return plan if plan.moves or plan.switch_off else None

    def _feared(self, situation: Situation) -> tuple[Snapshot, float]:
        """With the line above which a host is crowded.

        A woken host is filled from all that are fuller than a switch-off would leave them.
        """
        saving, snapshot = self._saving, situation.snapshot
        nodes = [snapshot.node_by_name[name] for name in situation.serving]
        demand = bearable(nodes, situation.outlook.soon, situation.outlook.now, saving.wake_above)
        feared = self.watch.demand.feared(snapshot, demand, len(nodes))
        line = (saving.wake_above + max(self._settings.moves.ceiling, saving.wake_above)) / 2
        is_filling = self.watch.waker.to_fill - snapshot.unmeasured
        return feared, saving.sleep_below if is_filling else line

    def _relief(self, situation: Situation, bounds: Bounds, *, is_owed: bool) -> Plan | None:
        snapshot, goal = situation.snapshot, self._settings.goal()
        if not ((to_fill := self.watch.waker.to_fill - snapshot.unmeasured) or self._is_due("relief")):
            return None
        feared, line = self._feared(situation)
        spots = moves.crowded(feared, line)
        if is_owed:  # a cooldown must not keep a woken host empty, or a host overloaded
            pressed = {one.node for one in spots if to_fill or one.load > self._settings.moves.ceiling}
            homes = snapshot.workload_by_id
            resting = tuple(one for one in bounds.cooling_down if homes[one.workload].node not in pressed)
            bounds = replace(bounds, cooling_down=resting, moves_left=None)
        goal = bounds.throttle(goal)
        if (plan := moves.plan_relief(snapshot, feared, line, goal, self._plan)).moves:
            return plan
        self.watch.waker.to_fill -= to_fill
        if spots:
            self._put_off("relief")
            self._wake_for_overload(situation, goal)
        return None

    def _wake_for_overload(self, situation: Situation, goal: Goal) -> None:
        """The sums may leave room that is in pieces, or that no rule lets the load reach."""
        usual = self.watch.demand.under(situation.snapshot, Demand(situation.outlook.now.totals), 1)
        spots = moves.crowded(usual, line := self._settings.moves.ceiling)
        for one in situation.own_sleepers[:1] if spots and not situation.waking else ():
            awake, feared = (with_awake(each, [one.name]) for each in (situation.snapshot, usual))
            if found := moves.plan_relief(awake, feared, line, goal, self._plan).moves:
                self.watch.waker.wake(Wake(one.name, "load", Cause(Needed.FOR_ROOM, found[0].reason)))

    def _wake_for_room(self, situation: Situation) -> None:
        """The hosts with which what the cycle's plan leaves undone could be done."""
        if situation.waking or not (situation.own_sleepers and self._is_due("room")):
            return
        self._put_off("room")
        goal = replace(self._settings.goal(), balance=(), beyond_drain=True)

        def replan(snapshot: Snapshot) -> Plan:
            return self._plan(self._stack.outer.restrict_unattended(snapshot, goal), goal, None)

        sleepers = [one.name for one in situation.own_sleepers]
        for wake in moves.hosts_with_room(situation.snapshot, sleepers, replan):
            self.watch.waker.wake(wake)

    def _publish(self) -> None:
        if not (situation := self.watch.situation):
            self._reporter.update(power=PowerStatus())
            return
        nodes = situation.snapshot.nodes
        asleep = [node for node in nodes if node.state == "sleeping" and node.name not in situation.waking]
        lost = [
            one.name for one in asleep if one.power and one.power.by == "daemon" and not one.power.wakeable
        ]
        self._reporter.warn([Cause(PowerMove.BEYOND_WAKING, nodes=lost)] if lost else [], about="power")
        spare, why = self._spare(situation) if self._saving.enabled else ([], None)
        holding = self._no_plan if spare else why or ""
        verdict = Cause.all(
            Cause(PowerMove.SLEEPING_NOW, nodes=[node.name for node in asleep]) if asleep else None,
            Cause(PowerMove.NO_MORE_SWITCHED_OFF if asleep else PowerMove.NONE_SWITCHED_OFF, holding)
            if holding
            else None,
        )
        serving = [node for node in nodes if node.name in situation.serving]
        load = highest_load(serving, situation.outlook.soon)[1] if self._saving.enabled else None
        self._reporter.update(power=PowerStatus(verdict=verdict, holding=holding, expected_load=load))

    def _plan(self, snapshot: Snapshot, goal: Goal, objective: Objective | None) -> Plan:
        return self._stack.plan_on(
            self._reprieve.applied_to(snapshot, goal), goal, objective, outer_only=True
        )

    def _is_due(self, search: Search) -> bool:
        return self._clock.monotonic() - self._searched_at.get(search, -math.inf) > RETRY

    def _put_off(self, search: Search) -> None:
        self._searched_at[search] = self._clock.monotonic()
