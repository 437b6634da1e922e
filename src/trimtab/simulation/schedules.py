"""Calendar events, in UTC: `[weekdays] [hours:]minutes`, with lists, ranges and steps."""

import re
import time
from functools import cache

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
SHORTHANDS = {"minutely": "*", "hourly": "*:0", "daily": "0:0", "weekly": "mon 0:0"}


def next_event(schedule: str, after: float) -> int:
    """Raises ValueError for what it does not understand."""
    days, hours, minutes = _fields(schedule)
    moment = int(after // 60 + 1) * 60
    while True:
        parts = time.gmtime(moment)
        if parts.tm_wday not in days or parts.tm_hour not in hours:
            moment += 3600 - moment % 3600
        elif parts.tm_min not in minutes:
            moment += 60
        else:
            return moment


@cache
def _fields(schedule: str) -> tuple[set[int], set[int], set[int]]:
    days, _, clock = SHORTHANDS.get(schedule, schedule).rpartition(" ")
    if clock[:3] in WEEKDAYS:
        days, clock = clock, "0:0"
    hours, _, minutes = clock.rpartition(":")
    days = re.sub("[a-z]+", lambda day: str(WEEKDAYS.index(day[0])), days)
    return _values(days or "*", 7), _values(hours or "*", 24), _values(minutes, 60)


def _values(text: str, count: int) -> set[int]:
    found: set[int] = set()
    for part in text.split(","):
        span, _, step = part.partition("/")
        first, _, last = span.replace("*", f"0..{count - 1}").partition("..")
        found.update(range(int(first), int(last or (count - 1 if step else first)) + 1, int(step or 1)))
    if not found or max(found) >= count:
        raise ValueError(f"'{text}' is out of range")
    return found
