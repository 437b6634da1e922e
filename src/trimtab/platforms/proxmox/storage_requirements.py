"""What a guest's volumes need of a node, and which nodes have it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.snapshot import Pin
from trimtab.platforms.proxmox.privileges import holds, lacks
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading
from trimtab.platforms.proxmox.volume_copies import Export, VolumeCopies, content_of

# A job fails while its target restarts, and the migration's own run of it then works.
FAILURES_THAT_LAST = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class _Need:
    node: str
    storage: str
    content: str
    is_opened: bool  # by a start or a copy; otherwise the storage only has to be enabled
    export: Export | None
    no_map: Cause | None  # why moves.storage_map does not hold for the guest


class StorageRequirements:
    """Gives the pins that follow from guests' storages and replicas."""

    def __init__(self, reading: ProxmoxReading, copies: VolumeCopies) -> None:
        self._reading = reading
        self._copies = copies
        self._pins_for = cache(lambda need: reading.binding(*self._storage_pins(need)))

    def pins(self, guest: Guest) -> tuple[Pin, ...]:
        found = [pin for need in self._needs(guest) for pin in self._pins_for(need)]
        if guest.vmid in self._reading.replicas:
            found += self._reading.binding(*self._replica_pins(guest))
        return tuple(dict.fromkeys(found))

    def _needs(self, guest: Guest) -> Iterator[_Need]:
        storages = self._reading.storages.get(guest.node, {})
        for volume in self._reading.configs[guest.vmid].volumes:
            if (name := volume.storage or "") in storages:
                is_mapped = len(self._copies.map.group_of(name)) > 1
                yield _Need(
                    node=guest.node,
                    storage=name,
                    content=guest.disk_content if is_mapped else content_of(guest, volume),
                    is_opened=volume.is_attached or not (guest.is_vm and storages[name].shared),
                    export=self._copies.export_of(guest, volume) if is_mapped else None,
                    no_map=self._why_no_map(guest) if is_mapped else None,
                )

    def _why_no_map(self, guest: Guest) -> Cause | None:
        reading, path = self._reading, f"/vms/{guest.vmid}"
        if not self._copies.may_be_mapped(guest):
            return Cause(
                GuestPin.MAP_DROPPED_BY_HA
                if guest.vmid in reading.ha.resources
                else GuestPin.MAP_NOT_FOR_REPLICA
            )
        if not holds(reading.granted, "VM.Config.Disk", path):
            return Cause(GuestPin.MAP_NOT_PERMITTED, lacks(reading.login, "VM.Config.Disk", path))
        return None

    def _storage_pins(self, need: _Need) -> Iterator[Pin]:
        reading, name = self._reading, need.storage
        group = self._copies.map.group_of(name)
        if len(group) == 1:
            has = (node for node in reading.hosts if name in reading.storages.get(node, {}))
            nodes = reading.with_own(
                need.node, (n for n in has if reading.is_active(n, name) or not need.is_opened)
            )
            is_lone = len(nodes) == 1 and not reading.storages[need.node][name].shared
            hint = Cause(GuestPin.MAP_WOULD_HELP) if is_lone else None
            yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_STORAGE, hint, nodes=nodes, storage=name))
            return
        allowed, refusals = [], []
        for node in reading.hosts.keys() - {need.node}:
            if target := self._copies.map.target_on(node, name, need.content):
                refusal = None if target == name else need.no_map or self._why_not(need, node, target)
                allowed += [] if refusal else [node]
                refusals += [(node, refusal)] if refusal else []
        nodes = reading.with_own(need.node, allowed)
        why = Cause.all(*(refusal for _, refusal in sorted(refusals, key=lambda pair: pair[0])), most=2)
        yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_MAPPED_STORAGE, why, nodes=nodes, storage=name))

    def _why_not(self, need: _Need, node: str, target: str) -> Cause | None:
        reading, path = self._reading, f"/storage/{target}"
        kind, export = reading.storages[node][target].type, need.export
        if export and not export.fits(kind):
            return Cause(GuestPin.MAP_CANNOT_CONVERT, format=export.format, source=export.type, target=kind)
        if not holds(reading.granted, "Datastore.AllocateSpace", path):
            return Cause(GuestPin.MAP_NOT_PERMITTED, lacks(reading.login, "Datastore.AllocateSpace", path))
        return None

    def _replica_pins(self, guest: Guest) -> Iterator[Pin]:
        reading, jobs = self._reading, self._reading.replicas[guest.vmid]
        if usable := self._copies.replica_nodes(guest):
            nodes, name = reading.with_own(guest.node, usable), "" if guest.moves_live else "replication"
            yield Pin(nodes=nodes, reason=Cause(GuestPin.NEEDS_REPLICA, nodes=nodes), name=name)
        for node, job in jobs.items():
            others = reading.with_own(guest.node, reading.nodes.keys() - {node})
            if job.is_being_removed and not guest.is_vm:
                continue  # the migration then completes the removal
            if why := self._copies.why_no_replica(guest, node):
                yield Pin(nodes=others, reason=why)
            elif job.failures >= FAILURES_THAT_LAST and guest.running and not guest.is_vm:
                reason = Cause(GuestPin.REPLICATION_FAILS, job.error, node=node, count=job.failures)
                yield Pin(nodes=others, reason=reason, name="replication")
