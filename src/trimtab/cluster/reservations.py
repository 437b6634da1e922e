"""Keeps the reservations for new guests in the cluster, where the daemon and every command see them."""

import threading
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from trimtab.cluster.shared_note import SharedNote
from trimtab.execution.context import Context
from trimtab.execution.platform import ListsLeases
from trimtab.planning.new_guest.reservations import NewGuest, Reservation

NAME = "room"
SECONDS = 1800  # to clone, boot, join, and show the load of the pods that it was made for
_WRITING = threading.Lock()  # only the leading scaler writes, from one thread for each group


@dataclass(frozen=True, slots=True, kw_only=True)
class _Note:
    format: Literal["trimtab-room/1"] = "trimtab-room/1"
    reservations: tuple[Reservation, ...] = ()


_NOTE = TypeAdapter(_Note)


def as_last_observed(context: Context) -> list[Reservation]:
    """A cluster that has none costs no request."""
    return Reservations(context).current(recent=True) if isinstance(context.platform, ListsLeases) else []


def last_end(note: str) -> float:
    return max((one.until for one in _NOTE.validate_json(note).reservations), default=0)


class Reservations:
    """At most one for each guest's name."""

    def __init__(self, context: Context) -> None:
        self._note, self._clock = SharedNote(context, NAME), context.clock

    def current(self, *, recent: bool = False) -> list[Reservation]:
        """A note that cannot be read, as that of a later release, has none."""
        try:
            found = _NOTE.validate_json(self._note.read(recent=recent) or "{}").reservations
        except ValidationError:
            return []
        now = self._clock.time()
        # One that was written before the clock was put back must not hold until then.
        return [one for one in found if now < one.until < now + 2 * SECONDS]

    def reserve(self, guest: NewGuest, host: str) -> None:
        self._put(guest.name, Reservation(guest=guest, host=host, until=round(self._clock.time() + SECONDS)))

    def release(self, name: str) -> None:
        self._put(name)

    def _put(self, name: str, *new: Reservation) -> None:
        with _WRITING:
            before = self.current()
            after = [*(one for one in before if one.guest.name != name), *new]
            if not after:
                self._note.drop()
            elif after != before:
                self._note.write(_NOTE.dump_json(_Note(reservations=tuple(after))).decode())
