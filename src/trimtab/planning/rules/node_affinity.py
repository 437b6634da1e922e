"""Node affinity: the pins and allowed nodes that keep a workload on some nodes only."""

from collections.abc import Iterator

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Barred, Wrong
from trimtab.model.snapshot import Pin, Snapshot, Workload
from trimtab.planning.rules.constraint import MOST_NODES, relaxation


def pins_of(workload: Workload) -> Iterator[Pin]:
    """Its pins, then `allowed_nodes` as a pin that knows no better reason."""
    yield from workload.pins
    if workload.allowed_nodes is not None:
        nodes = workload.allowed_nodes
        reason = (
            Cause(Barred.PINNED, nodes=nodes[:MOST_NODES], nodes_count=len(nodes))
            if nodes
            else Cause(Barred.ALLOWED_NOWHERE)
        )
        yield Pin(nodes=nodes, reason=reason)


def unmet_pin(snapshot: Snapshot, workload: Workload, node: str, *, strict: bool) -> Pin | None:
    pins = (pin for pin in pins_of(workload) if pin.strict == strict)
    return next((pin for pin in pins if node not in snapshot.nodes_of(pin)), None)


def misplacement(pin: Pin, node: str) -> Cause:
    return Cause(Wrong.MISPLACED if pin.strict else Wrong.NOT_PREFERRED, pin.reason, node=node)


def pin_refusal(snapshot: Snapshot, workload: Workload, target: str) -> Cause | None:
    if pin := unmet_pin(snapshot, workload, target, strict=True):
        return Cause(Barred.PIN_FORBIDS, pin.reason, nodes=[target], remedies=relaxation(pin))
    return None
