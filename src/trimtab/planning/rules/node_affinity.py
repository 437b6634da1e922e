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


def has_lapsed(snapshot: Snapshot, workload: Workload, pin: Pin) -> bool:
    """A passive pin that a drain has broken does not call the workload back."""
    return bool(pin.passive) and workload.node not in snapshot.nodes_of(pin)


def unmet_pin(snapshot: Snapshot, workload: Workload, node: str, *, strict: bool) -> Pin | None:
    unmet = (pin for pin in pins_of(workload) if pin.strict == strict and node not in snapshot.nodes_of(pin))
    return next((pin for pin in unmet if not has_lapsed(snapshot, workload, pin)), None)


def misplacement(pin: Pin, node: str) -> Cause:
    return Cause(Wrong.MISPLACED if pin.strict else Wrong.NOT_PREFERRED, pin.reason, node=node)


def pin_refusal(snapshot: Snapshot, workload: Workload, target: str) -> Cause | None:
    """By the first of the pins that are neither passive nor guessed."""
    hard = (pin for pin in pins_of(workload) if pin.strict and not (pin.passive or pin.guessed))
    return next((forbids(pin, target) for pin in hard if target not in snapshot.nodes_of(pin)), None)


def forbids(pin: Pin, target: str) -> Cause:
    return Cause(Barred.PIN_FORBIDS, pin.reason, nodes=[target], remedies=relaxation(pin))
