"""Tells every daemon which nodes `apply` has emptied. No maintenance says that they may go down."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from trimtab.cluster.shared_note import SharedNote
from trimtab.execution.context import Context
from trimtab.execution.platform import KeepsTasks

NAME = "emptied"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Note:
    format: Literal["trimtab-emptied/1"] = "trimtab-emptied/1"
    nodes: dict[str, int] = field(default_factory=dict)  # and when each began to be emptied


_NOTE = TypeAdapter(_Note)


class EmptiedNodes:
    """Only on hosts: a Kubernetes node that `apply` empties is cordoned."""

    def __init__(self, context: Context) -> None:
        self._context, self._seconds = context, context.settings.daemon.manual_cooldown
        self._is_kept = isinstance(context.platform, KeepsTasks)

    def recent(self) -> dict[str, int]:
        """A cluster that has none costs no request."""
        return self._current(self._read(recent=True))

    def add(self, nodes: Collection[str]) -> None:
        if self._is_kept and nodes:
            self._put(self._current(self._read()) | dict.fromkeys(nodes, round(self._context.clock.time())))

    def release(self, node: str) -> bool:
        """Says whether it was held."""
        if is_held := node in self.recent():
            self._put({name: at for name, at in self._current(self._read()).items() if name != node})
        return is_held

    def has_lapsed(self, note: str) -> bool:
        return not self._current(_NOTE.validate_json(note).nodes)

    def _current(self, nodes: dict[str, int]) -> dict[str, int]:
        now = self._context.clock.time()
        return {name: at for name, at in nodes.items() if abs(now - at) < self._seconds}

    def _read(self, *, recent: bool = False) -> dict[str, int]:
        """A note that cannot be read, as that of a later release, has none."""
        text = SharedNote(self._context, NAME).read(recent=recent) if self._is_kept else ""
        try:
            return _NOTE.validate_json(text or "{}").nodes
        except ValidationError:
            return {}

    def _put(self, nodes: dict[str, int]) -> None:
        note = SharedNote(self._context, NAME)
        if nodes:
            note.write(_NOTE.dump_json(_Note(nodes=nodes)).decode())
        else:
            note.drop()
