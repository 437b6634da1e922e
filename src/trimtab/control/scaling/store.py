"""What scaling must find again after a restart. It may hold secrets, so it is no part of a journal."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from trimtab.control.database import Database

Shelf = Literal["state", "removal", "posted"]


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


class Store:
    def __init__(self, directory: Path, cluster: str) -> None:
        self._file, self._cluster = _File(directory), cluster

    def prepare(self) -> None:
        self._file.prepare()

    def all(self, shelf: Shelf) -> dict[str, Any]:
        query = "SELECT name, document FROM kept WHERE cluster = :cluster AND shelf = :shelf"
        rows = self._file.read(query, cluster=self._cluster, shelf=shelf)
        return {row["name"]: json.loads(row["document"]) for row in rows}

    def put(self, shelf: Shelf, name: str, document: object) -> None:
        statement = "INSERT OR REPLACE INTO kept VALUES (:cluster, :shelf, :name, :text)"
        self._file.write(statement, cluster=self._cluster, shelf=shelf, name=name, text=json.dumps(document))

    def drop(self, shelf: Shelf, name: str) -> None:
        statement = "DELETE FROM kept WHERE cluster = :cluster AND shelf = :shelf AND name = :name"
        self._file.write(statement, cluster=self._cluster, shelf=shelf, name=name)
