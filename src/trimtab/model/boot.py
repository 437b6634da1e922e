"""What tells one boot of a node from the next."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Boot:
    """A platform gives an id or an uptime. With neither, only the moment is known."""

    at: float  # just before the node was asked, by our clock
    id: str | None = None
    uptime: float | None = None

    @property
    def is_blank(self) -> bool:
        return self.id is None and self.uptime is None

    def is_after(self, earlier: "Boot") -> bool:
        """Whether this proves a restart since `earlier` was read."""
        if self.id and earlier.id:
            return self.id != earlier.id
        # Without a restart, the uptime would be the sum of these two.
        return self.uptime is not None and self.uptime < max(earlier.uptime or 0, self.at - earlier.at)
