"""What the clock says of power saving: when all hosts must be on, and which are due for maintenance. Pure."""

from collections.abc import Iterable

from trimtab.config.power_saving import PowerSavingSettings
from trimtab.config.windows import MaintenanceWindow, open_until
from trimtab.model.cause import Cause
from trimtab.model.kinds.power_saving import Needed
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot


def why_all_on(saving: PowerSavingSettings, now: float, within: float) -> Cause | None:
    """Now, or at some time within so many seconds."""
    if not saving.enabled:
        return Cause(Needed.SAVING_DISABLED)
    if end := max(filter(None, (open_until(one, now, within) for one in saving.awake_hours)), default=None):
        return Cause(Needed.FOR_AWAKE_HOURS, until=end.timestamp())
    moment = now
    while saving.sleep_hours and moment <= now + within:  # one window may take over from another
        ends = [end.timestamp() for one in saving.sleep_hours if (end := open_until(one, moment))]
        if not ends:
            return Cause(Needed.OUTSIDE_SLEEP_HOURS)
        moment = max(ends)
    return None


def closing(snapshot: Snapshot, windows: Iterable[MaintenanceWindow], now: float, within: float) -> set[str]:
    """The nodes whose maintenance window is open, or opens within so many seconds."""
    opening = (one for one in windows if open_until(one, now, 60 * one.lead_minutes + within))
    names = (match_node(written, snapshot.node_by_name) for one in opening for written in one.nodes)
    return set(filter(None, names))
