"""The MAC addresses of this machine, by which the guest that trimtab runs in is found."""

from contextlib import suppress
from pathlib import Path

INTERFACES = Path("/sys/class/net")
NO_ADDRESS = "00:00:00:00:00:00"


def own_mac_addresses() -> frozenset[str]:
    """A host does not pass for its guests, as its end of each card has another address."""
    found = set()
    for path in INTERFACES.glob("*/address"):
        with suppress(OSError):  # the interface has just gone
            found.add(path.read_text().strip().lower())
    return frozenset(found - {NO_ADDRESS})
