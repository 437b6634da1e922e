"""`power off`, `power on` and `power test`: they confirm, take the steps, and wait for the host."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.context import PATIENCE
from trimtab.execution.errors import CausedError, reason_of
from trimtab.execution.poll import WORTH_TELLING
from trimtab.execution.report import Proposal, Report
from trimtab.execution.steady import await_steady
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError, PlatformError, TrimtabError
from trimtab.model.kinds.power import PowerPrompt, PowerRefusal, PowerStep, PowerTrouble
from trimtab.model.kinds.run import RunNotice, RunSummary
from trimtab.model.names import match_node
from trimtab.model.power import STOP_SECONDS
from trimtab.model.snapshot import Node, NodePower, Switcher
from trimtab.planning.scope import find_node
from trimtab.workflows.drain import offer_return
from trimtab.workflows.power.steps import HostPower, Step
from trimtab.workflows.power.switching_off import SwitchOff, power_goal, refusal
from trimtab.workflows.session import DECLINED, WorkflowSession

# Where nothing tells that a host is off, a test leaves it so long, lest a restart pass for a wake.
BLIND_SLEEP_SECONDS = 120
SHORTEST_PAUSE, LONGEST_PAUSE = 5, 20  # each poll reads the whole cluster, and a host is slow to stop or boot


class PowerIsOff(CausedError, InputError):
    """The config gives no way to wake a host."""


def require_hosts(settings: Settings) -> None:
    if not settings.power.hosts:
        raise PowerIsOff(Cause(PowerRefusal.NO_POWER_HOSTS))


def switch_off(session: WorkflowSession, written: str) -> Report:
    require_hosts(session.stack.settings)
    return session.run(lambda: _Command(session).off(written))


def run_test(session: WorkflowSession, written: str, *, bring_back: bool) -> Report:
    require_hosts(session.stack.settings)
    return session.run(lambda: _Command(session).test(written, bring_back))


def switch_on(session: WorkflowSession, written: str, *, bring_back: bool) -> Report:
    """Not under the lock: the cluster may have lost its quorum, and another command may be waiting for it."""
    return _Command(session).on(written, bring_back)


def rehearse_off(stack: Stack, written: str, by: Switcher) -> tuple[Proposal | None, Report]:
    """Changes nothing. There is no plan for a host that may not go off whatever it holds."""
    require_hosts(stack.settings)
    off, node = SwitchOff(stack), find_node(stack.observe(), written)
    if why := off.why_not_off(node, by):
        return None, refusal(why)
    proposal = stack.plan(power_goal(stack.settings, [node.name]))
    passed = Cause.all(Cause(PowerStep.COULD_GO_OFF, node=node.name), Cause(RunSummary.NOTHING_CHANGED))
    return proposal, off.why_not_begin(proposal.plan) or Report(verdict=passed, ok=True)


def rehearse_on(stack: Stack, written: str) -> Report:
    power = HostPower(stack)
    name, node = _host_meant(stack, power, written)
    if _is_awake(node):
        return Report(verdict=Cause(PowerStep.ALREADY_ON, node=name), ok=True)
    if not _is_up(node):
        power.platform.has_power(name)  # raises if its controller does not answer
    return Report(
        verdict=Cause.all(Cause(PowerStep.WOULD_WAKE, node=name), Cause(RunSummary.NOTHING_CHANGED)), ok=True
    )


def _host_meant(stack: Stack, power: HostPower, written: str) -> tuple[str, Node | None]:
    """Its name, and the node itself if the cluster can be read."""
    try:
        node: Node | None = (found := find_node(stack.outer.observe_alone(), written))
        name = found.name
    except PlatformError:
        node, name = None, match_node(written, stack.settings.power.hosts) or written
    if not (power.platform.wake_method(name) or (node and node.power and node.power.up)):
        require_hosts(stack.settings)
        raise PowerIsOff(Cause(PowerRefusal.NO_WAY_TO_WAKE, node=name))
    return name, node


def _is_up(node: Node | None) -> bool:
    return bool(node and node.power and node.power.up)


def _is_awake(node: Node | None) -> bool:
    return bool(node and node.power and node.power.up and node.power.stage == "awake")


class _Command:
    """One command's dealings with one host."""

    def __init__(self, session: WorkflowSession) -> None:
        self._session, self._stack, self._frontend = session, session.stack, session.frontend
        self._context, self._power = session.stack.outer.context, HostPower(session.stack)
        self._off = SwitchOff(session.stack)
        self._steps: list[Step] = []  # of the host, since the last wait began
        self._last_trouble: Reason | None = None

    def off(self, written: str) -> Report:
        node = find_node(self._stack.observe(), written)
        if (power := node.power) and power.stage in ("stopping", "asleep"):
            if power.by != "person":
                if not self._frontend.confirm(Cause(PowerPrompt.ASK_TO_KEEP_OFF, node=node.name)):
                    return DECLINED
                self._power.claim(node.name)
            report = Report(verdict="", ok=True)
        elif not (report := self._drain_and_stop(node, "person")).ok:
            return report
        return self._await_sleep(node.name, report)

    def on(self, written: str, bring_back: bool) -> Report:
        name, node = _host_meant(self._stack, self._power, written)
        if _is_awake(node):
            return Report(verdict=Cause(PowerStep.ALREADY_ON, node=name), ok=True)
        if not self._frontend.confirm(Cause(PowerPrompt.ASK_TO_SWITCH_ON, node=name)):
            return DECLINED
        is_leaving = node and node.power and node.power.stage == "stopping"
        report = self._wake(name, Report(verdict="", ok=True), send=bool(is_leaving) or not _is_up(node))
        was_asleep = not (node and node.power and node.power.stage == "awake")
        if not (report.ok and bring_back and was_asleep):
            return report
        return _after(report, partial(self._session.run, partial(self._bring_back, name, report)))

    def test(self, written: str, bring_back: bool) -> Report:
        node = find_node(self._stack.observe(), written)
        report = self._drain_and_stop(node, "test", then=partial(self._cycle, node.name))
        if not (report.ok and bring_back):
            return report
        return _after(report, partial(self._bring_back, node.name, report))

    def _drain_and_stop(
        self, node: Node, by: Switcher, then: Callable[[Report], Report] = lambda report: report
    ) -> Report:
        if why := self._off.why_not_off(node, by):
            return self._off.refuse([why])
        plan = self._session.show(self._stack.plan(power_goal(self._stack.settings, [node.name])))
        if refused := self._off.why_not_begin(plan):
            return refused
        moves = len(plan.all_moves)
        question = Cause(
            PowerPrompt.ASK_TO_TEST if by == "test" else PowerPrompt.ASK_TO_SWITCH_OFF,
            node=node.name,
            moves=moves or None,
            platform=self._context.platform.name,
        )
        if not self._frontend.confirm(question):
            return DECLINED
        with self._stack.outer.leased():  # or a daemon elsewhere would take a test for a killed one
            with self._frontend.working(moves):
                report = self._off.run(plan, by)
            return then(replace(report, verdict="")) if report.ok else report

    def _cycle(self, name: str, report: Report) -> Report:
        """The proof counts only if the host was seen to be off, and stayed so until it was woken."""
        slept = self._await_sleep(name, report)
        if slept.ok and not self._is_seen_off(name):
            still = Cause(PowerStep.SEEING_IT_STAY_OFF, node=name, seconds=BLIND_SLEEP_SECONDS)
            if self._await(name, lambda power: power.stage != "asleep", BLIND_SLEEP_SECONDS, still):
                slept = report.adding(Cause(PowerTrouble.DID_NOT_GO_OFF, node=name), self._told, ok=False)
        if self._session.stop.requested:
            trouble = self._power.switch_on(name)
            return report.adding(
                Cause(PowerStep.TEST_GIVEN_UP, node=name), trouble, _unfinished(name), ok=False
            )
        if not slept.ok:
            return slept
        if not (report := self._wake(name, report, send=True)).ok:
            return report
        if why := self._off.prove(name):
            return report.adding(why, ok=False)
        return report.adding(Cause(PowerStep.WAKE_PROVED, node=name))

    def _is_seen_off(self, name: str) -> bool:
        with suppress(PlatformError, InputError):
            return self._power.platform.has_power(name) is False
        return False

    def _await_sleep(self, name: str, report: Report) -> Report:
        waiting = Cause(PowerStep.GOING_OFF, node=name)
        power = self._await(name, lambda power: power.stage != "stopping", STOP_SECONDS + PATIENCE, waiting)
        if power and power.stage == "asleep":
            return replace(report, verdict=Cause(PowerStep.NOW_ASLEEP, node=name))
        if power and power.stage in ("awake", "returning"):
            return report.adding(Cause(PowerTrouble.DID_NOT_GO_OFF, node=name), self._told, ok=False)
        if power and power.stage == "waking":  # a guest has arrived at the last moment
            return self._wake(name, report.adding(self._told, ok=False), send=False)
        return report.adding(self._told or (power and power.trouble) or _unfinished(name), ok=False)

    def _wake(self, name: str, report: Report, *, send: bool) -> Report:
        if send and (trouble := self._power.switch_on(name)):
            if self._power.is_refused(name):
                return report.adding(trouble, ok=False)
            self._frontend.warn([trouble])

        def is_over(power: NodePower) -> bool:
            return power.stage == "not-woken" or (power.up and power.stage == "awake")

        seconds = self._stack.settings.power.wake_timeout + PATIENCE
        power = self._await(name, is_over, seconds, Cause(PowerStep.COMING_UP, node=name), wakes=True)
        if power and power.stage == "awake":
            return report.adding(self._told or Cause(PowerStep.BACK_ON, node=name))
        if self._session.stop.requested:
            return report.adding(_unfinished(name), ok=False)
        late = self._last_trouble or Cause(PowerTrouble.DID_NOT_WAKE, self._power.resend(name), node=name)
        return report.adding(self._told or late, ok=False)

    def _await(
        self,
        name: str,
        is_over: Callable[[NodePower], bool],
        seconds: float,
        waiting: Cause,
        *,
        wakes: bool = False,
    ) -> NodePower | None:
        """Follows the host. None if the time ran out, or a stop was requested."""
        self._steps, self._last_trouble = [], None
        with self._frontend.working():
            for _ in (poll := self._context.poll(seconds, shortest=SHORTEST_PAUSE, longest=LONGEST_PAUSE)):
                power = None
                try:
                    power = self._step(name)
                except PlatformError as error:  # the quorum may need this very host
                    poll.notice(
                        Cause(RunNotice.WAITING, reason_of(error)), about="cluster", after=WORTH_TELLING
                    )
                if power and is_over(power):
                    return power
                self._last_trouble = power.trouble if power else None
                if wakes and not (power and power.up):
                    self._power.resend(name)
                poll.notice(waiting)
        return None

    def _step(self, name: str) -> NodePower | None:
        snapshot = self._stack.outer.observe_alone()
        if steps := self._power.follow(snapshot, attended=[name]):
            self._steps += (step for step in steps if step.node == name)
            self._frontend.warn(step.cause for step in steps if step.node != name and not step.ok)
            snapshot = self._stack.outer.observe_alone()
        return node.power if (node := snapshot.node_by_name.get(name)) else None

    @property
    def _told(self) -> Reason:
        """The last step only, as a failed one is tried again."""
        return self._steps[-1].cause if self._steps else ""

    def _bring_back(self, name: str, report: Report) -> Report:
        """The guests that a command has moved off. Those of a drain return with `undrain`."""

        def unready() -> Collection[Cause]:
            snapshot = self._stack.outer.observe_alone()
            is_ready = name not in snapshot.unmeasured and not snapshot.node_by_name[name].starting
            return [] if is_ready else [Cause(PowerStep.NOT_READY_FOR_GUESTS, node=name)]

        if not self._stack.outer.journal.taken_off(name):
            return report
        with self._frontend.working():
            if trouble := await_steady(self._context, unready, settle=0, seconds=PATIENCE):
                return replace(report, warnings=(*report.warnings, trouble))
        if self._stack.outer.observe_alone().node_by_name[name].state != "online":
            return report
        back = offer_return(self._session, replace(self._stack.undrain(name), verdict=report.verdict))
        return replace(back, moves=report.moves + back.moves, warnings=report.warnings + back.warnings)


def _after(woken: Report, bring_back: Callable[[], Report]) -> Report:
    """Whatever becomes of the guests, the verdict ends with what became of the host."""
    try:
        return bring_back().adding(woken.verdict)
    except TrimtabError as error:
        failure = Cause(PowerTrouble.GUESTS_NOT_BACK, reason_of(error))
        return replace(woken, verdict=Cause.all(failure, woken.verdict), ok=False)


def _unfinished(node: str) -> Cause:
    return Cause(PowerTrouble.CYCLE_UNFINISHED, node=node)
