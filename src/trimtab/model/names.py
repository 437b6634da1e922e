"""Finds the node or workload that a person meant."""

import re
from collections.abc import Collection

from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import owner_names


def match_node(written: str, nodes: Collection[str]) -> str | None:
    """The exact name, also after `node/`, else the only one that differs in letter case or by a domain."""
    if written in nodes:
        return written
    if (written := re.sub(r"(?i)^(nodes?|no)/", "", written)) in nodes:
        return written
    folded = written.casefold()
    found = [name for name in nodes if name.casefold() == folded] or [
        name
        for name in nodes
        if folded.startswith(f"{name.casefold()}.") or name.casefold().startswith(f"{folded}.")
    ]
    return found[0] if len(found) == 1 else None


def match_workloads(written: str, snapshot: Snapshot) -> list[Workload]:
    """By id, else by name, else by owner."""
    if written in snapshot.workload_by_id:
        return [snapshot.workload_by_id[written]]
    alike = [each for each in snapshot.workloads if written and each.name.casefold() == written.casefold()]
    named = [each for each in alike if each.name == written] or alike
    return named or [each for each in snapshot.workloads if written in owner_names(each.owner)]
