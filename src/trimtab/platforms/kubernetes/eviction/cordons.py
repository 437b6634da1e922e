"""The cordon of a drained node. Its annotation says whether the cordon is ours to lift."""

from trimtab.model.errors import NotPermitted, Refused
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import annotations_of, node_path, update
from trimtab.platforms.kubernetes.reading.node_constraints import CORDON
from trimtab.platforms.kubernetes.reading.parser import node_of
from trimtab.platforms.kubernetes.reading.values import KubernetesNode

OURS, FOUND = "cordoned", "found-cordoned"
FORMAT = "trimtab-drain/1"


def record(client: KubernetesClient, node: str, *, for_scale_in: bool = False) -> None:
    """One write, so that a kill cannot leave a cordon without its mark."""

    def cordon(row: Row) -> Row | None:
        old = _mark(row, node) if _is_cordoned(row) else None
        if old is None:
            mark = (FOUND if _is_cordoned(row) else OURS) + marks.SCALE_IN * for_scale_in
        else:
            mark = old if for_scale_in else old.removesuffix(marks.SCALE_IN)
        annotations = {marks.DRAIN: mark, marks.DRAIN_FORMAT: FORMAT}
        change = {"metadata": {"annotations": annotations}, "spec": {"unschedulable": True}}
        return None if mark == old else change

    try:
        update(client, node_path(node), cordon)
    except NotPermitted as error:  # a record on this machine alone would not keep the scheduler away
        raise Refused(f"{node} could not be cordoned, so nothing was evicted: {error}") from error


def clear(client: KubernetesClient, node: str) -> bool:
    def lift(row: Row) -> Row | None:
        if (mark := _mark(row, node)) is None:
            return None
        is_ours = not mark.startswith(FOUND)
        return _unmarked() | ({"spec": {"unschedulable": None}} if is_ours else {})

    return update(client, node_path(node), lift)


def is_outdated(row: Row) -> bool:
    """Somebody has lifted the cordon. Left there, the mark would claim the next one for us."""
    return marks.DRAIN in annotations_of(row) and not _is_cordoned(row)


def lingers(client: KubernetesClient, node: KubernetesNode) -> bool:
    """Whether the taint of a lifted cordon still keeps the scheduler away. `node` may be an old reading."""
    if not _is_only_tainted(node):
        return False
    row = client.find(node_path(node.name))
    return row is not None and _is_only_tainted(node_of(row))


def clear_outdated(client: KubernetesClient, node: str) -> bool:
    return update(client, node_path(node), lambda row: _unmarked() if is_outdated(row) else None)


def _mark(row: Row, node: str) -> str | None:
    """That of a later release does not tell us whose cordon it is."""
    annotations = annotations_of(row)
    if (mark := annotations.get(marks.DRAIN)) is None:
        return None
    if (written := annotations.get(marks.DRAIN_FORMAT, FORMAT)) != FORMAT:
        raise Refused(f"the drain of {node} is recorded in the format {written}; upgrade trimtab")
    return str(mark)


def _is_only_tainted(node: KubernetesNode) -> bool:
    return CORDON in node.taints and not node.unschedulable


def _unmarked() -> Row:
    return {"metadata": {"annotations": {marks.DRAIN: None, marks.DRAIN_FORMAT: None}}}


def _is_cordoned(row: Row) -> bool:
    return bool((row.get("spec") or {}).get("unschedulable"))
