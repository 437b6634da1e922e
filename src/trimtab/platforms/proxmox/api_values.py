"""Values as the API writes them: numbers may be strings, and lists and options are packed into one string."""

import math
import re
from typing import Any

Row = dict[str, Any]


def number(value: Any) -> float | None:
    """None for anything that is not an amount, so that it never passes for 0."""
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        return None
    return parsed if math.isfinite(parsed) and parsed >= 0 else None


def flag(value: object) -> bool:
    return str(value).lower() in ("1", "true", "on", "yes")


def words(value: object) -> list[str]:
    return re.findall(r"[^;,\s]+", str(value or ""))


def options(value: object, first: str = "") -> dict[str, str]:
    """Of `value,key=value,...`. `first` is the key that Proxmox lets one leave out."""
    parts = (part.partition("=") for part in str(value).split(","))
    return {key if equals else first: text if equals else key for key, equals, text in parts}


def version_in(value: object) -> tuple[int, int] | None:
    match = re.search(r"(\d+)\.(\d+)", str(value))
    return (int(match[1]), int(match[2])) if match else None
