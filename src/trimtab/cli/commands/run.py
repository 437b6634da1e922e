"""`trimtab run`: the daemon."""

from typing import Annotated

import typer

from trimtab.app import daemon
from trimtab.cli import output
from trimtab.cli.options import (
    REACHING,
    Config,
    with_setting_flags,
)
from trimtab.config.override import Override
from trimtab.model.errors import InputError


@with_setting_flags(*REACHING)
def run(
    overrides: list[Override],
    config: Config = None,
    listen: Annotated[
        str | None,
        typer.Option(
            "--listen",
            metavar="HOST:PORT",
            help="Serve the page, its API, /healthz and /metrics here, not at daemon.listen.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Log one JSON object a line.")] = False,
) -> None:
    if output.AS_YAML.get():
        raise InputError("-o: a log can only be json")
    raise typer.Exit(daemon.run(config, overrides, listen, as_json=as_json))
