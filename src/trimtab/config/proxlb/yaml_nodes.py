"""What a YAML file says of nodes: maintenance, its schedule, and reserves."""

import re
from collections.abc import Iterator

from trimtab.config.daemon import DAYS
from trimtab.config.proxlb import common
from trimtab.config.proxlb.keys import Keys, Switch, Values
from trimtab.model.errors import InputError

GIB = 2**30
DEFAULTS = ("defaults", "default")
ENTRY = re.compile(rf"({'|'.join(DAYS)})\s*,\s*([01]?[0-9]|2[0-3]):([0-5]?[0-9])")
MINUTES_A_DAY = 24 * 60
HOURS_A_WEEK = 7 * 24


def nodes(cluster: Keys, balancing: Keys) -> Values:
    overcommit = {}
    if not cluster.get("overprovisioning", Switch, True):
        overcommit["memory"] = 1
        cluster.note(
            "overprovisioning",
            "no move takes a node's assigned memory above its RAM; ProxLB never acted on this key",
        )
    return {
        **common.node_lists(cluster),
        "maintenance_windows": list(_windows(cluster.section("maintenance_nodes_schedule"))),
        "reserve": _reserves(balancing),
        "overcommit": overcommit,
    }


def _reserves(balancing: Keys) -> Values:
    keys, reserves = balancing.section("node_resource_reserve"), {}
    for name in keys.names():
        try:
            reserve = keys.section(name)
            for unused in ("cpu", "disk"):
                reserve.no_effect(unused, "ProxLB reserved memory only")
            gib = reserve.get("memory", common.Span)
        except InputError:
            keys.note(name, "has no effect here: it should hold memory, as a number of GiB from 0 up")
            continue
        if gib:
            key = "default" if name.casefold() in DEFAULTS else name
            reserves[key] = {"memory": round(gib * GIB)}
    if reserves:
        balancing.note(
            "node_resource_reserve", "no move eats into it; ProxLB left it out of its check for room"
        )
    return reserves


def _windows(keys: Keys) -> Iterator[Values]:
    hours, lead = keys.get("duration", common.Span, 0), keys.get("pre-migration", common.Span, 0)
    if not hours and not lead:
        keys.no_effect("schedules", "duration and pre-migration are both 0")
        return
    schedules = keys.section("schedules")
    for node in schedules.names():
        written = schedules.raw(node)
        for number, entry in enumerate(written if isinstance(written, list) else [written], 1):
            if match := ENTRY.fullmatch(str(entry).strip().casefold()):
                start = DAYS.index(match[1]) * MINUTES_A_DAY + int(match[2]) * 60 + int(match[3])
                yield {"nodes": [node], **_window(start, hours, lead)}
            else:
                schedules.note(node, f"entry {number} has no effect here: it should be like 'Monday, 8:00'")


def _window(start: int, hours: float, lead: float) -> Values:
    """`start` is in minutes since Monday began. Without a duration, the lead is all there is."""
    if not hours:
        start, hours, lead = start - round(lead), lead / 60, 0
    day, minutes = divmod(start, MINUTES_A_DAY)
    return {
        "days": [DAYS[day % len(DAYS)]],
        "start": f"{minutes // 60:02}:{minutes % 60:02}",
        "hours": min(hours, HOURS_A_WEEK),
        "lead_minutes": min(lead, HOURS_A_WEEK * 60),
    }
