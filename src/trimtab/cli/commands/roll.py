"""`trimtab roll`."""

import shlex
from dataclasses import replace
from math import ceil
from typing import Annotated

import typer

from trimtab.app.spool import spool_output
from trimtab.cli import inputs, output
from trimtab.cli.options import (
    A_WEEK,
    MOVING,
    PLANNING,
    REACHING,
    SHUT_DOWN,
    Config,
    DeleteEmptyDirData,
    Fill,
    Force,
    Json,
    NodeSelector,
    SnapshotFile,
    Yes,
    seconds_of,
    with_setting_flags,
)
from trimtab.cli.terminal import Terminal
from trimtab.cli.views.roll import roll_lines
from trimtab.config.override import Override
from trimtab.model.errors import InputError
from trimtab.model.goal import DrainRequest
from trimtab.workflows.roll import lifecycle
from trimtab.workflows.roll.request import RollRequest

SHAPING = ("--mode", "--failover", "--relax", "--seconds", "--seed", "--surge")


@with_setting_flags(*REACHING, *(flag for flag in PLANNING if flag.flag in SHAPING), *MOVING, SHUT_DOWN)
def roll(
    overrides: list[Override],
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="-- COMMAND", help="Run for each node, which replaces {node} or else comes last."
        ),
    ] = None,
    config: Config = None,
    snapshot: SnapshotFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the order.")] = False,
    node: Annotated[
        list[str] | None, typer.Option("--node", metavar="NODE", help="Roll only this node. Repeatable.")
    ] = None,
    selector: NodeSelector = None,
    skip: Annotated[
        list[str] | None, typer.Option("--skip", metavar="NODE", help="Leave this node out. Repeatable.")
    ] = None,
    at_once: Annotated[
        int,
        typer.Option("--at-once", metavar="N", min=1, max=10**6, help="The most nodes to take out together."),
    ] = 1,
    reboot: Annotated[
        bool, typer.Option("--reboot", help="Restart each node through Proxmox VE, after the command.")
    ] = False,
    check: Annotated[
        str | None,
        typer.Option(
            "--check",
            metavar="COMMAND",
            help="Run first for each node. Exit code 199 skips the node.",
        ),
    ] = None,
    no_balance: Annotated[
        bool, typer.Option("--no-balance", help="Do not balance the cluster at the end.")
    ] = False,
    no_restart: Annotated[
        bool, typer.Option("--no-restart", help="The command does not restart the node, so wait for none.")
    ] = False,
    fill: Fill = None,
    settle: Annotated[
        int,
        typer.Option(
            "--settle", metavar="SECONDS", min=0, max=A_WEEK, help="Nodes must stay healthy this long."
        ),
    ] = 60,
    timeout: Annotated[
        float,
        typer.Option(
            "--timeout", metavar="TIME", parser=seconds_of, help="For the command, and again for each wait."
        ),
    ] = 3600,
    rerun: Annotated[bool, typer.Option("--rerun", help="Run a failed or cut-off command again.")] = False,
    mark_done: Annotated[bool, typer.Option("--mark-done", help="Take such a command as done.")] = False,
    abandon: Annotated[bool, typer.Option("--abandon", help="Forget an unfinished roll.")] = False,
    force: Force = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    if not dry_run:
        spool_output()
    request = RollRequest(
        command=command or [],
        only=node or [],
        skip=skip or [],
        at_once=at_once,
        restarts=not no_restart,
        reboots=reboot,
        check=_words(check),
        balances=not no_balance,
        relaxed=[name for one in overrides if one.key == "search.relax" for name in one.value],
        fill=fill,
        settle=settle,
        timeout=ceil(timeout),
        rerun=rerun,
        mark_done=mark_done,
        abandon=abandon,
        drains=DrainRequest(force=force, delete_emptydir_data=delete_emptydir_data),
    )
    request.validate(dry_run=dry_run, is_saved=snapshot is not None)
    cluster = inputs.cluster(config, snapshot, overrides)
    if selector is not None:
        if node:
            raise InputError("give either --node or -l")
        request = replace(request, only=cluster.selected("nodes", selector))
    if not dry_run:
        terminal = Terminal(cluster.settings, yes=yes, as_json=as_json)
        terminal.finish(lifecycle.roll(terminal.session, request))
        return
    seen, live = cluster.observe(), None if snapshot else cluster.open_stack()
    shown, warnings = lifecycle.preview(seen, cluster.settings, request, live, Terminal.echo)
    output.warn(warnings)
    if as_json:
        output.show_json(shown)
    else:
        output.show(roll_lines(shown, seen))
    if shown.blocked:
        raise typer.Exit(1)


def _words(check: str | None) -> list[str]:
    try:
        words = shlex.split(check or "")
    except ValueError as error:
        raise InputError(f"--check cannot be split into words: {error}") from None
    if check is not None and not words:
        raise InputError("--check names no command")
    return words
