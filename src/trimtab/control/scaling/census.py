"""What has been seen of each machine of a group, since a Node object takes its protections with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from trimtab.control.scaling.store import Store
from trimtab.model.scaling import Machine, Member, Pool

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
class Entry:
    standing: Standing = "unseen"
    node: str = ""

    @property
    def doubt(self) -> str | None:
        """Why it is not known to be safe, if it has no node."""
        doubt = DOUBTS.get(self.standing)
        return doubt and f"{doubt}; bring its node back, or destroy the machine by hand"


class Census:
    """Only the loop's thread writes it."""

    def __init__(self, store: Store, group: str) -> None:
        self._store, self._group = store, group

    def of(self, machine: Machine) -> Entry:
        return (self._read() or {}).get(machine.id, Entry())

    def take(self, pool: Pool, everyone: Callable[[], Sequence[Member]]) -> None:
        known, entries = self._read(), {}
        for machine in pool.machines:
            first = Entry("unseen" if known is None and not machine.broken else "new")
            entries[machine.id] = (known or {}).get(machine.id, first)
        if any(entry.standing != "joined" for entry in entries.values()):
            for member in everyone():
                entries |= {one.id: Entry("joined", member.name) for one in pool.machines_like(member)}
        if entries != known:
            self._write(entries)

    def release(self, node: str) -> None:
        """Before its Node object is deleted. Should that fail, the next `take` undoes this."""
        if entries := self._read():
            its = {key: one for key, one in entries.items() if one.node == node}
            self._write(entries | {key: replace(one, standing="released") for key, one in its.items()})

    def _read(self) -> dict[str, Entry] | None:
        document = self._store.get("machines", self._group, FORMAT)
        return {key: Entry(**one) for key, one in document["machines"].items()} if document else None

    def _write(self, entries: Mapping[str, Entry]) -> None:
        machines = {key: asdict(entry) for key, entry in entries.items()}
        self._store.put("machines", self._group, {"format": FORMAT, "machines": machines})
