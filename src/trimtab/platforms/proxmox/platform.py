"""Proxmox VE as control sees a platform. control/platform.py says what each method promises."""

from collections.abc import Collection
from typing import Self

import httpx

from trimtab.config.settings import Settings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, Transient
from trimtab.model.plan import Move
from trimtab.model.progress import Progress
from trimtab.model.snapshot import Snapshot
from trimtab.platforms.proxmox import maintenance
from trimtab.platforms.proxmox.client import Client
from trimtab.platforms.proxmox.following import Follower, Handle
from trimtab.platforms.proxmox.ha import HighAvailability
from trimtab.platforms.proxmox.reader import Reader
from trimtab.platforms.proxmox.starting import Starter
from trimtab.platforms.proxmox.translation import NAME, snapshot_of


class ProxmoxPlatform:
    name = NAME

    def __init__(
        self, settings: Settings, clock: Clock, transport: httpx.BaseTransport | None = None
    ) -> None:
        if settings.proxmox is None:
            raise InputError("proxmox: is required, as it says which cluster to reach")
        self._settings = settings
        self._client = Client(settings.proxmox, clock, transport)
        self._reader = Reader(self._client, clock, balances_cpu="cpu" in settings.balance.resources)
        self._follower = Follower(self._client, clock, settings.proxmox.timeout)
        self._starter = Starter(self._client, clock, settings.moves, self._follower)
        self._ha = HighAvailability()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def cluster_id(self) -> str:
        rows = self._client.rows("/cluster/status")
        for kind in ("cluster", "node"):  # a node on its own has no cluster row
            for row in rows:
                if row.get("type") == kind:
                    return f"{NAME}/{kind}/{row.get('name')}"
        raise Transient("Proxmox VE lists no nodes")

    def observe(self, afresh: Collection[str] = ()) -> Snapshot:
        reading = self._reader.read(afresh, self._starter.requested)
        self._ha = reading.ha
        return snapshot_of(reading, self._settings)

    def start(self, move: Move) -> str:
        return str(self._starter.start(move, self._ha.companions(move.workload)))

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        progress = self._follower.progress(move, Handle.parse(handle) if handle else None, requested_at)
        if progress.state != "running":
            self._starter.forget(move.workload)
        return progress

    def record_maintenance(self, node: str) -> None:
        maintenance.record(self._client, node)

    def clear_maintenance(self, node: str) -> bool:
        return maintenance.clear(self._client, node)
