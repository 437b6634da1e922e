"""Disks and devices that must be copied, or that keep a guest from moving at all."""

from collections.abc import Iterator

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import NoDowntime, NoMigration
from trimtab.platforms.proxmox.guest_config import Device, GuestConfig, Volume
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading

CLIPBOARD_MACHINE, CLIPBOARD_RELEASE = (10, 1), (9, 1)  # from these on, the VNC clipboard moves live


def local_disks(reading: ProxmoxReading, guest: Guest) -> list[Volume]:
    config, storages = reading.configs.get(guest.vmid), reading.storages.get(guest.node, {})
    return [
        volume
        for volume in (config.volumes if config else ())
        if (storage := storages.get(volume.storage or "")) and not storage.shared and not volume.is_disc
    ]


def copied_disks(reading: ProxmoxReading, guest: Guest) -> list[Volume]:
    """A replicated guest's disks are on its targets already."""
    jobs = reading.replicas.get(guest.vmid)
    return [] if jobs and all(jobs.values()) else local_disks(reading, guest)


def node_bonds(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[Cause]:
    """What would be lost with its node."""
    for volume in copied_disks(reading, guest):
        if not volume.is_cloud_init:
            yield Cause(NoDowntime.LOCAL_DISK, disk=volume.key, storage=volume.storage)
    yield from (_on_host(volume) for volume in config.volumes if volume.storage is None)
    yield from (_unmapped(device) for device in config.devices if device.mapping not in reading.mappings)


def obstacles(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[Cause]:
    yield from _disk_obstacles(reading, guest, config)
    for device in config.devices:
        if (mapping := reading.mappings.get(device.mapping or "")) is None:
            yield _unmapped(device)
        elif guest.moves_live and not mapping.live:
            yield Cause(NoMigration.MAPPING_NOT_LIVE, device=device.key, mapping=device.mapping)
    if guest.moves_live:
        yield from _not_live(reading, guest, config)


def _on_host(volume: Volume) -> Cause:
    if volume.is_disc:
        return Cause(NoMigration.HOST_DRIVE, disk=volume.key)
    return Cause(NoMigration.HOST_PATH, disk=volume.key, path=volume.name)


def _unmapped(device: Device) -> Cause:
    if device.mapping is None:
        return Cause(NoMigration.HOST_DEVICE, device=device.key)
    return Cause(NoMigration.MAPPING_UNSEEN, device=device.key, mapping=device.mapping)


def _disk_obstacles(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[Cause]:
    storages = reading.storages.get(guest.node, {})
    for volume in config.volumes:
        if volume.storage is None:
            yield _on_host(volume)
        elif volume.storage not in storages:
            yield Cause(NoMigration.STORAGE_UNSEEN, disk=volume.key, storage=volume.storage)
        elif storages[volume.storage].shared:
            continue
        elif volume.is_disc:
            yield Cause(NoMigration.LOCAL_ISO, disk=volume.key, storage=volume.storage, volume=volume.name)
        elif volume.is_linked_clone:
            yield Cause(NoMigration.LOCAL_LINKED_CLONE, disk=volume.key, storage=volume.storage)


def _not_live(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[Cause]:
    if config.not_live:
        yield Cause(NoMigration.FEATURE_NOT_LIVE, features=config.not_live)
    if config.has_snapshots and guest.vmid not in reading.replicas and local_disks(reading, guest):
        yield Cause(NoMigration.LOCAL_SNAPSHOTS)
    old_machine = (config.machine or CLIPBOARD_MACHINE) < CLIPBOARD_MACHINE
    if config.vnc_clipboard and (old_machine or reading.hosts[guest.node].release < CLIPBOARD_RELEASE):
        yield Cause(NoMigration.VNC_CLIPBOARD)
