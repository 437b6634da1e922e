"""Guests' configurations. Each takes a request of its own, so they are remembered."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient, Unreachable
from trimtab.platforms.proxmox.guest_config import GuestConfig, parse_config
from trimtab.platforms.proxmox.reading import Guest

KEPT_SECONDS = 600
RENEWED_PER_NODE = 4  # in one read
MOST_FAILURES_PER_NODE = 3  # a node that has just died must not cost a timeout for each of its guests


@dataclass(frozen=True, slots=True)
class _Entry:
    config: GuestConfig
    time: float
    outline: tuple[object, ...]


def _outline(guest: Guest) -> tuple[object, ...]:
    """What the cluster's list shows of a change to the configuration."""
    return guest.kind, guest.name, guest.running, guest.max_memory, guest.max_cpu, guest.max_disk


class ConfigReader:
    """Reads guests' configs, and caches them between reads."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._entries: dict[str, _Entry] = {}

    @property
    def configs(self) -> dict[str, GuestConfig]:
        return {vmid: entry.config for vmid, entry in self._entries.items()}

    def update(
        self, guests: Mapping[str, Guest], nodes: Collection[str], afresh: Collection[str]
    ) -> dict[str, PlatformError]:
        """Read what is due on these nodes, and return what failed. Absent means that the guest has left."""
        self._entries = {vmid: entry for vmid, entry in self._entries.items() if vmid in guests}
        due, aged = [], []
        for guest in guests.values():
            if guest.node not in nodes:
                continue
            entry = self._entries.get(guest.vmid)
            if entry is None or entry.outline != _outline(guest) or guest.vmid in afresh:
                due.append(guest)
            elif self._clock.monotonic() - entry.time > KEPT_SECONDS:
                aged.append(guest)
        aged.sort(key=lambda guest: self._entries[guest.vmid].time)
        failures: dict[str, PlatformError] = {}
        troubles: dict[str, list[PlatformError]] = {name: [] for name in nodes}

        def read(guest: Guest) -> None:
            self._entries.pop(guest.vmid, None)
            if len(troubles[guest.node]) >= MOST_FAILURES_PER_NODE:
                failures[guest.vmid] = troubles[guest.node][-1]
                return
            try:
                row = self._client.row(
                    path_of("nodes", guest.node, guest.kind, guest.vmid, "config"), {"current": 1}
                )
            except Unreachable:
                raise
            except PlatformError as error:
                failures[guest.vmid] = error
                if not isinstance(error, Absent):
                    troubles[guest.node].append(error)
            else:
                config = parse_config(row, guest.is_vm)
                self._entries[guest.vmid] = _Entry(config, self._clock.monotonic(), _outline(guest))

        self._client.each(read, due + aged[: RENEWED_PER_NODE * len(nodes)])
        return failures
