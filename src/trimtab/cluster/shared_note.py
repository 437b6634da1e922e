"""A short JSON text for every instance, kept as leases are. Unlike a lease, it never lapses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from trimtab.cluster.state import cluster_file, state_directory
from trimtab.execution.context import Context
from trimtab.execution.errors import JournalError
from trimtab.execution.ownership import as_owner
from trimtab.execution.platform import KeepsLeases, ListsLeases
from trimtab.model.errors import NotPermitted
from trimtab.platforms.atomic import write_atomically


class SharedNote:
    """A login that may not write to the cluster keeps it in the state directory. Write it under the lease."""

    def __init__(self, context: Context, name: str) -> None:
        platform, self._name = context.platform, name
        self._store = platform if isinstance(platform, KeepsLeases) else None
        self._path = cluster_file(
            state_directory(context.settings), context.journal.cluster_id, f"{name}-note.json"
        )

    def read(self, *, recent: bool = False) -> str:
        """Empty if there is none. A `recent` text may save a request, and be a few seconds old."""
        with self._locally(), suppress(FileNotFoundError, NotADirectoryError):  # a bundle has no folder
            return self._path.read_text("utf-8")
        if recent and isinstance(self._store, ListsLeases):
            return self._store.recent_lease(self._name)
        return self._store.read_lease(self._name)[1] if self._store else ""

    def write(self, text: str) -> None:
        with self._locally():
            if self._write_to_cluster(text):
                self._path.unlink(missing_ok=True)
            else:
                with as_owner(self._path):
                    write_atomically(self._path, text.encode(), mode=0o600)

    def drop(self) -> None:
        with self._locally():
            self._path.unlink(missing_ok=True)
        self._drop_from_cluster(bool)

    def drop_if(self, is_spent: Callable[[str], bool]) -> None:
        """By a recent text. One in the state directory goes first, as it hides the cluster's."""
        if (text := self.read(recent=True)) and is_spent(text):
            with self._locally():
                self._path.unlink(missing_ok=True)
            self._drop_from_cluster(is_spent)

    def _drop_from_cluster(self, is_spent: Callable[[str], bool]) -> None:
        """A text that is written meanwhile stays."""
        if self._store:
            version, text = self._store.read_lease(self._name)
            if text and is_spent(text):
                with suppress(NotPermitted):
                    self._store.drop_lease(self._name, version)

    def _write_to_cluster(self, text: str) -> bool:
        with suppress(NotPermitted):
            if store := self._store:
                return store.swap_lease(self._name, store.read_lease(self._name)[0], text)
        return False

    @contextmanager
    def _locally(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(f"cannot use {self._path}: {error.strerror}") from error
