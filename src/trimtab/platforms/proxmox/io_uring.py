"""A running VM's disk keeps its way of doing I/O when it moves, and some storages cannot bear io_uring."""

from trimtab.platforms.proxmox.reading import Storage
from trimtab.platforms.proxmox.volumes import Volume

SWITCHES_FROM = (10, 0)  # the machine version from which the target's own default is used


def allows_io_uring(storage: Storage, uncached: bool) -> bool:
    return storage.type not in ("lvm", "cifs") and (uncached or not (storage.type == "rbd" and storage.krbd))


def can_move_live(volume: Volume, source: Storage, target: Storage, machine: tuple[int, int] | None) -> bool:
    """`machine` is None where it is unknown, or makes no difference."""
    uncached = volume.cache in ("", "off", "none", "directsync")
    if volume.aio:
        uses_io_uring = volume.aio == "io_uring"
    else:
        uses_io_uring = (machine or (0, 0)) < SWITCHES_FROM and allows_io_uring(source, uncached)
    return not uses_io_uring or allows_io_uring(target, uncached)
