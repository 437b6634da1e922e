"""One plan for both layers: the guests' moves, then the inner cluster's for where the guests end up."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from math import isinf

from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal, Hold
from trimtab.model.kinds.planning import Layer
from trimtab.model.names import match_node, match_workloads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.layers.join import seen_from
from trimtab.planning.layers.losses import guests_by_node, losses, services
from trimtab.planning.layers.shutdowns import stuck_nodes, with_shutdowns
from trimtab.planning.removal import relaxable
from trimtab.planning.request import PlanRequest

PlanLayer = Callable[[Snapshot, PlanRequest], Plan]
INNER_SHARE = 1 / 3  # of the time left, which the hosts' search leaves to the inner cluster's


def inner_after(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> Snapshot:
    """What `plan.inner` was made for."""
    return seen_from(snapshot.with_placement(plan.destinations), inner)


def inner_goal(goal: Goal, inner: Snapshot, *, balance: bool) -> Goal:
    """What of the hosts' goal holds inside too."""
    present = {name for node in inner.nodes for name in node.capacity}
    return Goal(
        balance=tuple(name for name in goal.balance if name in present and balance and not goal.pressure),
        mode=goal.mode,
        tolerance=goal.tolerance,
        threshold=goal.threshold,
        repair_rules=goal.repair_rules,
        repair_pins=goal.repair_pins,
        seed=goal.seed,
    )


def layer_of(
    snapshot: Snapshot, plan: Plan, written: str, *, inner_only: bool = False
) -> tuple[Snapshot, Plan]:
    """The layer that has such a workload, and its plan. The hosts come first."""
    if not snapshot.inner:
        return snapshot, plan
    if not inner_only and (
        match_workloads(written, snapshot) or not match_workloads(written, snapshot.inner)
    ):
        return snapshot, plan
    inner = inner_after(snapshot, snapshot.inner, plan)
    holds = tuple(Hold(workload=one.id, reason=Cause(Layer.MOVES_ONLY_GUESTS)) for one in inner.workloads)
    return inner, plan.inner or Plan(waves=(), goal=Goal(balance=(), holds=holds))


def rules_for_either(snapshot: Snapshot) -> list[Rule]:
    """The violated rules that either layer could repair."""
    known = snapshot.workload_by_id
    return [
        rule
        for rule in snapshot.rules
        if rule.inferred == "replicas" and len({known[key].node for key in rule.workloads}) == 1
    ]


def across_layers(snapshot: Snapshot, request: PlanRequest, plan_layer: PlanLayer) -> Plan:
    """Plans the hosts, then the inner cluster if there is one, then what becomes of the guests that stay."""
    return with_shutdowns(snapshot, _plan_layers(snapshot, request, plan_layer), request)


def _plan_layers(snapshot: Snapshot, request: PlanRequest, plan_layer: PlanLayer) -> Plan:
    goal, inner = request.goal, snapshot.inner
    if request.layers == "one" or (request.layers == "outer" and not rules_for_either(snapshot)):
        return plan_layer(snapshot, request)
    if goal.consolidate and snapshot.inner_unread:  # its drains would pack a quorum onto one host
        raise PlatformError(
            f"no host is known to be spare while Kubernetes cannot be read: {snapshot.inner_unread}"
        )
    if inner is None or goal.bring_back:
        plan = plan_layer(snapshot, request)
    elif goal.consolidate:  # a drain may violate them, but saving a host is not worth that
        rules = (replace(rule, strict=True) if rule.inferred else rule for rule in snapshot.rules)
        plan = plan_layer(replace(snapshot, rules=tuple(rules)), request)
    elif goal.drain:
        plan = _drain(snapshot, inner, request, plan_layer)
    else:
        plan = _cheapest_repair(snapshot, inner, request, plan_layer)
    return replace(plan, inner=None) if request.layers == "outer" else plan


def drain_inside(
    snapshot: Snapshot, request: PlanRequest, plan: Plan, plan_layer: PlanLayer, named: Sequence[str] = ()
) -> Plan:
    """Adds to the hosts' plan the drain of the inner nodes that are named, or whose guests cannot leave."""
    inner = snapshot.inner
    if inner is None or not (nodes := tuple(dict.fromkeys((*named, *stuck_nodes(snapshot, inner, plan))))):
        return plan
    return _with_inner(snapshot, inner, request, plan, plan_layer, nodes)


def _drain(snapshot: Snapshot, inner: Snapshot, request: PlanRequest, plan_layer: PlanLayer) -> Plan:
    """A name is a host's if it can be."""
    inside = {
        name: node
        for name in request.goal.drain
        if not match_node(name, snapshot.node_by_name) and (node := match_node(name, inner.node_by_name))
    }
    request = request.with_goal(drain=tuple(name for name in request.goal.drain if name not in inside))
    if request.goal.drain:
        plan = plan_layer(snapshot, _for_hosts(request))
    else:
        plan = Plan(waves=(), goal=request.goal, verdict=Cause(Layer.NO_HOST_DRAINED))
    return drain_inside(snapshot, request, plan, plan_layer, list(inside.values()))


def _cheapest_repair(
    snapshot: Snapshot, inner: Snapshot, request: PlanRequest, plan_layer: PlanLayer
) -> Plan:
    """Replicas that share a host are parted by moving a guest, or else by moving a replica."""

    def leaving_to_inner(left: Collection[Rule]) -> Plan:
        names = {rule.name for rule in left}
        rules = tuple(rule for rule in snapshot.rules if rule.name not in names)
        plan = plan_layer(replace(snapshot, rules=rules), _for_hosts(request))
        return _with_inner(snapshot, inner, request, plan, plan_layer, ())

    by_guests = leaving_to_inner(())
    if not (request.goal.repair_rules and (violated := rules_for_either(snapshot))):
        return by_guests
    by_inner = leaving_to_inner(violated)
    plans, failed = [by_guests, by_inner], _services_at_risk(snapshot, inner, by_inner)
    cheaper = [rule for rule in violated if _is_cheaper_inside(snapshot, inner, rule, failed)]
    if 0 < len(cheaper) < len(violated):
        plans.append(leaving_to_inner(cheaper))
    return min(plans, key=lambda plan: _rank(snapshot, inner, plan))


def _for_hosts(request: PlanRequest) -> PlanRequest:
    time_left = request.time_left
    if time_left is None or isinf(kept := max(time_left(), 0) * INNER_SHARE):
        return request
    return replace(request, time_left=lambda: time_left() - kept)


def _with_inner(
    snapshot: Snapshot,
    inner: Snapshot,
    request: PlanRequest,
    plan: Plan,
    plan_layer: PlanLayer,
    drain: tuple[str, ...],
) -> Plan:
    left = plan.goal.less_spent([move.cost for move in plan.moves])
    goal = replace(
        inner_goal(left, inner, balance=request.balance_inner),
        drain=drain,
        asked=left.asked,
        ceiling=left.ceiling,
        relax=tuple(name for name in left.relax if name in relaxable(inner)),
        max_moves=left.max_moves,
        max_cost=left.max_cost,
    )
    return replace(
        plan,
        inner=plan_layer(inner_after(snapshot, inner, plan), replace(request, goal=goal, objective=None)),
    )


def _services_at_risk(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> set[str]:
    """The services that one host could still take out afterwards."""
    inner = inner.with_placement(plan.inner.destinations if plan.inner else {})
    after = losses(snapshot.with_placement(plan.destinations), inner)
    return {owner for loss in after.values() for owner in loss.services}


def _is_cheaper_inside(snapshot: Snapshot, inner: Snapshot, rule: Rule, failed: Collection[str]) -> bool:
    """One guest's move repairs all the services of its rule. Inside, each takes a move of its own."""
    guests = {name: guest.id for name, guest in guests_by_node(snapshot, inner).items()}
    costs = {
        owner: min(replica.cost for replica in replicas)
        for owner, replicas in services(snapshot, inner).items()
        if {guests.get(replica.node) for replica in replicas} == set(rule.workloads)
    }
    cheapest = min(snapshot.workload_by_id[key].cost for key in rule.workloads)
    return costs.keys().isdisjoint(failed) and sum(costs.values()) < cheapest


def _rank(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> tuple[float, ...]:
    parts = plan.layers
    return (
        sum(len(part.undrained) for part in parts),
        len(_services_at_risk(snapshot, inner, plan)),
        sum(part.cost for part in parts),
        sum(len(part.unresolved) for part in parts),
    )
