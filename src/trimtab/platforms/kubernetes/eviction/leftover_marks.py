"""Finds the passing marks that are on a cluster, whichever run set them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from trimtab.model.clock import Clock
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.eviction import cordons, surge
from trimtab.platforms.kubernetes.objects import NODES, expiry_in
from trimtab.platforms.kubernetes.reading.parser import id_of, labels_of
from trimtab.platforms.kubernetes.steering import node_marks
from trimtab.platforms.kubernetes.steering.admission import WebhookOrders


@dataclass(frozen=True, slots=True)
class Mark:
    """Something temporary that a run put on the cluster, and how to remove it."""

    text: str
    expires: float
    remove: Callable[[], object]


def marks_on(client: KubernetesClient, clock: Clock, armings: WebhookOrders) -> Iterator[Mark]:
    for found in client.items(NODES, lambda row: list(_of_node(client, row))):
        yield from found
    for row in surge.unfinished(client):
        expires = expiry_in(labels_of(row)[marks.SURGE])
        yield Mark(f"the extra replica of {id_of(row)}", expires, partial(surge.undo, client, clock, row))
    for arming in armings.read().values():
        remove = partial(armings.withdraw, arming)
        yield Mark(f"the webhook's arming for {arming.target}", arming.until, remove)


def _of_node(client: KubernetesClient, row: Row) -> Iterator[Mark]:
    name = id_of(row)
    for value in (taint.get("value", "") for taint in node_marks.our_taints(row)):
        remove = partial(node_marks.untaint, client, [name], value.__eq__)
        yield Mark(f"the soft taint on {name}", expiry_in(value), remove)
    for key, value in labels_of(row).items():
        if key.startswith(marks.TARGET):
            remove_label = partial(node_marks.label, client, name, key, None)
            yield Mark(f"the steering label on {name}", expiry_in(value), remove_label)
    if cordons.is_outdated(row):
        yield Mark(
            f"the record of a lifted cordon on {name}", 0, partial(cordons.clear_outdated, client, name)
        )
