"""Finds the node or workload that a person meant."""

import re
from collections.abc import Collection

from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import owner_names

# kubectl's words for each kind, as in deploy/web.
KINDS = {
    word: kind
    for kind, *short in map(
        str.split,
        (
            "Pod po",
            "Deployment deploy",
            "StatefulSet sts",
            "ReplicaSet rs",
            "Job",
            "ReplicationController rc",
        ),
    )
    for word in (kind.lower(), f"{kind.lower()}s", *short)
}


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


def match_workloads(written: str, snapshot: Snapshot, namespace: str | None = None) -> list[Workload]:
    """By id, else by name, else by owner, else as kubectl's KIND/NAME. `namespace` bars pods of others."""
    among = [each for each in snapshot.workloads if not namespace or each.id.startswith(f"{namespace}/")]
    alike = [each for each in among if written and each.name.casefold() == written.casefold()]
    kind, name = _typed(written) if snapshot.platform == "kubernetes" else (None, "")
    return (
        [each for each in among if each.id == written]
        or [each for each in alike if each.name == written]
        or alike
        or [each for each in among if written in owner_names(each.owner)]
        or [each for each in among if kind == "Pod" and each.name == name]
        or [each for each in among if kind and (each.owner or "").endswith(f"/{kind}/{name}")]
    )


def is_typed_owner(written: str, snapshot: Snapshot) -> bool:
    """As in deploy/web, unless that is a namespace and a name."""
    is_plain = any(written in (each.id, *owner_names(each.owner)) for each in snapshot.workloads)
    return _typed(written)[0] not in (None, "Pod") and not is_plain


def _typed(written: str) -> tuple[str | None, str]:
    word, slash, name = written.partition("/")
    return KINDS.get(word.lower().partition(".")[0]) if slash else None, name
