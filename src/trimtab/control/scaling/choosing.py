"""Which node a shrinking group gives up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from trimtab.model.errors import Refused
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
from trimtab.planning.problems import on_closed_node_text

MOST_PLANS = 20


def cheapest_to_empty(
    snapshot: Snapshot,
    candidates: Collection[str],
    plan_drain: Callable[[str], Plan],
    preference: Mapping[str, float] | None = None,
) -> tuple[str, Plan]:
    """The node, with the plan that proves that the rest fits. Raises Refused with each node's obstacle.

    `preference` goes before cost: of the nodes that can be emptied, those with the highest come first.
    An absent node has 0.
    """
    least: dict[str, float] = defaultdict(float)  # no plan costs less than moving what is there
    for workload in snapshot.workloads:
        least[workload.node] += workload.cost
    stuck = {workload.node for workload in snapshot.workloads if not workload.movable}
    stuck.update(name for name in candidates if _why_not_ours(snapshot, name))
    rank = {name: -(preference or {}).get(name, 0) for name in candidates}
    best: tuple[float, float, str, Plan] | None = None
    obstacles = []
    for name in sorted(candidates, key=lambda one: (one in stuck, rank[one], least[one], one))[:MOST_PLANS]:
        if best and best[:2] <= (rank[name], least[name]):
            break
        if why := _why_not_ours(snapshot, name) or _why_not_empty(snapshot, plan := plan_drain(name)):
            obstacles.append(f"{name} ({why})")
        elif best is None or (rank[name], plan.cost) < best[:2]:
            best = rank[name], plan.cost, name, plan
    if best is None:
        raise Refused(f"cannot empty {listed(obstacles, 'or', most=4)}")
    return best[2:]


def require_spare(snapshot: Snapshot, nodes: Collection[str], count: int) -> None:
    """A node that is out counts for the orchestrator, but must not take the place of one that works."""
    out = [f"{name} ({why})" for name in sorted(nodes) if (why := _why_not_ours(snapshot, name))]
    if out and 0 < len(nodes) - len(out) <= count:
        raise Refused(
            f"it would leave fewer than {counted(count, 'working node')}, given {listed(out, most=4)}"
        )


def _why_not_ours(snapshot: Snapshot, name: str) -> str | None:
    if (node := snapshot.node_by_name.get(name)) is None:
        return "it has left the cluster"
    return f"{node.state}: {node.reason}" if node.state in ("offline", "maintenance") else None


def _why_not_empty(snapshot: Snapshot, plan: Plan) -> str | None:
    """A drain for maintenance may use up the room kept for failures. Saving a machine may not."""
    for entry in (*plan.undrained, *(one for one in plan.unresolved if one.purpose == "failover")):
        # The plan supposes that the node is in maintenance. It is not.
        reason = entry.reason.removeprefix(f"{on_closed_node_text(entry.node or '')}; ")
        workload = snapshot.workload_by_id.get(entry.workload or "")
        return f"{workload.id}: {reason}" if workload else reason
    return None
