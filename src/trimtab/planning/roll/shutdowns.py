"""The guests that stay on their host in a roll. It shuts down only those that it has named beforehand."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.planning import Held
from trimtab.model.kinds.roll import RollPlan
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.snapshot import Node, Pin, Snapshot, Workload
from trimtab.planning import planner
from trimtab.planning.layers.join import cannot_leave
from trimtab.planning.layers.plan import drain_inside
from trimtab.planning.layers.shutdowns import explained, has_guests, redundant_sets, with_shutdowns
from trimtab.planning.removal import Allowance
from trimtab.planning.request import PlanRequest
from trimtab.planning.roll.plan import Roll, group_goal, plan_roll
from trimtab.planning.rules.kinds import binds_to_one_node
from trimtab.planning.rules.node_affinity import unmet_pin
from trimtab.planning.scope import apply_goal


@dataclass(frozen=True, slots=True)
class BoundGuests:
    """What becomes of the guests that cannot leave the hosts of a roll, however much room there is."""

    snapshot: Snapshot
    request: PlanRequest
    staying: dict[str, Reason]  # with why each cannot leave. They are off while their host is out
    spared: dict[str, Reason]  # with why each holds its host, though it could have been one of those

    @classmethod
    def on(cls, snapshot: Snapshot, request: PlanRequest, hosts: Collection[str]) -> "BoundGuests":
        found, goal = cls(snapshot, request, {}, {}), group_goal(request.goal, (), ())
        held = (one.node for one in snapshot.workloads if one.node in hosts and _may_be_bound(one))
        for host in dict.fromkeys(held) if has_guests(snapshot) else ():
            found._rehearse(replace(request, goal=replace(goal, drain=(host,)), layers="both"))
        return found

    def _rehearse(self, request: PlanRequest) -> None:
        """The drain of one host, as far as it concerns these guests."""
        draining = apply_goal(self.snapshot, request.goal)
        on_host = (one for one in draining.workloads if one.node in request.goal.drain)
        bound = {one.id: one for one in on_host if cannot_leave(draining, one)}
        entries = tuple(
            Unresolved(workload=key, node=one.node, reason="", purpose="drain", proven=True)
            for key, one in bound.items()
        )
        plan = Plan(waves=(), goal=request.goal, unresolved=entries)
        plan = with_shutdowns(
            self.snapshot, drain_inside(self.snapshot, request, plan, planner.plan), request
        )
        self.staying.update({key: _why_bound(draining, bound[key]) for key in plan.shutdowns or ()})
        self.spared.update(
            {one.workload: one.reason for one in plan.unresolved if one.workload and one.reason}
        )

    def plan_roll(self, nodes: Collection[str], at_once: int = 1) -> Roll:
        roll = plan_roll(self.as_overhead(), self.request.goal, nodes, at_once, [*self._allowances()])
        return self.announced_in(replace(roll, blocked=explained(roll.blocked, self.spared)))

    def announced_in(self, roll: Roll) -> Roll:
        rolled = {name for group in roll.groups for name in group}
        guests = [one for one in self._guests() if one.node in rolled]
        down = [one for one in guests if one.running or one.id in (self.snapshot.shut_down or ())]
        each = (
            Cause(RollPlan.SHUT_DOWN_IN_TURN, self.staying[one.id], workload=one.named, node=one.node)
            for one in down
        )
        stopped = [one.named for one in guests if one not in down]
        left = Cause(RollPlan.STOPPED_STAY, workloads=stopped) if stopped else None
        verdict = Cause.all(roll.verdict, *each, left)
        return replace(roll, verdict=verdict, shutdowns=tuple(one.id for one in down) or None)

    def as_overhead(self) -> Snapshot:
        """For choosing which hosts to empty: the guests that stay only take up room."""
        snapshot, nodes = self.snapshot, dict(self.snapshot.node_by_name)
        for guest in self._guests():
            nodes[guest.node] = _with_overhead_of(nodes[guest.node], guest)
        workloads = {one.id: one for one in snapshot.workloads if one.id not in self.staying}
        for key, pin in self._companions():
            if key in workloads:
                workloads[key] = replace(workloads[key], pins=(*workloads[key].pins, pin))
        rules = tuple(rule.without(self.staying) for rule in snapshot.rules)
        return replace(
            snapshot, nodes=tuple(nodes.values()), workloads=tuple(workloads.values()), rules=rules
        )

    def _guests(self) -> list[Workload]:
        return [self.snapshot.workload_by_id[key] for key in self.staying]

    def _companions(self) -> Iterator[tuple[str, Pin]]:
        """A guest that stays holds those that must run beside it."""
        known = self.snapshot.workload_by_id
        for rule in self.snapshot.rules:
            if rule.strict and binds_to_one_node(rule):
                for guest in (one for one in self._guests() if one.running and one.id in rule.workloads):
                    reason = Cause(RollPlan.MUST_STAY_WITH, rule=rule.name, workload=guest.named)
                    pin = Pin(nodes=(guest.node,), reason=reason, name=rule.name if rule.relaxable else "")
                    yield from ((key, pin) for key in rule.workloads if known[key].node == guest.node)

    def _allowances(self) -> Iterator[Allowance]:
        for rule in redundant_sets(self.snapshot, self.request.goal.relax):
            hosts = Counter(one.node for one in self._guests() if one.running and one.id in rule.workloads)
            if len(hosts) > 1:
                yield Allowance(hosts, max(rule.max_per_domain, *hosts.values()))


def _may_be_bound(guest: Workload) -> bool:
    return not guest.movable or guest.allowed_nodes is not None or any(pin.strict for pin in guest.pins)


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
