"""`trimtab apply`."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.app.spool import spool_output
from trimtab.cli import inputs
from trimtab.cli.commands.plan import show_plan
from trimtab.cli.options import (
    MOVING,
    PLANNING,
    REACHING,
    AllNamespaces,
    Config,
    Consolidate,
    DeleteEmptyDirData,
    DryRun,
    Fill,
    Force,
    Json,
    Namespace,
    PodSelector,
    Storage,
    Timeout,
    Yes,
    with_setting_flags,
)
from trimtab.cli.terminal import Terminal
from trimtab.config.override import Override
from trimtab.model.errors import InputError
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
    dry_run: DryRun = False,
    timeout: Timeout = None,
    force: Force = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    yes: Yes = False,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    selector: PodSelector = None,
    as_json: Json = False,
) -> None:
    if plan and (namespace, selector) != (None, None):
        raise InputError("--plan makes exactly the saved moves, so it cannot go with -n or -l")
    if not dry_run:
        spool_output()
    saved = inputs.saved_plan(plan, overrides) if plan else None
    settings = inputs.for_pods(inputs.settings(config, overrides, storage), namespace, selector)
    request = inputs.drain_request(overrides, force, delete_emptydir_data)
    goal = inputs.goal(settings, consolidate, fill, barred=storage or bool(saved), request=request)
    if dry_run:
        cluster = inputs.Subject(settings, storage=storage)
        show_plan(cluster, cluster.open_stack().review(saved) if saved else cluster.plan(goal), as_json)
        return
    terminal = Terminal(settings, yes=yes, as_json=as_json, storage=storage, timeout=timeout)
    terminal.finish(workflow.apply(terminal.session, saved, goal))
