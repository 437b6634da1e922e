"""Which machine of a group has which node, and what was last seen of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from trimtab.autoscaling.clients import GroupNodes
from trimtab.autoscaling.scale_in_candidates import why_not_destroy_absent
from trimtab.autoscaling.store import ScalingStore
from trimtab.model.cause import Cause
from trimtab.model.errors import Refused
from trimtab.model.scaling import Instance, Member, NodeGroup
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed

FORMAT = "trimtab-machines/1"

Standing = Literal[
    "unseen",  # it had no node when the group was first read, and may have had one before
    "new",  # it was made since, and has not joined
    "joined",
    "released",  # the gate let its Node object be deleted
]
DOUBTS: Mapping[Standing, str] = {
    "unseen": "it had no Node when trimtab first read the group",
    "joined": "its Node was deleted, and not by trimtab",
}


@dataclass(frozen=True, slots=True)
class MachineRecord:
    """What is known of one machine, and of the node that it had."""

    standing: Standing = "unseen"
    node: str = ""

    @property
    def doubt(self) -> str | None:
        """Why it is not known to be safe, if it has no node."""
        doubt = DOUBTS.get(self.standing)
        return doubt and f"{doubt}; bring its node back, or destroy the machine by hand"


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
        raise Refused(f"no node has the label {label}={group}, so none can be drained")
    names = listed(named or [name for name, _ in pairs], "or")
    raise Refused(f"no one machine of {group} has the name or address of {names}")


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
) -> list[Cause]:
    node = nodes.absent(entry.node or f"the machine {machine.id}", machine.aliases)
    node = replace(node, protections_unread=node.protections_unread or entry.doubt)
    return why_not_destroy_absent(snapshot, node)
