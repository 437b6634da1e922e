"""Progress on standard error: a line for each event and, on a terminal, the running moves below them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from trimtab.cli import output
from trimtab.cli.views.moves import move_line, outcome_line
from trimtab.cli.views.plan import route, why
from trimtab.cli.views.text import line
from trimtab.execution.events import Advanced, Ended, Event, Notice, Replanned, Started
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.run import RunNotice
from trimtab.model.plan import Move
from trimtab.model.wording import duration_text


class ProgressDisplay:
    """Shows a run's events as they come."""

    def __init__(self) -> None:
        self._live = Progress(
            SpinnerColumn("line"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            console=output.console(sys.stderr),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (sys.stderr.isatty() and output.console(sys.stderr).is_interactive),
        )
        self._rows: dict[str, TaskID] = {}
        self._ended = self._expected = 0

    @contextmanager
    def showing(self, expected: int) -> Iterator[None]:
        self._ended, self._expected = 0, expected
        with nullcontext() if self._live.disable else self._live:
            yield

    def __call__(self, event: Event) -> None:
        match event:
            case Started(move=move, adopted=adopted):
                self._rows[move.workload] = self._live.add_task(_doing(move, ""))
                if adopted:
                    output.tell([move_line("adopted", move, "an earlier run requested it")])
                elif self._live.disable:
                    output.tell([move_line("started", move)])
            case Advanced(move=move, detail=detail) if move.workload in self._rows:
                self._live.update(self._rows[move.workload], description=_doing(move, detail))
            case Ended(outcome=outcome):
                if outcome.move.workload in self._rows:
                    self._live.remove_task(self._rows.pop(outcome.move.workload))
                self._ended += 1
                count = f"  [{self._ended}/{self._expected}]" if self._ended <= self._expected else ""
                output.tell([line(outcome_line(outcome), (count, "dim"))])
            case Replanned(plan=plan, reason=reason):
                self._expected = self._ended + len(self._rows) + len(plan.moves)
                output.tell(
                    [line(reason, " ", (Cause(RunNotice.PLANNED_AGAIN), "yellow"), " ", plan.verdict)]
                )
                output.tell(move_line("next", move, why(move)) for move in plan.moves)
            case Notice(text=text):
                output.tell([line((text, "yellow"))])


def _doing(move: Move, stage: Reason) -> str:
    return line(f"{move.label}  {route(move)}  about {duration_text(move.cost)}  ", stage).plain
