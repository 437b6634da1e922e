"""Tells from a node's tasks whether it was shut down before it last started, or had crashed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from trimtab.model.clock import HOUR, Clock
from trimtab.model.errors import PlatformError
from trimtab.model.platform import Downtime, Restart
from trimtab.platforms.proxmox.api_values import Row, number
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import ProxmoxReading
from trimtab.platforms.proxmox.tasks import tasks_on

LAG = 30  # seconds, at most, by which a listed uptime is behind
LONGEST_SHUTDOWN = HOUR


class RestartReader:
    """Asks each node once after each of its starts."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._known: dict[str, Restart] = {}

    def since(self, moment: float, reading: ProxmoxReading) -> Mapping[str, Restart]:
        for name in reading.hosts:
            if not (uptime := number(reading.nodes[name].get("uptime"))):
                continue
            at, known = self._clock.time() - uptime, self._known.get(name)
            if at >= moment and not (known and at - known.at <= LAG):
                with suppress(PlatformError):  # the next poll asks again
                    tasks = tasks_on(self._client, name, until=int(at))
                    self._known[name] = Restart(at, downtime_after(tasks, at))
        return {name: one for name, one in self._known.items() if one.at >= moment}


def downtime_after(tasks: Sequence[Row], boot: float) -> Downtime:
    """Each boot runs the task `startall`, and each orderly shutdown `stopall`, even without guests."""
    begun = ((number(row.get("starttime")) or 0, str(row.get("type"))) for row in tasks)
    # Through the lag, the tasks of this boot may seem to have come before it.
    earlier = sorted((at, kind) for at, kind in begun if at < boot - LAG or kind == "stopall")
    if not earlier:
        return "unknown"
    at, kind = max((one for one in earlier if one[1] in ("startall", "stopall")), default=(0, ""))
    # A person's bulk shutdown is a `stopall` too, but the node then goes on with other tasks.
    return "orderly" if kind == "stopall" and earlier[-1][0] - at < LONGEST_SHUTDOWN else "crash"
