"""Whether a workload may leave its node, by its own state and that of the node."""

from trimtab.model.cause import Cause, Reason, is_kind
from trimtab.model.kinds.claims import Assumed
from trimtab.model.kinds.planning import Held, NodeIs, Wrong
from trimtab.model.problem import condition_of
from trimtab.model.snapshot import Node, Snapshot, Workload


def why_fixed(workload: Workload, source: Node) -> Reason | None:
    """Why it may not leave the node at all."""
    if workload.moving_to is not None:
        return Cause(Held.ALREADY_MOVING, target=workload.moving_to)
    if source.is_off:
        return state_of(source)
    if not workload.movable:
        return workload.reason or Cause(Held.NOT_MOVABLE)
    if source.state == "maintenance":
        return None
    if workload.drain_only:
        return workload.reason or Cause(Held.DRAIN_ONLY)
    if workload.backup and workload.backup.is_in_the_way(workload.cost):
        return workload.backup.reason
    if None in workload.used.values() or None in workload.assigned.values():
        return Cause(Held.USE_UNKNOWN)
    return None


def why_held(snapshot: Snapshot, workload: Workload) -> Reason | None:
    """Why the planner does not consider moving it."""
    source = snapshot.node_by_name[workload.node]
    unmeasured = source.name in snapshot.unmeasured and source.state != "maintenance"
    return why_fixed(workload, source) or (
        Cause(NodeIs.LOAD_UNKNOWN, nodes=[source.name]) if unmeasured else None
    )


def is_drained(snapshot: Snapshot, workload: Workload) -> bool:
    return snapshot.node_by_name[workload.node].state == "maintenance"


def restarts_elsewhere(workload: Workload) -> bool:
    """If its node fails. A ban on moving it does not matter then."""
    return workload.running and not workload.node_bound


def why_leaving(node: Node) -> Cause:
    """Said of a workload on a node that is to be emptied."""
    if node.failed:
        return Cause(Wrong.ON_FAILED_NODE, node=node.name)
    is_assumed = is_kind(node.reason, Assumed.TO_BE_DRAINED)
    return Cause(Assumed.HAS_TO_LEAVE if is_assumed else Wrong.ON_DRAINED_NODE, node=node.name)


def state_of(node: Node) -> Cause:
    if is_kind(node.reason, Assumed.TO_BE_DRAINED):
        return Cause(Assumed.TO_BE_DRAINED, node=node.name)
    if node.state == "maintenance":
        return Cause(NodeIs.IN_MAINTENANCE, node.reason, node=node.name)
    if condition_of(node) == "left-alone":
        return Cause(NodeIs.LEFT_ALONE, node.reason, node=node.name)
    return Cause(NodeIs.NODE_STATE, node.reason, node=node.name, state=node.state)
