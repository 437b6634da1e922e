"""The journal's file: its tables, its version and how it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from trimtab.execution.errors import JournalError

FILE_NAME = "journal.sqlite"
VERSION = 3
LOCK_SECONDS = 10
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS moves (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cluster TEXT NOT NULL,
    platform TEXT NOT NULL,
    action TEXT NOT NULL,
    workload TEXT NOT NULL,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    purpose TEXT NOT NULL,
    reason TEXT NOT NULL,
    cost REAL NOT NULL,
    downtime INTEGER NOT NULL,
    batch TEXT,                     -- shared by the moves of one together group
    batch_size INTEGER,
    state TEXT NOT NULL,
    handle TEXT,                    -- null until the platform has answered the request
    node TEXT,                      -- where the workload was found at the end
    detail TEXT NOT NULL DEFAULT '',
    requested_at REAL NOT NULL,
    ended_at REAL,
    owner TEXT,                     -- what outlives the move, where it replaces the workload
    blame TEXT,                     -- for a failure: workload or node; null if the evidence does not tell
    disruption TEXT,                -- what a failure did to the workload: restarted, down or removed
    excused INTEGER                 -- set once a failure no longer counts against its node
);
CREATE INDEX IF NOT EXISTS moves_by_workload ON moves (cluster, workload);
CREATE INDEX IF NOT EXISTS moves_by_batch ON moves (batch) WHERE batch IS NOT NULL;
CREATE INDEX IF NOT EXISTS moves_running ON moves (cluster) WHERE state = 'running';
CREATE TABLE IF NOT EXISTS drains (
    cluster TEXT NOT NULL,
    node TEXT NOT NULL,
    after_move INTEGER NOT NULL,    -- the last move before the node's latest drain began
    state TEXT NOT NULL,            -- where the maintenance is recorded: cluster or local; or ended
    PRIMARY KEY (cluster, node)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
UPGRADES = {  # from each version to the next
    1: "ALTER TABLE moves ADD COLUMN owner TEXT;",
    2: """ALTER TABLE moves ADD COLUMN blame TEXT;
          ALTER TABLE moves ADD COLUMN disruption TEXT;
          ALTER TABLE moves ADD COLUMN excused INTEGER;
          UPDATE moves SET disruption = 'restarted'
           WHERE state = 'failed' AND downtime AND action = 'migrate';
       """,
}


class Database:
    """Each statement is a transaction of its own, and is on disk when it returns."""

    file_name, version, schema = FILE_NAME, VERSION, SCHEMA

    def __init__(self, directory: Path) -> None:
        self._path = directory.absolute() / self.file_name

    def prepare(self) -> None:
        with self._connect("write", "rwc") as connection:
            if not self._version(connection):
                connection.executescript(self.schema)
            for old in range(self._version(connection), self.version):
                connection.executescript(
                    f"BEGIN IMMEDIATE; {UPGRADES[old]} PRAGMA user_version = {old + 1}; COMMIT;"
                )

    def require_room(self) -> None:
        """A write that changes nothing, and fails as any other would."""
        self.write(f"PRAGMA user_version = {self.version}")

    def read(self, query: str, **values: Any) -> list[sqlite3.Row]:
        """Creates nothing: a journal that is not there yet has no rows."""
        try:
            self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise JournalError(f"cannot read the journal {self._path}: {error.strerror}") from error
        # Not "ro": that could not roll back a write which a kill cut short.
        with self._connect("read", "rw") as connection:
            return connection.execute(query, values).fetchall() if self._version(connection) else []

    def write(self, statement: str, **values: Any) -> int:
        """Returns the id of the row, if one was inserted."""
        with self._connect("write", "rw") as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            return connection.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """For many statements at the cost of one."""
        with self._connect("write", "rw") as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.execute("COMMIT")

    @contextmanager
    def _connect(self, verb: str, mode: str) -> Iterator[sqlite3.Connection]:
        uri = f"{self._path.as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(uri, LOCK_SECONDS, isolation_level=None, uri=True)) as connection:
                connection.row_factory = sqlite3.Row
                yield connection
        except sqlite3.Error as error:
            raise JournalError(f"cannot {verb} the journal {self._path}: {error}") from error

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > self.version:
            raise JournalError(
                f"the journal {self._path} has version {version}, and this trimtab knows only "
                f"{self.version}; upgrade trimtab"
            )
        return version
