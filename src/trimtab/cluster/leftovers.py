"""Removes the entries in the cluster that have lapsed, and that nobody else would come back for."""

from collections.abc import Callable
from contextlib import suppress

from pydantic import ValidationError

from trimtab.cluster import emptied_nodes, reservations
from trimtab.cluster.lease import CLAIM, LIFETIME
from trimtab.cluster.shared_note import SharedNote
from trimtab.execution.context import Context
from trimtab.execution.platform import ListsLeases
from trimtab.model.errors import PlatformError


def drop_lapsed(context: Context) -> None:
    """The lease of a command that was killed, and the notes of reservations and of emptied nodes."""
    if not isinstance(context.platform, ListsLeases):
        return
    now = context.clock.time()
    tests: dict[str, Callable[[str], bool]] = {
        "command": lambda text: CLAIM.validate_json(text).until + LIFETIME <= now,
        reservations.NAME: lambda text: reservations.last_end(text) <= now,
        emptied_nodes.NAME: emptied_nodes.EmptiedNodes(context).has_lapsed,
    }
    for name, has_lapsed in tests.items():
        # It binds nobody, so the next try will do. One that cannot be read may be a later release's.
        with suppress(PlatformError, ValidationError):
            SharedNote(context, name).drop_if(has_lapsed)
