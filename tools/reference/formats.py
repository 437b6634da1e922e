"""Every field of the documents, and every format that the source names.

A field with a docstring gets a row. The others are listed by name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import MISSING, Field, fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

from pydantic.fields import FieldInfo

import trimtab
from tools.reference.docstrings import meaning
from tools.reference.markdown import code, table
from trimtab.autoscaling.decision_journal import _DecisionFile
from trimtab.autoscaling.store import _StoreFile
from trimtab.execution import journal
from trimtab.model.cause import Cause
from trimtab.model.diagnosis import Diagnosis
from trimtab.model.plan import Move, Plan, Unresolved
from trimtab.model.snapshot import Node, Pin, Rule, Snapshot, Workload

DOCUMENTS = (Snapshot, Node, Workload, Pin, Rule, Plan, Move, Unresolved, Diagnosis)
USES = {
    "Files that you save": "snapshot plan bundle",
    "Printed or sent": "what-if report roll doctor cleanup log event",
    "Stored for locks, pauses and problems": "identities lease room pause problems",
    "Stored for maintenance and power": "drain emptied roll-state roll-status noout power",
    "Stored for evictions": "trail arming steered",
    "Stored for scaling": "scaling-state scale-in groups group-pause machines node-deletions pod-orders "
    "worker terraform prometheus",
}


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _key(field: Field, annotation: object, seen: set[object]) -> str:
    """As it is stored, with the keys under it unless they are listed elsewhere."""
    parts = list(_parts(annotation))
    aliases = (part.alias for part in parts if isinstance(part, FieldInfo) and part.alias)
    key = code(next(aliases, field.name))
    for kind in parts:
        if isinstance(kind, type) and is_dataclass(kind) and kind not in seen:
            seen.add(kind)
            hints = get_type_hints(kind, include_extras=True)
            key += f" ({', '.join(_key(one, hints[one.name], seen) for one in fields(kind))})"
    return key


def _default(field: Field) -> str:
    if field.default is MISSING:
        return "required" if field.default_factory is MISSING else ""
    return code(str(field.default).lower()) if field.default else ""


def _section(kind: type, seen: set[object]) -> Iterator[str]:
    hints, rows, required, others = get_type_hints(kind, include_extras=True), [], [], []
    for field in fields(kind):
        key, default = _key(field, hints[field.name], seen), _default(field)
        if said := meaning(kind, field.name, hints[field.name]):
            rows.append((key, default, said))
        elif default != "required":
            others.append(key)
        if default == "required":
            required.append(key.partition(" ")[0])
    yield f"## {kind.__name__}"
    yield f"Required: {', '.join(required)}."
    yield table(("Key", "Default", "Meaning"), rows)
    yield f"Other keys: {', '.join(others)}."


def _versions() -> Iterator[tuple[str, str]]:
    found = defaultdict(set)
    for file in Path(trimtab.__file__).parent.rglob("*.py"):
        for name, version in re.findall(r"\btrimtab-([a-z-]+)/([0-9]+)\b", file.read_text("utf-8")):
            found[name].add(int(version))
    if odd := set(found).symmetric_difference(" ".join(USES.values()).split()):
        raise SystemExit(f"USES in tools/reference/formats.py and the source differ in {sorted(odd)}")
    for use, names in USES.items():
        yield use, code(*(f"trimtab-{name}/{max(found[name])}" for name in names.split()))
    databases = {journal.FILE_NAME: journal.VERSION}
    databases |= {one.file_name: one.version for one in (_DecisionFile, _StoreFile)}
    yield "SQLite, by `user_version`", ", ".join(f"`{name}` {version}" for name, version in databases.items())


def text() -> str:
    seen: set[object] = {*DOCUMENTS, Cause}
    sections = [part for kind in DOCUMENTS for part in _section(kind, seen)]
    return "\n\n".join([*sections, "## Versions", table(("Use", "Formats"), _versions())])
