"""The read-only status page."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from trimtab.control.daemon.status import Status
from trimtab.control.report import move_text
from trimtab.model.load import loads
from trimtab.model.snapshot import Mode, Snapshot
from trimtab.model.wording import duration_text

RESOURCES = ("memory", "cpu", "disk")
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="refresh" content="10"><title>trimtab</title>
<style>
:root { color-scheme: light dark; font-family: system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
th, td { padding: .2rem 1.5rem .2rem 0; text-align: left; vertical-align: top }
</style>
<h1>trimtab</h1>
"""


def page(status: Status, now: float) -> str:
    return HEAD + "\n".join(_parts(status, now))


def _parts(status: Status, now: float) -> Iterator[str]:
    yield f"<p>Role: {status.role}. Health: {status.health(now)}.</p>"
    if status.verdict_at is not None:
        yield f"<p>{duration_text(max(now - status.verdict_at, 0))} ago: {escape(status.verdict)}</p>"
    if status.snapshot:
        yield _table(
            "Nodes", ("Node", "State", "Workloads", *RESOURCES), _nodes(status.snapshot, status.mode)
        )
    if status.flying:
        yield _table("Moving", ("Move", "Why"), ((move_text(move), move.reason) for move in status.flying))
    if status.recent:
        rows = ((move_text(one.move), one.state, one.detail or one.move.reason) for one in status.recent)
        yield _table("Latest moves", ("Move", "Result", "Why"), rows)


def _nodes(snapshot: Snapshot, mode: Mode) -> Iterator[Sequence[str]]:
    residents = Counter(workload.node for workload in snapshot.workloads)
    by_resource = [loads(snapshot, mode, resource) for resource in RESOURCES]
    for node in snapshot.nodes:
        state = f"{node.state} ({node.reason})" if node.reason else node.state
        percents = ("-" if (load := each.get(node.name)) is None else f"{load:.0f}%" for each in by_resource)
        yield node.name, state, str(residents[node.name]), *percents


def _table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{column}</th>" for column in columns)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>\n" for row in rows)
    return f"<h2>{title}</h2>\n<table><tr>{head}</tr>\n{body}</table>"
