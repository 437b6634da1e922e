"""`trimtab drain`."""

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
    Timeout,
    Yes,
    with_setting_flags,
)
from trimtab.cli.terminal import Terminal
from trimtab.cli.views.plan import plan_lines
from trimtab.cli.views.text import heading
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError
from trimtab.model.goal import DrainRequest, Goal
from trimtab.workflows import drain as workflow

WIND_DOWN = 30  # seconds


@with_setting_flags(*REACHING, *PLANNING, *MOVING, SHUT_DOWN)
def drain(
    overrides: list[Override],
    nodes: Annotated[list[str] | None, typer.Argument(metavar="NODE", help="The nodes to empty.")] = None,
    selector: NodeSelector = None,
    config: Config = None,
    fill: Fill = None,
    force: Force = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    timeout: Timeout = None,
    grace_period: Annotated[
        int,
        typer.Option(
            "--grace-period",
            metavar="SECONDS",
            max=A_WEEK,
            show_default=False,
            help="For each pod to end, in place of its own.",
        ),
    ] = -1,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only show the plan. With =server, also try each eviction as a dry run."
        ),
    ] = False,
    on_server: Annotated[bool, typer.Option("--server-dry-run", hidden=True)] = False,
    ignore_daemonsets: Annotated[
        bool, typer.Option("--ignore-daemonsets", help="As with kubectl. DaemonSets' pods always stay.")
    ] = False,
    pod_selector: Annotated[str | None, typer.Option("--pod-selector", hidden=True)] = None,
    disable_eviction: Annotated[bool, typer.Option("--disable-eviction", hidden=True)] = False,
    skip_wait: Annotated[str | None, typer.Option("--skip-wait-for-delete-timeout", hidden=True)] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    for given, flag, why in (
        (pod_selector, "--pod-selector", "a drain empties the whole node"),
        (disable_eviction, "--disable-eviction", "no PodDisruptionBudget is bypassed"),
        (skip_wait, "--skip-wait-for-delete-timeout", "a node is not empty while a pod may still run on it"),
    ):
        if given:
            raise InputError(f"kubectl's {flag} is not offered, as {why}")
    if not (dry_run or on_server):
        spool_output()  # before the config's warnings
    if selector is not None or not nodes:
        nodes = inputs.nodes(inputs.settings(config, overrides), nodes, selector)
    settings = inputs.settings(config, [Override("NODE", "search.drain", nodes), *overrides])
    request = DrainRequest(
        force=force,
        delete_emptydir_data=delete_emptydir_data,
        timeout=timeout,
        grace_period=grace_period if grace_period >= 0 else None,
    )
    goal = inputs.goal(settings, False, fill, barred=False, request=request)
    if dry_run or on_server:
        _rehearse(settings, goal, on_server, as_json)
        return
    # The run names what blocks it at its own deadline. This one is for what comes before and after it.
    terminal = Terminal(settings, yes=yes, as_json=as_json, timeout=timeout and timeout + WIND_DOWN)
    terminal.finish(workflow.drain(terminal.session, goal))


def _rehearse(settings: Settings, goal: Goal, on_server: bool, as_json: bool) -> None:
    stack = inputs.Subject(settings).open_stack()
    proposal = stack.plan(goal)
    report = workflow.rehearse(stack, proposal.plan, on_server=on_server)
    output.warn((*proposal.warnings, *report.warnings))
    if as_json:
        output.show_json(proposal.plan)
    else:
        output.show([*plan_lines(proposal, settings.moves), heading(report.verdict)])
    if not report.ok:
        raise typer.Exit(1)
