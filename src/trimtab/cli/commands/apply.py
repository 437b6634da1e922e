"""`trimtab apply`."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.app.spool import spool_output
from trimtab.cli import inputs
from trimtab.cli.options import (
    MOVING,
    PLANNING,
    REACHING,
    Config,
    Consolidate,
    Fill,
    Json,
    Storage,
    Yes,
    with_setting_flags,
)
from trimtab.cli.terminal import Terminal
from trimtab.config.override import Override
from trimtab.workflows import apply as workflow


@with_setting_flags(*REACHING, *PLANNING, *MOVING)
def apply(
    overrides: list[Override],
    config: Config = None,
    plan: Annotated[
        Path | None,
        typer.Option("--plan", metavar="FILE", help="Make exactly the moves saved by `plan --json`."),
    ] = None,
    storage: Storage = False,
    consolidate: Consolidate = False,
    fill: Fill = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    spool_output()
    saved = inputs.saved_plan(plan, overrides) if plan else None
    settings = inputs.settings(config, overrides, storage)
    terminal = Terminal(settings, yes=yes, as_json=as_json, storage=storage)
    goal = inputs.goal(settings, consolidate, fill, barred=storage or bool(saved))
    terminal.finish(workflow.apply(terminal.session, saved, goal))
