"""What control needs of a platform."""

from collections.abc import Collection
from typing import Protocol

from trimtab.model.plan import Move
from trimtab.model.progress import Progress
from trimtab.model.snapshot import Snapshot


class Platform(Protocol):
    """Any call may raise a PlatformError, and every call ends within a bound."""

    @property
    def name(self) -> str:
        """The kind of platform, as moves and journal rows name it."""

    def cluster_id(self) -> str:
        """Tells this cluster from others in one journal, whichever host answers."""

    def observe(self, afresh: Collection[str] = ()) -> Snapshot:
        """The cluster now, with loads that are right even just after a move.

        Cheap when repeated: slow-changing details may be remembered, except of the workloads in `afresh`.
        """

    def start(self, move: Move) -> str:
        """Request the move, once, and return a handle that a later process can follow too.

        Refused and Transient mean that nothing began. After Uncertain, ask `progress` without a handle.
        A move that the platform has already begun or made by itself gets a handle and no second request.
        """

    def progress(self, move: Move, handle: str | None, requested_at: float) -> Progress:
        """One look, without waiting."""

    def record_maintenance(self, node: str) -> None:
        """Make every instance see the node in maintenance. Raises NotPermitted if the login may not."""

    def clear_maintenance(self, node: str) -> bool:
        """Undo `record_maintenance`, and say whether there was anything to undo."""
