"""Checks a policy, or runs one round of it offline."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from trimtab.cli import output
from trimtab.cli.views.text import Part, columns, line
from trimtab.config.files import read_bounded
from trimtab.model.wording import counted
from trimtab.scaling import offline
from trimtab.scaling.decision import TROUBLE, Decision
from trimtab.scaling.document import MAX_BYTES
from trimtab.scaling.lint import warnings_of
from trimtab.scaling.loader import load_policy
from trimtab.scaling.policy import COUNT_NAMES, Policy
from trimtab.scaling.ruling import Helpers
from trimtab.scaling.sandbox import Sandbox


def read_policy(path: Path) -> tuple[Policy, list[str]]:
    """With its warnings, which are also shown."""
    policy = load_policy(read_bounded(path, MAX_BYTES, str(path)), str(path))
    warnings = warnings_of(policy)
    output.warn(f"{path}: {warning}" for warning in warnings)
    return policy, warnings


def check(path: Path, as_json: bool) -> None:
    policy, warnings = read_policy(path)
    if as_json:
        names: dict[str, object] = {
            kind: [one.name for one in policy.groups if one.kind == kind] for kind in COUNT_NAMES
        }
        output.show_json({**names, "warnings": warnings})
    else:
        scaled = f"{counted(len(policy.nodes), 'node group')} and {counted(len(policy.services), 'service')}"
        output.show([line(f"{path} is valid. It scales {scaled}.")])


def evaluate(path: Path, values_path: Path, as_json: bool) -> None:
    policy, warnings = read_policy(path)
    content = read_bounded(values_path, MAX_BYTES, str(values_path))
    if values_path.suffix.lower() == ".json":
        content = content.replace(b"\t", b" ")  # JSON may be indented with tabs, and YAML may not
    values = offline.parse_values(content, str(values_path))
    unused = list(offline.unused(policy, values))
    output.warn(f"{values_path}: {warning}" for warning in unused)
    with Sandbox() as sandbox:
        decisions = offline.evaluate(policy, values, Helpers(sandbox), time.time())
    if as_json:
        counts: dict[str, object] = {
            kind: {one.name: one.count for one in decisions if one.kind == kind} for kind in COUNT_NAMES
        }
        output.show_json({**counts, "decisions": list(map(_shown, decisions)), "warnings": warnings + unused})
    else:
        output.show(_lines(decisions))


def _shown(decision: Decision) -> dict[str, object]:
    """Without what only a running policy has."""
    hidden = ("time", "trouble_since", "dry_run")
    return {key: value for key, value in asdict(decision).items() if key not in hidden}


def _lines(decisions: Sequence[Decision]) -> Iterator[Text]:
    rows: list[list[Part]] = [
        [one.key, f"{one.before} -> {one.count}", (one.reason, "yellow" if one.outcome in TROUBLE else "")]
        for one in decisions
    ]
    for decision, row in zip(decisions, columns(rows), strict=True):
        yield row
        yield from (line(f"    note: {note}") for note in decision.notes)
        yield from (line(f"    printed: {text}") for text in decision.printed.splitlines())
    if not decisions:
        yield line("The policy scales nothing.")
