"""The flags and help of `trimtab policy` and `trimtab policy-keeper`."""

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


def policy_keeper(
    config: Annotated[
        Path, typer.Option("--cfg", metavar="CONFIG", help="Policy Keeper's config, or trimtab's.")
    ] = Path("config.yaml"),
    policy: Annotated[Path | None, typer.Option("--policy", metavar="FILE", help="Run this policy.")] = None,
    serves: Annotated[bool, typer.Option("--srv", help="Wait for a policy to be posted.")] = False,
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="Listen here.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", metavar="N", min=0, max=65535, help="On this port.")] = 12345,
    as_json: Annotated[bool, typer.Option("--json", help="Log one JSON object a line.")] = False,
) -> None:
    """Stand in for MiCADO Policy Keeper, with its config, flags and routes."""
    from trimtab.compat.policy_keeper.command import main

    raise typer.Exit(main(config, policy, serves=serves, host=host, port=port, as_json=as_json))
