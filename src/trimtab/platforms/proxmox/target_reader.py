"""What decides whether a node can receive any guest of a kind: its QEMU, and the migration network."""

import math
from collections.abc import Collection
from contextlib import suppress

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import options, version_in
from trimtab.platforms.proxmox.bridges import has_address_in
from trimtab.platforms.proxmox.cached_lists import CachedLists
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import MachineRange

KEPT_SECONDS = 300


class TargetReader:
    """Reads what changes only with an upgrade, or with the setup of the network."""

    def __init__(self, client: ProxmoxClient, clock: Clock, lists: CachedLists) -> None:
        self._client = client
        self._clock = clock
        self._lists = lists
        self._network: str | None = None
        self._read_at = -math.inf

    def machines(self, nodes: Collection[str]) -> dict[str, MachineRange]:
        def range_on(node: str) -> MachineRange | None:
            path = path_of("nodes", node, "capabilities", "qemu", "machines")
            rows = self._lists.rows(path, seconds=KEPT_SECONDS, version=frozenset(nodes)) or ()
            known = [version for row in rows if (version := version_in(row.get("version")))]
            return MachineRange(min(known), max(known)) if known else None

        versions = zip(nodes, self._client.each(range_on, nodes), strict=True)
        return {node: version for node, version in versions if version}

    def off_migration_network(self, nodes: Collection[str]) -> frozenset[str]:
        """If no node shows an address in it, the addresses are set up where the API does not look."""
        if not (network := self._migration_network()):
            return frozenset()

        def is_on(node: str) -> bool | None:
            rows = self._lists.rows(path_of("nodes", node, "network"), seconds=KEPT_SECONDS)
            with suppress(ValueError):
                return None if rows is None else has_address_in(network, rows)
            return None

        found = dict(zip(nodes, self._client.each(is_on, nodes), strict=True))
        return frozenset(node for node in nodes if found[node] is False and any(found.values()))

    def _migration_network(self) -> str | None:
        if self._clock.monotonic() - self._read_at >= KEPT_SECONDS:
            self._read_at = self._clock.monotonic()
            with suppress(PlatformError):
                given = self._client.row("/cluster/options").get("migration", "")
                self._network = (given if isinstance(given, dict) else options(given)).get("network")
        return self._network
