"""What guests' memory costs their nodes, and what it would cost others."""

from trimtab.model.snapshot import Growth
from trimtab.platforms.proxmox.reading import Guest, ProxmoxReading


class GuestMemory:
    """Divides each node's memory among its guests."""

    def __init__(self, reading: ProxmoxReading) -> None:
        self._reading = reading

    def used(self, guest: Guest) -> float | None:
        return self._reading.memory[guest.vmid]

    def growth(self, guest: Guest) -> Growth | None:
        return None
