"""Which machine of a group has which node, and what was last seen of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from trimtab.autoscaling.clients import GroupNodes
from trimtab.autoscaling.errors import ResizeError
from trimtab.autoscaling.scale_in_candidates import why_not_destroy_absent
from trimtab.autoscaling.store import ScalingStore
from trimtab.model.cause import Cause, parts_of
from trimtab.model.kinds.scaling import ShrinkObstacle
from trimtab.model.scaling import Instance, Member, NodeGroup
from trimtab.model.snapshot import Snapshot

FORMAT = "trimtab-machines/1"

Standing = Literal[
    "unseen",  # it had no node when the group was first read, and may have had one before
    "new",  # it was made since, and has not joined
    "joined",
    "released",  # the gate let its Node object be deleted
]


@dataclass(frozen=True, slots=True)
class MachineRecord:
    """What is known of one machine, and of the node that it had."""

    standing: Standing = "unseen"
    node: str = ""

    @property
    def doubt(self) -> Cause | None:
        """Why it is not known to be safe, if it has no node."""
        if self.standing == "unseen":
            return Cause(ShrinkObstacle.NODE_NEVER_SEEN)
        return Cause(ShrinkObstacle.NODE_DELETED) if self.standing == "joined" else None


class MachineRegistry:
    """The stored records of a group's machines. Only the loop's thread writes it."""

    def __init__(self, store: ScalingStore, group: str) -> None:
        self._store, self._group = store, group

    def of(self, machine: Instance) -> MachineRecord:
        return (self._read() or {}).get(machine.id, MachineRecord())

    def take(self, pool: NodeGroup, everyone: Callable[[], Sequence[Member]]) -> None:
        known, entries = self._read(), {}
        for machine in pool.machines:
            first = MachineRecord("unseen" if known is None and not machine.broken else "new")
            entries[machine.id] = (known or {}).get(machine.id, first)
        if any(entry.standing != "joined" for entry in entries.values()):
            for member in everyone():
                entries |= {
                    one.id: MachineRecord("joined", member.name) for one in pool.machines_like(member)
                }
        if entries != known:
            self._write(entries)

    def release(self, node: str) -> None:
        """Before its Node object is deleted. Should that fail, the next `take` undoes this."""
        if entries := self._read():
            its = {key: one for key, one in entries.items() if one.node == node}
            self._write(entries | {key: replace(one, standing="released") for key, one in its.items()})

    def _read(self) -> dict[str, MachineRecord] | None:
        document = self._store.get("machines", self._group, FORMAT)
        return {key: MachineRecord(**one) for key, one in document["machines"].items()} if document else None

    def _write(self, entries: Mapping[str, MachineRecord]) -> None:
        machines = {key: asdict(entry) for key, entry in entries.items()}
        self._store.put("machines", self._group, {"format": FORMAT, "machines": machines})


def machines_by_node(
    pool: NodeGroup, nodes: GroupNodes, group: str, label: str, named: Sequence[str]
) -> dict[str, str]:
    """A machine that two nodes claim belongs to neither."""
    pairs = [(one.name, pool.machine_of(one)) for one in nodes.registered(group)]
    claims = [machine for _, machine in pairs]
    found = {name: one.id for name, one in pairs if one and claims.count(one) == 1}
    if found := {name: key for name, key in found.items() if name in named or not named}:
        return found
    if not pairs:
        raise ResizeError(Cause(ShrinkObstacle.NO_NODE_LABELLED, label=label, group=group))
    names = named or [name for name, _ in pairs]
    raise ResizeError(Cause(ShrinkObstacle.NO_MACHINE_MATCHES, group=group, nodes=names))


def unclaimed(pool: NodeGroup, nodes: GroupNodes, group: str) -> list[Instance]:
    """Broken ones first. That no node fits a machine proves something only where matching works."""
    own = [pool.machine_of(member) for member in nodes.registered(group)]
    spare = [one for one in pool.machines if one not in own and (one.broken or (one.aliases and own))]
    if not (spare and all(own)):
        return []
    taken = {machine for member in nodes.everyone() for machine in pool.machines_like(member)}
    return sorted((one for one in spare if one not in taken), key=lambda one: not one.broken)


def against_nodeless(
    nodes: GroupNodes, snapshot: Snapshot, machine: Instance, entry: MachineRecord
) -> Cause | None:
    """Why a machine without a node may not be destroyed."""
    causes = why_not_destroy_absent(snapshot, nodes.absent(entry.node or machine.id, machine.aliases))
    why = Cause.all(*causes, entry.doubt, most=3)
    return Cause(ShrinkObstacle.NODELESS_KEPT, *parts_of(why), machine=machine.id) if why else None
