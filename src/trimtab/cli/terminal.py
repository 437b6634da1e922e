"""The terminal as a workflow's frontend: it shows plans and progress, asks, and prints the report."""

import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Timer

import typer
from rich.text import Text

from trimtab.app.platforms import connect
from trimtab.app.settings import context_used
from trimtab.cli import output
from trimtab.cli.progress import ProgressDisplay
from trimtab.cli.views.moves import report_lines
from trimtab.cli.views.plan import plan_lines
from trimtab.cli.views.roll import roll_lines
from trimtab.cli.views.text import line
from trimtab.cluster.cluster import require_moves_enabled
from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.report import Proposal, Report
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError
from trimtab.model.kinds.kubectl import Chosen
from trimtab.model.snapshot import Snapshot
from trimtab.planning.roll.plan import Roll
from trimtab.text.say import say
from trimtab.workflows.session import WorkflowSession


class Terminal:
    """One command's dealings with the person who gave it."""

    def __init__(
        self,
        settings: Settings,
        *,
        yes: bool,
        as_json: bool,
        storage: bool = False,
        timeout: float | None = None,
    ) -> None:
        """`timeout` counts the time spent working, and not that in which a question waits."""
        require_moves_enabled(settings)
        self._settings, self._yes, self._as_json = settings, yes, as_json
        self._stop, self._progress = Stop(), ProgressDisplay()
        self._reviewed: Proposal | None = None
        self._warned: set[Reason] = set()
        stack = Stack.open(
            connect(settings, storage), settings, time, listener=self._progress, stop=self._stop
        )
        self.session = WorkflowSession(stack, self)
        self._timeout, self._worked = timeout, 0.0
        self._context = None if storage else name_context(settings)

    def finish(self, report: Report) -> None:
        self.present(report)
        if self._as_json:
            output.show_json(report)
        if not report.ok:
            raise typer.Exit(1)

    def present(self, report: Report) -> None:
        """Ends with the verdict, and does not repeat what the plan has just said."""
        self.warn(report.warnings)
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

    def show_plan(self, proposal: Proposal) -> None:
        self._reviewed = proposal
        self.say(plan_lines(proposal, self._settings.moves))

    def show_roll(self, roll: Roll, snapshot: Snapshot) -> None:
        self.say(roll_lines(roll, snapshot))

    def show_step(self, verdict: Reason) -> None:
        self.say([line(verdict), line()])

    def note(self, text: Cause) -> None:
        output.tell([line(text)])

    @staticmethod
    def echo(node: str, lines: list[str]) -> None:
        output.tell(line((f"{node}: ", "dim"), text.expandtabs()) for text in lines)

    def warn(self, warnings: Iterable[Reason]) -> None:
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        output.warn(fresh)

    def confirm(self, question: Cause) -> bool:
        if self._yes:
            return True
        if used := self._context:
            question = Cause(
                Chosen.ASKED_IN_CONTEXT, question, context=used["context"], server=used["server"]
            )
        if not (sys.stdin and sys.stdin.isatty()):
            raise InputError(f"{say(question)} There is no terminal to ask on; add --yes to go ahead")
        return output.ask(f"{say(question)} [y/N] ").casefold() in ("y", "yes")

    @contextmanager
    def working(self, expected_moves: int = 0) -> Iterator[None]:
        """Meanwhile signals ask the executor to stop, so that it can say what is still running."""
        answers = {signal.SIGINT: self._stop.request, signal.SIGTERM: self._stop.request}
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            answers[signal.SIGHUP] = self._stop.hang_up
        before = {
            number: signal.signal(number, lambda number, _: answers[signal.Signals(number)]())
            for number in answers
        }
        try:
            with self._progress.showing(expected_moves), self._timed():
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        if self._timeout is None:
            yield
            return
        began, passed = time.monotonic(), Cause(Chosen.TIMEOUT_PASSED, seconds=self._timeout)
        timer = Timer(self._timeout - self._worked, self._stop.interrupt, [passed])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self._worked += time.monotonic() - began


def name_context(settings: Settings) -> Cause | None:
    """Before any change. It is for the login to report a kubeconfig that cannot be read."""
    with suppress(InputError):
        if settings.kubernetes:
            output.tell([line(used := context_used(settings.kubernetes))])
            return used
    return None
