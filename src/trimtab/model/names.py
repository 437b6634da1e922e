"""Finds the node that a person meant."""

from collections.abc import Collection


def match_node(written: str, nodes: Collection[str]) -> str | None:
    """The exact name, else the only one that differs just in letter case or by a domain."""
    if written in nodes:
        return written
    folded = written.casefold()
    found = [name for name in nodes if name.casefold() == folded] or [
        name
        for name in nodes
        if folded.startswith(f"{name.casefold()}.") or name.casefold().startswith(f"{folded}.")
    ]
    return found[0] if len(found) == 1 else None
