"""Ceph, as `status` shows it."""

from collections.abc import Iterator

from rich.text import Text

from trimtab.cli.views.text import line
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceph import summary, troubles


def ceph_lines(snapshot: Snapshot) -> Iterator[Text]:
    if ceph := snapshot.ceph:
        yield line((summary(ceph), "red" if troubles(ceph) else ""))
        yield line()


def ceph_document(snapshot: Snapshot) -> dict[str, object]:
    if (ceph := snapshot.ceph) is None:
        return {}
    found = troubles(ceph)
    facts = {"healthy": not found, "verdict": summary(ceph), "reasons": found, "nodes": ceph.nodes}
    return {"ceph": facts | {"noout": None if ceph.unread and not ceph.noout else ceph.noout}}
