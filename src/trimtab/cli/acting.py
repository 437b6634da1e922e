"""The commands that change the cluster: show, confirm, carry out, report."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import typer
from rich.text import Text

from trimtab.app.platforms import connect
from trimtab.cli import output
from trimtab.cli.progress import ProgressDisplay
from trimtab.cli.views.moves import report_lines
from trimtab.cli.views.plan import plan_lines
from trimtab.cli.views.text import line
from trimtab.cluster.cluster import refused_by_gate, require_moves_enabled
from trimtab.cluster.stack import is_inside_only, operator_for
from trimtab.config.settings import Settings
from trimtab.execution.report import Proposal, Report
from trimtab.execution.stop import Stop
from trimtab.execution.summary import drained_nodes
from trimtab.model.errors import InputError
from trimtab.model.goal import Goal
from trimtab.model.plan import Plan
from trimtab.model.wording import counted, listed
from trimtab.text.json import to_json

DECLINED = Report(verdict="not confirmed; nothing was changed", ok=False)


class Session:
    """One command's dealings with the cluster and with the person who gave it."""

    def __init__(self, settings: Settings, *, yes: bool, as_json: bool, storage: bool = False) -> None:
        require_moves_enabled(settings)
        self._settings, self._yes, self._as_json = settings, yes, as_json
        self._stop = Stop()
        self._progress = ProgressDisplay()
        self._operator = operator_for(
            connect(settings, storage), settings, time, listener=self._progress, stop=self._stop
        )
        self._reviewed: Proposal | None = None
        self._warned: set[str] = set()

    def apply(self, saved: Plan | None = None, goal: Goal | None = None) -> Report:
        return self._after_adopting(partial(self._apply, saved, goal))

    def drain(self, goal: Goal) -> Report:
        return self._after_adopting(partial(self._drain, goal))

    def undrain(self, node: str, *, bring_back: bool) -> Report:
        return self._after_adopting(partial(self._undrain, node, bring_back))

    def finish(self, report: Report) -> None:
        self.present(report)
        if self._as_json:
            output.show_json(to_json(report))
        if not report.ok:
            raise typer.Exit(1)

    def present(self, report: Report) -> None:
        """Ends with the verdict, and does not repeat what the plan has just said."""
        self._warn(report.warnings)
        if self._reviewed and not report.moves:
            plan = self._reviewed.plan
            if report.verdict == plan.verdict:
                return
            said = {(entry.workload, entry.reason) for one in plan.layers for entry in one.unresolved}
            news = (entry for entry in report.unresolved if (entry.workload, entry.reason) not in said)
            report = replace(report, unresolved=tuple(news))
        self.say(report_lines(report, self._reviewed.snapshot if self._reviewed else None))

    def say(self, lines: Iterable[Text]) -> None:
        (output.tell if self._as_json else output.show)(lines)

    def _after_adopting(self, act: Callable[[], Report]) -> Report:
        with self._operator.acting():
            with self._moving(expected=0):
                adopted = self._operator.adopt()
                output.tell(
                    line(f"removed {mark}, which an earlier run left") for mark in self._operator.tidy()
                )
            if self._stop.requested:
                return (
                    adopted if adopted.running else replace(adopted, verdict="stopped on request", ok=False)
                )
            report = act()
        followed = {outcome.move for outcome in report.moves}
        earlier = tuple(one for one in adopted.moves if one.state != "running" or one.move not in followed)
        return replace(report, moves=earlier + report.moves, warnings=adopted.warnings + report.warnings)

    def _apply(self, saved: Plan | None, goal: Goal | None) -> Report:
        with self._moving(expected=0):
            outdated = None if saved or self._settings.search.drain else self._operator.await_measurements()
        if outdated or self._stop.requested:
            return Report(verdict=f"{outdated or self._stop.reason}; nothing was changed", ok=False)
        plan = self._review(self._operator.review(saved) if saved else self._operator.plan(goal))
        if refusal := refused_by_gate(plan):
            return refusal
        moves = plan.all_moves
        if moves and not self._confirmed(f"Make {counted(len(moves), 'move')}"):
            return DECLINED
        with self._moving(len(moves)):
            # Nobody was asked about an empty plan, so it must not grow into another.
            report = self._operator.apply(plan, replan=bool(moves) and not saved, converge=True)
        if report.ok and (spared := (saved or plan).switch_off):
            advice = f"run `trimtab drain {' '.join(spared)}`, so that nothing returns"
            return replace(report, verdict=f"{report.verdict}; before you switch off, {advice}")
        return report

    def _drain(self, goal: Goal) -> Report:
        proposal = self._operator.plan(goal)
        plan = self._review(proposal)
        if plan.inner and proposal.snapshot.inner and is_inside_only(plan):
            proposal = Proposal(snapshot=proposal.snapshot.inner, plan=plan.inner)
        nodes = drained_nodes(proposal.snapshot, proposal.plan.goal)
        down = [
            one.label
            for one in proposal.snapshot.workloads
            if one.running and one.id in (plan.shutdowns or ())
        ]
        moves = counted(len(plan.all_moves), "move") + (
            f", then shut down {listed(down, most=99)}" if down else ""
        )
        if refusal := self._operator.why_not_begin(plan):
            states = "" if refusal.causes else f", and {self._states(proposal, nodes)}"
            return replace(refusal, verdict=refusal.verdict + states)
        if not self._confirmed(f"Put {listed(nodes)} in maintenance and make {moves}"):
            return DECLINED
        with self._moving(len(plan.all_moves) + len(down)):
            report = self._operator.drain(plan)
        if not report.ok and (drains := self._operator.drained(nodes)):
            state = (
                "is still cordoned," if proposal.snapshot.platform == "kubernetes" else "stays in maintenance"
            )
            self._warn(f"{node} {state} until `trimtab undrain {node}`" for node in drains)
        return report

    def _states(self, proposal: Proposal, nodes: list[str]) -> str:
        words = {"online": "is not cordoned", "cordoned": "is still cordoned", "offline": "is offline"}
        states = {name: proposal.snapshot.node_by_name[name].state for name in nodes}
        return listed(f"{name} {words.get(state, 'stays in maintenance')}" for name, state in states.items())

    def _undrain(self, written: str, bring_back: bool) -> Report:
        node, in_service = self._operator.find_drained(written)
        if not in_service and not self._confirmed(f"End the maintenance of {node}"):
            return DECLINED
        with self._moving(expected=0):
            ended = self._operator.undrain(node)
        only_ended = Report(verdict=ended.verdict, ok=not ended.still_in_maintenance)
        if not (bring_back and ended.offer):
            return only_ended
        self.say([line(ended.verdict), line()])
        plan = self._review(self._operator.review(ended.offer))
        if not plan.moves or not self._confirmed(f"Bring {counted(len(plan.destinations), 'guest')} back"):
            return replace(only_ended, unresolved=plan.unresolved)
        with self._moving(len(plan.moves)):
            return self._operator.apply(plan)

    def _review(self, proposal: Proposal) -> Plan:
        self._reviewed = proposal
        self._warn(proposal.warnings)
        self.say(plan_lines(proposal, self._settings.moves))
        return proposal.plan

    def _warn(self, warnings: Iterable[str]) -> None:
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        output.warn(fresh)

    def _confirmed(self, action: str) -> bool:
        if self._yes:
            return True
        if not (sys.stdin and sys.stdin.isatty()):
            raise InputError(f"{action}? There is no terminal to ask on; add --yes to go ahead")
        return output.ask(f"{action}? [y/N] ").casefold() in ("y", "yes")

    @contextmanager
    def _moving(self, expected: int) -> Iterator[None]:
        """Meanwhile signals ask the executor to stop, so that it can say what is still running."""
        answers = {signal.SIGINT: self._stop.request, signal.SIGTERM: self._stop.request}
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            answers[signal.SIGHUP] = self._stop.hang_up
        before = {
            number: signal.signal(number, lambda number, _: answers[signal.Signals(number)]())
            for number in answers
        }
        try:
            with self._progress.showing(expected):
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
