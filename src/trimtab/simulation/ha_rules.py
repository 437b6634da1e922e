"""Where HA groups and rules let a guest be."""

from collections.abc import Iterator

from trimtab.simulation.cluster import Cluster, Guest
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity, ResourceAffinity

UNLISTED = -1


def uses_rules(cluster: Cluster) -> bool:
    """Groups become rules once the last node has been upgraded."""
    return cluster.oldest_release >= (9, 0)


def prefer_own_nodes(cluster: Cluster) -> None:
    """As most clusters are set up: each running guest is under HA, and fails back to where it is now."""
    for home in cluster.nodes:
        vmids = [guest.vmid for guest in cluster.guests_on(home) if guest.running]
        name, ranks = f"prefer-{home}", dict.fromkeys(cluster.nodes, 1) | {home: 2}
        if vmids:
            cluster.add(NodeAffinity(name, vmids, ranks) if uses_rules(cluster) else HaGroup(name, ranks))
        cluster.ha |= {vmid: HaResource(group=None if uses_rules(cluster) else name) for vmid in vmids}


def is_managed(cluster: Cluster, vmid: int) -> bool:
    resource = cluster.ha.get(vmid)
    known = resource is not None and vmid in cluster.guests
    return known and cluster.ha[vmid].state != "ignored" and cluster.ha_disarmed != "ignore"


def _rules_for(cluster: Cluster, vmid: int) -> Iterator[NodeAffinity | ResourceAffinity]:
    for rule in cluster.ha_rules:
        if vmid in rule.vmids and not (rule.disabled or rule.conflicting) and uses_rules(cluster):
            yield rule


def priorities(cluster: Cluster, vmid: int) -> dict[str, int]:
    """Of the nodes on which the guest is permitted."""
    listed: dict[str, int] = {}
    strict = False
    if group := cluster.ha_groups.get(cluster.ha[vmid].group or ""):
        listed, strict = group.nodes, group.restricted
    for rule in _rules_for(cluster, vmid):
        if isinstance(rule, NodeAffinity):
            others = {name: 0 for name in cluster.nodes if name not in rule.nodes}
            listed, strict = others if rule.negative else rule.nodes, rule.strict
    return {name: listed.get(name, UNLISTED) for name in cluster.nodes if name in listed or not strict}


def fails_back(cluster: Cluster, vmid: int) -> bool:
    resource = cluster.ha[vmid]
    group = cluster.ha_groups.get(resource.group or "")
    return not group.nofailback if group else resource.failback


def is_available(cluster: Cluster, node: str) -> bool:
    return cluster.nodes[node].online and not cluster.nodes[node].maintenance


def best_nodes(cluster: Cluster, vmid: int, barred: set[str]) -> list[str]:
    """The available nodes of the highest priority."""
    ranks = {
        name: rank
        for name, rank in priorities(cluster, vmid).items()
        if is_available(cluster, name) and name not in barred
    }
    best = max(ranks.values(), default=UNLISTED)
    return [name for name, rank in ranks.items() if rank == best]


def stable_nodes(cluster: Cluster, vmid: int, barred: set[str]) -> list[str]:
    """Where HA would leave the guest."""
    if fails_back(cluster, vmid):
        return best_nodes(cluster, vmid, barred)
    return [name for name in priorities(cluster, vmid) if is_available(cluster, name) and name not in barred]


def _peers(cluster: Cluster, vmid: int, affinity: str) -> set[int]:
    rules = (
        r for r in _rules_for(cluster, vmid) if isinstance(r, ResourceAffinity) and r.affinity == affinity
    )
    return {peer for rule in rules for peer in rule.vmids if peer != vmid and is_managed(cluster, peer)}


def companions(cluster: Cluster, vmid: int) -> list[Guest]:
    """The guests that move with it. Positive rules that share a member are one rule."""
    found, waiting = {vmid}, [vmid]
    while waiting:
        new = _peers(cluster, waiting.pop(), "positive") - found
        found |= new
        waiting += new
    return [cluster.guests[peer] for peer in sorted(found - {vmid})]


def rivals(cluster: Cluster, vmid: int) -> list[Guest]:
    """The guests that it, or one of its companions, must be kept from."""
    members = [vmid, *(guest.vmid for guest in companions(cluster, vmid))]
    found = {rival for member in members for rival in _peers(cluster, member, "negative")}
    return [cluster.guests[rival] for rival in sorted(found)]
