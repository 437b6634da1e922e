"""Which of the guests that cannot leave a drained host may be shut down, and which may stay as they are."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from trimtab.model.cause import Cause, Reason, Remedy
from trimtab.model.goal import Goal
from trimtab.model.kinds.planning import Shutdown
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.plan import Plan, Unresolved
from trimtab.model.selectors import names_guest
from trimtab.model.snapshot import Rule, Snapshot, Startup, Workload
from trimtab.planning.layers.join import cannot_leave, is_settled
from trimtab.planning.layers.losses import as_it_runs, guests_by_node
from trimtab.planning.removal import Removal, why_not_remove
from trimtab.planning.request import PlanRequest
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.scope import apply_goal, find_node

NOT_ASKED = Cause(Shutdown.SHUTDOWN_NOT_ASKED, remedies=[Remedy("guests.shut_down", True)])
GOES_DOWN = Cause(Shutdown.WILL_SHUT_DOWN)


def has_guests(snapshot: Snapshot) -> bool:
    return snapshot.platform == "proxmox" or snapshot.inner is not None


def stuck_nodes(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> list[str]:
    """Those whose guests run on the hosts that the plan drains, and stay for more than a lack of budget."""
    stuck = {guest.id for guest in _staying(snapshot, plan, for_good=True) if is_settled(guest)}
    return [name for name, guest in guests_by_node(snapshot, inner).items() if guest.id in stuck]


def with_shutdowns(snapshot: Snapshot, plan: Plan, request: PlanRequest) -> Plan:
    """Each staying guest's entry then says what becomes of it."""
    if plan.goal.only_saves or not has_guests(snapshot) or not (staying := _staying(snapshot, plan)):
        return plan
    stuck = _staying(snapshot, plan, for_good=True)
    fates: dict[str, Cause] = {}
    off = [guest.id for guest in staying if guest.id in (snapshot.shut_down or ())]
    for guest in stuck if plan.goal.leave_stopped or request.shut_down == "all" else ():
        if not (guest.running or guest.busy or guest.moving_to or guest.id in off):
            if guest.startup and guest.startup.on_boot:
                tool = "pct" if guest.kind == "ct" else "qm"
                fates[guest.id] = Cause(Shutdown.STARTS_ON_BOOT, tool=tool, vmid=guest.id)
            else:
                fates[guest.id] = Cause(Shutdown.STAYS_OFF)
                off.append(guest.id)
    if request.layers == "both":
        fates |= _running_fates(snapshot, plan, request, [guest for guest in stuck if guest.running])
    going = [guest for guest in staying if fates.get(guest.id) == GOES_DOWN]
    # The hosts can go only if all of these do, so none goes down unless all may.
    if others := [one.named for one in staying if one not in going and one.id not in off]:
        fates |= {guest.id: Cause(Shutdown.OTHERS_MUST_RUN, workloads=others) for guest in going}
        going = []
    for key, node in _nodes_of(snapshot, plan).items():
        if key in fates and fates[key].kind not in (Shutdown.NODE_NOT_DRAINABLE, Shutdown.NODE_MUST_STAY):
            fates[key] = Cause.all(Cause(Shutdown.NODE_GETS_DRAINED, node=node), fates[key])
    shutdowns = (*off, *(guest.id for guest in reversed(in_start_order(going))))
    return replace(plan, unresolved=explained(plan.unresolved, fates), shutdowns=shutdowns or None)


def explained(entries: Iterable[Unresolved], fates: Mapping[str, Reason]) -> tuple[Unresolved, ...]:
    return tuple(
        replace(entry, reason=Cause.all(entry.reason, fates[entry.workload]))
        if entry.workload and entry.workload in fates and entry.purpose == "drain"
        else entry
        for entry in entries
    )


def in_start_order(guests: Iterable[Workload]) -> list[Workload]:
    """As their host starts them when it boots. It shuts them down in the reverse order."""

    def rank(guest: Workload) -> tuple[bool, int, int, str]:
        order = (guest.startup or Startup()).order
        return order is None, order or 0, len(guest.id), guest.id

    return sorted(guests, key=rank)


def redundant_sets(snapshot: Snapshot, relax: Collection[str]) -> Iterator[Rule]:
    """Guests are kept apart so that they are never down together."""
    for rule in snapshot.rules:
        if kind_of(rule).caps_domain and not rule.inferred and rule.name not in relax:
            yield rule


def _staying(snapshot: Snapshot, plan: Plan, *, for_good: bool = False) -> list[Workload]:
    hosts, known = {find_node(snapshot, name).name for name in plan.goal.drain}, snapshot.workload_by_id
    keys = (
        entry.workload or ""
        for entry in plan.undrained
        if entry.node in hosts and not (for_good and plan.cut_short and not entry.proven)
    )
    return [known[key] for key in dict.fromkeys(keys) if key in known]


def _nodes_of(snapshot: Snapshot, plan: Plan) -> dict[str, str]:
    """The inner nodes that the plan drains as their guests stay, by guest."""
    if not (snapshot.inner and plan.inner):
        return {}
    guests = guests_by_node(snapshot, snapshot.inner)
    return {guests[node].id: node for node in stuck_nodes(snapshot, snapshot.inner, plan)}


def _running_fates(
    snapshot: Snapshot, plan: Plan, request: PlanRequest, guests: list[Workload]
) -> dict[str, Cause]:
    """A node's guest is emptied first, so it may go down for any reason. Another must be unable to leave."""
    nodes, relax = _nodes_of(snapshot, plan), plan.goal.relax
    draining = apply_goal(snapshot, Goal(drain=plan.goal.drain, relax=relax))
    bound = [
        one for one in guests if one.id in nodes or cannot_leave(draining, draining.workload_by_id[one.id])
    ]
    down, inside = [guest.id for guest in bound], _why_needed_inside(snapshot, plan, nodes)
    fates = {}
    for guest in bound:
        is_node = guest.id in nodes
        is_asked = request.shut_down == "all" or (is_node and request.shut_down == "nodes")
        why = guest.no_shutdown if is_node else _why_spared(snapshot, guest, down, relax)
        if request.own_guest and names_guest(request.own_guest, guest.id, guest.name):
            why = Cause(Shutdown.RUNS_TRIMTAB)
        if guest.id in inside:
            fates[guest.id] = inside[guest.id]
        elif not why:
            fates[guest.id] = GOES_DOWN if is_asked else NOT_ASKED
        elif is_asked or is_node:
            fates[guest.id] = Cause(Shutdown.SHUTDOWN_FORBIDDEN, why)
    return fates


def _why_needed_inside(snapshot: Snapshot, plan: Plan, nodes: Mapping[str, str]) -> dict[str, Cause]:
    if not (snapshot.inner and plan.inner):
        return {}
    if any(entry.node in plan.inner.goal.drain for entry in plan.inner.undrained):
        return {key: Cause(Shutdown.NODE_NOT_DRAINABLE, node=node) for key, node in nodes.items()}
    removal = Removal(nodes=tuple(nodes.values()), asked=True, relax=plan.goal.relax)
    causes = why_not_remove(as_it_runs(snapshot, snapshot.inner), removal)
    refusals = Cause.all(*(cause for cause in causes if not means_not_empty(cause)), most=3)
    return dict.fromkeys(nodes, Cause(Shutdown.NODE_MUST_STAY, refusals)) if refusals else {}


def _why_spared(
    snapshot: Snapshot, guest: Workload, down: Collection[str], relax: Collection[str]
) -> Reason | None:
    """Of a guest that is not known to be an inner node. `down` go down with it."""
    if snapshot.inner_unread:  # it may be one
        return Cause(Shutdown.INNER_NOT_READ, snapshot.inner_unread)
    if not is_settled(guest):
        return guest.backup.reason if guest.backup and guest.busy else Cause(Shutdown.GUEST_UNSETTLED)
    if guest.transfer and guest.transfer.by_ha and guest.kind == "ct":
        return Cause(Shutdown.UNDER_HA, vmid=guest.id)
    if guest.no_shutdown:
        return guest.no_shutdown
    down = {*down, *(snapshot.shut_down or ())} - {guest.id}
    for rule in redundant_sets(snapshot, relax):
        peers = [snapshot.workload_by_id[key].named for key in rule.workloads if key in down]
        if guest.id in rule.workloads and len(peers) >= rule.max_per_domain:
            remedies = [Remedy("search.relax", rule.name)] if rule.relaxable else []
            return Cause(Shutdown.PEERS_DOWN, rule=rule.name, workloads=peers, remedies=remedies)
    return None


def why_keep_running(
    snapshot: Snapshot, key: str, hosts: Collection[str], down: Collection[str], relax: Collection[str] = ()
) -> Reason | None:
    """The last check, on a fresh look at both layers. That may not show yet that the guests `down` are."""
    guest = snapshot.workload_by_id[key]
    if guest.node not in hosts:
        return Cause(Shutdown.GUEST_ELSEWHERE, node=guest.node)
    guests = guests_by_node(snapshot, snapshot.inner) if snapshot.inner else {}
    nodes = {one.id: name for name, one in guests.items()}
    if not (snapshot.inner and key in nodes and is_settled(guest)):
        return _why_spared(snapshot, guest, down, relax)
    if guest.no_shutdown:
        return guest.no_shutdown
    inner = as_it_runs(snapshot, snapshot.inner, [nodes[other] for other in down if other in nodes])
    removal = Removal(nodes=(nodes[key],), asked=True, relax=relax)
    return Cause.all(*why_not_remove(inner, removal), most=3) or None
