"""What Proxmox HA does when nodes enter its maintenance: whom it moves, and where to.

It moves every started guest that has another permitted node, all at once, and asks nobody about room.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.ha import HaMaintenance
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.snapshot import Pin, Snapshot, Workload
from trimtab.planning.rules.affinity import GroupAffinity
from trimtab.planning.rules.anti_affinity import GroupAntiAffinity
from trimtab.planning.rules.constraint import Constraint
from trimtab.planning.rules.kinds import kind_of
from trimtab.planning.user_rules.apply import with_pins


def to_enter(snapshot: Snapshot, drained: Collection[str] = ()) -> tuple[str, ...]:
    """The nodes that are to be empty, and of which HA knows no such thing."""
    return tuple(
        node.name
        for node in (snapshot.nodes if snapshot.ha else ())
        if node.name in drained or (node.state == "maintenance" and not node.ha_only)
        if not (node.is_off or node.failed or node.is_in_ha_maintenance)
    )


def to_close(snapshot: Snapshot, drained: Collection[str]) -> list[str]:
    """Those that can enter HA's maintenance without a plan, as HA would move nothing."""
    nodes = to_enter(snapshot, drained) if snapshot.ha and snapshot.ha.has_command else ()
    return [name for name in nodes if not taken_by_ha(snapshot, [name])]


def to_leave(snapshot: Snapshot, drained: Collection[str] = ()) -> list[str]:
    """Those whose HA maintenance is trimtab's, and has outlasted its reason."""
    return [
        node.name
        for node in snapshot.nodes
        if node.ha_maintenance in ("trimtab", "intended") and node.name not in drained
        if node.ha_only or node.state == "online"
    ]


def best_nodes(snapshot: Snapshot, workload: Workload, closed: Collection[str] = ()) -> list[str]:
    """Those among which HA chooses, if the nodes `closed` are in its maintenance too."""
    if not (snapshot.ha and workload.ha):
        return []
    requested = {node.name for node in snapshot.nodes if node.is_in_ha_maintenance}
    available = set(snapshot.ha.nodes) - requested - set(closed)
    tiers = workload.ha.priorities or (snapshot.ha.nodes,)
    return next((sorted(found) for tier in tiers if (found := available.intersection(tier))), [])


def taken_by_ha(snapshot: Snapshot, nodes: Collection[str]) -> list[Workload]:
    """The guests that HA would begin to move off these nodes, in the order in which it decides."""
    found = (
        one
        for one in snapshot.workloads
        if one.node in nodes and one.ha and one.ha.started and not one.moving_to
        if best_nodes(snapshot, one, nodes)
    )
    return sorted(found, key=lambda one: (one.kind, one.id))


def homebound(snapshot: Snapshot, nodes: Collection[str]) -> list[Workload]:
    """The guests that HA would bring back to these nodes, or not let go, unless they are in maintenance."""
    there = [one for one in snapshot.workloads if one.node in nodes and one.ha and not one.moving_to]
    keys = {
        one.id
        for one in there
        if one.ha and one.ha.failback and best_nodes(snapshot, one, nodes)
        if set(best_nodes(snapshot, one)) <= set(nodes)
    }
    while companions := {peer for key in keys for peer in _peers(snapshot, key, GroupAffinity)} - keys:
        keys |= companions
    return [one for one in there if one.id in keys]


def drawn_to(snapshot: Snapshot, node: str) -> Iterator[Workload]:
    """The guests that HA prefers the node for, and so brings back when its maintenance ends."""
    for one in snapshot.workloads:
        if one.ha and one.ha.started and one.ha.failback and one.node != node:
            best = next((tier for tier in one.ha.priorities or () if node in tier or one.node in tier), ())
            if node in best and one.node not in best:
                yield one


def opened(snapshot: Snapshot, nodes: Collection[str]) -> Snapshot:
    """With the guests of these nodes pinned as they will be in HA's maintenance."""
    workloads = (repinned(snapshot, one, nodes) if one.node in nodes else one for one in snapshot.workloads)
    return replace(snapshot, workloads=tuple(workloads)) if nodes else snapshot


def repinned(snapshot: Snapshot, guest: Workload, closed: Collection[str]) -> Workload:
    """As HA will hold it once the nodes `closed` are in its maintenance."""
    if not (best := best_nodes(snapshot, guest, closed)):
        return guest

    def moved_on(pin: Pin) -> Pin:
        if not (isinstance(why := pin.reason, Cause) and why.kind == GuestPin.HA_FAILBACK):
            return pin
        group, rule = why.facts.get("group"), why.facts.get("rule")
        return Pin(
            nodes=(*best, guest.node), reason=Cause(GuestPin.HA_FAILBACK, group=group, rule=rule, nodes=best)
        )

    return with_pins(guest, tuple(map(moved_on, guest.pins)), snapshot.node_sets)


def expected_targets(snapshot: Snapshot, nodes: Collection[str]) -> dict[str, str]:
    """HA's own choice under its basic scheduler. The others weigh memory most, so that stands for them."""
    if not (manager := snapshot.ha):
        return {}
    places = {one.id: one.moving_to or one.node for one in snapshot.workloads if one.ha and one.ha.started}

    def weight(workload: Workload) -> float:
        amounts = workload.used if manager.scheduler == "dynamic" else workload.assigned
        return 1 if manager.scheduler == "basic" else amounts.get("memory") or 0

    held = dict.fromkeys(snapshot.node_by_name, 0.0)
    for one in snapshot.workloads:
        if one.id in places or (manager.counts_all and one.running and not one.ha):
            held[one.moving_to or one.node] += weight(one)
    sizes = {
        node.name: 1 if manager.scheduler == "basic" else node.capacity.get("memory") or 1
        for node in snapshot.nodes
    }
    targets = {}
    for guest in taken_by_ha(snapshot, nodes):
        scores = {
            name: (held[name] + weight(guest)) / sizes[name]
            for name in _candidates(snapshot, guest, nodes, places)
        }
        if scores:
            targets[guest.id] = places[guest.id] = target = min(scores, key=scores.__getitem__)
            held[target] += weight(guest)
    return targets


def with_due_moves(snapshot: Snapshot) -> Snapshot:
    """HA acts on a request for maintenance some rounds later. Until then its moves only hold their room."""
    nodes = [node.name for node in snapshot.nodes if node.is_in_ha_maintenance and not node.is_off]
    if not (nodes and (targets := expected_targets(snapshot, nodes))):
        return snapshot
    workloads = (
        replace(one, moving_to=targets[one.id], ha=replace(one.ha, due=True))
        if one.ha and one.id in targets
        else one
        for one in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def unsettled(snapshot: Snapshot) -> list[Cause]:
    """Empty once HA neither moves a guest nor is about to."""
    busy = [one.named for one in snapshot.workloads if one.ha and (one.ha.due or one.moving_to)]
    return [Cause(HaMaintenance.HA_NOT_SETTLED, workloads=busy)] if busy else []


def _candidates(
    snapshot: Snapshot, guest: Workload, closed: Collection[str], places: Mapping[str, str]
) -> list[str]:
    barred = {places.get(peer) for peer in _peers(snapshot, guest.id, GroupAntiAffinity)}
    free = [name for name in best_nodes(snapshot, guest, closed) if name not in barred]
    company = Counter(places.get(peer) for peer in _peers(snapshot, guest.id, GroupAffinity))
    return [max(free, key=company.__getitem__)] if company.keys() & set(free) else free


def _peers(snapshot: Snapshot, key: str, kind: type[Constraint]) -> Iterator[str]:
    """By HA's own rules."""
    for rule in snapshot.rules:
        if kind_of(rule) is kind and not rule.relaxable and key in rule.workloads:
            yield from (peer for peer in rule.workloads if peer != key)
