"""Which kinds of storage take which disks."""

from trimtab.platforms.proxmox.guest_config import Volume

FILES = frozenset({"dir", "nfs", "cifs", "glusterfs"})
WITH_SNAPSHOTS = frozenset({"rbd", "zfs"})  # of their own, for raw disks
THICK = frozenset({"lvm"})
KNOWN = FILES | WITH_SNAPSHOTS | THICK


def format_of(volume: Volume) -> str:
    if volume.name.rpartition("/")[2].startswith("subvol-"):
        return "subvol"
    return next((name for name in ("qcow2", "vmdk") if volume.name.endswith(f".{name}")), "raw")


def format_after(present: str, source: str, target: str, is_vm: bool) -> str | None:
    """Between two types of storage. None if the disk would lose its format, or the use of snapshots."""
    if present == "qcow2" or (present == "raw" and source in WITH_SNAPSHOTS):
        if target in WITH_SNAPSHOTS:
            return "raw"
        return "qcow2" if is_vm and target in FILES else None
    return present if present == "raw" or (present == "vmdk" and target in FILES) else None
