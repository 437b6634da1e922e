"""What every workflow runs with: a stack, and whoever is shown its plans and asked to confirm them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from trimtab.cluster.cluster import require_moves_enabled
from trimtab.cluster.stack import Stack
from trimtab.execution.report import Proposal, Report
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.kinds.run import Prompt, RunNotice
from trimtab.model.plan import Move, Plan
from trimtab.model.snapshot import Snapshot
from trimtab.planning.roll.plan import Roll
from trimtab.workflows.power.steps import HostPower

DECLINED = Report(verdict=Cause(Prompt.NOT_CONFIRMED), ok=False)


class Frontend(Protocol):
    """Shows and confirms for a workflow. The terminal is one."""

    def show_plan(self, proposal: Proposal) -> None: ...

    def show_roll(self, roll: Roll, snapshot: Snapshot) -> None: ...

    def show_step(self, verdict: Reason) -> None:
        """What came of one step, before the next is put forward."""

    def note(self, text: Cause) -> None: ...

    def warn(self, warnings: Iterable[Reason]) -> None: ...

    def echo(self, node: str, lines: list[str]) -> None:
        """What a roll's command has written."""

    def confirm(self, question: Cause) -> bool: ...

    def working(self, expected_moves: int = 0) -> AbstractContextManager[None]:
        """Around each stretch that may take long, and that the stack's stop cuts short."""


@dataclass(frozen=True, slots=True)
class WorkflowSession:
    """One workflow's stack and frontend."""

    stack: Stack
    frontend: Frontend

    @property
    def stop(self) -> Stop:
        return self.stack.outer.context.stop

    @property
    def clock(self) -> Clock:
        return self.stack.outer.context.clock

    def run(self, act: Callable[[], Report], *, adopt: bool = True) -> Report:
        """Under the lock, and once what an earlier run left is followed to its end and cleared away."""
        require_moves_enabled(self.stack.settings)
        with self.stack.outer.locked():
            with self.frontend.working():
                adopted = self.stack.adopt() if adopt else Report(verdict="", ok=True)
                for mark in self.stack.tidy():
                    self.frontend.note(Cause(RunNotice.MARK_REMOVED, mark))
                for step in HostPower(self.stack).tidy():
                    self.frontend.note(step.cause) if step.ok else self.frontend.warn([step.cause])
            if self.stop.requested:
                return adopted if adopted.running else replace(adopted, verdict=self.stop.reason, ok=False)
            report = act()
        followed = {outcome.move for outcome in report.moves}
        earlier = tuple(one for one in adopted.moves if one.state != "running" or one.move not in followed)
        return replace(report, moves=earlier + report.moves, warnings=adopted.warnings + report.warnings)

    def show(self, proposal: Proposal) -> Plan:
        self.frontend.warn(proposal.warnings)
        self.frontend.show_plan(proposal)
        return proposal.plan


def platform_of(moves: Iterable[Move]) -> str | None:
    """In whose words to speak of these moves. Those of two layers get the plain ones."""
    names = {move.platform for move in moves}
    return (names.pop() or None) if len(names) == 1 else None
