"""The names of guests whose node has been down for so long that the cluster's list has forgotten them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from trimtab.model.errors import PlatformError
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.client import ProxmoxClient


class NameReader:
    """A request for a config goes to the guest's node. The reports on backups read any node's configs."""

    def __init__(self, client: ProxmoxClient) -> None:
        self._client = client
        self._names: dict[str, str] = {}

    def read(self, nameless: Collection[str]) -> Mapping[str, str]:
        """Asks once for each VMID while it stays nameless. A name that is not found is empty."""
        names = {vmid: self._names.get(vmid, "") for vmid in nameless}
        if missing := names.keys() - self._names.keys():
            with suppress(PlatformError):  # messages then have the VMID alone
                for vmid, name in self._listed():
                    if vmid in missing:
                        names[vmid] = str(name or "")
                        missing.remove(vmid)
                    if not missing:
                        break
        self._names = names
        return names

    def _listed(self) -> Iterator[tuple[str, object]]:
        for row in self._client.rows("/cluster/backup-info/not-backed-up"):
            yield str(row.get("vmid")), row.get("name")
        for job in self._client.rows("/cluster/backup"):
            report = self._client.row(path_of("cluster", "backup", str(job.get("id")), "included_volumes"))
            guests = report.get("children")
            for row in guests if isinstance(guests, list) else ():
                if isinstance(row, dict):
                    yield str(row.get("id")), row.get("name")
