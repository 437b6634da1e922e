"""What was asked of a cluster, and what came of it."""

import json
import math
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from trimtab.execution.answers import Answers
from trimtab.execution.database import Database
from trimtab.execution.pace import KEPT_SECONDS, MOST_TIMINGS, Timing
from trimtab.execution.report import JournalEntry, Outcome
from trimtab.model.cause import Cause, Kind, Reason, reason_from
from trimtab.model.clock import HOUR
from trimtab.model.kinds.run import RunNotice
from trimtab.model.plan import Move
from trimtab.model.snapshot import Amount
from trimtab.model.transfer import Transfer
from trimtab.model.wording import owner_names
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

DrainState = Literal["cluster", "local", "ended"]

FILE_NAME = "journal.sqlite"
VERSION = 4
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
    excused INTEGER,                -- set once a failure no longer counts against its node
    reason_cause TEXT,              -- JSON; null where the words are not ours
    detail_cause TEXT,
    timing TEXT                     -- JSON: what an arrival had to do, and the seconds that it took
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
UPGRADES = {
    2: """ALTER TABLE moves ADD COLUMN blame TEXT;
          ALTER TABLE moves ADD COLUMN disruption TEXT;
          ALTER TABLE moves ADD COLUMN excused INTEGER;
          ALTER TABLE moves ADD COLUMN reason_cause TEXT;
          ALTER TABLE moves ADD COLUMN detail_cause TEXT;
          UPDATE moves SET disruption = 'restarted'
           WHERE state = 'failed' AND downtime AND action = 'migrate';
       """,
    3: "ALTER TABLE moves ADD COLUMN timing TEXT;",
}
T = TypeVar("T")
MOVE_COLUMNS = ("platform", "action", "workload", "name", "source", "target", "purpose", "cost")


@dataclass(frozen=True, slots=True)
class Batch:
    """Ties the rows of a group together, so that a later run can tell that some are missing."""

    id: str
    size: int


class JournalFile(Database):
    """The file of moves and drains, which all clusters share."""

    file_name, version, schema, upgrades = FILE_NAME, VERSION, SCHEMA, UPGRADES

    @cached_property
    def answers(self) -> Answers:
        return Answers(self._path)


def read_history(database: JournalFile, limit: int | None, workload: str | None) -> list[JournalEntry]:
    most = -1 if limit is None or workload is not None else min(limit, 2**62)
    entries = map(_entry, database.read("SELECT * FROM moves ORDER BY id DESC LIMIT :most", most=most))
    return [
        entry
        for entry in entries
        if workload in (None, entry.move.workload, entry.move.name, *owner_names(entry.move.owner))
    ][:limit]


class Journal:
    """The rows of one cluster."""

    def __init__(self, database: JournalFile, cluster_id: Callable[[], str]) -> None:
        self._database = database
        self._cluster_id = cluster_id

    @property
    def cluster_id(self) -> str:
        """The key of all that the state directory holds of the cluster."""
        return self._cluster_id()

    def skip_if_damaged(self) -> None:
        self._database.skip_if_damaged()

    @property
    def warnings(self) -> list[Cause]:
        damage = self._database.damage
        return [Cause(RunNotice.JOURNAL_SKIPPED, str(damage))] if damage else []

    def require_room(self) -> None:
        self._database.require_room()

    def intend(self, move: Move, batch: Batch | None, now: float) -> int:
        return self._write(
            f"INSERT INTO moves (cluster, {', '.join(MOVE_COLUMNS)}, downtime, owner, batch, batch_size,"
            f" reason, reason_cause, state, requested_at) VALUES (:cluster, :{', :'.join(MOVE_COLUMNS)},"
            " :downtime, :owner, :batch, :batch_size, :reason, :reason_cause, 'running', :now)",
            **{column: getattr(move, column) for column in MOVE_COLUMNS},
            **_stored("reason", move.reason, move),
            downtime=move.downtime,
            owner=move.owner,
            batch=batch and batch.id,
            batch_size=batch and batch.size,
            now=now,
        )

    def withdraw(self, row: int) -> None:
        """For a request that is repeated until it is granted."""
        self._write("DELETE FROM moves WHERE id = :row", row=row)

    def attach(self, row: int, handle: str) -> None:
        self._write("UPDATE moves SET handle = :handle WHERE id = :row", row=row, handle=handle)

    def close(self, row: int, outcome: Outcome, now: float, timing: Timing | None = None) -> None:
        self._write(
            "UPDATE moves SET state = :state, node = :node, detail = :detail, ended_at = :now,"
            " detail_cause = :detail_cause, blame = :blame, disruption = :disruption, timing = :timing"
            " WHERE id = :row",
            timing=timing and _timing_adapter().dump_json(timing).decode(),
            row=row,
            state=outcome.state,
            node=outcome.node,
            **_stored("detail", outcome.detail, outcome.move),
            blame=outcome.blame,
            disruption=outcome.disruption,
            now=now,
        )

    def running(self) -> list[JournalEntry]:
        return self._entries("SELECT * FROM moves WHERE cluster = :cluster AND state = 'running' ORDER BY id")

    def since(self, moment: float) -> list[JournalEntry]:
        """The moves that ended after that moment or have not ended, oldest first."""
        entries = self._entries(
            "SELECT * FROM moves WHERE cluster = :cluster AND coalesce(ended_at > :moment, 1) ORDER BY id",
            moment=_full_hour(moment),
        )
        return [one for one in entries if one.ended_at is None or one.ended_at > moment]

    def timings(self, now: float) -> list[Timing]:
        """Of the latest migrations. One that cannot be read only goes unlearnt."""
        found = self._parsed(
            _timing,
            """SELECT * FROM moves WHERE cluster = :cluster AND state = 'arrived' AND action = 'migrate'
                 AND handle IS NOT NULL AND ended_at > :since ORDER BY id DESC LIMIT :most""",
            since=_full_hour(now - KEPT_SECONDS),
            most=MOST_TIMINGS,
        )
        return [timing for ended_at, timing in found if timing and ended_at > now - KEPT_SECONDS]

    def since_a_failure(self, moment: float) -> list[JournalEntry]:
        """The moves that failed after that moment, and each node's and workload's last arrival since."""
        first = next((one.id for one in self.since(moment) if one.state == "failed"), None)
        if first is None:
            return []
        return self._entries(
            """WITH recent AS (SELECT * FROM moves WHERE cluster = :cluster AND id >= :first)
               SELECT * FROM recent WHERE state = 'failed'
                  OR id IN (SELECT max(id) FROM recent WHERE state = 'arrived' GROUP BY node)
                  OR id IN (SELECT max(id) FROM recent WHERE state = 'arrived' GROUP BY workload)
               ORDER BY id""",
            first=first,
        )

    def failed_with_downtime(self) -> list[Outcome]:
        """Of each workload or owner the last such move, unless a later one has arrived."""
        entries = self._entries(
            """SELECT moves.* FROM moves LEFT JOIN (
                   SELECT coalesce(owner, workload) AS subject, max(id) AS arrival FROM moves
                   WHERE cluster = :cluster AND state = 'arrived' AND source != target GROUP BY subject
               ) ON subject = coalesce(owner, workload)
               WHERE cluster = :cluster AND state = 'failed' AND id > coalesce(arrival, 0) ORDER BY id"""
        )
        return list({one.move.subject: one.outcome for one in entries if one.outcome.cost_downtime}.values())

    def excuse(self, node: str) -> None:
        self._write(
            """UPDATE moves SET excused = 1 WHERE cluster = :cluster AND state = 'failed'
                 AND :node = coalesce(nullif(node, source), target)""",
            node=node,
        )

    def prune(self, before: float) -> None:
        """Keeps what `undrain` may still need, and never only a part of a group."""
        self._write(
            """DELETE FROM moves AS old WHERE cluster = :cluster AND ended_at < :before
               AND NOT EXISTS (SELECT * FROM moves
                               WHERE batch = old.batch AND coalesce(ended_at >= :before, 1))
               AND NOT EXISTS (SELECT * FROM drains WHERE cluster = :cluster AND node = old.source
                                                      AND state != 'ended' AND after_move < old.id)""",
            before=before,
        )

    def gone_ahead(self) -> set[str]:
        """Workloads whose last move was part of a group that did not all get there."""
        rows = self._read(
            """WITH made AS NOT MATERIALIZED (
                   SELECT * FROM moves WHERE cluster = :cluster AND (state = 'running' OR node = target))
               SELECT workload FROM made AS one
               WHERE id IN (SELECT max(id) FROM made GROUP BY workload)
                 AND batch_size > (SELECT count(*) FROM made WHERE batch = one.batch)"""
        )
        return {row["workload"] for row in rows}

    def arrivals_since(self, kind: Kind) -> list[Move]:
        """Of each workload the last move that arrived with this in its reason, and those after it."""
        entries = self._entries(
            # A journal of an earlier version lacks the column. Of two with one name, the first counts.
            """WITH made AS NOT MATERIALIZED (
                   SELECT *, NULL AS reason_cause FROM moves WHERE cluster = :cluster AND node = target)
               SELECT made.* FROM made JOIN (
                   SELECT workload, max(id) AS first FROM made WHERE instr(reason_cause, :kind)
                   GROUP BY workload
               ) USING (workload) WHERE id >= first ORDER BY id""",
            kind=json.dumps(kind),
        )
        return [one.move for one in entries]

    def drains(self) -> dict[str, DrainState]:
        rows = self._read("SELECT node, state FROM drains WHERE cluster = :cluster")
        return {row["node"]: row["state"] for row in rows}

    def begin_drain(self, node: str) -> None:
        """A drain that is taken up again keeps its first beginning."""
        self._write(
            """INSERT INTO drains
               VALUES (:cluster, :node, (SELECT coalesce(max(id), 0) FROM moves), 'cluster')
               ON CONFLICT (cluster, node) DO UPDATE SET after_move = excluded.after_move, state = 'cluster'
               WHERE state = 'ended'""",
            node=node,
        )

    def mark_drain(self, node: str, state: DrainState) -> None:
        self._write(
            "UPDATE drains SET state = :state WHERE cluster = :cluster AND node = :node",
            node=node,
            state=state,
        )

    def taken_off(self, node: str) -> list[str]:
        """The workloads that the node's latest drain moved away, and that no later move brought back."""
        rows = self._read(
            """SELECT DISTINCT workload FROM moves AS away
               WHERE cluster = :cluster AND source = :node AND purpose = 'drain'
                 AND (state = 'running' OR node != source)
                 AND id > (SELECT total(after_move) FROM drains WHERE cluster = :cluster AND node = :node)
                 AND NOT EXISTS (SELECT * FROM moves WHERE cluster = :cluster AND workload = away.workload
                                                       AND id > away.id AND node = :node)
               ORDER BY id""",
            node=node,
        )
        return [row["workload"] for row in rows]

    def shutdowns(self) -> list[Move]:
        """Those that may have taken effect, and that no start has undone."""
        rows = self._read(
            """SELECT * FROM moves AS down
               WHERE cluster = :cluster AND action = 'shut-down'
                 AND state IN ('running', 'arrived', 'failed')
                 AND NOT EXISTS (SELECT * FROM moves WHERE cluster = :cluster AND workload = down.workload
                                   AND id > down.id AND action = 'start' AND state = 'arrived')
               GROUP BY workload ORDER BY id"""
        )
        return [_entry(row).move for row in rows]

    def within(self, node: str) -> "Journal":
        """For the drains of another layer that this node's drain brought about."""
        return Journal(self._database, lambda: f"{self._cluster_id()}/within/{node}")

    def _read(self, query: str, **values: object) -> list[sqlite3.Row]:
        return self._parsed(_as_it_is, query, **values)

    def _entries(self, query: str, **values: object) -> list[JournalEntry]:
        return self._parsed(_entry, query, **values)

    def _parsed(self, parse: Callable[[sqlite3.Row], T], query: str, **values: object) -> list[T]:
        """Each poll asks the same, and must not cost more as the journal grows."""
        database, values = self._database, {"cluster": self._cluster_id(), **values}
        question = (parse, query, database.damage, *values.items())
        return [*database.answers.get(question, lambda: [*map(parse, database.read(query, **values))])]

    def _write(self, statement: str, **values: object) -> int:
        return self._database.write(statement, cluster=self._cluster_id(), **values)


def _full_hour(moment: float) -> float:
    """So that the question stays the same for a while."""
    return moment // HOUR * HOUR if math.isfinite(moment) else moment


def _as_it_is(row: sqlite3.Row) -> sqlite3.Row:
    return row


def _timing(row: sqlite3.Row) -> tuple[float, Timing | None]:
    with suppress(ValidationError):
        if text := dict(row).get("timing"):
            return row["ended_at"], _timing_adapter().validate_json(text)
    return row["ended_at"], None


@cache
def _timing_adapter() -> TypeAdapter[Timing]:
    return TypeAdapter(tuple[Transfer, Amount])


def _stored(column: str, reason: Reason, move: Move) -> dict[str, str | None]:
    """With config keys, as the page shows the sentence too."""
    cause = json.dumps(reason.as_json()) if reason and isinstance(reason, Cause) else None
    return {column: say(reason, CONFIG_KEYS.on(move.platform)), f"{column}_cause": cause}


def _reason(row: sqlite3.Row, column: str) -> Reason:
    """A row without a cause that can be read still has its sentence."""
    try:
        return reason_from(json.loads(dict(row).get(f"{column}_cause") or ""), row[column])
    except ValueError:
        return str(row[column])


def _entry(row: sqlite3.Row) -> JournalEntry:
    added = dict(row).get  # a journal of an earlier version is read as it is
    owner, excused = row["owner"], added("excused") and True
    move = Move(
        **{column: row[column] for column in MOVE_COLUMNS},
        reason=_reason(row, "reason"),
        downtime=bool(row["downtime"]),
        owner=owner,
    )
    columns = ("id", "cluster", "state", "node", "requested_at", "ended_at", "handle")
    values = {column: row[column] for column in columns}
    return JournalEntry(
        move=move,
        **values,
        detail=_reason(row, "detail"),
        blame=added("blame"),
        disruption=added("disruption"),
        excused=excused,
    )
