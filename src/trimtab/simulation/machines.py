"""QEMU's machine versions: those that a node knows, and the one that a VM runs with."""

import re
from typing import NamedTuple

from trimtab.simulation.cluster import Guest, Node
from trimtab.simulation.guest_config import options_of

QEMU_OF_RELEASE = {(8, 4): "9.2", (9, 0): "10.0", (9, 1): "10.1", (9, 2): "11.0"}
REVISIONS = {(4, 1): 2, (9, 2): 1, (10, 0): 1, (11, 0): 2}  # Proxmox's own, as in +pve1
WINDOWS_PIN = "5.1"


class MachineVersion(NamedTuple):
    """A version of QEMU's virtual hardware."""

    major: int
    minor: int
    revision: int = 0


def version_in(text: str) -> MachineVersion | None:
    found = re.search(r"(?:^|-)(\d+)\.(\d+)(?:\.\d+)?(?:\+pve(\d+))?", text)
    return MachineVersion(int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


def newest_machine(node: Node) -> MachineVersion:
    major, minor = map(int, (node.qemu or QEMU_OF_RELEASE.get(node.release, "9.2")).split(".")[:2])
    return MachineVersion(major, minor, REVISIONS.get((major, minor), 0))


def known_machines(node: Node) -> list[MachineVersion]:
    """The newest first."""
    newest = newest_machine(node)
    return [
        version
        for major in range(newest.major, node.oldest_machine - 1, -1)
        for minor in (2, 1, 0)
        for revision in range(REVISIONS.get((major, minor), 0), -1, -1)
        if (version := MachineVersion(major, minor, revision)) <= newest
    ]


def machine_of(guest: Guest, node: Node) -> str:
    """The one that it runs with, or would be started with on that node."""
    if guest.running and guest.running_machine:
        return guest.running_machine
    options = options_of(guest.config.get("machine") or "")
    named = options.get("type") or options.get("", "")
    major, minor, revision = version_in(named) or _windows_pin(guest) or newest_machine(node)
    return f"pc-{'q35' if 'q35' in named else 'i440fx'}-{major}.{minor}+pve{revision}"


def machine_version_of(guest: Guest, node: Node) -> MachineVersion:
    return version_in(machine_of(guest, node)) or newest_machine(node)


def _windows_pin(guest: Guest) -> MachineVersion | None:
    if not str(guest.config.get("ostype", "")).startswith("w"):
        return None
    created = version_in(options_of(guest.config.get("meta", "")).get("creation-qemu", ""))
    return created if created and created >= (9, 1) else version_in(WINDOWS_PIN)
