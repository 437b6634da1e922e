"""Begins a power cycle: checks that a host could be woken, drains it, and asks it to shut down.

A shutdown is requested once and never again: the host may have come back in between.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.context import PATIENCE
from trimtab.execution.errors import CausedError, reason_of
from trimtab.execution.report import Report
from trimtab.execution.steady import await_steady
from trimtab.execution.summary import drained_nodes
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, PlatformError, Refused, TrimtabError, Uncertain
from trimtab.model.goal import Goal
from trimtab.model.kinds.power import PowerRefusal, PowerStep
from trimtab.model.kinds.run import RunSummary
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Node, Switcher
from trimtab.planning.removal import Removal, is_passing, watch_seconds, why_not_remove
from trimtab.planning.rules.mobility import state_of
from trimtab.workflows.power.steps import HostPower


class _KeptOn(CausedError, Refused):
    """Waiting would not let the hosts go."""


def power_goal(settings: Settings, nodes: Collection[str] = ()) -> Goal:
    """One failure is allowed for, unless the config says how many."""
    failover = settings.failover if "failover" in settings.model_fields_set else 1
    return replace(settings.goal(), drain=tuple(nodes), fate="switched-off", failover=failover)


def refusal(*causes: Reason) -> Report:
    return Report(verdict=Cause.all(*causes, Cause(RunSummary.NOTHING_CHANGED)), ok=False)


class SwitchOff:
    """Switches the hosts of a stack off, but only those that it is proved can be woken."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._hosts, self._power = stack, stack.outer, HostPower(stack)
        self._identities: dict[str, str] = {}  # as last probed

    def why_not_off(self, node: Node, by: Switcher) -> Cause | None:
        """What is against it besides the gate. Asks its controller, and changes nothing."""
        name, power = node.name, node.power
        if not (power and power.wakeable):
            return Cause(PowerRefusal.NO_WAY_TO_WAKE, node=name)
        if node.is_off or power.stage != "awake":
            return power.trouble if isinstance(power.trouble, Cause) else state_of(node)
        if not (power.proved or by == "test"):
            return Cause(PowerRefusal.NOT_PROVED, node=name)
        return self._why_unwakeable(name, by)

    def refuse(self, causes: Collection[Cause]) -> Report:
        """For what `why_not_off` has said. A proof is void once it is seen to be of something else."""
        for cause in causes:
            is_other = cause.kind in (PowerRefusal.WAY_CHANGED, PowerRefusal.OTHER_MACHINE)
            if is_other and self._power.record(cause["node"]).proof:
                self._power.keep(cause["node"], proof=None)
        return refusal(*causes)

    def why_not_begin(self, plan: Plan) -> Report | None:
        """Nothing is moved for a host that could not go off in the end."""
        if refused := self._stack.why_not_begin(plan):
            return refused
        if blockers := tuple(plan.blockers):
            return replace(
                refusal(Cause(PowerRefusal.NOT_EMPTIED, nodes=plan.goal.drain)), unresolved=blockers
            )
        return None

    def run(self, plan: Plan, by: Switcher) -> Report:
        """Drains the nodes of the plan's goal and asks them to shut down, or leaves them in service."""
        plan = replace(plan, goal=replace(plan.goal, fate="switched-off"))
        with self._hosts.leased():
            snapshot = self._stack.observe()
            left, report = drained_nodes(snapshot, plan.goal), Report(verdict="", ok=True)
            if causes := [why for name in left if (why := self.why_not_off(snapshot.node_by_name[name], by))]:
                return self.refuse(causes)
            if refused := self.why_not_begin(plan):
                return refused
            try:
                for name in left:
                    self._begin(snapshot.node_by_name[name], by)
                report = self._stack.drain(plan, replan=by != "daemon")
                if report.ok or _is_only_early(report):
                    report = replace(report, verdict="", ok=True, causes=None)
                    for cause in self._shut_down(left, plan.goal, by):
                        report = report.adding(cause)
            except TrimtabError as error:
                report = report.adding(reason_of(error), ok=False)
            for name in left:
                step = self._power.undo(name, snapshot)
                report = report.adding(step.cause if step else None, ok=False)
            return report

    def prove(self, node: str) -> Cause | None:
        """Once the host that was switched off here for a test is back. Returns why that proves nothing."""
        tested = self._identities[node]
        if why := self._why_unwakeable(node, "test"):
            return why
        if self._identities[node] != tested:
            return Cause(PowerRefusal.WAY_CHANGED, node=node)
        self._power.keep(node, proof=tested)
        return None

    def _why_unwakeable(self, node: str, by: Switcher) -> Cause | None:
        try:
            probe = self._power.platform.probe(node)
        except (PlatformError, InputError) as error:
            return Cause(PowerRefusal.PROBE_FAILED, reason_of(error), node=node)
        self._identities[node] = probe.identity
        if probe.is_on is False:
            return Cause(PowerRefusal.OTHER_MACHINE, node=node)
        if by != "test" and probe.identity != self._power.record(node).proof:
            return Cause(PowerRefusal.WAY_CHANGED, node=node)
        return None

    def _begin(self, node: Node, by: Switcher) -> None:
        size = {name: node.capacity[name] for name in ("memory", "cpu") if name in node.capacity}
        self._power.keep(
            node.name,
            stage="draining",
            since=self._power.now,
            by=by,
            was_drained=bool(node.drained),
            capacity=size,
        )

    def _shut_down(self, left: list[str], goal: Goal, by: Switcher) -> Iterator[Cause]:
        """Takes from `left` each host that may have got the request."""
        context, gate = self._hosts.context, partial(self._gate, left, goal)
        settle = watch_seconds(
            snapshot := context.retry(self._stack.observe), Removal.of_drain(snapshot, goal)
        )
        if trouble := await_steady(context, gate, settle=settle, seconds=settle + PATIENCE):
            raise _KeptOn(trouble)
        for node in tuple(left):
            # The gate comes last, as a controller may take long, and a guest may arrive meanwhile.
            if why := self._why_unwakeable(node, by) or Cause.all(*context.retry(gate)):
                raise _KeptOn(why)
            context.retry(context.lock.confirm)
            if context.stop.requested:
                raise _KeptOn(context.stop.reason)
            void = {"proof": None} if by == "test" else {}  # or an old proof would outlast a failed test
            self._power.keep(
                node, patient=True, stage="stopping", since=self._power.now, stopped=self._power.now, **void
            )
            with suppress(Uncertain):  # the host itself will tell
                self._power.platform.shut_down(node)
            left.remove(node)
            yield Cause(PowerStep.SHUTDOWN_REQUESTED, node=node)

    def _gate(self, nodes: Collection[str], goal: Goal) -> list[Cause]:
        snapshot = self._stack.observe()
        removal = Removal.of_drain(snapshot, replace(goal, drain=tuple(nodes)))
        causes = why_not_remove(snapshot, removal)
        causes += [state_of(node) for node in snapshot.nodes if node.name in nodes and node.is_off]
        if lasting := [cause for cause in causes if not is_passing(cause)]:
            raise _KeptOn(Cause.all(*lasting, most=3))
        return causes


def _is_only_early(report: Report) -> bool:
    """The hosts are empty, and what the gate still says may pass."""
    is_empty = not any(one.purpose == "drain" for one in report.unresolved) and not report.not_started
    return is_empty and bool(report.causes) and all(map(is_passing, report.causes or ()))
