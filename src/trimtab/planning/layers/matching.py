"""Finds the guest that each node of the inner cluster runs in."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.model.snapshot import Machine, Node, Snapshot, Workload
from trimtab.model.wording import listed

NO_GUEST = "no guest has that provider ID, UUID or name"


@dataclass(frozen=True, slots=True)
class Matching:
    guests: dict[str, str]  # by node
    unmatched: dict[str, str]  # why, by node

    def warnings(self) -> Iterator[str]:
        by_cause = defaultdict(list)
        for node, cause in self.unmatched.items():
            by_cause[cause].append(node)
        for cause, nodes in by_cause.items():
            yield f"the host of {listed(nodes)} is not known: {cause}"


def match(hosts: Snapshot, inner: Snapshot) -> Matching:
    """The first clue that points at any guest decides. If it points at two, there is no match."""
    guests, unmatched = _Guests(hosts), {}
    claims: dict[str, list[str]] = defaultdict(list)
    for node in inner.nodes:
        found = guests.of(node)
        if isinstance(found, str):
            unmatched[node.name] = found
        else:
            claims[found.id].append(node.name)
    for key, nodes in claims.items():
        if len(nodes) > 1:
            unmatched |= dict.fromkeys(nodes, f"they all point to {hosts.workload_by_id[key].label}")
    return Matching({nodes[0]: key for key, nodes in claims.items() if len(nodes) == 1}, unmatched)


class _Guests:
    def __init__(self, hosts: Snapshot) -> None:
        self._scheme = f"{hosts.platform}://"
        self._index: dict[tuple[str, str], list[Workload]] = defaultdict(list)
        for guest in hosts.workloads:
            keys = {"id": guest.id, "uuid": guest.uuid, "name": guest.name, "short": _short(guest.name)}
            for kind, key in keys.items() if guest.kind != "template" else ():
                self._index[kind, (key or "").casefold()].append(guest)

    def of(self, node: Node) -> Workload | str:
        """The guest, or why there is none."""
        machine = node.machine or Machine()
        for clue, found in self._clues(node.name, machine):
            if len(found) > 1:
                return f"its {clue} fits {listed(guest.label for guest in found)} alike"
            if found:
                # Ids and names repeat from one cluster of hosts to the next.
                ours, theirs = machine.uuid, found[0].uuid
                if ours and theirs and ours.casefold() != theirs.casefold():
                    return f"its {clue} fits {found[0].label}, which has another UUID"
                return found[0]
        return NO_GUEST

    def _clues(self, name: str, machine: Machine) -> Iterator[tuple[str, list[Workload]]]:
        if machine.provider_id and machine.provider_id.startswith(self._scheme):
            last = machine.provider_id.rpartition("/")[2]
            yield "provider ID", self._with("id", last) or self._with("uuid", last)
        yield "UUID", self._with("uuid", machine.uuid)
        yield "name", self._with("name", name)
        # One side may have left the domain off. Two different domains are two machines.
        yield "name", self._with("name", _short(name)) if "." in name else self._with("short", name)

    def _with(self, kind: str, key: str | None) -> list[Workload]:
        return self._index.get((kind, key.casefold()), []) if key else []


def _short(name: str) -> str:
    return name.partition(".")[0]
