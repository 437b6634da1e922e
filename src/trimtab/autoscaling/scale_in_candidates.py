"""Which nodes a shrinking group gives up. Nothing here does I/O."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import NodeIs
from trimtab.model.kinds.scaling import (
    ShrinkObstacle,
)
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Node, Snapshot
from trimtab.planning.removal import REPLICAS, Removal, why_never, why_not_remove

MOST_PLANS = 20  # for each node that goes
MOST_OBSTACLES = 4  # kinds of them, in one cause


@dataclass(frozen=True, slots=True, kw_only=True)
class ScaleInChoice:
    """The nodes chosen for removal, their drain, and why not the others."""

    nodes: tuple[str, ...]
    plan: Plan | None  # drains them all at once, so nothing lands on one that is about to go
    causes: tuple[Cause, ...]  # what the gate has against other candidates, whatever is moved
    obstacles: Mapping[str, Cause]  # by candidate that was turned down


def choose_nodes(
    snapshot: Snapshot,
    goal: Goal,
    candidates: Collection[str],
    count: int,
    plan_for: Callable[[Goal], Plan],
    preference: Mapping[str, float] | None = None,
) -> ScaleInChoice:
    """Up to `count` that may be destroyed together, once the plan is carried out and nothing terminates.

    `preference` goes before cost: of the nodes that can go, those with the highest come first.
    An absent node has 0.
    """
    relax = tuple(name for name in goal.relax if name == REPLICAS)  # only our own rules may give way
    goal = replace(goal, fate="destroyed", repair_rules=False, repair_pins=False, relax=relax)
    least: dict[str, float] = defaultdict(float)  # no plan costs less than moving what is there
    for workload in snapshot.workloads:
        least[workload.node] += workload.cost
    stuck = {workload.node for workload in snapshot.workloads if not workload.may_leave_to_save}
    rank = {name: -(preference or {}).get(name, 0) for name in candidates}
    order = sorted(candidates, key=lambda name: (name in stuck, rank[name], least[name], name))
    barred = {name: bars(snapshot, (name,)) for name in order}
    obstacles = {
        name: why for name in order if (why := Cause.all(*barred[name], most=3) or why_out(snapshot, name))
    }
    chosen: tuple[str, ...] = ()
    plan = None
    while len(chosen) < count:
        best, spent = (math.inf, math.inf), sum(least[name] for name in chosen)
        kept = chosen
        for name in [name for name in order if name not in obstacles and name not in kept][:MOST_PLANS]:
            if best <= (rank[name], spent + least[name]):
                break
            tried = plan_for(replace(goal, drain=(*kept, name)))
            if why := _shortcoming(snapshot, tried, name):
                obstacles[name] = why
            elif (rank[name], tried.cost) < best:
                best, chosen, plan = (rank[name], tried.cost), (*kept, name), tried
        if chosen == kept:
            break
    causes = tuple(cause for name in order for cause in barred[name])
    return ScaleInChoice(nodes=chosen, plan=plan, causes=causes, obstacles=obstacles)


def why_none_goes(obstacles: Mapping[str, Cause]) -> Cause:
    """A group's nodes tend to stay for one reason, so each kind of obstacle is given for one node only."""
    alike: dict[object, list[str]] = defaultdict(list)
    for name, obstacle in obstacles.items():
        quoted = [part for one in obstacle.walk() for part in one.because if isinstance(part, str)]
        alike[frozenset(one.kind for one in obstacle.walk()), frozenset(quoted)].append(name)
    told: list[Cause] = []
    for first, *others in list(alike.values())[:MOST_OBSTACLES]:
        told.append(obstacles[first])
        if others:
            told.append(Cause(ShrinkObstacle.OBSTACLES_ALIKE, nodes=others))
    return Cause(ShrinkObstacle.NO_NODE_REMOVABLE, *told, nodes=sorted(obstacles))


def why_not_destroy(snapshot: Snapshot, nodes: tuple[str, ...], failover: int = 0) -> list[Cause]:
    """The gate, on the terms of scale-in. A rule that names a node is no person who asks for it."""
    return why_not_remove(snapshot, Removal(nodes=nodes, fate="destroyed", failover=failover))


def why_not_destroy_absent(snapshot: Snapshot, absent: Node) -> list[Cause]:
    """Of one that the cluster does not list, and that so adds nothing to its headroom."""
    return why_not_destroy(replace(snapshot, nodes=(*snapshot.nodes, absent)), (absent.name,))


def bars(snapshot: Snapshot, nodes: tuple[str, ...]) -> list[Cause]:
    """The causes that emptying these nodes would not lift."""
    return why_never(snapshot, Removal(nodes=nodes, fate="destroyed"))


def why_out(snapshot: Snapshot, name: str) -> Cause | None:
    """Why it takes no work, and is not scale-in's to drain."""
    if (node := snapshot.node_by_name.get(name)) is None:
        return Cause(ShrinkObstacle.NODE_LEFT_CLUSTER, node=name)
    if node.state == "maintenance":
        return Cause(NodeIs.IN_MAINTENANCE, node.reason, node=name)
    if node.state == "offline":
        return Cause(NodeIs.NODE_STATE, node.reason, node=name, state=node.state)
    return None


def _shortcoming(snapshot: Snapshot, plan: Plan, node: str) -> Cause:
    """Why the plan does not let `node` go. False if it does."""
    if not plan.undrained:
        return Cause.all(*plan.refusals, most=3)
    entry = plan.undrained[0]
    workload = snapshot.workload_by_id.get(entry.workload or "")
    return Cause(
        ShrinkObstacle.NODE_NOT_EMPTIED,
        entry.reason,
        node=node,
        workload=workload.named if workload else None,
        platform=snapshot.platform,
    )
