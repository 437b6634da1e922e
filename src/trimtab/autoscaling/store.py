"""What scaling must find again after a restart. It may hold secrets, so it is no part of a journal."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from trimtab.execution.database import Database
from trimtab.execution.errors import JournalError

Shelf = Literal["state", "removal", "posted", "machines", "deletions"]

OURS = "cluster IN (:id, :named)"


class _File(Database):
    file_name, version = "scaling.sqlite", 1
    schema = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS kept (
        cluster TEXT NOT NULL,
        shelf TEXT NOT NULL,
        name TEXT NOT NULL,
        document TEXT NOT NULL,
        PRIMARY KEY (cluster, shelf, name)
    );
    PRAGMA user_version = 1;
    COMMIT;
    """

    def prepare(self) -> None:
        with suppress(OSError):  # opening it then says why
            self._path.touch(mode=0o600)
        super().prepare()


class ScalingStore:
    """Rows are kept by the cluster's id. Until that is known they go under the config's name for it."""

    def __init__(self, directory: Path, name: str) -> None:
        self._file, self._name = _File(directory), name
        self.cluster_id: str | None = None
        self._written_as, self._lock = name, threading.Lock()

    def prepare(self) -> None:
        self._file.prepare()

    def has_others(self) -> bool:
        """Whether there are rows that only the cluster's id could find."""
        return bool(self._file.read("SELECT 1 FROM kept WHERE cluster != :name LIMIT 1", name=self._name))

    def take_over(self) -> None:
        """Moves the rows under the name to the id. Only for the instance that scales."""
        with self._lock:
            if self.cluster_id and self._written_as != self.cluster_id:
                self._file.write(
                    "UPDATE OR REPLACE kept SET cluster = :id WHERE cluster = :named", **self._keys
                )
                self._written_as = self.cluster_id

    def all(self, shelf: Shelf) -> dict[str, Any]:
        """A row under the name is the later one."""
        query = f"SELECT name, document FROM kept WHERE {OURS} AND shelf = :shelf ORDER BY cluster = :named"
        rows = self._file.read(query, **self._keys, shelf=shelf)
        return {row["name"]: json.loads(row["document"]) for row in rows}

    def get(self, shelf: Shelf, name: str, expected: str) -> dict[str, Any] | None:
        """A document that says its `format`."""
        document: dict[str, Any] | None = self.all(shelf).get(name)
        if document and document["format"] != expected:
            raise JournalError(f"the scaling state has the format {document['format']}; upgrade trimtab")
        return document

    def put(self, shelf: Shelf, name: str, document: object) -> None:
        statement = "INSERT OR REPLACE INTO kept VALUES (:cluster, :shelf, :name, :text)"
        with self._lock:
            self._file.write(
                statement, cluster=self._written_as, shelf=shelf, name=name, text=json.dumps(document)
            )

    def drop(self, shelf: Shelf, name: str) -> None:
        statement = f"DELETE FROM kept WHERE {OURS} AND shelf = :shelf AND name = :name"
        self._file.write(statement, **self._keys, shelf=shelf, name=name)

    @property
    def _keys(self) -> dict[str, str | None]:
        return {"id": self.cluster_id, "named": self._name}
