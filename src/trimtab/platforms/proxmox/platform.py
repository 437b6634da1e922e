"""Proxmox VE as a platform. execution/platform.py says what each method promises."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from trimtab.config.settings import Settings
from trimtab.model.capacity import NodeWeeks
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError
from trimtab.model.plan import Move
from trimtab.model.platform import Boot, Progress, RequestedMove, Restart, Samples, WakeProbe
from trimtab.model.power import PowerRecord
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.platforms.escape import path_of
from trimtab.platforms.http.transport import Transport
from trimtab.platforms.proxmox import pool_records, rrd
from trimtab.platforms.proxmox.api_values import number
from trimtab.platforms.proxmox.backups import Backups
from trimtab.platforms.proxmox.boots import RestartReader
from trimtab.platforms.proxmox.ceph import CephReader
from trimtab.platforms.proxmox.ceph_api import CephApi
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.guest_power import TASKS, GuestPower
from trimtab.platforms.proxmox.ha_command import local_command, request_maintenance
from trimtab.platforms.proxmox.identity import identity_of
from trimtab.platforms.proxmox.migration import Handle, MigrationFollower
from trimtab.platforms.proxmox.migration_request import MigrationStarter
from trimtab.platforms.proxmox.pool_records import PoolLeases, Pools
from trimtab.platforms.proxmox.privileges import require_power
from trimtab.platforms.proxmox.reader import ProxmoxReader, cluster_name
from trimtab.platforms.proxmox.reading import ProxmoxReading
from trimtab.platforms.proxmox.rrd import GuestHistory
from trimtab.platforms.proxmox.sleeping import SleepingHosts
from trimtab.platforms.proxmox.tasks import requested_moves
from trimtab.platforms.proxmox.translation import NAME, snapshot_of
from trimtab.platforms.proxmox.volume_copies import VolumeCopies
from trimtab.platforms.proxmox.waking import Waker


class ProxmoxPlatform:
    """A Proxmox VE cluster as a platform: it reads snapshots and migrates guests."""

    name = NAME

    def __init__(self, settings: Settings, clock: Clock, transport: Transport | None = None) -> None:
        if settings.proxmox is None:
            raise InputError("proxmox: is required, as it says which cluster to reach")
        self._settings = settings
        self._client = ProxmoxClient(settings.proxmox, clock, transport)
        self._reader = ProxmoxReader(
            self._client, clock, "cpu" in settings.balance.resources, settings.balance.pressure
        )
        self._follower = MigrationFollower(self._client, clock, settings.proxmox.timeout)
        self._starter = MigrationStarter(self._client, clock, settings.moves, self._follower)
        self._power = GuestPower(self._client, clock, self._follower, settings.layers.shutdown_timeout)
        self._waker = Waker(settings.power, self._client, clock)
        self._clock = clock
        self._backups = Backups(self._client)
        self._pools = Pools(self._client, clock)
        self._sleeping = SleepingHosts(self._pools, settings, clock)
        self._ceph = CephApi(self._client)
        self._ceph_reader = CephReader(self._ceph, self._client, clock)
        self._leases = PoolLeases(self._pools)
        self._history = GuestHistory(self._client)
        self._restarts = RestartReader(self._client, clock)
        self._reading: ProxmoxReading | None = None  # the last

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def cluster_id(self) -> str:
        return f"{NAME}/{cluster_name(self._client)}"

    def cluster_identity(self) -> str:
        return identity_of(self._client)

    def observe(self, afresh: Collection[str] = ()) -> Snapshot:
        self._reading = reading = self._reader.read(afresh, self._starter.requested)
        self._pools.observed(reading.pools)
        snapshot = self._sleeping.add_to(self._with_ha_command(snapshot_of(reading, self._settings)), reading)
        snapshot = self._backups.add_to(snapshot, reading)
        return self._ceph_reader.add_to(snapshot, reading, reuse=bool(afresh))

    def start(self, move: Move) -> str:
        if move.action in TASKS:
            return self._power.request(move)
        reading = self._reading
        if reading is None or (guest := reading.guests.get(move.workload)) is None:
            return str(self._starter.start(move, (), {}))
        renames = VolumeCopies(reading, self._settings.moves).renames(guest, move.target)
        return str(self._starter.start(move, reading.ha.companions(guest.vmid), renames))

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        if move.action in TASKS:
            return self._power.progress(move, handle, requested_at)
        progress = self._follower.progress(move, Handle.parse(handle) if handle else None, requested_at)
        if progress.state != "running":
            self._starter.forget(move.workload)
        return progress

    def record_maintenance(self, node: str) -> None:
        pool_records.record(self._pools, node)

    def clear_maintenance(self, node: str) -> bool:
        return pool_records.clear(self._pools, node)

    def claim_ha_maintenance(self, node: str) -> None:
        pool_records.claim_ha(self._pools, node)

    def release_ha_maintenance(self, node: str) -> None:
        pool_records.clear(self._pools, node, pool_records.HA_PREFIX)

    def request_ha_maintenance(self, node: str, *, enable: bool) -> Cause | None:
        return request_maintenance(self._ha_command, node, enable=enable)

    @cached_property
    def _ha_command(self) -> tuple[str, ...]:
        given = self._settings.proxmox.ha_command if self._settings.proxmox else None
        return local_command(lambda: self._client.rows("/cluster/status")) if given is None else given

    def _with_ha_command(self, snapshot: Snapshot) -> Snapshot:
        ha = snapshot.ha
        return replace(snapshot, ha=replace(ha, has_command=True)) if ha and self._ha_command else snapshot

    def read_lease(self, name: str) -> tuple[str, str]:
        return self._leases.read(name)

    def recent_lease(self, name: str) -> str:
        return self._leases.recent(name)

    def swap_lease(self, name: str, version: str, text: str) -> bool:
        return self._leases.swap(name, version, text)

    def drop_lease(self, name: str, version: str) -> None:
        self._leases.drop(name, version)

    def boot(self, node: str) -> Boot:
        at = self._clock.time()
        status = self._client.row(path_of("nodes", node, "status"), retry=False)
        return Boot(at=at, uptime=number(status.get("uptime")))

    def require_restart(self, node: str) -> None:
        require_power(self._client, node)

    def restart(self, node: str) -> None:
        self._client.change("POST", path_of("nodes", node, "status"), {"command": "reboot"})

    def shut_down(self, node: str) -> None:
        self._client.change("POST", path_of("nodes", node, "status"), {"command": "shutdown"})

    def wake_method(self, node: str) -> str | None:
        return self._waker.method(node)

    def probe(self, node: str) -> WakeProbe:
        return self._waker.probe(node)

    def has_power(self, node: str) -> bool | None:
        return self._waker.has_power(node)

    def wake(self, node: str) -> None:
        self._waker.wake(node)

    def power_records(self) -> Mapping[str, PowerRecord]:
        return {
            node: record
            for node, record in pool_records.power_records(self._pools.listed()).items()
            if record
        }

    def keep_power_record(self, node: str, record: PowerRecord) -> None:
        pool_records.keep_power_record(self._pools, node, record)

    def noout(self) -> bool:
        return self._ceph.noout()

    def set_noout(self, on: bool) -> None:
        self._ceph.set_noout(on)

    def master_node(self) -> str | None:
        status = self._client.row("/cluster/ha/status/manager_status").get("manager_status")
        master = status.get("master_node") if isinstance(status, dict) else None
        return str(master) if master else None

    def requested_moves(self) -> Sequence[RequestedMove]:
        if (reading := self._reading) is None:
            return ()
        in_ha = {vmid for vmid, guest in reading.guests.items() if guest.in_ha}
        return requested_moves(reading.migrations, in_ha, reading.login)

    def restarts_since(self, moment: float) -> Mapping[str, Restart]:
        return self._restarts.since(moment, self._reading) if self._reading else {}

    def average_cpu_briefly(self) -> None:
        self._reader.average_cpu_briefly()

    def past_use(self, workload: Workload) -> Mapping[str, Samples]:
        return self._history.of(workload)

    def last_day(self, node: str) -> Mapping[str, Samples]:
        return rrd.last_day(self._client, node)

    def weekly_use(self, nodes: Sequence[str]) -> list[NodeWeeks]:
        return self._client.each(lambda node: rrd.weekly_use(self._client, node), nodes)

    def use_ranges(self, resource: str, seconds: float) -> Mapping[str, tuple[float, float]]:
        now = self._clock.time()
        return rrd.use_ranges(
            self._client, self._reading.hosts if self._reading else (), resource, now - seconds, now
        )
