"""Which nodes are overloaded now. Cheap enough for every poll, and free of numpy."""

from dataclasses import dataclass

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Wrong
from trimtab.model.load import SPREAD_SLACK, loads
from trimtab.model.snapshot import Snapshot

OVERLOADED = 90  # percent of capacity, unless the config draws another line
CONTENDED = ("memory", "cpu")


@dataclass(frozen=True, slots=True)
class Overload:
    """A node that uses too much of one resource."""

    node: str
    resource: str
    load: float  # percent

    @property
    def cause(self) -> Cause:
        return Cause(Wrong.OVERLOADED, node=self.node, resource=self.resource, load=round(self.load, 2))


def overloads(snapshot: Snapshot, line: float = OVERLOADED) -> list[Overload]:
    """A node whose load is unknown is not among them."""
    return [
        Overload(name, resource, load)
        for resource in CONTENDED
        for name, load in loads(snapshot, "used", resource).items()
        if load is not None and load > line + SPREAD_SLACK and not snapshot.node_by_name[name].is_off
    ]
