"""`trimtab history`."""

from typing import Annotated

import typer

from trimtab.app.settings import journal_settings
from trimtab.cli import output
from trimtab.cli.options import (
    Config,
    Json,
    with_setting_flags,
)
from trimtab.cli.views.moves import history_lines
from trimtab.cli.views.text import line
from trimtab.cluster.cluster import history as journal_history
from trimtab.config.override import Override


@with_setting_flags()
def history(
    overrides: list[Override],
    config: Config = None,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", min=1, max=10**9, help="Show this many moves.")
    ] = 50,
    workload: Annotated[
        str | None, typer.Option("--workload", metavar="ID|NAME", help="Only this guest, pod or owner.")
    ] = None,
    as_json: Json = False,
) -> None:
    entries = journal_history(journal_settings(config), limit=limit, workload=workload)
    if as_json:
        output.show_json({"moves": entries})
    elif entries:
        output.show(history_lines(entries))
    else:
        output.tell([line(f"No moves of {workload} are recorded." if workload else "No moves are recorded.")])
