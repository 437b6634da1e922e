"""A failure written as a drain. The other workloads that its plan moves are those that are in the way."""

from dataclasses import replace

from trimtab.model.snapshot import Snapshot
from trimtab.planning.ceilings import for_restarts
from trimtab.planning.failover.outage import Failure


def as_drain(scoped: Snapshot, real: Snapshot, failure: Failure) -> tuple[Snapshot, frozenset[str]]:
    """With the workloads that would restart. They do so at no cost, bound by what is strict in `real`."""
    lost = {each.id for each in real.workloads if (each.moving_to or each.node) in failure}
    restarting = frozenset(
        key for key in lost if (each := real.workload_by_id[key]).running and not each.node_bound
    )
    workloads = []
    for workload, bound in zip(scoped.workloads, real.workloads, strict=True):
        if workload.id in restarting:
            pins, node = tuple(pin for pin in bound.pins if pin.strict), bound.moving_to or bound.node
            workloads.append(
                replace(bound, node=node, moving_to=None, movable=True, drain_only=False, cost=0, pins=pins)
            )
        elif workload.id not in lost:
            workloads.append(workload)
    down = lost - restarting
    rules = [rule.without(down if rule.strict else lost) for rule in real.rules]
    nodes = tuple(replace(node, state="maintenance") if node.name in failure else node for node in real.nodes)
    drain = replace(scoped, nodes=nodes, workloads=tuple(workloads), rules=tuple(rules))
    return for_restarts(drain), restarting
