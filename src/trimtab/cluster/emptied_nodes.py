"""Tells every daemon which nodes `apply` has emptied. No maintenance says that they may go down."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from trimtab.cluster.shared_note import SharedNote
from trimtab.execution.context import Context
from trimtab.execution.platform import KeepsTasks
from trimtab.execution.report import Report
from trimtab.model.errors import PlatformError

NAME = "emptied"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Note:
    format: Literal["trimtab-emptied/1"] = "trimtab-emptied/1"
    nodes: dict[str, int] = field(default_factory=dict)  # and when each began to be emptied


_NOTE = TypeAdapter(_Note)


class EmptiedNodes:
    """Only on hosts: a Kubernetes node that `apply` empties is cordoned."""

    def __init__(self, context: Context) -> None:
        self._context, self.is_kept = context, isinstance(context.platform, KeepsTasks)

    def recent(self) -> dict[str, int]:
        """For the daemon, whose config alone says how long they count. Having none costs no request."""
        return self._current(self._read(recent=True))

    def during(self, nodes: Collection[str], empty: Callable[[], Report]) -> Report:
        """Under the lease. They are noted first, as a kill may leave them half empty."""
        context = self._context
        before = context.retry(self._read)
        context.retry(lambda: self._put(before | dict.fromkeys(nodes, round(context.clock.time()))))
        report = empty()
        if not report.moves:
            with suppress(PlatformError):  # it then lapses
                self._put(before)
        return report

    def release(self, node: str) -> bool:
        """Says whether it was held, and no longer is."""
        if node not in self._read(recent=True):
            return False
        self._put({name: at for name, at in self._read().items() if name != node})
        return node not in self._read()

    def has_lapsed(self, note: str) -> bool:
        return not self._current(_NOTE.validate_json(note).nodes)

    def _current(self, nodes: dict[str, int]) -> dict[str, int]:
        now, seconds = self._context.clock.time(), self._context.settings.daemon.manual_cooldown
        return {name: at for name, at in nodes.items() if abs(now - at) < seconds}

    def _read(self, *, recent: bool = False) -> dict[str, int]:
        """A note that cannot be read, as that of a later release, has none."""
        text = SharedNote(self._context, NAME).read(recent=recent) if self.is_kept else ""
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
