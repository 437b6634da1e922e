"""The journal of decisions: each with its inputs, and what came of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from trimtab.autoscaling.policy.decision import Decision
from trimtab.execution.database import Database
from trimtab.model.cause import Reason, reason_json
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS

Result = Literal[
    "none",  # there was nothing to do
    "observed",  # observe_only, or m_dryrun
    "waiting",  # an earlier change of the group is under way
    "held",  # by the orchestrator's limits or a pause, or after a failure
    "started",
    "done",
    "failed",
]

MOST_ROWS = 50_000  # of notable decisions, and as many of the rest
LONGEST_INPUT = 1000  # characters of JSON
MOST_INPUTS = 50
WRITTEN_FIELDS = [one.name for one in fields(Decision) if one.name != "trouble_since"]
_written = attrgetter(*WRITTEN_FIELDS)


@dataclass(frozen=True, slots=True)
class DecisionRecord:
    """A decision, and what came of it."""

    policy: str  # its stack
    decision: Decision
    result: Result = "none"
    detail: Reason = ""
    held_since: float | None = None  # since when the group has not been able to follow its policy
    id: int = 0

    def document(self) -> dict[str, Any]:
        """As JSON data. It is made for every decision of every round, for which `to_json` is too slow."""
        decision = self.decision
        data = {
            "policy": self.policy,
            **dict(zip(WRITTEN_FIELDS, _written(decision), strict=True)),
            "reason": say(decision.reason, CONFIG_KEYS),
            "cause": decision.reason.as_json(),
            "inputs": {
                name: _shortened(value) for name, value in islice(decision.inputs.items(), MOST_INPUTS)
            },
            "result": self.result,
            "detail": say(self.detail, CONFIG_KEYS),
            "held_since": self.held_since,
        }
        if decision.notes:
            data |= to_json({"notes": decision.notes}, CONFIG_KEYS)
        if self.detail:
            data["detail_cause"] = reason_json(self.detail)
        return data


def _shortened(value: object) -> object:
    if isinstance(value, float | int) or len(text := json.dumps(value)) <= LONGEST_INPUT:
        return value
    return f"{text[:LONGEST_INPUT]}..."


class _DecisionFile(Database):
    file_name, version = "decisions.sqlite", 1
    schema = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time REAL NOT NULL,
        name TEXT NOT NULL,
        notable INTEGER NOT NULL,   -- a change, or the beginning or end of a hold
        document TEXT NOT NULL
    );
    CREATE INDEX IF NOT EXISTS decisions_by_weight ON decisions (notable, id);
    PRAGMA user_version = 1;
    COMMIT;
    """


class DecisionJournal:
    """The scaling decisions that were made on this machine, on disk."""

    def __init__(self, directory: Path) -> None:
        self._file = _DecisionFile(directory)

    def prepare(self) -> None:
        self._file.prepare()

    def add(self, records: Sequence[tuple[DecisionRecord, bool]]) -> list[DecisionRecord]:
        """Each with whether it is notable. Returns them with their ids."""
        added = []
        with self._file.transaction() as rows:
            for record, notable in records:
                values = (record.decision.time, record.decision.name, notable, json.dumps(record.document()))
                row = rows.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
                added.append(replace(record, id=row or 0))
        return added

    def amend(self, records: Sequence[DecisionRecord]) -> None:
        with self._file.transaction() as rows:
            changes = [(json.dumps(one.document()), one.result == "done", one.id) for one in records]
            rows.executemany(
                "UPDATE decisions SET document = ?, notable = notable OR ? WHERE id = ?", changes
            )

    def prune(self, before: float) -> None:
        """Rounds in which nothing happened never push out those in which something did."""
        with self._file.transaction() as rows:
            rows.execute("DELETE FROM decisions WHERE time < ?", (before,))
            rows.executemany(
                """DELETE FROM decisions WHERE notable = :notable AND id <= (SELECT id FROM decisions
                   WHERE notable = :notable ORDER BY id DESC LIMIT 1 OFFSET :most)""",
                [{"notable": notable, "most": MOST_ROWS} for notable in (0, 1)],
            )

    def read(self, limit: int, name: str | None = None, *, every: bool = False) -> list[dict[str, Any]]:
        """Newest first. Creates nothing."""
        rows = self._file.read(
            "SELECT document FROM decisions WHERE (:every OR notable) AND coalesce(name = :name, 1)"
            " ORDER BY id DESC LIMIT :limit",
            every=every,
            name=name,
            limit=limit,
        )
        return [json.loads(row["document"]) for row in rows]

    def changes(self, limit: int) -> list[dict[str, Any]]:
        """Changes and holds, newest first. The end of a hold is no row, but that hold's `held_until`."""
        rows = self._file.read(
            """SELECT document, iif(json_extract(document, '$.held_since') IS NULL, NULL, (
                   SELECT time FROM decisions AS later
                   WHERE notable = 1 AND id > one.id AND name = one.name
                     AND json_extract(document, '$.policy', '$.kind')
                         = json_extract(one.document, '$.policy', '$.kind')
                     AND json_extract(document, '$.held_since') IS NULL
                   ORDER BY id LIMIT 1)) AS held_until
               FROM decisions AS one
               WHERE notable = 1 AND json_extract(document, '$.result', '$.held_since') != '["none",null]'
               ORDER BY id DESC LIMIT :limit""",
            limit=limit,
        )
        return [{**json.loads(row["document"]), "held_until": row["held_until"]} for row in rows]

    def last_news(self) -> list[dict[str, Any]]:
        """The latest notable decision of each group."""
        rows = self._file.read(
            """SELECT max(id), document FROM decisions WHERE notable = 1
               GROUP BY name, json_extract(document, '$.policy', '$.kind')"""
        )
        return [json.loads(row["document"]) for row in rows]
