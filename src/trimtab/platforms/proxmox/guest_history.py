"""What a guest has used in the last days, from the graphs that Proxmox keeps."""

from trimtab.model.forecast import Samples
from trimtab.model.snapshot import Workload
from trimtab.platforms.proxmox.client import Client
from trimtab.platforms.proxmox.wire import Row, number
from trimtab.platforms.quoting import path_of

STEP = 1800


class GuestHistory:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._timeframe = "month"

    def of(self, guest: Workload) -> dict[str, Samples]:
        """In steps of half an hour: 30 days on PVE 9, and 35 hours on 8."""
        where = path_of("nodes", guest.node, "qemu" if guest.kind == "vm" else "lxc", guest.id, "rrddata")
        rows = self._client.rows(where, {"timeframe": self._timeframe, "cf": "AVERAGE"})
        times = [number(row.get("time")) or 0 for row in rows]
        if self._timeframe == "month" and len(times) > 1 and times[1] - times[0] > STEP:
            self._timeframe = "day"
            return self.of(guest)
        return {
            resource: [
                (time, use)
                for time, row in zip(times, rows, strict=True)
                if (use := _use(row, resource)) is not None
            ]
            for resource in ("memory", "cpu")
        }


def _use(row: Row, resource: str) -> float | None:
    """A stopped guest's rows have its size and no use. Those of a silent node have neither."""
    if (cores := number(row.get("maxcpu"))) is None:
        return None
    if resource == "memory":
        return number(row.get("memhost")) or number(row.get("mem")) or 0
    return (number(row.get("cpu")) or 0) * cores
