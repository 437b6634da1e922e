"""The cheapest migrations that make room for a new guest. The planner finds them, as a host's relief."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.new_guest import RoomFor
from trimtab.model.load import totals
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Mode, Node, Snapshot, Workload
from trimtab.planning.ceilings import within_optional_ceilings
from trimtab.planning.new_guest.arrival import NOWHERE
from trimtab.planning.new_guest.choice import HostChoice
from trimtab.planning.new_guest.reservations import with_guest
from trimtab.planning.placement import Placement
from trimtab.planning.reprieve import Reprieve
from trimtab.planning.rules.capacity import SLACK, Shortage, demand, is_uncommitted
from trimtab.planning.rules.passive import binding_drains
from trimtab.planning.rules.preferences import with_hard_preferences
from trimtab.planning.scope import with_held

Planner = Callable[[Snapshot, Goal], Plan]

MOST_HOSTS, MOST_WIDE_SEARCHES = 6, 2  # those that lack the least are tried first


@dataclass(frozen=True, slots=True)
class RoomPlan:
    """Moves after which the guest fits on a host."""

    host: str
    plan: Plan


def plan_room(choice: HostChoice, plan: Planner, reprieve: Reprieve) -> RoomPlan | None:
    """The holds and the budget are those of the choice's goal. No plan leaves the guest without room."""
    hosts = [host for _, host in sorted(_shortfalls(choice))]
    # The guests of other hosts move only if no host can do without that. Such a search is much larger.
    for only_its_own, most in ((True, MOST_HOSTS), (False, MOST_WIDE_SEARCHES)):
        found = (_plan_for(choice, host, plan, reprieve, only_its_own=only_its_own) for host in hosts[:most])
        if best := min(filter(None, found), key=lambda one: one.plan.cost, default=None):
            return best
    return None


def _shortfalls(choice: HostChoice) -> Iterator[tuple[float, str]]:
    """The hosts that lack nothing but room, or N+1, each with the share of it that would have to leave."""
    guest, placement = choice.newcomer.on(NOWHERE), choice.arrival.placement
    for node in choice.snapshot.nodes:
        objections = list(placement.objections(guest, node.name))
        shortages = [one.shortage for one in objections if one.shortage]
        if node.name in choice.closed or len(shortages) < len(objections):
            continue
        if all(_could_leave(placement, node, one) for one in shortages):
            shares = (one.amount / (node.capacity.get(one.resource) or 1) for one in shortages)
            yield max(shares, default=0), node.name


def _could_leave(placement: Placement, host: Node, shortage: Shortage) -> bool:
    """By sums, which spares a search in a cluster that is simply full."""
    mode, resource = shortage.mode, shortage.resource

    def free(node: Node) -> float:
        ceilings = node.ceilings.optional if node.ceilings and mode == "used" else {}
        most = min(ceilings.get(resource, math.inf), node.limits.get(mode, {}).get(resource, math.inf))
        return max(most - placement.total(node.name, mode, resource), 0)

    others = (node for node in placement.snapshot.nodes if node.state == "online" and node is not host)
    leaving = (one for one in placement.residents(host.name) if one.movable and not one.downtime)
    movable = sum(demand(one, mode, resource) or 0 for one in leaving)
    room = sum(free(node) for node in others if node.name != NOWHERE)
    return shortage.amount <= min(movable, room) * SLACK


def _plan_for(
    choice: HostChoice, host: str, plan: Planner, reprieve: Reprieve, *, only_its_own: bool
) -> RoomPlan | None:
    snapshot = choice.snapshot
    goal = Goal(
        balance=(),
        repair_rules=False,
        repair_pins=False,
        holds=choice.goal.holds,
        failover=0 if only_its_own else choice.goal.failover,
        max_moves=choice.goal.max_moves,
        max_cost=choice.goal.max_cost,
        seed=choice.goal.seed,
    )

    def stays(one: Workload) -> bool:
        is_harmless = one.running and not one.downtime and snapshot.node_by_name[one.node].state == "online"
        return not is_harmless or (only_its_own and one.node != host)

    # What would yield to a real overload must not yield to this one.
    firm = with_hard_preferences(binding_drains(reprieve.applied_to(_bounded(choice, host), goal)))
    firm = with_held(firm, {one.id for one in snapshot.workloads if stays(one)})
    found = plan(with_guest(firm, choice.guest, host), goal)
    if not found.moves or choice.refusal(host, found.destinations):
        return None
    reason = Cause(RoomFor.MOVED_FOR_NEW_GUEST, node=host, guest=choice.guest.name)
    # The purpose "make-room" has the licence of a drain.
    waves = (tuple(replace(one, purpose="balance", reason=reason) for one in wave) for wave in found.waves)
    return RoomPlan(host, Plan(waves=tuple(waves), goal=replace(goal, holds=()), cost=found.cost))


def _bounded(choice: HostChoice, host: str) -> Snapshot:
    """With the ceilings as limits. Only that host can be over one, and only for what the guest needs."""
    snapshot, size = choice.snapshot, choice.guest.size
    own = snapshot.node_by_name[host]
    wanted = {mode: dict(limits) for mode, limits in own.limits.items()}
    if ceilings := own.ceilings:
        bounds: list[tuple[Mode, str, float]] = [("used", *each) for each in ceilings.optional.items()]
        if is_uncommitted(snapshot) and ceilings.overcommitted_above is not None:
            bounds.append(("assigned", "memory", ceilings.overcommitted_above))
        for mode, resource, most in bounds:
            limits = wanted.setdefault(mode, {})
            limits[resource] = min(most, limits.get(resource, most))
    snapshot = within_optional_ceilings(snapshot)

    def limit(node: Node, mode: Mode, resource: str) -> float:
        if node.name == host and size.get(resource):
            return wanted[mode][resource]
        return max(node.limits[mode][resource], totals(snapshot, mode, resource)[node.name] or 0)

    nodes = (
        replace(
            node, limits={m: {name: limit(node, m, name) for name in node.limits[m]} for m in node.limits}
        )
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes))
