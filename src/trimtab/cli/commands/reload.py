"""`trimtab reload`: what `systemctl reload` runs."""

from typing import Annotated

import typer

from trimtab.app import reload as reloading
from trimtab.cli import output
from trimtab.cli.options import Json
from trimtab.cli.views.text import line
from trimtab.model.cause import Cause
from trimtab.model.kinds.daemon import DaemonState
from trimtab.text.say import say


def reload(
    pid: Annotated[int, typer.Argument(metavar="PID", min=1, help="The daemon's process id.")],
    as_json: Json = False,
) -> None:
    reloading.reload(pid)
    if as_json:
        output.show_json({"reloaded": pid})
    else:
        output.show([line(say(Cause(DaemonState.RELOADED)))])
