"""Which of the guests that cannot leave a drained host may be shut down."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.cause import Cause, Reason, Remedy
from trimtab.model.kinds.planning import Shutdown
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.planning.layers.join import is_settled
from trimtab.planning.layers.losses import as_it_runs, guests_by_node
from trimtab.planning.removal import Removal, why_not_remove
from trimtab.planning.scope import find_node


def stuck_nodes(snapshot: Snapshot, inner: Snapshot, plan: Plan) -> list[str]:
    """Those whose guests run on the hosts that the plan drains, and stay for more than a lack of budget."""
    hosts = {find_node(snapshot, name).name for name in plan.goal.drain}
    stuck = {entry.workload for entry in plan.undrained if entry.proven or not plan.cut_short}
    return [
        name
        for name, guest in guests_by_node(snapshot, inner).items()
        if guest.id in stuck and guest.node in hosts and is_settled(guest)
    ]


def with_shutdowns(snapshot: Snapshot, plan: Plan, *, asked: bool, own: str | None) -> Plan:
    """Each such guest's entry then says what becomes of it. `own` is the guest that trimtab runs in."""
    if not (snapshot.inner and plan.inner):
        return plan
    guests, fates, down = guests_by_node(snapshot, snapshot.inner), {}, list[str]()
    blocked = any(entry.node in plan.inner.goal.drain for entry in plan.inner.undrained)
    stuck = stuck_nodes(snapshot, snapshot.inner, plan)
    # The hosts can go only if all of these do, so none goes down unless all may.
    causes = why_not_remove(
        as_it_runs(snapshot, snapshot.inner), Removal(nodes=tuple(stuck), asked=True, relax=plan.goal.relax)
    )
    refusals = [cause for cause in causes if not means_not_empty(cause)]
    barred = [guests[node].named for node in stuck if guests[node].no_shutdown]
    for node in stuck:
        guest = guests[node]
        if blocked:
            fate = Cause(Shutdown.NODE_NOT_DRAINABLE, node=node)
        elif refusals:
            fate = Cause(Shutdown.NODE_MUST_STAY, Cause.all(*refusals, most=3))
        elif guest.no_shutdown:
            fate = Cause(Shutdown.SHUTDOWN_FORBIDDEN, guest.no_shutdown, node=node)
        elif barred:
            fate = Cause(Shutdown.OTHERS_MUST_RUN, node=node, workloads=barred)
        elif not asked:
            fate = Cause(Shutdown.SHUTDOWN_NOT_ASKED, node=node, remedies=[Remedy("layers.shut_down", True)])
        elif _is_own(guest, own):
            fate = Cause(Shutdown.RUNS_TRIMTAB, node=node)
        else:
            fate = Cause(Shutdown.WILL_SHUT_DOWN, node=node)
            down.append(node)
        fates[guest.id] = fate
    unresolved = (
        replace(entry, reason=Cause.all(entry.reason, fates[entry.workload]))
        if entry.workload in fates and entry.purpose == "drain"
        else entry
        for entry in plan.unresolved
    )
    return replace(plan, unresolved=tuple(unresolved), shutdowns=tuple(guests[n].id for n in down) or None)


def _is_own(guest: Workload, own: str | None) -> bool:
    return own is not None and own.casefold() in (guest.id, guest.name.casefold())


def why_keep_running(
    snapshot: Snapshot, key: str, hosts: Collection[str], down: Collection[str], relax: Collection[str] = ()
) -> Reason | None:
    """The last check, on a fresh look at both layers. That may not show yet that the guests `down` are."""
    if snapshot.inner is None:
        return Cause(Shutdown.INNER_NOT_READ, snapshot.inner_unread)
    nodes = {guest.id: name for name, guest in guests_by_node(snapshot, snapshot.inner).items()}
    if (node := nodes.get(key)) is None:
        return Cause(Shutdown.NO_LONGER_A_NODE)
    guest = snapshot.workload_by_id[key]
    if guest.node not in hosts:
        return Cause(Shutdown.GUEST_ELSEWHERE, node=guest.node)
    if not is_settled(guest):
        return guest.reason or Cause(Shutdown.GUEST_UNSETTLED)
    if guest.no_shutdown:
        return guest.no_shutdown
    inner = as_it_runs(snapshot, snapshot.inner, [nodes[other] for other in down if other in nodes])
    return Cause.all(*why_not_remove(inner, Removal(nodes=(node,), asked=True, relax=relax)), most=3) or None
