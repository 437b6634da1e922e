"""Guests as workloads: what they use, what a move costs, and whether and where they may go."""

from collections.abc import Iterator
from functools import cache, partial

from trimtab.config.settings import Settings
from trimtab.model.snapshot import Pin, Workload
from trimtab.model.wording import amount_text
from trimtab.platforms.proxmox.cpu_history import is_first_reading
from trimtab.platforms.proxmox.devices import devices_held
from trimtab.platforms.proxmox.guest_config import GuestConfig
from trimtab.platforms.proxmox.guest_rules import GuestRules
from trimtab.platforms.proxmox.ha import forced_off_text
from trimtab.platforms.proxmox.hardware import copied_disks, local_disks, node_bonds, obstacles
from trimtab.platforms.proxmox.node_requirements import needs_of, pins_for
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading

SET_UP_SECONDS = 5
RESTART_SECONDS = 15
HA_SECONDS = 15  # for the manager's round, and the node's
BYTES_PER_SECOND = 2**30
NOT_LIVE = (
    "it is running, and moves.live is off; trimtab shuts no VM down, so it moves once you have stopped it"
)

Amounts = dict[str, float | None]


def latest_cores(guest: Guest) -> float | None:
    if not guest.running:
        return 0
    if guest.cpu is None or guest.max_cpu is None or is_first_reading(guest.cpu, guest.uptime):
        return None
    return round(guest.cpu * guest.max_cpu, 6)


class Workloads:
    """Translates the guests of a read into workloads."""

    def __init__(self, reading: ProxmoxReading, settings: Settings, wishes: GuestRules) -> None:
        self._reading = reading
        self._settings = settings
        self._wishes = wishes
        self._pins_for = cache(partial(pins_for, reading))
        self._online = {name for name, row in reading.nodes.items() if row.get("status") != "offline"}

    def of(self, guest: Guest) -> Workload:
        reading = self._reading
        config = reading.configs.get(guest.vmid) if guest.node in reading.hosts else None
        fixed = next(self._obstacles(guest, config), None)
        drain_only = None if fixed else next(self._reservations(guest), None)
        pins = (
            *(self._pins_for(needs_of(reading, guest, config)) if config else ()),
            *reading.ha.pins(guest.vmid, guest.node, reading.nodes, self._online),
            *self._wishes.pins(guest),
        )
        target = reading.moving.get(guest.vmid)
        used, assigned = self._amounts(guest)
        is_ha_vm = guest.is_vm and guest.vmid in reading.ha.resources
        return Workload(
            id=guest.vmid,
            name=reading.name_of(guest),
            node=guest.node,
            kind="template" if reading.is_template(guest) else "vm" if guest.is_vm else "ct",
            running=guest.running,
            used=used,
            assigned=assigned,
            cost=self._cost(guest, used["memory"] or assigned["memory"] or 0),
            movable=not fixed,
            drain_only=bool(drain_only),
            reason=fixed or drain_only or "",
            downtime=guest.running and not guest.is_vm,
            node_bound=next(node_bonds(reading, guest, config), None) if config else None,
            allowed_nodes=self._allowed(pins),
            pins=pins,
            moving_to=target if target != guest.node and target in reading.nodes else None,
            pressure=reading.stalls.guests.get(guest.vmid) or None,
            busy=True if config is None or any(self._occupations(guest)) else None,
            uuid=config.uuid if config else None,
            restarts=reading.ha.would_restart(guest.vmid) if guest.running else None,
            no_shutdown=forced_off_text(guest.vmid) if is_ha_vm else None,
        )

    def _amounts(self, guest: Guest) -> tuple[Amounts, Amounts]:
        reading, config = self._reading, self._reading.configs.get(guest.vmid)
        used: Amounts = {"memory": 0, "cpu": 0}
        assigned = dict(used)
        if guest.running:
            cores = (
                None if guest.status == "unknown" else reading.cpu.guests.get(guest.vmid, latest_cores(guest))
            )
            used = {"memory": reading.memory[guest.vmid], "cpu": cores}
            assigned = {
                "memory": guest.max_memory or (config.memory if config else None),
                "cpu": guest.max_cpu or (config.vcpus if config else None),
            }
        for volume in copied_disks(reading, guest):
            for amounts, key in ((used, "disk"), (assigned, "disk"), (assigned, f"storage:{volume.storage}")):
                amounts[key] = (amounts.get(key) or 0) + volume.size
        assigned.update(devices_held(reading, guest))
        return used, assigned

    def _cost(self, guest: Guest, memory: float) -> float:
        by_ha = guest.vmid in self._reading.ha.resources
        limit = None if by_ha else self._settings.moves.bandwidth  # HA drops our options
        copied = sum(volume.size for volume in copied_disks(self._reading, guest))
        seconds = SET_UP_SECONDS + (HA_SECONDS if by_ha else 0)
        if guest.is_vm:
            copied += memory
        elif guest.running:
            seconds += RESTART_SECONDS
        return round(seconds + copied / min(limit or BYTES_PER_SECOND, BYTES_PER_SECOND), 1)

    def _allowed(self, pins: tuple[Pin, ...]) -> tuple[str, ...] | None:
        strict = [set(pin.nodes) for pin in pins if pin.strict]
        return tuple(sorted(set.intersection(*strict))) if strict else None

    def _policy(self, guest: Guest) -> tuple[str, str]:
        guests = self._settings.guests
        return ("move_vms", guests.move_vms) if guest.is_vm else ("move_containers", guests.move_containers)

    def _obstacles(self, guest: Guest, config: GuestConfig | None) -> Iterator[str]:
        """Why not even a drain moves it."""
        reading, (key, policy) = self._reading, self._policy(guest)
        if reason := self._wishes.why_ignored(guest):
            yield reason
        if policy in ("disks", "never"):
            yield f"guests.{key} is {policy}"
        if self._wishes.is_own(guest) and not guest.is_vm:
            yield "trimtab runs in this container (guests.own), and a move would restart it"
        if guest.moves_live and not self._settings.moves.live:
            yield NOT_LIVE
        yield from self._occupations(guest)
        if reason := reading.ha.why_stuck(guest.vmid):
            yield reason
        if config is None:
            cause = reading.unread.get(guest.vmid) or f"{guest.node} does not answer"
            yield f"its configuration could not be read: {cause}"
            return
        yield from obstacles(reading, guest, config)
        if not self._settings.moves.local_disks:
            for volume in local_disks(reading, guest):
                if not volume.is_cloud_init:
                    yield f"its {volume.key} is local ({volume.storage}), and moves.local_disks is off"

    def _occupations(self, guest: Guest) -> Iterator[str]:
        if guest.vmid in self._reading.moving:
            yield "a migration of it is under way"
        if guest.vmid in self._reading.copying:
            yield "a disk of it is being moved"
        if guest.lock:
            yield f"it is locked ({guest.lock})"

    def _reservations(self, guest: Guest) -> Iterator[str]:
        """Why only a drain moves it."""
        key, policy = self._policy(guest)
        if self._reading.is_template(guest):
            yield "it is a template, so only a drain moves it"
        if guest.status not in ("running", "unknown"):
            yield f"it is {guest.status}, so only a drain moves it"
        if self._wishes.is_own(guest):
            yield "trimtab runs in it (guests.own), so only a drain moves it"
        if self._reading.ha.is_balanced_by_proxmox(guest.vmid):
            yield "Proxmox's own balancer manages it, so only a drain moves it"
        copied, most = (
            sum(one.size for one in copied_disks(self._reading, guest)),
            self._settings.moves.large_disk,
        )
        if most is not None and copied > most and "disk" not in self._settings.balance.resources:
            size = amount_text("disk", copied)
            yield f"a move would copy {size} of local disk, so only a drain moves it (moves.large_disk)"
        if policy == "drain":
            cause = "" if guest.is_vm else "a move restarts it, so "
            yield f"{cause}only a drain moves it (guests.{key})"
