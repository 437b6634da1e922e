"""Which machine of a group has which node, and what speaks against destroying one that has none."""

from collections.abc import Sequence
from dataclasses import replace

from trimtab.control.scaling.census import Entry
from trimtab.control.scaling.choosing import why_not_destroy_absent
from trimtab.control.scaling.ports import Nodes
from trimtab.model.cause import Cause
from trimtab.model.errors import Refused
from trimtab.model.scaling import Machine, Pool
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed


def machines_by_node(
    pool: Pool, nodes: Nodes, group: str, label: str, named: Sequence[str]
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


def unclaimed(pool: Pool, nodes: Nodes, group: str) -> list[Machine]:
    """Broken ones first. That no node fits a machine proves something only where matching works."""
    own = [pool.machine_of(member) for member in nodes.registered(group)]
    spare = [one for one in pool.machines if one not in own and (one.broken or (one.aliases and own))]
    if not (spare and all(own)):
        return []
    taken = {machine for member in nodes.everyone() for machine in pool.machines_like(member)}
    return sorted((one for one in spare if one not in taken), key=lambda one: not one.broken)


def against_nodeless(nodes: Nodes, snapshot: Snapshot, machine: Machine, entry: Entry) -> list[Cause]:
    node = nodes.absent(entry.node or f"the machine {machine.id}", machine.aliases)
    node = replace(node, protections_unread=node.protections_unread or entry.doubt)
    return why_not_destroy_absent(snapshot, node)
