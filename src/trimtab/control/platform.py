"""What control needs of a platform, and what it makes use of where a platform has it."""

from collections.abc import Collection, Mapping
from typing import Protocol, runtime_checkable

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


@runtime_checkable
class KeepsLeases(Protocol):
    """Short texts that every instance sees. A version is opaque, and changes with every write."""

    def read_lease(self, name: str) -> tuple[str, str]:
        """The version and the text, which is empty if there is none."""

    def swap_lease(self, name: str, version: str, text: str) -> bool:
        """Write, unless the version has changed. Raises NotPermitted if the login never may, or Transient."""

    def drop_lease(self, name: str, version: str) -> None:
        """Remove that version, and no later one."""


@runtime_checkable
class HasMaster(Protocol):
    def master_node(self) -> str | None: ...


@runtime_checkable
class HasHistory(Protocol):
    def use_ranges(self, resource: str, seconds: float) -> Mapping[str, tuple[float, float]]:
        """The least and the most that each node used in the last seconds. Nodes with gaps are left out."""
