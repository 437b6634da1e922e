"""Weekly stretches of time: quiet hours, and the maintenance of nodes."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from trimtab.config.daemon import DAYS, MaintenanceWindow, Window
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import suggestion

REACH_DAYS = 8  # a window lasts a week at most, and so does its lead


def open_until(window: Window, now: float, lead_seconds: float = 0) -> datetime | None:
    """Its end, if it is open. It starts by the local clock and lasts real hours, whatever that clock does."""
    zone = ZoneInfo(window.timezone) if window.timezone else None
    today = datetime.fromtimestamp(now, zone).date()
    hour, minute = map(int, window.start.split(":"))
    for offset in range(REACH_DAYS, -REACH_DAYS - 1, -1):
        day = today + timedelta(days=offset)
        if window.days and not any(DAYS[day.weekday()].startswith(word.lower()) for word in window.days):
            continue
        start = datetime.combine(day, time(hour, minute), zone).timestamp()
        end = start + window.hours * 3600
        if start - lead_seconds <= now < end:
            return datetime.fromtimestamp(end, zone).astimezone(zone)
    return None


def end_text(end: datetime) -> str:
    return f"until {DAYS[end.weekday()].title()} {end:%H:%M %Z}"


def with_open_windows(snapshot: Snapshot, windows: Iterable[MaintenanceWindow], now: float) -> Snapshot:
    reasons, warnings = {}, []
    for window in windows:
        end = open_until(window, now, 60 * window.lead_minutes)
        for written in window.nodes:
            name = match_node(written, snapshot.node_by_name)
            if name is None:
                hint = suggestion(written, snapshot.node_by_name)
                warnings.append(f"nodes.maintenance_windows: '{written}' matches no node{hint}")
            elif end:
                reasons[name] = f"nodes.maintenance_windows, {end_text(end)}"
    nodes = tuple(
        replace(node, state="maintenance", reason=reasons[node.name])
        if node.name in reasons and node.state in ("online", "cordoned")
        else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=nodes, warnings=(*snapshot.warnings, *dict.fromkeys(warnings)))
