"""An unfinished roll, as `status` shows it."""

from collections.abc import Iterator

from rich.text import Text

from trimtab.cli.views.text import Part, columns, line
from trimtab.model.cause import Cause
from trimtab.model.kinds.roll_status import RollIs
from trimtab.workflows.roll.progress import RollStatus
from trimtab.workflows.roll.summary import summary_of


def roll_status_lines(roll: RollStatus, now: float) -> Iterator[Text]:
    is_running = roll.state == "running"
    estimate = Cause(RollIs.ROLL_ENDS_AT, until=roll.ends_at) if (roll.ends_at or 0) > now else None
    yield line((Cause.all(summary_of(roll), estimate), "bold" if is_running else "bold red"))
    nodes = {
        "Done": roll.done,
        "Under way" if is_running else "Stopped at": roll.under_way,
        "Left": roll.left,
        "Needed nothing": roll.skipped,
    }
    rows: list[list[Part]] = [[title, " ".join(names)] for title, names in nodes.items() if names]
    yield from columns(rows)
    yield line()
