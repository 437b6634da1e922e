"""Which nodes a shrinking group gives up. Nothing here does I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import NodeIs
from trimtab.model.kinds.pod_demand import Surplus
from trimtab.model.kinds.scaling import (
    ShrinkObstacle,
)
from trimtab.model.load import emptying_costs
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.planning.removal import REPLICAS, Removal, why_never, why_not_remove

MOST_PLANS = 20  # for each node that goes
MOST_TRIALS = 5  # plans in one search for unneeded nodes
MOST_OBSTACLES = 4  # kinds of them, in one cause
SUMMED, ROUNDING = ("cpu", "memory"), 1e-6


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
    goal = _to_destroy(goal)
    least = emptying_costs(snapshot)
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


@dataclass(frozen=True, slots=True)
class Unneeded:
    """The nodes that could all go together, and why not the others."""

    nodes: tuple[str, ...]
    obstacles: Mapping[str, Cause]
    tried_in_vain: tuple[str, ...]  # it took a plan to turn them down


def unneeded_nodes(
    snapshot: Snapshot,
    goal: Goal,
    spares: Sequence[tuple[Collection[str], int]],
    plan_for: Callable[[Goal], Plan],
    earlier: Sequence[str],
    ranks: Callable[[], Mapping[str, tuple[float, ...]]],
    only_empty: bool,
) -> Unneeded:
    """`spares` has each group's nodes and how many may go. Judged together, no two count on the same room.

    It makes few plans, so a node may be in neither list. Empty ones come first, then those that were found
    `earlier`, and then those with the lowest `ranks`.
    """
    goal, on = _to_destroy(goal), defaultdict[str, list[Workload]](list)
    for workload in snapshot.workloads:
        on[workload.node].append(workload)
    group_of = {name: index for index, (names, _) in enumerate(spares) for name in names}
    obstacles = {
        name: why for name in group_of if (why := _plain_obstacle(snapshot, name, on[name], only_empty))
    }
    needs = {node.name: _requests(on[node.name]) for node in snapshot.nodes}
    free = {node.name: _free(node, needs[node.name]) for node in snapshot.nodes if node.state == "online"}
    chosen: list[str] = []
    in_vain: list[str] = []

    def may_add(*names: str) -> bool:
        going = Counter(group_of[name] for name in (*chosen, *names))
        return all(count <= spares[index][1] for index, count in going.items())

    def has_room(name: str) -> bool:
        if not (fits := _fit_in_sum(free, needs, {*chosen, name})):
            obstacles[name] = Cause(Surplus.OTHERS_LACK_ROOM, node=name)
        return fits

    def why_not(*names: str) -> Cause:
        return _shortcoming(snapshot, plan_for(replace(goal, drain=(*chosen, *names))), names[0])

    candidates = sorted(group_of.keys() - obstacles.keys(), key=lambda name: (name not in earlier, name))
    for name in (name for name in candidates if not on[name] and may_add(name)):
        if causes := why_not_destroy(snapshot, (*chosen, name), goal.failover):
            obstacles[name] = Cause.all(*causes, most=3)
        else:
            chosen.append(name)
    again = [name for name in earlier if name in candidates and on[name]]
    if again and may_add(*again) and not why_not(*again):
        chosen += again
    busy = [name for name in candidates if on[name] and name not in chosen and may_add(name)]
    busy = list(filter(has_room, busy))
    rank, trials = ranks() if len(busy) > 1 else {}, 0
    for name in sorted(busy, key=lambda name: (name not in earlier, rank.get(name, ()), len(on[name]))):
        if trials < MOST_TRIALS and may_add(name) and has_room(name):
            trials += 1
            if why := why_not(name):
                obstacles[name] = why
                in_vain.append(name)
            else:
                chosen.append(name)
    return Unneeded(tuple(chosen), obstacles, tuple(in_vain))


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


def _to_destroy(goal: Goal) -> Goal:
    relax = tuple(name for name in goal.relax if name == REPLICAS)  # only our own rules may give way
    return replace(goal, fate="destroyed", repair_rules=False, repair_pins=False, relax=relax)


def _plain_obstacle(
    snapshot: Snapshot, name: str, held: Sequence[Workload], only_empty: bool
) -> Cause | None:
    """One that it takes no plan to see."""
    if out := why_out(snapshot, name):
        return out
    if held and only_empty:
        return Cause(Surplus.NODE_ONLY_IF_EMPTY, node=name)
    if stuck := next((one for one in held if not one.may_leave_to_save), None):
        return _not_emptied(snapshot, name, stuck, stuck.reason)
    return None


def _requests(workloads: Sequence[Workload]) -> dict[str, float]:
    return {name: sum(one.assigned.get(name) or 0 for one in workloads) for name in SUMMED}


def _free(node: Node, requested: Mapping[str, float]) -> dict[str, float]:
    limits = node.limits.get("assigned", {})
    return {name: max(limits.get(name, math.inf) - requested[name], 0) for name in SUMMED}


def _fit_in_sum(
    free: Mapping[str, Mapping[str, float]], needs: Mapping[str, Mapping[str, float]], going: Collection[str]
) -> bool:
    """On a well-packed cluster this turns nearly every node down, and so saves the plans."""
    return all(
        sum(needs[node][name] for node in going)
        <= sum(room[name] for node, room in free.items() if node not in going) + ROUNDING
        for name in SUMMED
    )


def _shortcoming(snapshot: Snapshot, plan: Plan, node: str) -> Cause:
    """Why the plan does not let `node` go. False if it does."""
    if not plan.undrained:
        return Cause.all(*plan.refusals, most=3)
    entry = plan.undrained[0]
    return _not_emptied(snapshot, node, snapshot.workload_by_id.get(entry.workload or ""), entry.reason)


def _not_emptied(snapshot: Snapshot, node: str, workload: Workload | None, why: Reason) -> Cause:
    return Cause(
        ShrinkObstacle.NODE_NOT_EMPTIED,
        why,
        node=node,
        workload=workload.named if workload else None,
        platform=snapshot.platform,
    )
