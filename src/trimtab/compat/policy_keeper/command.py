"""Policy Keeper's flags."""

from pathlib import Path
from typing import Annotated

import typer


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
    from trimtab.compat.policy_keeper.drop_in import main

    raise typer.Exit(main(config, policy, serves=serves, host=host, port=port, as_json=as_json))
