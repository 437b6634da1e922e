"""`trimtab undrain`, which is also `trimtab uncordon`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from trimtab.app.spool import spool_output
from trimtab.cli import inputs, output
from trimtab.cli.options import (
    MOVING,
    REACHING,
    Config,
    DryRun,
    Json,
    NodeSelector,
    Timeout,
    Yes,
    with_setting_flags,
)
from trimtab.cli.terminal import Terminal
from trimtab.cli.views.text import line
from trimtab.cluster.stack import Stack
from trimtab.config.override import Override
from trimtab.execution.report import Report
from trimtab.model.cause import Cause
from trimtab.model.kinds.kubectl import Chosen
from trimtab.model.kinds.run import RunSummary
from trimtab.workflows import drain as workflow


@with_setting_flags(*REACHING, *MOVING)
def undrain(
    overrides: list[Override],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NODE", help="Nodes that `drain` emptied.")
    ] = None,
    config: Config = None,
    selector: NodeSelector = None,
    no_return: Annotated[bool, typer.Option("--no-return", help="Leave the guests where they are.")] = False,
    dry_run: DryRun = False,
    timeout: Timeout = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    spool_output()
    settings = inputs.settings(config, overrides)
    nodes = inputs.nodes(settings, names, selector)
    if dry_run:
        _preview(inputs.Subject(settings).open_stack(), nodes, as_json)
        return
    terminal = Terminal(settings, yes=yes, as_json=as_json, timeout=timeout)
    if len(nodes) > 1:  # a misspelt name is found before any change
        nodes = list(dict(map(terminal.session.stack.find_drained, nodes)))
    report = workflow.undrain(terminal.session, nodes[0], bring_back=not no_return)
    for node in nodes[1:]:
        if not report.ok:
            break
        report = _both(report, workflow.undrain(terminal.session, node, bring_back=not no_return))
    terminal.finish(report)


def _preview(stack: Stack, nodes: Sequence[str], as_json: bool) -> None:
    steps = (
        Cause(Chosen.NOT_DRAINED if in_service else Chosen.WOULD_UNDRAIN, node=node)
        for node, in_service in map(stack.find_drained, nodes)
    )
    report = Report(verdict=Cause.all(*steps, Cause(RunSummary.NOTHING_CHANGED)), ok=True)
    if as_json:
        output.show_json(report)
    else:
        output.show([line(report.verdict)])


def _both(first: Report, second: Report) -> Report:
    return replace(
        second,
        verdict=Cause.all(first.verdict, second.verdict),
        moves=first.moves + second.moves,
        unresolved=first.unresolved + second.unresolved,
        warnings=first.warnings + second.warnings,
        spread_before=first.spread_before or second.spread_before,
    )
