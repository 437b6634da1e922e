"""`trimtab policy`: check a policy, run one round of it offline, list past decisions, or pause a group."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter
from rich.text import Text

from trimtab.app import platforms
from trimtab.app.settings import cluster_settings, journal_settings
from trimtab.autoscaling.decision_journal import DecisionJournal
from trimtab.autoscaling.group_pauses import GroupId
from trimtab.autoscaling.policy import offline
from trimtab.autoscaling.policy.decision import TROUBLE, Decision
from trimtab.autoscaling.policy.document import MAX_BYTES
from trimtab.autoscaling.policy.loader import load_policy, warnings_of
from trimtab.autoscaling.policy.policy import COUNT_NAMES, Policy
from trimtab.autoscaling.policy.rule_runner import Helpers
from trimtab.autoscaling.policy.sandbox import Sandbox
from trimtab.autoscaling.problems import journalled_groups
from trimtab.autoscaling.shared_pauses import SharedPauses
from trimtab.cli import output
from trimtab.cli.options import Config, Json
from trimtab.cli.terminal import name_context
from trimtab.cli.views.text import Part, columns, line
from trimtab.cluster.state import state_directory
from trimtab.config.files import read_bounded
from trimtab.config.values import Seconds
from trimtab.execution.platform import Platform, closing_platform
from trimtab.model.cause import Cause
from trimtab.model.kinds.group_pause import GroupPause
from trimtab.model.validation import validated
from trimtab.model.wording import counted
from trimtab.text.say import say

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="The policy's file.")]
GroupName = Annotated[str, typer.Argument(metavar="NAME", help="A service or a node group.")]


@app.command()
def check(path: PolicyFile, as_json: Json = False) -> None:
    policy, warnings = read_policy(path)
    if as_json:
        names: dict[str, object] = {
            kind: [one.name for one in policy.groups if one.kind == kind] for kind in COUNT_NAMES
        }
        output.show_json({**names, "warnings": warnings})
    else:
        scaled = f"{counted(len(policy.nodes), 'node group')} and {counted(len(policy.services), 'service')}"
        output.show([line(f"{path} is valid. It scales {scaled}.")])


@app.command("eval")
def evaluate(
    path: PolicyFile,
    values_path: Annotated[
        Path,
        typer.Option("--values", metavar="FILE", help="Its queries, alerts and counts, in YAML or JSON."),
    ],
    as_json: Json = False,
) -> None:
    policy, warnings = read_policy(path)
    content = read_bounded(values_path, MAX_BYTES, str(values_path))
    if values_path.suffix.lower() == ".json":
        content = content.replace(b"\t", b" ")  # JSON may be indented with tabs, and YAML may not
    values = offline.parse_values(content, str(values_path))
    unused = list(offline.unused(policy, values))
    output.warn(f"{values_path}: {warning}" for warning in unused)
    with Sandbox() as sandbox:
        decisions = offline.evaluate(policy, values, Helpers(sandbox), time.time())
    if as_json:
        output.show_json({**offline.document(decisions), "warnings": warnings + unused})
    else:
        output.show(_lines(decisions))


@app.command()
def history(
    config: Config = None,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", min=1, max=10**9, help="Show this many.")
    ] = 50,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only this service or node group.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Also the rounds that brought nothing new.")] = False,
    as_json: Json = False,
) -> None:
    documents = DecisionJournal(state_directory(journal_settings(config))).read(limit, name, every=every)
    if as_json:
        output.show_json({"decisions": documents})
    elif documents:
        titles = [(title, "bold") for title in ("Decided", "Group", "Count", "Result", "Why")]
        output.show(columns([titles, *map(_history_row, documents)]))
    else:
        output.tell([line(f"No decisions{f' for {name}' if name else ''} are recorded.")])


@app.command()
def pause(
    name: GroupName,
    config: Config = None,
    span: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Resume after this long, such as 2h.")
    ] = None,
    as_json: Json = False,
) -> None:
    seconds = (
        None
        if span is None
        else validated(TypeAdapter(dict[str, Seconds]), {"--for": span}, "pause")["--for"]
    )
    pauses, local = _pauses_and_groups(config)
    paused, result = pauses.pause(name, seconds, local)
    if as_json:
        output.show_json(paused.model_dump(exclude={"format"}))
    else:
        output.show([line(say(result))])


@app.command()
def resume(name: GroupName, config: Config = None, as_json: Json = False) -> None:
    pauses, local = _pauses_and_groups(config)
    (policy, group), result = pauses.resume(name, local)
    if as_json:
        output.show_json(
            {"policy": policy, "group": group, "was_paused": result.kind == GroupPause.GROUP_RESUMED}
        )
    else:
        output.show([line(say(result))])


def _pauses_and_groups(config: Path | None) -> tuple[SharedPauses, list[GroupId]]:
    """With the groups that have been scaled from here."""

    def connect() -> AbstractContextManager[Platform]:
        settings = cluster_settings(config, (), lambda notes: None).for_inner()
        name_context(settings)
        return closing_platform(platforms.connect(settings))

    directory = state_directory(journal_settings(config))
    return SharedPauses(directory, time, connect), journalled_groups(DecisionJournal(directory))


def read_policy(path: Path) -> tuple[Policy, list[str]]:
    """With its warnings, which are also shown."""
    policy = load_policy(read_bounded(path, MAX_BYTES, str(path)), str(path))
    warnings = warnings_of(policy)
    output.warn(f"{path}: {warning}" for warning in warnings)
    return policy, warnings


def _history_row(one: Mapping[str, Any]) -> list[Part]:
    when = datetime.fromtimestamp(one["time"]).strftime("%Y-%m-%d %H:%M:%S")
    count = "" if one["count"] is None else f"{one['before']} -> {one['count']}"
    result = one["outcome" if one["result"] == "none" else "result"]
    read = ", ".join(f"{key}={value!s:.40}" for key, value in one["inputs"].items() if key[:2] != "m_")
    told = Cause.all(one["reason"], one["detail"])  # as they were stored
    why = say(told) + (f" [{read}]" if read else "")
    return [when, f"{one['kind']}/{one['name']}", count, (result, "yellow" if one["held_since"] else ""), why]


def _lines(decisions: Sequence[Decision]) -> Iterator[Text]:
    rows: list[list[Part]] = [
        [
            one.key,
            f"{one.before} -> {one.count}",
            (say(one.reason), "yellow" if one.outcome in TROUBLE else ""),
        ]
        for one in decisions
    ]
    for decision, row in zip(decisions, columns(rows), strict=True):
        yield row
        yield from (line(f"    note: {say(note)}") for note in decision.notes)
        yield from (line(f"    printed: {text}") for text in decision.printed.splitlines())
    if not decisions:
        yield line("The policy scales nothing.")
