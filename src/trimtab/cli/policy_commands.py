"""The flags and help of `trimtab policy`."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.options import Config, Json

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Check, try out or review policies.")

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="The policy's file.")]


@app.command()
def check(path: PolicyFile, as_json: Json = False) -> None:
    """Find a policy's errors and likely mistakes, without running it."""
    from trimtab.cli import policy

    policy.check(path, as_json)


@app.command("eval")
def evaluate(
    path: PolicyFile,
    values: Annotated[
        Path,
        typer.Option("--values", metavar="FILE", help="Its queries, alerts and counts, in YAML or JSON."),
    ],
    as_json: Json = False,
) -> None:
    """Show what one round would decide on the values in a file."""
    from trimtab.cli import policy

    policy.evaluate(path, values, as_json)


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
    """List the scaling decisions made on this machine, newest first."""
    from trimtab.app.settings import journal_settings
    from trimtab.cli import policy

    policy.history(journal_settings(config), limit, name, every, as_json)
