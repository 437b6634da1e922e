"""A pause is a file in the state directory, so that no restart ends it. The leader shares its own."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trimtab.cluster.shared_note import SharedNote
from trimtab.cluster.state import cluster_file
from trimtab.execution.context import Context
from trimtab.execution.errors import JournalError
from trimtab.execution.ownership import as_owner
from trimtab.execution.stop import Stop
from trimtab.model.cause import Cause
from trimtab.model.kinds.daemon import RequestResult, Withheld

FILE_NAME = "paused.json"  # by itself, it holds every cluster of the directory
TEXT = json.dumps({"format": "trimtab-pause/1"})
PAUSED = Cause(Withheld.PAUSED)


class Pause:
    """Whether a person has paused the daemon. Any thread may read it, and only the loop changes it."""

    def __init__(self, directory: Path, cluster: str | None = None) -> None:
        """While the `cluster` is not known, the pause of any holds."""
        self._directory, self._cluster = directory, cluster
        self._unsaved_since: float | None = None
        self._shared: tuple[str, bool] | None = None  # a cluster that we lead, and whether it has the note

    @property
    def since(self) -> float | None:
        # Where it cannot be read, nor can the journal, and nothing moves without that.
        with suppress(OSError):
            for path in self._own_files() if self._cluster else self._directory.glob(f"*{FILE_NAME}"):
                with suppress(FileNotFoundError):
                    return path.stat().st_mtime
        return self._unsaved_since

    @property
    def holds(self) -> bool:
        return self.since is not None

    @property
    def cause(self) -> Cause | None:
        return PAUSED if self.holds else None

    def begin(self, now: float) -> Cause | None:
        """It holds even if it cannot be saved, and then returns why."""
        path = self._own_files()[-1]
        try:
            with as_owner(path):
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not path.exists():
                    path.write_text(TEXT)
        except OSError as error:
            self._unsaved_since = now
            return Cause(RequestResult.PAUSE_UNSAVED, error.strerror, file=str(path))
        self._unsaved_since = None
        return None

    def end(self) -> None:
        self._unsaved_since = None
        for path in self._own_files() if self.holds else ():
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise JournalError(f"still paused: cannot remove {path}: {error.strerror}") from error
        if self.holds:
            raise JournalError("still paused: the cluster has not answered yet; resume once it has")

    def share(self, context: Context) -> None:
        """For the leader. A new one takes over the last one's pause, whatever its state directory."""
        note, cluster = SharedNote(context, "pause"), context.journal.cluster_id
        if self._shared is None or self._shared[0] != cluster:
            if is_noted := bool(note.read(recent=True)):
                self.begin(context.clock.time())
            self._shared = cluster, is_noted
        if (holds := self.holds) != self._shared[1]:
            if holds:
                note.write(TEXT)
            else:
                note.drop()
            self._shared = cluster, holds

    def forget_lead(self) -> None:
        self._shared = None

    def belong_to(self, cluster: str) -> None:
        if self._cluster is None:
            self._cluster = cluster
            if since := self.since:  # the common file goes when any cluster is resumed
                self.begin(since)
        self._move(self._directory, cluster)

    def move_to(self, directory: Path) -> None:
        self._move(directory, self._cluster)

    def _move(self, directory: Path, cluster: str | None) -> None:
        """No reload ends a pause."""
        if (directory, cluster) == (self._directory, self._cluster):
            return
        since = self._unsaved_since = self.since  # so that no reader sees a gap
        self._directory, self._cluster = directory, cluster
        if since is not None:
            self.begin(since)

    def _own_files(self) -> list[Path]:
        """The last is the one to write."""
        own = [cluster_file(self._directory, self._cluster, FILE_NAME)] if self._cluster else []
        return [self._directory / FILE_NAME, *own]


class StopOnPause(Stop):
    """A stop that a pause requests too, for work beside the daemon's loop."""

    def __init__(self, why_paused: Callable[[], Cause | None]) -> None:
        super().__init__()
        self._why_paused = why_paused

    @property
    def requested(self) -> bool:
        if why := self._why_paused():
            self.interrupt(why)
        return super().requested
