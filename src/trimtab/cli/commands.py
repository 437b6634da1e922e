"""The list of commands. Each imports its work only when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import config_commands, looking_commands, policy_commands, replay_commands, simulate
from trimtab.cli.apply import apply
from trimtab.cli.cleanup import cleanup
from trimtab.cli.drain import drain, undrain
from trimtab.cli.options import (
    Json,
)
from trimtab.cli.roll import roll
from trimtab.cli.run import run
from trimtab.compat.policy_keeper.command import policy_keeper
from trimtab.compat.proxlb.command import proxlb

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(simulate.app, name="simulate")
app.add_typer(config_commands.app, name="config")
app.add_typer(policy_commands.app, name="policy")
app.add_typer(replay_commands.app, name="replay")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"trimtab {version('trimtab')}")
        raise typer.Exit


@app.callback()
def trimtab(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep a cluster level: rebalance and drain it with the cheapest safe moves."""


@app.command()
def demo(
    web: Annotated[bool, typer.Option("--web", help="Do it yourself, on the daemon's page.")] = False,
    as_json: Json = False,
) -> None:
    """Balance and drain a simulated cluster."""
    from trimtab.cli.demo import demo, demo_on_the_page

    (demo_on_the_page if web else demo)(as_json)


@app.command()
def init(
    config: Annotated[
        Path, typer.Option("-c", "--config", metavar="CONFIG", help="The file to write.")
    ] = Path("trimtab.yaml"),
    as_json: Json = False,
) -> None:
    """Write a first config, and print how to make its token."""
    from trimtab.cli.init import init

    init(config, as_json)


# In the order of --help. Each is named after its function.
for command in (
    looking_commands.status,
    looking_commands.snapshot,
    looking_commands.plan,
    looking_commands.why,
    looking_commands.check,
    apply,
    drain,
    undrain,
    cleanup,
    run,
    looking_commands.history,
    looking_commands.best_node,
    roll,
    proxlb,
    policy_keeper,
):
    app.command()(command)
