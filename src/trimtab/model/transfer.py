"""What a migration has to do, and how long that takes."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

Bytes = Annotated[float, Field(ge=0, le=1e21, allow_inf_nan=False)]

SET_UP_SECONDS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    """The parts of a migration that take time."""

    memory: Bytes = 0
    disk: Bytes = 0
    restart: bool = False
    by_ha: bool = False
    bandwidth: Bytes | None = None  # a second, at most

    @property
    def seconds(self) -> float:
        """Where nothing has been measured."""
        return USUAL_PACE.seconds(self)

    @property
    def least_per_byte(self) -> float:
        return 1 / self.bandwidth if self.bandwidth else 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Pace:
    """The seconds that each part of a migration takes in one cluster."""

    set_up: float = SET_UP_SECONDS
    ha: float = 15  # for the manager's round, and the node's
    restart: float = 15
    memory: float = 2**-30  # for each byte
    disk: float = 2**-30

    def parts(self, transfer: Transfer) -> dict[str, float]:
        """Seconds, by the name of the field."""
        return {
            "set_up": self.set_up,
            "ha": self.ha * transfer.by_ha,
            "restart": self.restart * transfer.restart,
            "memory": transfer.memory * max(self.memory, transfer.least_per_byte),
            "disk": transfer.disk * max(self.disk, transfer.least_per_byte),
        }

    def seconds(self, transfer: Transfer) -> float:
        return round(sum(self.parts(transfer).values()), 1)


USUAL_PACE = Pace()
