"""Which volumes a guest's snapshots hold. A migration checks and copies them all."""

from contextlib import suppress
from dataclasses import dataclass, field

from trimtab.model.errors import Refused
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient
from trimtab.platforms.proxmox.reading import Guest
from trimtab.platforms.proxmox.volumes import Volume, snapshot_volumes_in, volumes_in

MOST_IN_ONE_READ = 6  # of one guest, unless it is about to migrate


@dataclass(slots=True)
class SnapshotCache:
    """A snapshot's config changes only when a migration renames its guest's volumes."""

    node: str
    volumes: dict[tuple[str, object], list[Volume]] = field(default_factory=dict)  # by name and time


def read_snapshots(
    client: ProxmoxClient, guest: Guest, cache: SnapshotCache, *, every: bool
) -> dict[str, list[Volume]]:
    """Of a guest with many, the oldest and the newest are read first. Later reads add to the cache."""
    where = path_of("nodes", guest.node, guest.kind, guest.vmid)
    rows = sorted(client.rows(f"{where}/snapshot"), key=lambda row: row.get("snaptime") or 0)
    listed = [(str(row.get("name")), row.get("snaptime")) for row in rows if row.get("name") != "current"]
    cache.volumes = {key: cache.volumes[key] for key in listed if key in cache.volumes}
    due = [key for key in listed if key not in cache.volumes]
    if not every:
        del due[MOST_IN_ONE_READ // 2 : -MOST_IN_ONE_READ // 2]
    for name, time in due:
        with suppress(Absent):  # it has just been deleted
            config = client.row(where + path_of("snapshot", name, "config"))
            cache.volumes[name, time] = list(volumes_in(config, "snapshot"))
    found = {name: cache.volumes.get((name, time), []) for name, time in listed}
    if guest.is_vm and len(cache.volumes) < len(listed):
        with suppress(Refused):  # for a lock, or for lack of VM.Migrate
            local = snapshot_volumes_in(client.row(f"{where}/migrate"))
            found = {name: volumes or local.get(name, []) for name, volumes in found.items()}
    return found
