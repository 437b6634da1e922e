"""One plan for both layers: the guests' moves, then the inner cluster's for where the guests end up."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from trimtab.model.errors import PlatformError
from trimtab.model.goal import Goal, Hold
from trimtab.model.names import match_node, match_workloads
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.layers.join import REPLICAS, is_inferred, is_settled, seen_from
from trimtab.planning.layers.losses import guests_by_node, losses, services
from trimtab.planning.removal import relaxable
from trimtab.planning.scope import find_node

Planner = Callable[[Snapshot, Goal], Plan]


def inner_after(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> Snapshot:
    """What `plan.inner` was made for."""
    return seen_from(snapshot.with_placement(plan.destinations), inner)


def inner_goal(goal: Goal, inner: Snapshot, *, level: bool) -> Goal:
    """What of the hosts' goal holds inside too."""
    present = {name for node in inner.nodes for name in node.capacity}
    return Goal(
        balance=tuple(name for name in goal.balance if name in present and level and not goal.pressure),
        mode=goal.mode,
        tolerance=goal.tolerance,
        threshold=goal.threshold,
        repair_rules=goal.repair_rules,
        repair_pins=goal.repair_pins,
        seed=goal.seed,
    )


def layer_of(snapshot: Snapshot, plan: Plan, written: str) -> tuple[Snapshot, Plan]:
    """The layer that has such a workload, and its plan. The hosts come first."""
    if (
        not snapshot.inner
        or match_workloads(written, snapshot)
        or not match_workloads(written, snapshot.inner)
    ):
        return snapshot, plan
    inner = inner_after(snapshot, snapshot.inner, plan)
    holds = tuple(Hold(workload=one.id, reason="this plan moves only guests") for one in inner.workloads)
    return inner, plan.inner or Plan(waves=(), goal=Goal(balance=(), holds=holds))


def rules_for_either(snapshot: Snapshot) -> list[Rule]:
    """The broken rules that either layer could repair."""
    known = snapshot.workload_by_id
    return [
        rule
        for rule in snapshot.rules
        if rule.name.startswith(REPLICAS) and len({known[key].node for key in rule.workloads}) == 1
    ]


@dataclass(frozen=True, slots=True)
class Layers:
    """Each layer has its own way to the one planner."""

    plan_hosts: Planner
    plan_inner: Planner
    level_inner: bool = True

    def plan(self, snapshot: Snapshot, goal: Goal) -> Plan:
        inner = snapshot.inner
        if goal.consolidate and snapshot.inner_unread:  # its drains would pack a quorum onto one host
            raise PlatformError(f"{snapshot.inner_unread}; without it no host is known to be spare")
        if inner is None or goal.bring_back:
            return self.plan_hosts(snapshot, goal)
        if goal.consolidate:  # a drain may bend them, but saving a host is not worth that
            rules = (replace(rule, strict=True) if is_inferred(rule) else rule for rule in snapshot.rules)
            return self.plan_hosts(replace(snapshot, rules=tuple(rules)), goal)
        if goal.drain:
            return self._drain(snapshot, inner, goal)
        by_guests = self._leaving_to_inner(snapshot, inner, goal, ())
        if not (goal.repair_rules and (broken := rules_for_either(snapshot))):
            return by_guests
        by_inner = self._leaving_to_inner(snapshot, inner, goal, broken)
        plans, failed = [by_guests, by_inner], _exposed(snapshot, inner, by_inner)
        cheaper = [rule for rule in broken if _is_cheaper_inside(snapshot, inner, rule, failed)]
        if 0 < len(cheaper) < len(broken):
            plans.append(self._leaving_to_inner(snapshot, inner, goal, cheaper))
        return min(plans, key=lambda plan: _rank(snapshot, inner, plan))

    def _leaving_to_inner(
        self, snapshot: Snapshot, inner: Snapshot, goal: Goal, left: Collection[Rule]
    ) -> Plan:
        names = {rule.name for rule in left}
        rules = tuple(rule for rule in snapshot.rules if rule.name not in names)
        plan = self.plan_hosts(replace(snapshot, rules=rules), goal)
        return self._with_inner(snapshot, inner, plan, ())

    def _drain(self, snapshot: Snapshot, inner: Snapshot, goal: Goal) -> Plan:
        """A name is a host's if it can be. Nothing moves inside but from nodes that are named or stuck."""
        inside = [
            node
            for name in goal.drain
            if not match_node(name, snapshot.node_by_name) and (node := match_node(name, inner.node_by_name))
        ]
        hosts = tuple(
            name
            for name in goal.drain
            if match_node(name, snapshot.node_by_name) or not match_node(name, inner.node_by_name)
        )
        goal = replace(goal, drain=hosts)
        if not hosts:
            plan = Plan(waves=(), goal=goal, verdict="no host is drained")
        else:
            plan = self.plan_hosts(snapshot, goal)
        nodes = tuple(dict.fromkeys((*inside, *stuck_nodes(snapshot, inner, plan))))
        return self._with_inner(snapshot, inner, plan, nodes) if nodes else plan

    def _with_inner(self, snapshot: Snapshot, inner: Snapshot, plan: Plan, drain: tuple[str, ...]) -> Plan:
        goal = plan.goal
        its_goal = replace(
            inner_goal(goal, inner, level=self.level_inner),
            drain=drain,
            ceiling=goal.ceiling,
            relax=tuple(name for name in goal.relax if name in relaxable(inner)),
            max_moves=None if goal.max_moves is None else max(goal.max_moves - len(plan.moves), 0),
            max_cost=None if goal.max_cost is None else max(goal.max_cost - plan.cost, 0),
        )
        return replace(plan, inner=self.plan_inner(inner_after(snapshot, inner, plan), its_goal))


def stuck_nodes(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> list[str]:
    """Those whose guests run on the hosts that the plan drains, and stay for more than a lack of budget."""
    hosts = {find_node(snapshot, name).name for name in plan.goal.drain}
    stuck = {entry.workload for entry in plan.undrained if entry.proven or not plan.cut_short}
    return [
        name
        for name, guest in guests_by_node(snapshot, inner).items()
        if guest.id in stuck and guest.node in hosts and is_settled(guest)
    ]


def _exposed(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> set[str]:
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
        len(_exposed(snapshot, inner, plan)),
        sum(part.cost for part in parts),
        sum(len(part.unresolved) for part in parts),
    )
