"""How full each shared storage is now, and how much of each disk on it is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trimtab.model.cause import Cause, Reason
from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.proxmox import StorageIs
from trimtab.platforms.proxmox.api_values import number
from trimtab.platforms.proxmox.cached_lists import CachedLists
from trimtab.platforms.proxmox.client import ProxmoxClient, Unreachable
from trimtab.platforms.proxmox.reading import GUEST_CONTENT, ProxmoxReading, Storage
from trimtab.platforms.proxmox.storage.disks import FILES, KNOWN
from trimtab.platforms.proxmox.storage_reader import listing, measured

MOST_NODES_ASKED = 2


@dataclass(frozen=True, slots=True)
class Measure:
    """A storage's space, and how much of each volume is written."""

    storage: Storage
    written: Mapping[str, float] = field(default_factory=dict)  # by volume, where the storage tells
    trouble: Reason = ""  # why its figures are not to be trusted


def shared_storages(reading: ProxmoxReading) -> dict[str, Storage]:
    """Those that take guests' disks."""
    found = {
        name: storage
        for storages in reading.storages.values()
        for name, storage in storages.items()
        if storage.shared and storage.holds_guests
    }
    return dict(sorted(found.items()))


class Measurer:
    """Reads the space of storages and their volumes."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self._client = client
        self._lists = CachedLists(client, clock)

    def read(self, reading: ProxmoxReading) -> dict[str, Measure]:
        known = {name: one for name, one in shared_storages(reading).items() if one.type in KNOWN}
        measures = self._client.each(lambda name: self._measure(reading, name, known[name]), known)
        return dict(zip(known, measures, strict=True))

    def _measure(self, reading: ProxmoxReading, name: str, listed: Storage) -> Measure:
        nodes = [n for n in reading.hosts if (one := reading.storages.get(n, {}).get(name)) and one.active]
        trouble: Reason = Cause(StorageIs.STORAGE_INACTIVE)
        for node in nodes[:MOST_NODES_ASKED]:
            try:
                storage = measured(self._client, node, name, listed)
            except Unreachable:
                raise
            except PlatformError as error:
                trouble = str(error)
            else:
                # Only storages of files say how much of a volume is written.
                return Measure(
                    storage, self._written(reading, node, name, storage) if storage.type in FILES else {}
                )
        return Measure(listed, trouble=trouble)

    def _written(self, reading: ProxmoxReading, node: str, name: str, storage: Storage) -> dict[str, float]:
        volumes = [
            one.name for config in reading.configs.values() for one in config.volumes if one.storage == name
        ]
        return {
            volume: used
            for content in sorted(storage.content & GUEST_CONTENT)
            for volume, row in listing(self._lists, (node, name, content), volumes).items()
            if (used := number(row.get("used"))) is not None
        }
