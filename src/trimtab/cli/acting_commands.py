"""The flags and help of the commands that change the cluster."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.app.spool import spool_output
from trimtab.cli.options import (
    MOVING,
    PLANNING,
    REACHING,
    SHUT_DOWN,
    Config,
    Consolidate,
    Fill,
    Json,
    Storage,
    Yes,
    with_setting_flags,
)
from trimtab.config.override import Override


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
    """Plan, confirm, and make the moves."""
    from trimtab.cli import acting, inputs

    spool_output()
    saved = inputs.saved_plan(plan, overrides) if plan else None
    settings = inputs.settings(config, overrides, storage)
    session = acting.Session(settings, yes=yes, as_json=as_json, storage=storage)
    goal = inputs.goal(settings, consolidate, fill, barred=storage or bool(saved))
    session.finish(session.apply(saved, goal))


@with_setting_flags(*REACHING, *PLANNING, *MOVING, SHUT_DOWN)
def drain(
    overrides: list[Override],
    nodes: Annotated[list[str], typer.Argument(metavar="NODE", help="The nodes to empty.")],
    config: Config = None,
    fill: Fill = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Empty nodes, and keep them in maintenance until undrain."""
    from trimtab.cli import acting, inputs

    spool_output()
    settings = inputs.settings(config, [Override("NODE", "search.drain", nodes), *overrides])
    session = acting.Session(settings, yes=yes, as_json=as_json)
    session.finish(session.drain(inputs.goal(settings, False, fill, barred=False)))


@with_setting_flags(*REACHING, *MOVING)
def undrain(
    overrides: list[Override],
    node: Annotated[str, typer.Argument(metavar="NODE", help="A node that `drain` emptied.")],
    config: Config = None,
    no_return: Annotated[bool, typer.Option("--no-return", help="Leave the guests where they are.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End a node's maintenance, and on Proxmox VE offer to bring its guests back."""
    from trimtab.cli import acting, inputs

    spool_output()
    session = acting.Session(inputs.settings(config, overrides), yes=yes, as_json=as_json)
    session.finish(session.undrain(node, bring_back=not no_return))


@with_setting_flags(*REACHING)
def cleanup(overrides: list[Override], config: Config = None, as_json: Json = False) -> None:
    """Remove the taints and other marks that a killed run left on Kubernetes."""
    from trimtab.cli import inputs
    from trimtab.cli.cleanup import cleanup

    cleanup(inputs.settings(config, overrides), as_json)


@with_setting_flags(*REACHING)
def run(
    overrides: list[Override],
    config: Config = None,
    listen: Annotated[
        str | None,
        typer.Option("--listen", metavar="HOST:PORT", help="Serve the page, its API, /healthz and /metrics."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Log one JSON object a line.")] = False,
) -> None:
    """Keep balancing and draining, unattended."""
    from trimtab.app import daemon

    raise typer.Exit(daemon.run(config, overrides, listen, as_json=as_json))
