"""What a migration has to do, and how long that takes."""

from dataclasses import dataclass

SET_UP_SECONDS = 5
RESTART_SECONDS = 15
HA_SECONDS = 15  # for the manager's round, and the node's
BYTES_PER_SECOND = 2**30


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    """The parts of a migration that take time."""

    memory: float = 0  # bytes
    disk: float = 0
    restart: bool = False
    by_ha: bool = False
    bandwidth: float | None = None

    @property
    def seconds(self) -> float:
        fixed = SET_UP_SECONDS + HA_SECONDS * self.by_ha + RESTART_SECONDS * self.restart
        rate = min(self.bandwidth or BYTES_PER_SECOND, BYTES_PER_SECOND)
        return round(fixed + (self.memory + self.disk) / rate, 1)
