"""Finds the guest of each inner node, and writes what each layer means for the other as rules."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from trimtab.model.cause import Cause
from trimtab.model.kinds.planning import Layer
from trimtab.model.snapshot import Machine, Mobility, Node, Pin, Rule, Snapshot, Workload
from trimtab.planning.ha import repinned
from trimtab.planning.layers.losses import guests_by_node, services, with_role
from trimtab.planning.quorum import quorums_of
from trimtab.planning.rules.node_affinity import unmet_pin

HOST = "physical host"  # a topology. With its space it cannot clash with a platform's own label
INNER_QUORUM = "etcd"  # what a person accepts of the hosts' quorum, they have not accepted of this one
ROLE_RULES = {"control-plane": "control-plane", "voter": "voters"}
MATCHED = Pin(nodes="nodes on known hosts", reason=Cause(Layer.KNOWN_HOSTS_ONLY), strict=False)


@dataclass(frozen=True, slots=True)
class GuestMatch:
    """The guest of each inner node, or why none was found."""

    guests: dict[str, str]  # by node
    unmatched: dict[str, Cause]  # why, by node

    def warnings(self) -> Iterator[Cause]:
        by_cause = defaultdict(list)
        for node, cause in self.unmatched.items():
            by_cause[cause].append(node)
        for cause, nodes in by_cause.items():
            yield Cause(Layer.HOST_UNKNOWN, cause, nodes=nodes)


def match(hosts: Snapshot, inner: Snapshot) -> GuestMatch:
    """The first clue that points at any guest decides. If it points at two, there is no match."""
    guests, unmatched = _Guests(hosts), {}
    claims: dict[str, list[str]] = defaultdict(list)
    for node in inner.nodes:
        found = guests.of(node)
        if isinstance(found, Cause):
            unmatched[node.name] = found
        else:
            claims[found.id].append(node.name)
    for key, nodes in claims.items():
        if len(nodes) > 1:
            unmatched |= dict.fromkeys(
                nodes, Cause(Layer.GUEST_CLAIMED_TWICE, workload=hosts.workload_by_id[key].named)
            )
    return GuestMatch({nodes[0]: key for key, nodes in claims.items() if len(nodes) == 1}, unmatched)


class _Guests:
    def __init__(self, hosts: Snapshot) -> None:
        self._scheme = f"{hosts.platform}://"
        self._index: dict[tuple[str, str], list[Workload]] = defaultdict(list)
        for guest in hosts.workloads:
            keys = {"id": guest.id, "uuid": guest.uuid, "name": guest.name, "short": _short(guest.name)}
            for kind, key in keys.items() if guest.kind != "template" else ():
                self._index[kind, (key or "").casefold()].append(guest)

    def of(self, node: Node) -> Workload | Cause:
        """The guest, or why there is none."""
        machine = node.machine or Machine()
        for clue, found in self._clues(node.name, machine):
            if len(found) > 1:
                return Cause(Layer.GUESTS_ALIKE, clue=clue, workloads=(guest.named for guest in found))
            if found:
                # Ids and names repeat from one cluster of hosts to the next.
                ours, theirs = machine.uuid, found[0].uuid
                if ours and theirs and ours.casefold() != theirs.casefold():
                    return Cause(Layer.OTHER_UUID, clue=clue, workload=found[0].named)
                return found[0]
        return Cause(Layer.NO_GUEST_MATCHES)

    def _clues(self, name: str, machine: Machine) -> Iterator[tuple[str, list[Workload]]]:
        if machine.provider_id and machine.provider_id.startswith(self._scheme):
            last = machine.provider_id.rpartition("/")[2]
            yield "provider ID", self._with("id", last) or self._with("uuid", last)
        yield "UUID", self._with("uuid", machine.uuid)
        yield "name", self._with("name", name)
        # One side may have left the domain off. Two different domains are two machines.
        yield "name", self._with("name", _short(name)) if "." in name else self._with("short", name)

    def _with(self, kind: str, key: str | None) -> list[Workload]:
        return self._index.get((kind, key.casefold()), []) if key else []


def _short(name: str) -> str:
    return name.partition(".")[0]


def with_inner(hosts: Snapshot, inner: Snapshot) -> Snapshot:
    """The hosts, with the inner cluster under `inner`."""
    matching = match(hosts, inner)
    why = {key: Cause(Layer.MOVE_WOULD_RESTART_NODE, node=name) for name, key in matching.guests.items()}
    hosts = replace(
        hosts, workloads=tuple(_spared_a_restart(one, why.get(one.id)) for one in hosts.workloads)
    )
    nodes = (_in_guest(node, hosts, matching.guests.get(node.name)) for node in inner.nodes)
    inner = replace(inner, nodes=tuple(nodes))
    if inner.quorums is not None or any(with_role(inner, "voter")):
        # A server that is alone may be drained, but to lose its guest is to lose the cluster.
        is_alone = len(with_role(inner, "voter")) == 1 and not inner.quorums
        quorums = quorums_of(replace(inner, quorums=None) if is_alone else inner)
        inner = replace(inner, quorums=tuple(replace(each, name=INNER_QUORUM) for each in quorums))
    rules = (*_role_rules(hosts, inner), *_service_rules(hosts, inner))
    return replace(
        hosts,
        rules=(*hosts.rules, *rules),
        warnings=(*hosts.warnings, *matching.warnings()),
        inner=seen_from(hosts, inner),
    )


def without_inner(hosts: Snapshot, cause: str) -> Snapshot:
    """Any guest that runs may be one that must be kept apart, or a node that must not be restarted."""
    reason = Cause(Layer.HELD_WHILE_UNREAD)
    spared = (_spared_a_restart(guest, Cause(Layer.MOVE_MAY_RESTART_NODE)) for guest in hosts.workloads)
    workloads = (
        replace(guest, drain_only=True, reason=reason)
        if guest.running and guest.movable and not guest.drain_only
        else guest
        for guest in spared
    )
    warning = Cause(Layer.INNER_UNREAD, cause)
    return replace(hosts, workloads=tuple(workloads), inner_unread=cause, warnings=(*hosts.warnings, warning))


def seen_from(hosts: Snapshot, inner: Snapshot) -> Snapshot:
    """The matched inner cluster for this placement of the guests. Undoes what an earlier one added."""
    host_of = {name: guest.node for name, guest in guests_by_node(hosts, inner).items()}
    spread = _to_spread(hosts, inner)
    rules = [
        _not_all_together(owner, [one.id for one in replicas], Cause(Layer.REPLICA_OF, owner=owner), HOST)
        for owner, replicas in spread.items()
    ]
    # A node without a host would pass for a host of its own, and so for a repair.
    has_unmatched, kept = len(host_of) < len(inner.nodes), set()
    for replicas in spread.values() if has_unmatched else ():
        if len({host_of.get(one.node) for one in replicas}) == 1 and replicas[0].node in host_of:
            kept |= {one.id for one in replicas}
    return replace(
        inner,
        nodes=tuple(
            replace(node, labels={**node.labels, HOST: host_of[node.name]}) if node.name in host_of else node
            for node in inner.nodes
        ),
        workloads=tuple(_on_known_hosts(one, one.id in kept) for one in inner.workloads),
        rules=(*(rule for rule in inner.rules if rule.topology != HOST), *rules),
        node_sets={**inner.node_sets, **({str(MATCHED.nodes): tuple(host_of)} if kept else {})},
    )


def is_settled(guest: Workload) -> bool:
    """It runs, and whatever keeps it on its host will not pass by itself."""
    return guest.running and not (guest.moving_to or guest.busy)


def cannot_leave(hosts: Snapshot, guest: Workload) -> bool:
    """However much room the other hosts had."""
    if hosts.ha and hosts.ha.has_command:
        guest = repinned(hosts, guest, [guest.node])
    others = (host.name for host in hosts.nodes if host.state == "online" and host.name != guest.node)
    return not guest.movable or all(unmet_pin(hosts, guest, host, strict=True) for host in others)


def _spared_a_restart(guest: Workload, why: Cause | None) -> Workload:
    """A restart asks no PodDisruptionBudget. A guest that cannot leave has its node drained instead."""
    if why is None or not guest.downtime:
        return guest
    if guest.without_rules:  # so that another config does not free it
        guest = replace(guest, without_rules=Mobility(movable=False, drain_only=False, reason=why))
    return replace(guest, movable=False, drain_only=False, reason=why) if guest.movable else guest


def _in_guest(node: Node, hosts: Snapshot, key: str | None) -> Node:
    if key is None:
        return node
    node, guest = (
        replace(node, machine=replace(node.machine or Machine(), guest=key)),
        hosts.workload_by_id[key],
    )
    if node.state in ("online", "cordoned") and _is_stranded(hosts, guest):
        reason = Cause(Layer.GUEST_STRANDED, workload=guest.named, node=guest.node)
        return replace(node, state="maintenance", reason=reason)
    return node


def _is_stranded(hosts: Snapshot, guest: Workload) -> bool:
    is_closed = hosts.node_by_name[guest.node].state == "maintenance"
    return is_closed and is_settled(guest) and cannot_leave(hosts, guest)


def _role_rules(hosts: Snapshot, inner: Snapshot) -> Iterator[Rule]:
    guests, seen = guests_by_node(hosts, inner), []
    for role, name in ROLE_RULES.items():
        members = tuple(guests[node.name].id for node in with_role(inner, role) if node.name in guests)
        if len(members) > 1 and members not in seen:
            seen.append(members)
            reason = Cause(Layer.SHARE_A_ROLE, role=role, cluster=inner.platform or None)
            yield Rule(
                name=name, kind="apart", workloads=members, strict=False, reason=reason, inferred="role"
            )


def _service_rules(hosts: Snapshot, inner: Snapshot) -> Iterator[Rule]:
    """One for each set of guests that holds all of some service."""
    guests, owners = guests_by_node(hosts, inner), defaultdict(list)
    for owner, replicas in _to_spread(hosts, inner).items():
        nodes = {replica.node for replica in replicas}
        if len(nodes) > 1 and nodes <= guests.keys():
            owners[tuple(sorted(guests[node].id for node in nodes))].append(owner)
    for members, names in owners.items():
        yield _not_all_together(names[0], list(members), Cause(Layer.HOLD_ALL_REPLICAS, owners=names), None)


def _to_spread(hosts: Snapshot, inner: Snapshot) -> Mapping[str, list[Workload]]:
    found = services(hosts, inner) if len(hosts.nodes) > 1 else {}
    return {owner: replicas for owner, replicas in found.items() if len(replicas) > 1}


def _not_all_together(owner: str, members: list[str], reason: Cause, topology: str | None) -> Rule:
    return Rule(
        name=f"replicas:{owner}",
        inferred="replicas",
        kind="apart",
        workloads=tuple(members),
        strict=False,
        reason=reason,
        topology=topology,
        max_per_domain=len(members) - 1,
    )


def _on_known_hosts(workload: Workload, wanted: bool) -> Workload:
    if wanted == any(pin.nodes == MATCHED.nodes for pin in workload.pins):
        return workload
    others = tuple(pin for pin in workload.pins if pin.nodes != MATCHED.nodes)
    return replace(workload, pins=(*others, MATCHED) if wanted else others)
