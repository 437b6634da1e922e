"""A pause is a file in the state directory, so that no restart ends it."""

import json
from pathlib import Path

from trimtab.control.errors import JournalError

FILE_NAME = "paused.json"


class Pause:
    def __init__(self, directory: Path) -> None:
        self._path = directory / FILE_NAME
        self._unsaved_since: float | None = None

    @property
    def since(self) -> float | None:
        try:
            return self._path.stat().st_mtime
        except OSError:  # where it cannot be read, nor can the journal, and nothing moves without that
            return self._unsaved_since

    def begin(self, now: float) -> str | None:
        """It holds even if it cannot be saved, and then returns why."""
        if self.since is not None and self._unsaved_since is None:
            return None
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.write_text(json.dumps({"format": "trimtab-pause/1"}))
        except OSError as error:
            self._unsaved_since = now
            return f"cannot write {self._path}: {error.strerror}"
        self._unsaved_since = None
        return None

    def end(self) -> None:
        self._unsaved_since = None
        try:
            if self.since is not None:
                self._path.unlink()
        except OSError as error:
            raise JournalError(f"still paused: cannot remove {self._path}: {error.strerror}") from error

    def move_to(self, directory: Path) -> None:
        since, self._path = self.since, directory / FILE_NAME
        if since is not None:
            self.begin(since)
