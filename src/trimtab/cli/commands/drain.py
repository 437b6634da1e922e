"""`trimtab drain`."""

from typing import Annotated

import typer

from trimtab.app.spool import spool_output
from trimtab.cli import inputs
from trimtab.cli.options import (
    MOVING,
    PLANNING,
    REACHING,
    SHUT_DOWN,
    Config,
    Fill,
    Json,
    Yes,
    with_setting_flags,
)
from trimtab.cli.terminal import Terminal
from trimtab.config.override import Override
from trimtab.workflows import drain as workflow


@with_setting_flags(*REACHING, *PLANNING, *MOVING, SHUT_DOWN)
def drain(
    overrides: list[Override],
    nodes: Annotated[list[str], typer.Argument(metavar="NODE", help="The nodes to empty.")],
    config: Config = None,
    fill: Fill = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    spool_output()
    settings = inputs.settings(config, [Override("NODE", "search.drain", nodes), *overrides])
    terminal = Terminal(settings, yes=yes, as_json=as_json)
    terminal.finish(workflow.drain(terminal.session, inputs.goal(settings, False, fill, barred=False)))
