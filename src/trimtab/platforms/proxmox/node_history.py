"""How little and how much each node has used lately, from the graphs that Proxmox keeps."""

from collections.abc import Iterable

from trimtab.model.clock import DAY, HOUR
from trimtab.platforms.proxmox.client import Client
from trimtab.platforms.proxmox.wire import Row, number
from trimtab.platforms.quoting import path_of

STEP = 60
LATEST_GAP = 3 * STEP  # the newest rows are often still empty


def use_ranges(
    client: Client, nodes: Iterable[str], resource: str, since: float, now: float
) -> dict[str, tuple[float, float]]:
    if resource not in ("memory", "cpu") or now - since > DAY:
        return {}
    query = {"timeframe": "hour" if now - since <= HOUR - LATEST_GAP else "day", "cf": "AVERAGE"}

    def range_of(node: str) -> tuple[float, float] | None:
        rows = client.rows(path_of("nodes", node, "rrddata"), query)
        timed = [(number(row.get("time")) or 0, _use(row, resource)) for row in rows]
        first = max((time for time, _ in timed if time <= since), default=None)
        if first is None:
            return None
        uses = [use for time, use in timed if time >= first and (use is not None or time < now - LATEST_GAP)]
        known = [use for use in uses if use is not None]
        return (min(known), max(known)) if known and len(known) == len(uses) else None

    names = list(nodes)
    return {name: found for name, found in zip(names, client.each(range_of, names), strict=True) if found}


def _use(row: Row, resource: str) -> float | None:
    if resource == "memory":
        used = number(row.get("memused"))
        return None if used is None else max(used - (number(row.get("arcsize")) or 0), 0)
    share, threads = number(row.get("cpu")), number(row.get("maxcpu"))
    return None if share is None or threads is None else share * threads
