"""What both replays share: the file that they read, their progress, and where the result goes."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.markup import escape
from rich.progress import Progress

from trimtab.cli import output
from trimtab.cli.views.text import columns, heading, line
from trimtab.config.files import read_bounded
from trimtab.model.cause import Reason
from trimtab.model.errors import InputError
from trimtab.replay.hindsight import Hindsight
from trimtab.replay.report import OPENING, Comparison, html_of
from trimtab.replay.scaling import ScalingScore
from trimtab.replay.scores import BalanceScore
from trimtab.replay.sources import MAX_BYTES, Table

TELL_EVERY = 10  # seconds, where no bar can be drawn


@dataclass(frozen=True, slots=True)
class ReplaySource:
    """Where the past comes from: a CSV file or, without one, the server's last days."""

    file: Path | None
    days: int
    warm_up: int

    @property
    def table(self) -> Table | None:
        source = str(self.file)
        return Table(read_bounded(self.file, MAX_BYTES, source), source) if self.file else None


@dataclass(frozen=True, slots=True)
class Output:
    """Where a replay's result goes."""

    report: Path
    as_json: bool

    def check(self) -> None:
        """Before the work, which may take minutes. A slip must not cost a config, a secret or a recording."""
        if self.report.is_dir() or not self.report.parent.is_dir():
            raise InputError(f"--report: {self.report} should be a file in a folder that exists")
        if not self.report.is_file():
            return
        try:
            with self.report.open("rb") as file:
                opening = file.read(1024)
        except OSError as error:
            raise InputError(f"--report: {self.report} cannot be read: {error.strerror}") from None
        if opening and not OPENING.match(opening):
            raise InputError(
                f"--report: {self.report} is no earlier report, and is left as it is; name another file"
            )

    def deliver(
        self,
        comparison: Comparison,
        scores: Mapping[str, BalanceScore | ScalingScore],
        warnings: Sequence[Reason],
        bounds: Mapping[str, Hindsight] | None = None,
    ) -> None:
        if self.as_json:
            hindsight = {name: {"hindsight": asdict(one)} for name, one in (bounds or {}).items()}
            runs = [{"name": name, **asdict(one), **hindsight.get(name, {})} for name, one in scores.items()]
            period = {"start": comparison.start, "end": comparison.end}
            output.show_json({**period, "runs": runs, "report": str(self.report), "warnings": warnings})
        else:
            table = columns([[heading(title) for title in comparison.columns], *comparison.rows])
            output.show(
                [line(f"{comparison.title}, {comparison.period}"), *table, *map(line, comparison.findings)]
            )
        self.check()  # the file may have come meanwhile
        try:
            self.report.write_text(html_of(comparison), encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(f"{self.report}: cannot be written: {error.strerror}") from None
        output.tell([line(f"Wrote {self.report}")])


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share which is done."""
    console = output.console(sys.stderr)
    if not (sys.stderr.isatty() and console.is_interactive):
        yield _in_lines(label)
        return
    with Progress(console=console, transient=True) as bars:
        task = bars.add_task(escape(line(label).plain), total=1)
        yield lambda share: bars.update(task, completed=share)


def _in_lines(label: str) -> Callable[[float], None]:
    told_at = time.monotonic()

    def advance(share: float) -> None:
        nonlocal told_at
        if (now := time.monotonic()) - told_at >= TELL_EVERY:
            told_at = now
            output.tell([line(f"replaying {label}: {min(share, 1):.0%}")])

    return advance
