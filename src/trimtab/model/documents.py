"""Reads snapshots and plans from JSON. `trimtab.text.json` writes them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

from trimtab.model.cause import CAUSE_KEYS, Reason, reason_from
from trimtab.model.errors import InputError
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Rule, Snapshot
from trimtab.model.validation import input_error, validated
from trimtab.model.wording import suggestion

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 256 * 2**20
SENTENCE_KEYS = {key: {one for one in CAUSE_KEYS if CAUSE_KEYS[one] == key} for key in CAUSE_KEYS.values()}


def parse_snapshot(content: bytes, source: str = "snapshot") -> Snapshot:
    snapshot = _parse(Snapshot, "trimtab-snapshot/1", content, source)
    inside = _inconsistencies(snapshot.inner) if snapshot.inner else ()
    if problems := [*_inconsistencies(snapshot), *(f"inner.{problem}" for problem in inside)]:
        raise input_error(source, problems)
    return _with_inferred_marked(snapshot) if snapshot.inner else snapshot


def _with_inferred_marked(layer: Snapshot) -> Snapshot:
    """Release 0.1.0 told the rules that join two layers only by their names."""

    def marked(rule: Rule) -> Rule:
        if rule.name.startswith("replicas:"):
            return replace(rule, inferred="replicas")
        return replace(rule, inferred="role") if rule.name in ("control-plane", "voters") else rule

    inner = layer.inner and _with_inferred_marked(layer.inner)
    return replace(layer, rules=tuple(map(marked, layer.rules)), inner=inner)


def parse_plan(content: bytes, source: str = "plan") -> Plan:
    return _parse(Plan, "trimtab-plan/1", content, source)


def parse_json(content: bytes, most_bytes: int, source: str, *, with_causes: bool = False) -> object:
    if len(content) > most_bytes:
        raise InputError(f"{source}: larger than the limit of {most_bytes >> 20} MiB")
    try:
        return json.loads(content, object_hook=partial(_with_causes, {}) if with_causes else None)
    except RecursionError:
        raise InputError(f"{source}: nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None


def _with_causes(seen: dict[str, tuple[object, Reason]], fields: dict[str, Any]) -> dict[str, Any]:
    """Joins each sentence with the cause beside it. What does not match is left for validation to name."""
    if SENTENCE_KEYS.keys().isdisjoint(fields):
        return fields
    for key in CAUSE_KEYS.keys() & fields.keys():
        text, data = fields[key], fields.get(CAUSE_KEYS[key])
        with suppress(ValueError):
            if isinstance(text, str) and isinstance(data, dict):
                if text not in seen or seen[text][0] != data:  # thousands of pods may share one
                    seen[text] = data, reason_from(data, text)
                fields[key] = seen[text][1]
            elif isinstance(text, list) and isinstance(data, list):
                # A person may have deleted a warning, and not its cause.
                fields[key] = list(map(reason_from, data, text)) if len(data) == len(text) else text
            elif not _is_cause(data):
                continue
            del fields[CAUSE_KEYS[key]]
    for key in SENTENCE_KEYS.keys() & fields.keys():
        if SENTENCE_KEYS[key].isdisjoint(fields) and _is_cause(fields[key]):  # its sentence was deleted
            del fields[key]
    return fields


def _is_cause(data: object) -> bool:
    """Or a list of them, as opposed to a label or a node set that has the same name."""
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and isinstance(first.get("kind"), str)


def _parse(kind: type[T], expected: str, content: bytes, source: str) -> T:
    data = parse_json(content, MAX_DOCUMENT_BYTES, source, with_causes=True)
    if isinstance(data, dict) and data.get("format", expected) != expected:
        raise InputError(f"{source}: format: is {data['format']!r:.40}, and this needs '{expected}'")
    return validated(TypeAdapter(kind), data, source)


def _inconsistencies(snapshot: Snapshot) -> Iterator[str]:
    nodes = snapshot.node_by_name
    if snapshot.inner and snapshot.inner.inner:
        yield "inner.inner: there can be only two layers"
    yield from _repeats("nodes", "name", (node.name for node in snapshot.nodes))
    yield from _repeats("workloads", "id", (workload.id for workload in snapshot.workloads))
    for index, workload in enumerate(snapshot.workloads):
        for key, name in (("node", workload.node), ("moving_to", workload.moving_to)):
            if name is not None and name not in nodes:
                hint = suggestion(name, nodes) if len(nodes) * index < 10_000 else ""
                yield f"workloads[{index}].{key}: there is no node '{name}'{hint}"
        if workload.growth and workload.growth.likely > workload.growth.most:
            yield f"workloads[{index}].growth.likely: is more than `most`"
        for pin in workload.pins:
            if isinstance(pin.nodes, str) and pin.nodes not in snapshot.node_sets:
                yield f"workloads[{index}].pins: there is no node set '{pin.nodes}'"
    for index, rule in enumerate(snapshot.rules):
        yield from _rule_problems(snapshot, rule, f"rules[{index}]")
    yield from _strangers(snapshot)


def _strangers(snapshot: Snapshot) -> Iterator[str]:
    """A misspelt name would let a node go that is needed."""
    for index, quorum in enumerate(snapshot.quorums or ()):
        for name in sorted(quorum.votes.keys() - set(quorum.nodes)):
            yield f"quorums[{index}].votes: '{name}' is not one of its nodes"
    for index, daemon in enumerate(snapshot.ceph.daemons if snapshot.ceph else ()):
        if daemon.service == "osd" and daemon.node is not None and daemon.node not in snapshot.node_by_name:
            yield f"ceph.daemons[{index}].node: there is no node '{daemon.node}'"
    for index, pool in enumerate((snapshot.ceph and snapshot.ceph.pools) or ()):
        for name in sorted(pool.copies.keys() - snapshot.node_by_name.keys()):
            yield f"ceph.pools[{index}].copies: there is no node '{name}'"
    for index, daemon_set in enumerate(snapshot.daemon_sets or ()):
        for name in sorted({*daemon_set.nodes, *daemon_set.down} - snapshot.node_by_name.keys()):
            yield f"daemon_sets[{index}]: there is no node '{name}'"


def _rule_problems(snapshot: Snapshot, rule: Rule, key: str) -> Iterator[str]:
    yield from _repeats(f"{key}.workloads", "id", rule.members)
    for field, members in (("workloads", rule.workloads), ("others", rule.others)):
        for member in members:
            if member not in snapshot.workload_by_id:
                yield f"{key}.{field}: there is no workload '{member}'"
    if rule.others and rule.kind not in ("apart", "near"):
        yield f"{key}.others: only an apart or near rule has them"
    if rule.passive and rule.kind not in ("apart", "spread"):
        yield f"{key}.passive: only an apart or spread rule can be"
    if isinstance(rule.nodes, str) and rule.nodes not in snapshot.node_sets:
        yield f"{key}.nodes: there is no node set '{rule.nodes}'"


def _repeats(key: str, what: str, names: Iterable[str]) -> Iterator[str]:
    for name, count in Counter(names).items():
        if count > 1:
            yield f"{key}: the {what} '{name}' occurs {count} times"
