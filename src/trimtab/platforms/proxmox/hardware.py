"""Devices and features that keep a guest from migrating at all."""

from collections.abc import Iterator

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import NoMigration
from trimtab.platforms.proxmox.guest_config import Device, GuestConfig
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading

CLIPBOARD_MACHINE, CLIPBOARD_RELEASE = (10, 1), (9, 1)  # from these on, the VNC clipboard migrates live


def device_bonds(reading: ProxmoxReading, config: GuestConfig) -> Iterator[Cause]:
    """What would be lost with its node."""
    return (_unmapped(device) for device in config.devices if device.mapping not in reading.mappings)


def hardware_obstacles(reading: ProxmoxReading, guest: Guest, config: GuestConfig) -> Iterator[Cause]:
    if guest.moves_live and config.not_live:
        yield Cause(NoMigration.FEATURE_NOT_LIVE, features=config.not_live)
    for device in config.devices:
        if (mapping := reading.mappings.get(device.mapping or "")) is None:
            yield _unmapped(device)
        elif guest.moves_live and not mapping.live:
            yield Cause(NoMigration.MAPPING_NOT_LIVE, device=device.key, mapping=device.mapping)
    is_old = (config.machine or (0, 0)) < CLIPBOARD_MACHINE or reading.hosts[
        guest.node
    ].release < CLIPBOARD_RELEASE
    if guest.moves_live and config.vnc_clipboard and is_old:
        yield Cause(NoMigration.VNC_CLIPBOARD)


def _unmapped(device: Device) -> Cause:
    if device.mapping is None:
        return Cause(NoMigration.HOST_DEVICE, device=device.key)
    return Cause(NoMigration.MAPPING_UNSEEN, device=device.key, mapping=device.mapping)
