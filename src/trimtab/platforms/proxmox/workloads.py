"""Guests as workloads: what they use, what a move costs, and whether and where they may go."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain

from trimtab.config.settings import GuestSettings, Settings
from trimtab.model.cause import Cause, Remedy
from trimtab.model.kinds.aftermath import Aftermath
from trimtab.model.kinds.planning import Shutdown
from trimtab.model.kinds.proxmox import NoBalancing, NoMigration, ProxmoxNode, ProxmoxWarning
from trimtab.model.selectors import names_guest
from trimtab.model.snapshot import Growth, Pin, Startup, Workload
from trimtab.model.transfer import Transfer
from trimtab.platforms.proxmox.api_values import words
from trimtab.platforms.proxmox.cpu_history import is_first_reading
from trimtab.platforms.proxmox.devices import devices_held
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.guest_memory import GuestMemory
from trimtab.platforms.proxmox.ha import why_no_shutdown
from trimtab.platforms.proxmox.hardware import device_bonds, hardware_obstacles
from trimtab.platforms.proxmox.node_requirements import needs_of, pins_for
from trimtab.platforms.proxmox.privileges import holds, lacks
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading
from trimtab.platforms.proxmox.storage_requirements import StorageRequirements
from trimtab.platforms.proxmox.volume_copies import VolumeCopies

NOT_LIVE = Cause(NoMigration.LIVE_MIGRATION_OFF, remedies=[Remedy("moves.live", True)])

Amounts = dict[str, float | None]


def latest_cores(guest: Guest) -> float | None:
    if not guest.running:
        return 0
    if guest.cpu is None or guest.max_cpu is None or is_first_reading(guest.cpu, guest.uptime):
        return None
    return round(guest.cpu * guest.max_cpu, 6)


def operations_on(reading: ProxmoxReading, guest: Guest) -> Iterator[Cause]:
    """Those under way, which bar any other."""
    if guest.vmid in reading.moving:
        yield Cause(NoMigration.MIGRATION_UNDER_WAY)
    if guest.vmid in reading.copying:
        yield Cause(NoMigration.DISK_MOVE_UNDER_WAY)
    if guest.lock not in ("", "backup"):  # a drain waits for that one, see backups.py
        is_busy = guest.vmid in reading.moving or guest.vmid in reading.copying
        yield Cause(NoMigration.GUEST_LOCKED, None if is_busy else lock_left(guest), lock=guest.lock)


def lock_left(guest: Guest) -> Cause | None:
    """Of a guest that no task is migrating."""
    if guest.lock != "migrate":
        return None
    return Cause(Aftermath.LOCK_LEFT, tool="qm" if guest.is_vm else "pct", vmid=guest.vmid, node=guest.node)


def move_policy(guests: GuestSettings, guest: Guest) -> tuple[str, str]:
    """The setting that says when it may move, and its value."""
    if guest.is_vm:
        return "guests.move_vms", guests.move_vms
    return "guests.move_containers", guests.move_containers


def is_own(reading: ProxmoxReading, settings: Settings, guest: Guest) -> bool:
    """Whether trimtab runs in it. A stopped copy, such as a restored backup, may have the same addresses."""
    if (own := settings.guests.own) is not None:
        return names_guest(own, guest.vmid, reading.name_of(guest))
    config = reading.configs.get(guest.vmid)
    return bool(guest.running and config and config.mac_addresses & reading.own_mac_addresses)


class Workloads:
    """Translates the guests of a read into workloads."""

    def __init__(self, reading: ProxmoxReading, settings: Settings) -> None:
        self._reading = reading
        self._settings = settings
        self._memory = GuestMemory(reading)
        self._volumes = VolumeCopies(reading, settings.moves)
        self._storage = StorageRequirements(reading, self._volumes)
        self._pins_for = cache(partial(pins_for, reading))
        self._online = set(reading.online)

    def of(self, guest: Guest) -> Workload:
        reading = self._reading
        config = reading.configs.get(guest.vmid) if guest.node in reading.hosts else None
        fixed = next(self._obstacles(guest, config), None)
        drain_only = None if fixed else next(self._why_drain_only(guest), None)
        pins = (
            *(self._storage.pins(guest) if config else ()),
            *(self._pins_for(needs_of(reading, guest, config)) if config else ()),
            *reading.ha.pins(guest.vmid, guest.node, reading.nodes, self._online),
        )
        target = reading.moving.get(guest.vmid)
        used, assigned = self._amounts(guest)
        growth = self._memory.growth(guest)
        transfer = self._transfer(guest, used, assigned, growth)
        return Workload(
            id=guest.vmid,
            name=reading.name_of(guest),
            node=guest.node,
            kind="template" if reading.is_template(guest) else "vm" if guest.is_vm else "ct",
            running=guest.running,
            used=used,
            assigned=assigned,
            growth=growth,
            cost=transfer.seconds,
            transfer=transfer,
            movable=not fixed,
            drain_only=bool(drain_only),
            reason=fixed or drain_only or "",
            downtime=guest.running and not guest.is_vm,
            node_bound=self._node_bond(guest, config) if config else None,
            allowed_nodes=self._allowed(pins),
            pins=pins,
            moving_to=target if target != guest.node and target in reading.nodes else None,
            pressure=reading.stalls.guests.get(guest.vmid) or None,
            busy=True if config is None or any(operations_on(reading, guest)) else None,
            uuid=config.uuid if config else None,
            restarts=reading.ha.would_restart(guest.vmid) if guest.running else None,
            no_shutdown=self._why_no_shutdown(guest),
            startup=self._startup(guest, config) if config else None,
            tags=tuple(words(guest.tags)),
            pool=guest.pool or None,
            ha=reading.ha.terms(guest.vmid, guest.node, reading.nodes, self._online),
        )

    def warnings(self) -> Iterator[Cause]:
        yield from self._volumes.map.warnings()
        guests = self._reading.guests.values()
        if unsized := [
            guest for guest in guests if any(one.is_estimate for one in self._volumes.copies(guest))
        ]:
            yield Cause(
                ProxmoxWarning.SIZES_ESTIMATED, workloads=[self._reading.named(g.vmid) for g in unsized]
            )

    def _why_no_shutdown(self, guest: Guest) -> Cause | None:
        reading, settings, path = self._reading, self._settings, f"/vms/{guest.vmid}"
        if is_own(reading, settings, guest):
            return Cause(Shutdown.RUNS_TRIMTAB)
        if guest.is_vm and guest.vmid in reading.ha.resources:
            return why_no_shutdown(guest.vmid)
        is_asked = settings.guests.shut_down or settings.layers.shut_down
        if is_asked and not holds(reading.granted, "VM.PowerMgmt", path):
            return lacks(reading.login, "VM.PowerMgmt", path)
        return None

    def _startup(self, guest: Guest, config: GuestConfig) -> Startup | None:
        """A host that boots passes over templates, and leaves HA's guests to HA."""
        is_skipped = config.template or guest.vmid in self._reading.ha.resources
        startup = replace(config.startup, on_boot=None) if is_skipped else config.startup
        return None if startup == Startup() else startup

    def _node_bond(self, guest: Guest, config: GuestConfig) -> Cause | None:
        return next(chain(self._volumes.node_bonds(guest), device_bonds(self._reading, config)), None)

    def _amounts(self, guest: Guest) -> tuple[Amounts, Amounts]:
        reading, config = self._reading, self._reading.configs.get(guest.vmid)
        used: Amounts = {"memory": 0, "cpu": 0}
        assigned = dict(used)
        if guest.running:
            cores = (
                None if guest.status == "unknown" else reading.cpu.guests.get(guest.vmid, latest_cores(guest))
            )
            used = {"memory": self._memory.used(guest), "cpu": cores}
            assigned = {
                "memory": guest.max_memory or (config.memory if config else None),
                "cpu": guest.max_cpu or (config.vcpus if config else None),
            }
        for copy in self._volumes.copies(guest):
            for amounts, key in ((used, "disk"), (assigned, "disk"), (assigned, copy.resource)):
                amounts[key] = (amounts.get(key) or 0) + copy.size
        assigned.update(devices_held(reading, guest))
        return used, assigned

    def _transfer(self, guest: Guest, used: Amounts, assigned: Amounts, growth: Growth | None) -> Transfer:
        by_ha = guest.vmid in self._reading.ha.resources
        memory = (used["memory"] or assigned["memory"] or 0) + (growth.likely if growth else 0)
        return Transfer(
            memory=memory if guest.is_vm else 0,
            disk=assigned.get("disk") or 0,
            restart=guest.running and not guest.is_vm,
            by_ha=by_ha,
            bandwidth=None if by_ha else self._settings.moves.bandwidth,  # HA drops our options
        )

    def _allowed(self, pins: tuple[Pin, ...]) -> tuple[str, ...] | None:
        strict = [set(pin.nodes) for pin in pins if pin.strict]
        return tuple(sorted(set.intersection(*strict))) if strict else None

    def _obstacles(self, guest: Guest, config: GuestConfig | None) -> Iterator[Cause]:
        """Why not even a drain moves it."""
        reading, (key, policy) = self._reading, move_policy(self._settings.guests, guest)
        if policy in ("disks", "never"):
            yield Cause(
                NoMigration.MIGRATION_POLICY, setting=key, policy=policy, remedies=[Remedy(key, "drain")]
            )
        if is_own(reading, self._settings, guest) and not guest.is_vm:
            yield Cause(NoMigration.OWN_CONTAINER)
        if guest.moves_live and not self._settings.moves.live:
            yield NOT_LIVE
        yield from operations_on(reading, guest)
        if reason := reading.ha.why_stuck(guest.vmid):
            yield reason
        if config is None:
            why = reading.unread.get(guest.vmid) or Cause(ProxmoxNode.NODE_SILENT, node=guest.node)
            yield Cause(NoMigration.CONFIG_UNREAD, why)
            return
        yield from self._volumes.obstacles(guest)
        yield from hardware_obstacles(reading, guest, config)
        # A login that may migrate nothing still gets plans.
        may_migrate, path = partial(holds, reading.granted, "VM.Migrate"), f"/vms/{guest.vmid}"
        if may_migrate("/vms") and not may_migrate(path):
            yield lacks(reading.login, "VM.Migrate", path)
        if not self._settings.moves.local_disks:
            remedies = [Remedy("moves.local_disks", True)]
            for volume in self._volumes.local(guest):
                if not volume.is_cloud_init:
                    yield Cause(
                        NoMigration.LOCAL_DISKS_OFF,
                        disk=volume.key,
                        storage=volume.storage,
                        remedies=remedies,
                    )

    def _why_drain_only(self, guest: Guest) -> Iterator[Cause]:
        reading, (key, policy) = self._reading, move_policy(self._settings.guests, guest)
        if reading.is_template(guest):
            yield Cause(NoBalancing.TEMPLATE)
        if guest.status not in ("running", "unknown"):
            yield Cause(NoBalancing.GUEST_NOT_RUNNING, status=guest.status)
        if is_own(reading, self._settings, guest):
            yield Cause(NoBalancing.OWN_GUEST)
        if reading.ha.is_balanced_by_proxmox(guest.vmid):
            yield Cause(NoBalancing.PROXMOX_BALANCES)
        copies = self._volumes.copies(guest)
        if unsized := [copy.volume.key for copy in copies if copy.is_estimate]:
            yield Cause(NoBalancing.SIZE_UNKNOWN, disks=unsized)
        for node, job in reading.replicas.get(guest.vmid, {}).items():
            if job.failures:
                yield Cause(NoBalancing.REPLICATION_FAILED, job.error, node=node)
        copied, most = sum(copy.size for copy in copies), self._settings.moves.large_disk
        if most is not None and copied > most and "disk" not in self._settings.balance.resources:
            yield Cause(NoBalancing.LARGE_LOCAL_DISK, size=copied, remedies=[Remedy("moves.large_disk")])
        if policy == "drain":
            yield Cause(
                NoBalancing.DRAIN_POLICY if guest.is_vm else NoBalancing.CONTAINER_RESTARTS,
                setting=key,
                remedies=[Remedy(key, "always")],
            )
