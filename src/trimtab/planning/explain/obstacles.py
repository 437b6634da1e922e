"""What stands between a workload and one direct move: each thing named would be enough if it were lifted."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.planning import Barred, Left, NodeIs
from trimtab.model.snapshot import Pin, Rule, Workload, can_grow
from trimtab.planning.explain.constraints import Bundle, Constraints, Departure, Relief, Request, size_of
from trimtab.planning.rules.capacity import SLACK, Shortage, room_needed
from trimtab.planning.rules.constraint import relaxation
from trimtab.planning.rules.growth import growth_notes
from trimtab.planning.rules.kinds import binds_to_one_node, constraint_of, is_provable, kind_of
from trimtab.planning.rules.mobility import state_of, why_held
from trimtab.planning.search.arrays import Flags, Floats

Barrier = tuple[Flags, Callable[[Flags], Cause]]  # the nodes that it bars, and its cause for some of them

NEAREST = 3  # nodes whose missing room is named


@dataclass(frozen=True, slots=True)
class Obstacles:
    """The room that a move lacks, and the other barriers in its way."""

    mover: Cause | None = None  # says what would move, unless that is the workload in question
    room: Cause | None = None
    barriers: Sequence[Cause] = ()

    @property
    def cause(self) -> Cause | None:
        return Cause.all(self.mover, self.room, *self.barriers) if self.room or self.barriers else None


class ObstacleFinder:
    """Finds the obstacles to the one direct move that would meet a request."""

    def __init__(self, constraints: Constraints) -> None:
        self._constraints, self._cluster = constraints, constraints.cluster
        self._unmeasured = constraints.cluster.among(tuple(constraints.cluster.snapshot.unmeasured))
        self._departures: dict[object, Obstacles] = {}

    def of(self, request: Request) -> Obstacles:
        cluster, constraints = self._cluster, self._constraints
        if isinstance(request, Departure):
            bundle = constraints.bundle(request.workload)
            if (key := (bundle, request.pin)) not in self._departures:
                self._departures[key] = self.between(bundle, request.targets(cluster))
            return self._departures[key]
        if isinstance(request, Relief):
            residents = cluster.placement.residents(cluster.snapshot.nodes[request.node].name)
            return self.of_smallest([each for each in residents if size_of(each, request.dimension)])
        if not is_provable(request):
            return Obstacles()
        if binds_to_one_node(request):
            return self.between(
                constraints.linked(constraints.members(request), binds_to_one_node), cluster.online
            )
        return self._of_stray(request)

    def of_smallest(self, workloads: Sequence[Workload], targets: Flags | None = None) -> Obstacles:
        """Of the one that is easiest to move."""
        if not workloads:
            return Obstacles()
        workload = min(workloads, key=lambda each: (bool(why_held(self._cluster.snapshot, each)), each.cost))
        away = ~self._cluster.home(workload)
        found = self.between(self._constraints.bundle(workload), away if targets is None else targets)
        return replace(
            found, mover=Cause.all(Cause(Left.EASIEST_TO_MOVE, workload=workload.named), found.mover)
        )

    def between(self, bundle: Bundle, targets: Flags) -> Obstacles:
        barriers = list(self._barriers(bundle.members))
        count = np.zeros(len(targets), dtype=np.intp)
        for barred, _ in barriers:
            count += barred
        targets = targets & (self._cluster.online | self._cluster.cordoned)
        missing = self._missing(bundle.members)
        fits = ~(missing > 0).any(axis=0)
        if (targets & fits & (count == 0)).any():
            return Obstacles()
        alone = [
            (cause, nodes)
            for barred, cause in barriers
            if (nodes := barred & targets & fits & (count == 1)).any()
        ]
        room = self._room(missing, targets & (count == 0))
        if room and (notes := list(growth_notes(bundle.members[:NEAREST]))):
            room = Cause.all(room, *notes)
        if not alone and not room:  # no one thing would be enough
            alone = [(cause, nodes) for barred, cause in barriers if (nodes := barred & targets).any()]
        size = len(bundle.members)
        group = Cause(Left.MOVES_AS_GROUP, size=size) if size > 1 else None
        return Obstacles(group, room, [cause(nodes) for cause, nodes in alone[:2]])

    def _of_stray(self, rule: Rule) -> Obstacles:
        cluster = self._cluster
        heads, domain = cluster.heads(rule), cluster.domains(rule.topology)
        if kind_of(rule).caps_domain:
            wanted, wrong = (heads < rule.max_per_domain)[domain], (heads > rule.max_per_domain)[domain]
        else:
            wanted, wrong = domain == heads.argmax(), domain != heads.argmax()
        return self.of_smallest(
            [each for each in self._constraints.members(rule) if wrong[cluster.number[each.node]]], wanted
        )

    def _by_rule(self, rule: Rule, nodes: Flags) -> Cause:
        return Cause(
            Barred.RULE_FORBIDS,
            rule=rule.name,
            nodes=self._cluster.first_names(nodes),
            nodes_count=int(nodes.sum()),
            remedies=relaxation(rule),
        )

    def _by_pin(self, pin: Pin, partner: Workload | None, nodes: Flags) -> Cause:
        cause = Cause(
            Barred.PIN_FORBIDS,
            pin.reason,
            nodes=self._cluster.first_names(nodes),
            nodes_count=int(nodes.sum()),
            remedies=relaxation(pin),
        )
        return Cause(Barred.PARTNER_BARRED, cause, workload=partner.named) if partner else cause

    def _by_state(self, workload: Workload, reason: Reason, _: Flags) -> Cause:
        return Cause(Left.CANNOT_MOVE, reason, workload=workload.named)

    def _barriers(self, members: Sequence[Workload]) -> Iterator[Barrier]:
        cluster = self._cluster
        yield cluster.cordoned, lambda nodes: state_of(cluster.snapshot.nodes[nodes.argmax()])
        yield (
            self._unmeasured & cluster.online,
            lambda nodes: Cause(
                NodeIs.LOAD_UNKNOWN, nodes=cluster.first_names(nodes), nodes_count=int(nodes.sum())
            ),
        )
        for member in members:
            partner = member if len(members) > 1 else None
            if reason := why_held(self._cluster.snapshot, member):
                yield ~cluster.home(member), partial(self._by_state, member, reason)
            barred = np.zeros_like(cluster.online)
            for confinement in self._constraints.of(member):
                # `allowed_nodes` may only sum up the pins before it.
                if confinement.pin and (~confinement.nodes & ~barred).any():
                    barred |= ~confinement.nodes
                    yield ~confinement.nodes, partial(self._by_pin, confinement.pin, partner)
        yield from self._rule_barriers(members)

    def _rule_barriers(self, members: Sequence[Workload]) -> Iterator[Barrier]:
        cluster, placement = self._cluster, self._cluster.placement
        movers = defaultdict(list)
        unprovable: dict[int, Rule] = {}
        for member in members:
            for rule in placement.rules_of(member.id):
                movers[id(rule)].append(member.id)
                if placement.is_bound(member, rule) and not is_provable(rule):
                    unprovable[id(rule)] = rule
        for rule in (*self._constraints.rules_of(members), *unprovable.values()):
            if not binds_to_one_node(rule):
                domains = constraint_of(cluster.snapshot, rule).open_domains(
                    movers[id(rule)], placement.node_of
                )
                yield ~cluster.in_domains(rule.topology, domains), partial(self._by_rule, rule)

    def _missing(self, members: Sequence[Workload]) -> Floats:
        """By dimension and node."""
        cluster = self._cluster
        missing = np.zeros((len(cluster.dimensions), len(cluster.online)))
        for row, dimension in zip(missing, cluster.dimensions, strict=True):
            held = cluster.sizes(members, dimension)
            arriving = held.sum() - held
            total, limit = cluster.total(dimension) + arriving, cluster.limit_on(dimension)
            if cluster.snapshot.has_growth and can_grow(*dimension):
                total += [
                    cluster.placement.most_growth(
                        [one for one in members if one.node != name], name, *dimension
                    )
                    for name in cluster.number
                ]
            row[:] = np.where((arriving > 0) & (total > limit * SLACK), total - limit, 0)
        return missing

    def _room(self, missing: Floats, nodes: Flags) -> Cause | None:
        if not nodes.any():
            return None
        cluster = self._cluster
        most = missing[:, nodes].max(axis=1, keepdims=True)
        distance = np.where(nodes, (missing / np.where(most > 0, most, 1)).sum(axis=0), np.inf)
        by_node = {}
        for _ in range(min(NEAREST, int(nodes.sum()))):
            node = distance.argmin()
            distance[node] = np.inf
            amounts = zip(cluster.dimensions, missing[:, node], strict=True)
            by_node[cluster.snapshot.nodes[node].name] = [
                Shortage(*dimension, float(amount)) for dimension, amount in amounts if amount
            ]
        return room_needed(by_node)
