"""Guests' configurations. Each takes a request of its own, so they are remembered."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, version_in
from trimtab.platforms.proxmox.client import Absent, ProxmoxClient, Unreachable
from trimtab.platforms.proxmox.guest_config import GuestConfig, own_volumes, parse_config, split_pending
from trimtab.platforms.proxmox.reading import Guest
from trimtab.platforms.proxmox.snapshot_reader import SnapshotCache, read_snapshots
from trimtab.platforms.proxmox.volumes import Volume

KEPT_SECONDS = 600
RENEWED_PER_NODE = 4  # in one read
MOST_FAILURES_PER_NODE = 3  # a node that has just died must not cost a timeout for each of its guests


@dataclass(frozen=True, slots=True)
class _Entry:
    config: GuestConfig
    time: float
    outline: tuple[object, ...]
    snapshots: SnapshotCache


@dataclass(frozen=True, slots=True)
class Depth:
    """Which guests are worth more than one request."""

    afresh: Collection[str]  # those about to migrate
    shared_storages: Collection[str]  # the snapshots of a guest with volumes elsewhere are listed
    machine_nodes: Collection[str]  # those on which a VM's machine version decides something


def _outline(guest: Guest, depth: Depth) -> tuple[object, ...]:
    """What the cluster's list shows of a change to the configuration."""
    sizes = guest.max_memory, guest.max_cpu, guest.max_disk
    return guest.kind, guest.name, guest.node, guest.running, *sizes, guest.node in depth.machine_nodes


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
        self, guests: Mapping[str, Guest], nodes: Collection[str], depth: Depth
    ) -> dict[str, PlatformError]:
        """Read what is due on these nodes, and return what failed. Absent means that the guest has left."""
        self._entries = {vmid: entry for vmid, entry in self._entries.items() if vmid in guests}
        due, aged = [], []
        for guest in guests.values():
            if guest.node not in nodes:
                continue
            entry = self._entries.get(guest.vmid)
            if entry is None or entry.outline != _outline(guest, depth) or guest.vmid in depth.afresh:
                due.append(guest)
            elif self._clock.monotonic() - entry.time > KEPT_SECONDS:
                aged.append(guest)
        aged.sort(key=lambda guest: self._entries[guest.vmid].time)
        failures: dict[str, PlatformError] = {}
        troubles: dict[str, list[PlatformError]] = {name: [] for name in nodes}

        def read(guest: Guest) -> None:
            before = self._entries.pop(guest.vmid, None)
            if len(troubles[guest.node]) >= MOST_FAILURES_PER_NODE:
                failures[guest.vmid] = troubles[guest.node][-1]
                return
            is_same = before is not None and before.snapshots.node == guest.node
            snapshots = before.snapshots if before and is_same else SnapshotCache(guest.node)
            try:
                config = self._read(guest, depth, snapshots)
            except Unreachable:
                raise
            except PlatformError as error:
                failures[guest.vmid] = error
                if not isinstance(error, Absent):
                    troubles[guest.node].append(error)
            else:
                now = self._clock.monotonic()
                self._entries[guest.vmid] = _Entry(config, now, _outline(guest, depth), snapshots)

        self._client.each(read, due + aged[: RENEWED_PER_NODE * len(nodes)])
        return failures

    def _read(self, guest: Guest, depth: Depth, cache: SnapshotCache) -> GuestConfig:
        where, is_due = path_of("nodes", guest.node, guest.kind, guest.vmid), guest.vmid in depth.afresh
        current: Row = {}
        pending: Row = {}
        with suppress(Absent):
            current, pending = split_pending(self._client.rows(f"{where}/pending"))
        if not (current and guest.is_vm):  # only this has a container's raw lxc keys
            current = self._client.row(f"{where}/config", {"current": 1})
        volumes = own_volumes(current, pending)
        # A guest that was rolled back to a snapshot since deleted has no parent, but may have others.
        is_local = any(one.storage not in depth.shared_storages and not one.is_cdrom for one in volumes)
        snapshots: dict[str, list[Volume]] = {}
        if "parent" in current or is_local or is_due:
            with suppress(Absent):
                snapshots = read_snapshots(self._client, guest, cache, every=is_due)
        if "parent" in current and not any(snapshots.values()):
            snapshots = {str(current["parent"]): [one for one in volumes if one.is_attached]}
        config = parse_config(current, pending, snapshots, is_vm=guest.is_vm, live=guest.moves_live)
        machine_counts = config.vnc_clipboard or guest.node in depth.machine_nodes
        if guest.moves_live and machine_counts and not config.machine:  # it is that of its last cold start
            status = self._client.row(f"{where}/status/current")
            return replace(config, machine=version_in(status.get("running-machine")))
        return config
