"""Disks and devices that must be copied, or that keep a guest from moving at all."""

from collections.abc import Iterator

from trimtab.model.wording import listed
from trimtab.platforms.proxmox.guest_config import GuestConfig, Volume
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


def node_bonds(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[str]:
    """What would be lost with its node."""
    for volume in copied_disks(reading, guest):
        if not volume.is_cloud_init:
            yield f"its {volume.key} is on the local storage {volume.storage}"
    for volume in config.volumes:
        if volume.storage is None:
            yield f"its {volume.key} belongs to its host"
    for device in config.devices:
        if device.mapping is None:
            yield f"it uses a device of its host ({device.key})"
        elif device.mapping not in reading.mappings:
            yield _unknown_mapping(device.mapping)


def _unknown_mapping(name: str) -> str:
    return f"its device mapping {name} is gone, or hidden for lack of Mapping.Audit"


def obstacles(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[str]:
    yield from _disk_obstacles(reading, guest, config)
    for device in config.devices:
        if device.mapping is None:
            yield f"it uses a device of its host ({device.key})"
        elif (mapping := reading.mappings.get(device.mapping)) is None:
            yield _unknown_mapping(device.mapping)
        elif guest.moves_live and not mapping.live:
            yield f"its mapped device ({device.key}) cannot move while it runs"
    if guest.moves_live:
        yield from (
            f"it cannot move while it runs, as {cause}" for cause in _not_live(reading, guest, config)
        )


def _disk_obstacles(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[str]:
    storages = reading.storages.get(guest.node, {})
    for volume in config.volumes:
        if volume.storage is None:
            yield f"its {volume.key} is {'the drive' if volume.is_disc else volume.name} of its host"
        elif volume.storage not in storages:
            yield f"its storage {volume.storage} is disabled, or hidden for lack of Datastore.Audit"
        elif storages[volume.storage].shared:
            continue
        elif volume.is_disc:
            yield f"its {volume.key} holds a local image ({volume.storage}:{volume.name}); eject it"
        elif volume.is_linked_clone:
            yield f"its {volume.key} is a linked clone on the local storage {volume.storage}"


def _not_live(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[str]:
    if config.not_live:
        yield f"it uses {listed(config.not_live)}"
    if config.has_snapshots and guest.vmid not in reading.replicas and local_disks(reading, guest):
        yield "its local disks have snapshots"
    old_machine = (config.machine or CLIPBOARD_MACHINE) < CLIPBOARD_MACHINE
    if config.vnc_clipboard and (old_machine or reading.hosts[guest.node].release < CLIPBOARD_RELEASE):
        yield "it uses the VNC clipboard"
