"""Proves by counting that a request is impossible. Quick at any size; silent where that is not enough."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from trimtab.model.snapshot import Rule, Workload
from trimtab.model.wording import amount_text, counted, listed
from trimtab.planning.explain.constraints import (
    MARGIN,
    Bundle,
    Constraints,
    Departure,
    NodeConstraint,
    Proof,
    Relief,
    Request,
    binds,
    narrowed,
    needed,
    size_of,
)
from trimtab.planning.placement import Shortage
from trimtab.planning.rules import Dimension
from trimtab.planning.search.arrays import Flags, Ints


def conflict_text(causes: Sequence[Rule | NodeConstraint | str]) -> str:
    names = (f"rule {cause.name}" if isinstance(cause, Rule) else str(cause) for cause in causes)
    return f"it conflicts with {listed(dict.fromkeys(names), most=4)}"


def limit_name(dimension: Dimension) -> str:
    return dimension[1] if dimension[0] == "used" else f"assignable {dimension[1]}"


class Counting:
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
        if request.kind == "apart":
            return next(self._against_parting(request), None)
        if request.topology is not None:
            return None
        bundle = self.ties.linked(self.ties.members(request), binds)
        return next(self._against_one_node(bundle, np.ones_like(self._ground.online)), None)

    def _against_departure(self, bundle: Bundle, request: Departure) -> Iterator[Proof]:
        ground = self._ground
        yield from self._against_one_node(bundle, request.targets(ground))
        if not ground.draining[ground.number[request.workload.node]]:
            return
        reach = self.ties.reach(request.workload) & ~ground.draining
        for rule in self.ties.rules_of(bundle.members):
            if rule.kind == "apart":
                settled, theirs = self._off_drained_nodes(rule)
                seats = self.ties.seats(rule)[self._domains(rule, reach | theirs)]
                if settled >= seats.sum():
                    places = _places(rule, len(seats))
                    text = f"rule {rule.name} leaves it no place, as its other members fill {places}"
                    yield Proof(text, (rule, *self.ties.of(request.workload)))
        for dimension in ground.dimensions:
            size = sum(size_of(member, dimension) for member in bundle.members)
            yield from self._against_the_sum(dimension, size, ground.online | ground.cordoned)

    def _against_one_node(self, bundle: Bundle, targets: Flags) -> Iterator[Proof]:
        ground, members = self._ground, bundle.members
        heads = Counter(id(rule) for member in members for rule in ground.placement.rules_of(member.id))
        for rule in self.ties.rules_of(members):
            if rule.kind == "apart" and heads[id(rule)] > self.ties.seats(rule).max():
                yield Proof(conflict_text([rule, *bundle.rules]), (rule, *bundle.rules))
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
                who = "it takes" if len(members) == 1 else f"the {len(members):,} that must be together take"
                amount, most = (amount_text(dimension[1], each) for each in (size, room[allowed].max()))
                text = (
                    f"{who} {amount} of {limit_name(dimension)}, and no node open to it can free over {most}"
                )
                yield Proof(text, (*bundle.rules, *ties), lacks_room=True)
            fitting = fitting & (room >= size)
        if not fitting.any():
            text = "no node open to it can free enough of every resource at once"
            yield Proof(text, (*bundle.rules, *ties), lacks_room=True)

    def _nowhere(self, bundle: Bundle, ties: Sequence[NodeConstraint]) -> Proof:
        if not ties:
            return Proof("no node that it could go to takes arrivals")
        if len(bundle.members) > 1:
            return Proof(conflict_text([*ties, *bundle.rules]), (*bundle.rules, *ties))
        reasons = listed((tie.reason for tie in ties), most=3)
        return Proof(f"{reasons}, which leaves it no node that takes arrivals", ties)

    def _against_parting(self, rule: Rule) -> Iterator[Proof]:
        members = self.ties.members(rule)
        for bundle, heads in Counter(map(self.ties.bundle, members)).items():
            if heads > rule.max_per_domain:
                yield Proof(conflict_text(bundle.rules), bundle.rules)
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
        each = f", at most {rule.max_per_domain} to each" if rule.max_per_domain > 1 else ""
        places = counted(count, rule.topology or "node")
        who = f"its {len(crowd):,} members"
        if len(crowd) < len(rule.workloads):
            who = listed((member.label for member in crowd), most=3)
        proof = Proof(f"{who} have only {places} open to them{each}")
        if count == len(self._domains(rule, self._ground.online)) > 1:
            return proof
        ties = [tie for member in crowd[:10] for tie in self.ties.of(member)]
        reasons = listed(dict.fromkeys(tie.reason for tie in ties), most=2)
        return replace(proof, text=f"{proof.text} ({reasons})", causes=ties) if ties else proof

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
            text = conflict_text(ties) if ties else "no other node takes arrivals"
            yield Proof(text if stuck else "its own overhead is above the limit", ties)
        others = ground.online | ground.cordoned
        others[node] = False
        yield from self._against_the_sum(dimension, ground.total(dimension)[node] - limit, others)

    def _against_the_sum(self, dimension: Dimension, size: float, nodes: Flags) -> Iterator[Proof]:
        free = (self._ground.ceiling(dimension) - self._ground.total(dimension))[nodes].sum()
        if size > free:
            text = f"even with all their free room, the other nodes need {Shortage(*dimension, size - free)}"
            yield Proof(text, lacks_room=True)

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


def _places(rule: Rule, count: int) -> str:
    noun = rule.topology or "node"
    return f"the only {noun} open to them" if count == 1 else f"all {count:,} {noun}s open to them"
