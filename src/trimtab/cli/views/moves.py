"""Moves that were tried: as they end, in a report, and in the journal."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.text import Text

from trimtab.cli.views.plan import route, unresolved_lines
from trimtab.cli.views.text import Part, columns, line
from trimtab.execution.report import JournalEntry, MoveState, Outcome, Report, tells_place
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.run import MoveDetail
from trimtab.model.plan import Move
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import duration_text

STYLES = {"arrived": "green", "left": "green", "failed": "bold red", "refused": "bold red"}


def move_line(word: str, move: Move, remark: Part = "") -> Text:
    text = line((f"{word:8}", STYLES.get(word, "")), f"{move.label}  {route(move)}  ", remark)
    text.rstrip()
    return text


def outcome_line(outcome: Outcome) -> Text:
    arrived = outcome.state == "arrived"
    took = f"in {duration_text(outcome.seconds)}" if arrived and not outcome.detail else ""
    remark = took or _remark(outcome.state, outcome.detail, outcome.node)
    return move_line(_word(outcome), outcome.move, remark)


def report_lines(report: Report, snapshot: Snapshot | None) -> Iterator[Text]:
    """What needs attention, then the verdict. The moves that went well were shown as they ended."""
    sections: dict[str, list[list[Part]]] = {
        "Did not succeed": [_row(one) for one in report.moves if one.state not in ("arrived", "running")],
        "Still running; the next apply or drain follows them to their end": list(map(_row, report.running)),
        "Not started": [[move.label, route(move)] for move in report.not_started],
    }
    for title, rows in sections.items():
        if rows:
            yield line((title, "bold yellow"))
            yield from columns(rows)
            yield line()
    named = {move.workload for move in (*report.not_started, *(one.move for one in report.running))}
    others = [entry for entry in report.unresolved if entry.workload not in named]
    yield from unresolved_lines("Left undone", others, snapshot)
    yield line((report.verdict, "bold green" if report.ok else "bold red"))


def history_lines(entries: Sequence[JournalEntry]) -> Iterator[Text]:
    titles = [(title, "bold") for title in ("Requested", "Workload", "Move", "Result", "Took", "Why")]
    return columns([titles, *map(_entry_row, entries)])


def _row(outcome: Outcome) -> list[Part]:
    remark = _remark(outcome.state, outcome.detail, outcome.node)
    return [outcome.move.label, route(outcome.move), _state(outcome), remark]


def _entry_row(entry: JournalEntry) -> list[Part]:
    when = datetime.fromtimestamp(entry.requested_at).strftime("%Y-%m-%d %H:%M:%S")
    took = "" if entry.ended_at is None else duration_text(max(entry.ended_at - entry.requested_at, 0))
    why = Cause.all(entry.move.reason, _remark(entry.state, entry.detail, entry.node))
    return [when, entry.move.label, route(entry.move), _state(entry.outcome), took, why]


def _word(outcome: Outcome) -> str:
    """A pod that is gone, or whose replacement waits, has not arrived anywhere."""
    move = outcome.move
    has_only_left = (move.outlook or move.action == "evict") and outcome.node in (None, move.source)
    return "left" if outcome.state == "arrived" and has_only_left else outcome.state


def _state(outcome: Outcome) -> Part:
    word = _word(outcome)
    return word, STYLES.get(word, "yellow")


def _remark(state: MoveState, detail: Reason, node: str | None) -> Reason:
    is_news = state == "failed" and node and not tells_place(detail)
    return Cause.all(detail, Cause(MoveDetail.NOW_ON, node=node)) if is_news else detail
