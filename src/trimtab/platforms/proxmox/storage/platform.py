"""The shared storages of a Proxmox VE cluster as control sees a platform."""

import sys
from collections.abc import Collection
from typing import Self

from trimtab.config.settings import BalanceSettings, Settings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, NotPermitted
from trimtab.model.plan import Move
from trimtab.model.platform import Progress
from trimtab.model.snapshot import Snapshot
from trimtab.platforms.http.transport import Transport
from trimtab.platforms.proxmox.backups import Backups
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.identity import identity_of
from trimtab.platforms.proxmox.reader import ProxmoxReader, cluster_name
from trimtab.platforms.proxmox.storage.disk_moves import DiskMover
from trimtab.platforms.proxmox.storage.translation import NAME, snapshot_of
from trimtab.platforms.proxmox.storage.usage import Measurer


def storage_settings(settings: Settings) -> Settings:
    """For an Operator on a StoragePlatform: the goal and the slots are those under `storage`."""
    slots = {
        "parallel": settings.storage.parallel,
        "parallel_per_node": sys.maxsize,
        "arrivals_per_node": None,
    }
    changes = {
        "balance": BalanceSettings(resources=("disk",), tolerance=settings.storage.tolerance),
        "failover": 0,
        "moves": settings.moves.model_copy(update=slots),
        "search": settings.search.model_copy(update={"drain": (), "relax": ()}),
    }
    return settings.model_copy(update=changes)


class StoragePlatform:
    """Takes the settings as loaded, or as `storage_settings` gives them."""

    name = NAME

    def __init__(self, settings: Settings, clock: Clock, transport: Transport | None = None) -> None:
        if settings.proxmox is None:
            raise InputError("proxmox: is required, as it says which cluster to reach")
        self._settings = settings
        self._client = ProxmoxClient(settings.proxmox, clock, transport)
        self._reader = ProxmoxReader(self._client, clock, balances_cpu=False, moves_disks=True)
        self._measurer = Measurer(self._client, clock)
        self._mover = DiskMover(self._client, clock, settings.moves, settings.proxmox.timeout)
        self._backups = Backups(self._client)
        self._types: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def cluster_id(self) -> str:
        """Not that of the guests' platform, which must never adopt the move of a disk."""
        return f"{NAME}/{cluster_name(self._client)}"

    def cluster_identity(self) -> str:
        return identity_of(self._client)

    def observe(self, afresh: Collection[str] = ()) -> Snapshot:
        reading = self._reader.read({key.partition("/")[0] for key in afresh}, {})
        measures = self._measurer.read(reading)
        self._types = {name: measure.storage.type for name, measure in measures.items()}
        snapshot = snapshot_of(reading, measures, self._settings)
        return self._backups.add_to(snapshot, reading)

    def start(self, move: Move) -> str:
        if not self._types:
            self.observe()
        return self._mover.start(move, self._types)

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        return self._mover.progress(move, handle, requested_at)

    def record_maintenance(self, node: str) -> None:
        raise NotPermitted("Proxmox VE has no place to record the maintenance of a storage")

    def clear_maintenance(self, node: str) -> bool:
        return False
