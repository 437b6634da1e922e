"""Proves by counting that a request is impossible. Quick at any size; silent where that is not enough.

Here every workload may move, and a constraint need only get no worse. packing/proofs.py counts for the
narrower question in which only the displaced move, so neither's proofs would hold for the other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from trimtab.model.cause import Cause, parts_of
from trimtab.model.kinds.unresolved import Proven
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
    narrowed,
    needed,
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


class Counting:
    """Looks for a proof by counting places and adding up room."""

    def __init__(self, ties: Constraints) -> None:
        self.ties, self._ground = ties, ties.ground
        self._departures: dict[object, Proof | None] = {}
        self._settled: dict[int, tuple[int, Flags]] = {}

    def proof(self, request: Request) -> Proof | None:
        if isinstance(request, Departure):
            if reason := self._ground.why_fixed(request.workload):
                return Proof(reason)
            bundle = self.ties.bundle(request.workload)
            if (key := (bundle, request.pin)) not in self._departures:
                self._departures[key] = next(self._against_departure(bundle, request), None)
            return self._departures[key]
        if isinstance(request, Relief):
            return next(self._against_relief(request), None)
        if kind_of(request).caps_domain:
            return next(self._against_parting(request), None)
        if request.topology is not None:
            return None
        bundle = self.ties.linked(self.ties.members(request), binds_to_one_node)
        return next(self._against_one_node(bundle, np.ones_like(self._ground.online)), None)

    def _against_departure(self, bundle: Bundle, request: Departure) -> Iterator[Proof]:
        ground = self._ground
        yield from self._against_one_node(bundle, request.targets(ground))
        if not ground.draining[ground.number[request.workload.node]]:
            return
        reach = self.ties.reach(request.workload) & ~ground.draining
        for rule in self.ties.rules_of(bundle.members):
            if kind_of(rule).caps_domain:
                settled, theirs = self._off_drained_nodes(rule)
                seats = self.ties.seats(rule)[self._domains(rule, reach | theirs)]
                if settled >= seats.sum():
                    full = Cause(
                        Proven.DOMAINS_FULL,
                        rule=rule.name,
                        places=len(seats),
                        topology=rule.topology or "node",
                    )
                    yield Proof(full, (rule, *self.ties.of(request.workload)))
        for dimension in ground.dimensions:
            size = sum(size_of(member, dimension) for member in bundle.members)
            yield from self._against_the_sum(dimension, size, ground.online | ground.cordoned)

    def _against_one_node(self, bundle: Bundle, targets: Flags) -> Iterator[Proof]:
        ground, members = self._ground, bundle.members
        heads = Counter(id(rule) for member in members for rule in ground.placement.rules_of(member.id))
        for rule in self.ties.rules_of(members):
            if kind_of(rule).caps_domain and heads[id(rule)] > self.ties.seats(rule).max():
                yield Proof(conflict([rule, *bundle.rules]), (rule, *bundle.rules))
        for member in members:
            targets = targets & ground.reach(member)
        ties = [tie for member in members for tie in self.ties.of(member)]
        if not (allowed := narrowed(targets, ties)).any():
            yield self._nowhere(bundle, needed(ties, lambda rest: not narrowed(targets, rest).any()))
        fitting = allowed
        for dimension in ground.dimensions:
            size, room = (
                sum(size_of(each, dimension) for each in members),
                ground.room_for(members, dimension),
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
                yield Proof(too_large, (*bundle.rules, *ties), lacks_room=True)
            fitting = fitting & (room >= size)
        if not fitting.any():
            yield Proof(Cause(Proven.NO_NODE_FITS), (*bundle.rules, *ties), lacks_room=True)

    def _nowhere(self, bundle: Bundle, ties: Sequence[NodeConstraint]) -> Proof:
        if not ties:
            return Proof(Cause(Proven.NO_OPEN_NODE))
        if len(bundle.members) > 1:
            return Proof(conflict([*ties, *bundle.rules]), (*bundle.rules, *ties))
        return Proof(
            Cause(Proven.NO_OPEN_NODE, *parts_of(Cause.all(*(tie.reason for tie in ties), most=2))), ties
        )

    def _against_parting(self, rule: Rule) -> Iterator[Proof]:
        members = self.ties.members(rule)
        for bundle, heads in Counter(map(self.ties.bundle, members)).items():
            if heads > rule.max_per_domain:
                yield Proof(conflict(bundle.rules), bundle.rules)
        alike: dict[bytes, list[Workload]] = defaultdict(list)
        anyone = np.zeros_like(self._ground.online)
        for member in members:
            anyone |= (reach := self.ties.reach(member))
            alike[np.packbits(reach).tobytes()].append(member)
        for crowd in (members, *alike.values()):
            count = len(self._domains(rule, anyone if crowd is members else self.ties.reach(crowd[0])))
            if len(crowd) > count * rule.max_per_domain:
                yield self._too_few_places(rule, crowd, count)

    def _too_few_places(self, rule: Rule, crowd: Sequence[Workload], count: int) -> Proof:
        is_confined = not count == len(self._domains(rule, self._ground.online)) > 1
        ties = [tie for member in crowd[:10] for tie in self.ties.of(member)] if is_confined else []
        too_few = Cause(
            Proven.TOO_FEW_DOMAINS,
            *parts_of(Cause.all(*(tie.reason for tie in ties), most=2)),
            workloads=(member.named for member in crowd),
            places=count,
            topology=rule.topology or "node",
            per_domain=rule.max_per_domain if rule.max_per_domain > 1 else None,
        )
        return Proof(too_few, ties)

    def _against_relief(self, request: Relief) -> Iterator[Proof]:
        ground, node, dimension = self._ground, request.node, request.dimension
        limit = ground.limit_on(dimension)[node] * MARGIN
        residents = ground.placement.residents(ground.snapshot.nodes[node].name)
        stuck = [each for each in residents if size_of(each, dimension) and self.ties.reach(each).sum() == 1]
        overhead = ground.total(dimension)[node] - sum(size_of(each, dimension) for each in residents)

        def too_much(workloads: Sequence[Workload]) -> bool:
            return bool(overhead + sum(size_of(each, dimension) for each in workloads) > limit)

        if too_much(stuck):
            stuck = needed(sorted(stuck, key=lambda each: -size_of(each, dimension)), too_much)
            ties = [tie for each in stuck for tie in list(self.ties.of(each))[:1]]
            reason = (
                conflict(ties)
                if ties
                else Cause(Proven.NO_OPEN_NODE if stuck else Proven.OVERHEAD_OVER_LIMIT)
            )
            yield Proof(reason, ties)
        others = ground.online | ground.cordoned
        others[node] = False
        yield from self._against_the_sum(dimension, ground.total(dimension)[node] - limit, others)

    def _against_the_sum(self, dimension: Dimension, size: float, nodes: Flags) -> Iterator[Proof]:
        free = (self._ground.ceiling(dimension) - self._ground.total(dimension))[nodes].sum()
        if size > free:
            short = Cause(
                Proven.NO_ROOM_IN_SUM, mode=dimension[0], resource=dimension[1], short_by=float(size - free)
            )
            yield Proof(short, lacks_room=True)

    def _off_drained_nodes(self, rule: Rule) -> tuple[int, Flags]:
        """How many members are, and where they could be."""
        if id(rule) not in self._settled:
            ground, count, reach = self._ground, 0, np.zeros_like(self._ground.online)
            for member in self.ties.members(rule):
                if not ground.draining[ground.number[member.node]]:
                    count, reach = count + 1, reach | self.ties.reach(member)
            self._settled[id(rule)] = count, reach
        return self._settled[id(rule)]

    def _domains(self, rule: Rule, nodes: Flags) -> Ints:
        return np.flatnonzero(np.bincount(self._ground.domains(rule.topology)[nodes]))
