"""Puts our soft taint on a target's rivals, or a label on the target. The value of both is `RUN.EXPIRY`."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import node_path, update
from trimtab.platforms.kubernetes.reading.parser import labels_of

AT_ONCE = 4


def our_taints(node: Row) -> list[Row]:
    return [taint for taint in _taints(node) if taint["key"] == marks.STEERING_TAINT]


def taint(client: KubernetesClient, nodes: Iterable[str], run: str, until: float) -> None:
    ours = {"key": marks.STEERING_TAINT, "value": f"{run}.{until:.0f}", "effect": "PreferNoSchedule"}
    _edit(
        client, nodes, lambda node: [*(each for each in _taints(node) if each not in our_taints(node)), ours]
    )


def untaint(client: KubernetesClient, nodes: Iterable[str], wanted: Callable[[str], bool]) -> list[str]:
    """`wanted` judges a taint's value. Returns the nodes that had such a one."""

    def without(node: Row) -> list[Row]:
        gone = [taint for taint in our_taints(node) if wanted(taint.get("value", ""))]
        return [taint for taint in _taints(node) if taint not in gone]

    return _edit(client, nodes, without)


def label(client: KubernetesClient, node: str, key: str, value: str | None) -> None:
    """None removes it."""
    patch = {"metadata": {"labels": {key: value}}}
    update(client, node_path(node), lambda row: None if labels_of(row).get(key) == value else patch)


def _edit(
    client: KubernetesClient, nodes: Iterable[str], taints_for: Callable[[Row], list[Row]]
) -> list[str]:
    def patch(node: Row) -> Row | None:
        taints = taints_for(node)
        return None if taints == _taints(node) else {"spec": {"taints": taints or None}}

    with ThreadPoolExecutor(AT_ONCE) as pool:  # all are tried, even if one fails
        tries = {name: pool.submit(update, client, node_path(name), patch) for name in nodes}
    return [name for name, changed in tries.items() if changed.result()]


def _taints(node: Row) -> list[Row]:
    return (node.get("spec") or {}).get("taints") or []
