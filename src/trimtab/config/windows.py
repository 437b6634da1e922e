"""Whether a weekly stretch of time is open."""

from datetime import datetime, time, timedelta
from math import ceil
from zoneinfo import ZoneInfo

from trimtab.config.daemon import DAYS, Window


def open_until(window: Window, now: float, lead_seconds: float = 0) -> datetime | None:
    """Its end, if it is open. It starts by the local clock and lasts real hours, whatever that clock does."""
    zone = ZoneInfo(window.timezone) if window.timezone else None
    today = datetime.fromtimestamp(now, zone).date()
    hour, minute = map(int, window.start.split(":"))
    # One day more each way, as a change of the clocks makes a day shorter or longer.
    for offset in range(ceil(lead_seconds / 86400) + 1, -ceil(window.hours / 24) - 2, -1):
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
