"""The guests that a roll shuts down. It names them before it begins, and shuts no other down."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Held
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.planning import planner
from trimtab.planning.layers.join import is_bound_to_host
from trimtab.planning.layers.losses import guests_by_node
from trimtab.planning.layers.plan import drain_inside
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.plan import group_goal
from trimtab.planning.rules.node_affinity import unmet_pin
from trimtab.planning.scope import apply_goal


def as_overhead(
    snapshot: Snapshot, asked: Goal, hosts: Collection[str], own: str | None
) -> tuple[Snapshot, list[Workload]]:
    """For choosing which hosts to empty: the guests that would be shut down only take up room. Names them.

    A node's guest that can neither leave nor be shut down gets the reason for both.
    """
    goal = group_goal(asked, (), ())
    in_scope = apply_goal(snapshot, goal)
    down: dict[str, Workload] = {}
    spared: dict[str | None, Reason] = {}
    for host in hosts:
        plan = _rehearsal(in_scope, replace(goal, drain=(host,)), own)
        down |= {key: snapshot.workload_by_id[key] for key in plan.shutdowns or ()}
        spared |= {entry.workload: entry.reason for entry in plan.undrained}
    nodes = dict(snapshot.node_by_name)
    for guest in down.values():
        nodes[guest.node] = _with_overhead_of(nodes[guest.node], guest)
    workloads = tuple(
        replace(one, movable=False, reason=spared[one.id]) if one.id in spared else one
        for one in snapshot.workloads
        if one.id not in down
    )
    rules = tuple(rule.without(down) for rule in snapshot.rules)
    return replace(snapshot, nodes=tuple(nodes.values()), workloads=workloads, rules=rules), [*down.values()]


def _rehearsal(snapshot: Snapshot, goal: Goal, own: str | None) -> Plan:
    """The drain of one host, as far as it concerns the nodes that are bound to it."""
    draining = apply_goal(snapshot, goal)
    guests = guests_by_node(draining, draining.inner).values() if draining.inner else ()
    staying = tuple(
        Unresolved(
            workload=one.id, node=one.node, reason=_why_bound(draining, one), purpose="drain", proven=True
        )
        for one in guests
        if one.node in goal.drain and is_bound_to_host(draining, one)
    )
    request = PlanRequest(goal, shut_down=True, own_guest=own)
    return drain_inside(snapshot, request, Plan(waves=(), goal=goal, unresolved=staying), planner.plan)


def _why_bound(hosts: Snapshot, guest: Workload) -> Reason:
    pins = (unmet_pin(hosts, guest, host, strict=True) for host in hosts.node_by_name)
    reasons = (pin.reason for pin in pins if pin and guest.movable)
    return next(reasons, guest.reason or Cause(Held.NOT_MOVABLE))


def _with_overhead_of(host: Node, guest: Workload) -> Node:
    overhead = dict(host.overhead)
    for name, amount in guest.used.items():
        before = overhead.get(name, 0)
        overhead[name] = None if before is None or amount is None else before + amount
    left = {
        name: max(most - (guest.assigned.get(name) or 0), 0)
        for name, most in host.limits.get("assigned", {}).items()
    }
    return replace(host, overhead=overhead, limits={**host.limits, "assigned": left})
