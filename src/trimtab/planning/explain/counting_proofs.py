"""Proves by counting that a request is impossible. Quick at any size; silent where that is not enough.

Here every workload may move, and a constraint need only get no worse. packing/proofs.py counts for the
narrower question in which only the displaced move, so neither's proofs would hold for the other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from trimtab.model.cause import Cause, parts_of
from trimtab.model.kinds.planning import Proven
from trimtab.model.snapshot import Rule, Workload
from trimtab.planning.explain.constraints import (
    MARGIN,
    Bundle,
    Constraints,
    Departure,
    NodeConstraint,
    Proof,
    Relief,
    Request,
    minimal_subset,
    nodes_left_by,
    size_of,
)
from trimtab.planning.rules.capacity import Dimension
from trimtab.planning.rules.kinds import binds_to_one_node, kind_of
from trimtab.planning.search.arrays import Flags, Ints


def conflict(constraints: Sequence[Rule | NodeConstraint | Dimension]) -> Cause:
    rules = dict.fromkeys(one.name for one in constraints if isinstance(one, Rule))
    limits = (
        Cause(Proven.CONFLICTS_WITH_LIMIT, mode=one[0], resource=one[1])
        for one in constraints
        if isinstance(one, tuple)
    )
    places = (
        Cause(
            Proven.CONFLICTS_WITH_PIN if one.pin else Proven.CONFLICTS_WITH_FIXED,
            one.reason,
            workload=one.workload.named,
        )
        for one in constraints
        if isinstance(one, NodeConstraint)
    )
    return Cause.all(
        Cause(Proven.CONFLICTS_WITH_RULE, rules=rules) if rules else None, *limits, *places, most=3
    )


class CountingProver:
    """Looks for a proof by counting places and adding up room."""

    def __init__(self, constraints: Constraints) -> None:
        self.constraints, self._cluster = constraints, constraints.cluster
        self._departures: dict[object, Proof | None] = {}
        self._settled: dict[int, tuple[int, Flags]] = {}

    def proof(self, request: Request) -> Proof | None:
        if isinstance(request, Departure):
            if reason := self._cluster.why_fixed(request.workload):
                return Proof(reason)
            bundle = self.constraints.bundle(request.workload)
            if (key := (bundle, request.pin)) not in self._departures:
                self._departures[key] = next(self._against_departure(bundle, request), None)
            return self._departures[key]
        if isinstance(request, Relief):
            return next(self._against_relief(request), None)
        if kind_of(request).caps_domain:
            return next(self._against_parting(request), None)
        if request.topology is not None:
            return None
        bundle = self.constraints.linked(self.constraints.members(request), binds_to_one_node)
        return next(self._against_one_node(bundle, np.ones_like(self._cluster.online)), None)

    def _against_departure(self, bundle: Bundle, request: Departure) -> Iterator[Proof]:
        cluster = self._cluster
        yield from self._against_one_node(bundle, request.targets(cluster))
        if not cluster.draining[cluster.number[request.workload.node]]:
            return
        reach = self.constraints.reach(request.workload) & ~cluster.draining
        for rule in self.constraints.rules_of(bundle.members):
            if kind_of(rule).caps_domain:
                settled, theirs = self._off_drained_nodes(rule)
                slots = self.constraints.slots(rule)[self._domains(rule, reach | theirs)]
                if settled >= slots.sum():
                    full = Cause(
                        Proven.DOMAINS_FULL,
                        rule=rule.name,
                        places=len(slots),
                        topology=rule.topology or "node",
                    )
                    yield Proof(full, (rule, *self.constraints.of(request.workload)))
        for dimension in cluster.dimensions:
            size = sum(size_of(member, dimension) for member in bundle.members)
            yield from self._against_the_sum(dimension, size, cluster.online | cluster.cordoned)

    def _against_one_node(self, bundle: Bundle, targets: Flags) -> Iterator[Proof]:
        cluster, members = self._cluster, bundle.members
        heads = Counter(id(rule) for member in members for rule in cluster.placement.rules_of(member.id))
        for rule in self.constraints.rules_of(members):
            if kind_of(rule).caps_domain and heads[id(rule)] > self.constraints.slots(rule).max():
                yield Proof(conflict([rule, *bundle.rules]), (rule, *bundle.rules))
        for member in members:
            targets = targets & cluster.reach(member)
        confinements = [confinement for member in members for confinement in self.constraints.of(member)]
        if not (allowed := nodes_left_by(targets, confinements)).any():
            yield self._nowhere(
                bundle, minimal_subset(confinements, lambda rest: not nodes_left_by(targets, rest).any())
            )
        fitting = allowed
        for dimension in cluster.dimensions:
            size, room = (
                sum(size_of(each, dimension) for each in members),
                cluster.room_for(members, dimension),
            )
            if not (allowed & (room >= size)).any():
                too_large = Cause(
                    Proven.TOO_LARGE,
                    mode=dimension[0],
                    resource=dimension[1],
                    size=size,
                    most=float(room[allowed].max()),
                    members=len(members) if len(members) > 1 else None,
                )
                yield Proof(too_large, (*bundle.rules, *confinements), lacks_room=True)
            fitting = fitting & (room >= size)
        if not fitting.any():
            yield Proof(Cause(Proven.NO_NODE_FITS), (*bundle.rules, *confinements), lacks_room=True)

    def _nowhere(self, bundle: Bundle, confinements: Sequence[NodeConstraint]) -> Proof:
        if not confinements:
            return Proof(Cause(Proven.NO_OPEN_NODE))
        if len(bundle.members) > 1:
            return Proof(conflict([*confinements, *bundle.rules]), (*bundle.rules, *confinements))
        return Proof(
            Cause(
                Proven.NO_OPEN_NODE,
                *parts_of(Cause.all(*(confinement.reason for confinement in confinements), most=2)),
            ),
            confinements,
        )

    def _against_parting(self, rule: Rule) -> Iterator[Proof]:
        members = self.constraints.members(rule)
        for bundle, heads in Counter(map(self.constraints.bundle, members)).items():
            if heads > rule.max_per_domain:
                yield Proof(conflict(bundle.rules), bundle.rules)
        alike: dict[bytes, list[Workload]] = defaultdict(list)
        anyone = np.zeros_like(self._cluster.online)
        for member in members:
            anyone |= (reach := self.constraints.reach(member))
            alike[np.packbits(reach).tobytes()].append(member)
        for crowd in (members, *alike.values()):
            count = len(self._domains(rule, anyone if crowd is members else self.constraints.reach(crowd[0])))
            if len(crowd) > count * rule.max_per_domain:
                yield self._too_few_places(rule, crowd, count)

    def _too_few_places(self, rule: Rule, crowd: Sequence[Workload], count: int) -> Proof:
        is_confined = not count == len(self._domains(rule, self._cluster.online)) > 1
        confinements = (
            [confinement for member in crowd[:10] for confinement in self.constraints.of(member)]
            if is_confined
            else []
        )
        too_few = Cause(
            Proven.TOO_FEW_DOMAINS,
            *parts_of(Cause.all(*(confinement.reason for confinement in confinements), most=2)),
            workloads=(member.named for member in crowd),
            places=count,
            topology=rule.topology or "node",
            per_domain=rule.max_per_domain if rule.max_per_domain > 1 else None,
        )
        return Proof(too_few, confinements)

    def _against_relief(self, request: Relief) -> Iterator[Proof]:
        cluster, node, dimension = self._cluster, request.node, request.dimension
        limit = cluster.limit_on(dimension)[node] * MARGIN
        residents = cluster.placement.residents(cluster.snapshot.nodes[node].name)
        stuck = [
            each for each in residents if size_of(each, dimension) and self.constraints.reach(each).sum() == 1
        ]
        overhead = cluster.total(dimension)[node] - sum(size_of(each, dimension) for each in residents)

        def too_much(workloads: Sequence[Workload]) -> bool:
            return bool(overhead + sum(size_of(each, dimension) for each in workloads) > limit)

        if too_much(stuck):
            stuck = minimal_subset(sorted(stuck, key=lambda each: -size_of(each, dimension)), too_much)
            confinements = [
                confinement for each in stuck for confinement in list(self.constraints.of(each))[:1]
            ]
            reason = (
                conflict(confinements)
                if confinements
                else Cause(Proven.NO_OPEN_NODE if stuck else Proven.OVERHEAD_OVER_LIMIT)
            )
            yield Proof(reason, confinements)
        others = cluster.online | cluster.cordoned
        others[node] = False
        yield from self._against_the_sum(dimension, cluster.total(dimension)[node] - limit, others)

    def _against_the_sum(self, dimension: Dimension, size: float, nodes: Flags) -> Iterator[Proof]:
        free = (self._cluster.ceiling(dimension) - self._cluster.total(dimension))[nodes].sum()
        if size > free:
            short = Cause(
                Proven.NO_ROOM_IN_SUM, mode=dimension[0], resource=dimension[1], short_by=float(size - free)
            )
            yield Proof(short, lacks_room=True)

    def _off_drained_nodes(self, rule: Rule) -> tuple[int, Flags]:
        """How many members are, and where they could be."""
        if id(rule) not in self._settled:
            cluster, count, reach = self._cluster, 0, np.zeros_like(self._cluster.online)
            for member in self.constraints.members(rule):
                if not cluster.draining[cluster.number[member.node]]:
                    count, reach = count + 1, reach | self.constraints.reach(member)
            self._settled[id(rule)] = count, reach
        return self._settled[id(rule)]

    def _domains(self, rule: Rule, nodes: Flags) -> Ints:
        return np.flatnonzero(np.bincount(self._cluster.domains(rule.topology)[nodes]))
