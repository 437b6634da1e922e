"""ProxLB's flags."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.app.spool import spool_output


def proxlb(
    config: Annotated[
        Path | None,
        typer.Option(
            "-c",
            "--config",
            metavar="CONFIG",
            help="The config file. Without it: proxlb.yaml, else proxlb.conf, in /etc/proxlb.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("-d", "--dry-run", help="Plan, and move nothing.")] = False,
    as_json: Annotated[
        bool, typer.Option("-j", "--json", help="Print ProxLB's JSON after each run. Moves are still made.")
    ] = False,
    best_node: Annotated[
        bool, typer.Option("-b", "--best-node", help="Print the best node for a new guest, and exit.")
    ] = False,
    maintenance: Annotated[
        list[str] | None,
        typer.Option("-m", "--maintenance", metavar="A,B", help="Add to the config's maintenance_nodes."),
    ] = None,
    version: Annotated[bool, typer.Option("-v", "--version", help="Print the version, and exit.")] = False,
) -> None:
    from trimtab.compat.proxlb.drop_in import DropIn, print_version

    if version:
        print_version(config)
    else:
        spool_output()
        drop_in = DropIn(config, maintenance or [], dry_run=dry_run, as_json=as_json)
        raise typer.Exit(drop_in.main(best_node=best_node))
