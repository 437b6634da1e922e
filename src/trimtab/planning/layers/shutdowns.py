"""Which of the guests that cannot leave a drained host may be shut down."""

from collections.abc import Collection
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.removal import means_not_empty
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.wording import listed
from trimtab.planning.layers.join import is_settled
from trimtab.planning.layers.losses import as_it_runs, guests_by_node
from trimtab.planning.layers.plan import stuck_nodes
from trimtab.planning.removal import Removal, why_not_remove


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
    barred = [guests[node].label for node in stuck if guests[node].no_shutdown]
    for node in stuck:
        guest = guests[node]
        if blocked:
            fate = f"its node {node} cannot be drained, so it keeps running"
        elif refusals:
            fate = f"it keeps running, as {Cause.all(*refusals, most=3)!s}"
        elif guest.no_shutdown:
            fate = f"its node {node} gets drained, but it is not shut down, as {guest.no_shutdown}"
        elif barred:
            fate = f"its node {node} gets drained, but it keeps running, as {listed(barred)} must"
        elif not asked:
            fate = f"its node {node} gets drained, and `trimtab drain --shut-down` would also stop it"
        elif _is_own(guest, own):
            fate = f"its node {node} gets drained, but it keeps running, as trimtab runs in it"
        else:
            fate = f"its node {node} gets drained, and `trimtab drain` then shuts it down"
            down.append(node)
        fates[guest.id] = fate
    unresolved = (
        replace(entry, reason=f"{entry.reason}; {fates[entry.workload]}")
        if entry.workload in fates and entry.purpose == "drain"
        else entry
        for entry in plan.unresolved
    )
    return replace(plan, unresolved=tuple(unresolved), shutdowns=tuple(guests[n].id for n in down) or None)


def _is_own(guest: Workload, own: str | None) -> bool:
    return own is not None and own.casefold() in (guest.id, guest.name.casefold())


def why_keep_running(
    snapshot: Snapshot, key: str, hosts: Collection[str], down: Collection[str], relax: Collection[str] = ()
) -> str | None:
    """The last check, on a fresh look at both layers. That may not show yet that the guests `down` are."""
    if snapshot.inner is None:
        return snapshot.inner_unread or "its Kubernetes cluster was not read"
    nodes = {guest.id: name for name, guest in guests_by_node(snapshot, snapshot.inner).items()}
    if (node := nodes.get(key)) is None:
        return "it is no longer known to be a node"
    guest = snapshot.workload_by_id[key]
    if guest.node not in hosts:
        return f"it is on {guest.node} now"
    if not is_settled(guest):
        return guest.reason or "it is moving"
    if guest.no_shutdown:
        return guest.no_shutdown
    inner = as_it_runs(snapshot, snapshot.inner, [nodes[other] for other in down if other in nodes])
    return (
        str(Cause.all(*why_not_remove(inner, Removal(nodes=(node,), asked=True, relax=relax)), most=3))
        or None
    )
