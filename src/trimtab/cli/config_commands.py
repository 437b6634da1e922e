"""The flags and help of `trimtab config`."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.options import Config, Json

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Check, convert or describe config files."
)


@app.command()
def check(config: Config = None, as_json: Json = False) -> None:
    """Validate a config of trimtab's or ProxLB's, without reaching the cluster."""
    from trimtab.cli import configuring

    configuring.check(config, as_json)


@app.command()
def convert(
    config: Config = None,
    target: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The new file. Its secret goes beside it.")
    ] = Path("trimtab.yaml"),
    as_json: Json = False,
) -> None:
    """Write the trimtab config that is equivalent to a ProxLB one."""
    from trimtab.cli import configuring

    configuring.convert(config, target, as_json)


@app.command()
def schema(as_json: Json = False) -> None:
    """Print the JSON Schema of trimtab's config, for editors."""
    from trimtab.cli import configuring

    configuring.schema()
