"""`trimtab demo`: the sample cluster is balanced and drained, just as `apply` and `drain` would do it."""

import json
import secrets
import time
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from trimtab.app.config import overridden
from trimtab.cli import output
from trimtab.cli.commands.simulate import config_for
from trimtab.cli.options import Json
from trimtab.cli.terminal import Terminal
from trimtab.cli.views.text import heading, line
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.execution.report import Report
from trimtab.simulation.sample import DRAINABLE_NODE, sample_cluster
from trimtab.simulation.server import Server
from trimtab.simulation.simulator import Simulator
from trimtab.workflows.apply import apply
from trimtab.workflows.drain import drain
from trimtab.workflows.session import WorkflowSession

SPEED, SPEED_TO_WATCH = 50, 6
# Nobody who tries it out wants to wait for the throttles.
IMPATIENT = {
    "interval": 5,
    "sustain": 0,
    "objective": "balance",
    "rest": 0,
    "settle": 2,
    "moves_per_hour": None,
}


def demo(
    web: Annotated[bool, typer.Option("--web", help="Do it yourself, on the daemon's page.")] = False,
    as_json: Json = False,
) -> None:
    (_on_the_page if web else _in_the_terminal)(as_json)


def _in_the_terminal(as_json: bool) -> None:
    with (
        TemporaryDirectory(prefix="trimtab-demo-") as state_dir,
        Server(Simulator(sample_cluster(), time, SPEED)) as server,
    ):
        where = f"A simulated Proxmox VE cluster at https://{server.hosts[0]}"
        output.tell([line(f"{where}, migrating {SPEED} times as fast as a real one.")])
        settings = Settings.model_validate(config_for(server, state_dir))
        reports = {"balance": _show("trimtab apply", apply, settings, as_json)}
        if reports["balance"].ok:  # otherwise it failed or was interrupted
            draining = overridden(settings, [Override("NODE", "search.drain", [DRAINABLE_NODE])])
            reports["drain"] = _show(
                f"trimtab drain {DRAINABLE_NODE}",
                partial(drain, goal=draining.goal()),
                draining,
                as_json,
            )
    if as_json:
        output.show_json(reports)
    if not all(report.ok for report in reports.values()):
        raise typer.Exit(1)


def _on_the_page(as_json: bool) -> None:
    from trimtab.app import process
    from trimtab.app.daemon import serve

    token = secrets.token_urlsafe(16)

    def announce(url: str) -> None:
        link = f"{url}#token={token}"
        output.tell(
            [line("A daemon looks after a simulated cluster, and asks before it moves. Ctrl-C ends it.")]
        )
        output.show([line(json.dumps({"url": url, "token": token}) if as_json else link)])

    with (
        TemporaryDirectory(prefix="trimtab-demo-") as state_dir,
        Server(Simulator(sample_cluster(), time, SPEED_TO_WATCH)) as server,
    ):
        daemon = {**IMPATIENT, "ask_first": True, "listen_token": token, "log_level": "warning"}
        settings = Settings.model_validate({**config_for(server, state_dir), "daemon": daemon})
        serve = partial(serve, lambda: settings, listen="127.0.0.1:0", on_listening=announce)
        raise typer.Exit(process.logged(serve, as_json=as_json))


def _show(
    command: str, act: Callable[[WorkflowSession], Report], settings: Settings, as_json: bool
) -> Report:
    terminal = Terminal(settings, yes=True, as_json=as_json)
    terminal.say([line(), heading(f"$ {command}"), line()])
    report = act(terminal.session)
    terminal.present(report)
    return report
