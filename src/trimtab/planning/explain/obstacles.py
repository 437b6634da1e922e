"""What stands between a workload and one direct move: each thing named would be enough if it were lifted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.model.snapshot import Rule, Workload
from trimtab.model.wording import listed
from trimtab.planning.explain.constraints import (
    Bundle,
    Constraints,
    Departure,
    Relief,
    Request,
    binds,
    size_of,
)
from trimtab.planning.placement import Shortage
from trimtab.planning.problems import why_held
from trimtab.planning.relations import Relation
from trimtab.planning.rules import SLACK, relax_hint, state_text
from trimtab.planning.search.arrays import Flags, Floats

Wording = Callable[[Flags], str]  # of a barrier, given the nodes that it alone bars

NEAREST = 3  # nodes whose missing room is named


@dataclass(frozen=True, slots=True)
class Obstacles:
    room: str = ""  # "it needs 14 GiB more memory on b or c"
    barriers: Sequence[str] = ()

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.room, *self.barriers)))


class ObstacleFinder:
    def __init__(self, ties: Constraints) -> None:
        self._ties, self._ground = ties, ties.ground
        self._unmeasured = ties.ground.among(tuple(ties.ground.snapshot.unmeasured))
        self._departures: dict[object, Obstacles] = {}

    def of(self, request: Request) -> Obstacles:
        ground, ties = self._ground, self._ties
        if isinstance(request, Departure):
            bundle = ties.bundle(request.workload)
            if (key := (bundle, request.pin)) not in self._departures:
                who = "it" if len(bundle.members) == 1 else "its group"
                self._departures[key] = self.between(who, bundle, request.targets(ground))
            return self._departures[key]
        if isinstance(request, Relief):
            residents = ground.placement.residents(ground.snapshot.nodes[request.node].name)
            return self.of_smallest([each for each in residents if size_of(each, request.dimension)])
        if not request.is_plain:
            return Obstacles()
        if binds(request):
            return self.between("the group", ties.linked(ties.members(request), binds), ground.online)
        return self._of_stray(request)

    def of_smallest(self, workloads: Sequence[Workload], targets: Flags | None = None) -> Obstacles:
        """Of the one that is easiest to move."""
        if not workloads:
            return Obstacles()
        workload = min(workloads, key=lambda each: (bool(why_held(self._ground.snapshot, each)), each.cost))
        away = ~self._ground.home(workload)
        return self.between(workload.label, self._ties.bundle(workload), away if targets is None else targets)

    def between(self, who: str, bundle: Bundle, targets: Flags) -> Obstacles:
        barriers = list(self._barriers(who, bundle.members))
        count = np.zeros(len(targets), dtype=np.intp)
        for barred, _ in barriers:
            count += barred
        targets = targets & (self._ground.online | self._ground.cordoned)
        missing = self._missing(bundle.members)
        fits = ~(missing > 0).any(axis=0)
        if (targets & fits & (count == 0)).any():
            return Obstacles()
        alone = [
            (text, nodes)
            for barred, text in barriers
            if (nodes := barred & targets & fits & (count == 1)).any()
        ]
        room = self._room_text(who, missing, targets & (count == 0))
        if not alone and not room:  # no one thing would be enough
            alone = [(text, nodes) for barred, text in barriers if (nodes := barred & targets).any()]
        return Obstacles(room, [text(nodes) for text, nodes in alone[:2]])

    def _of_stray(self, rule: Rule) -> Obstacles:
        ground = self._ground
        heads, domain = ground.heads(rule), ground.domains(rule.topology)
        wanted = (heads < rule.max_per_domain)[domain] if rule.kind == "apart" else domain == heads.argmax()
        wrong = (heads > rule.max_per_domain)[domain] if rule.kind == "apart" else ~wanted
        return self.of_smallest(
            [each for each in self._ties.members(rule) if wrong[ground.number[each.node]]], wanted
        )

    def _keeps_off(self, cause: str, who: str, detail: str) -> Wording:
        return lambda nodes: f"{cause} keeps {who} off {self._ground.names(nodes)}{detail}"

    def _barriers(self, who: str, members: Sequence[Workload]) -> Iterator[tuple[Flags, Wording]]:
        ground = self._ground
        yield ground.cordoned, lambda nodes: state_text(ground.snapshot.nodes[nodes.argmax()])
        yield self._unmeasured & ground.online, lambda nodes: f"the load on {ground.names(nodes)} is unknown"
        for member in members:
            label = who if len(members) == 1 else member.label
            if reason := why_held(self._ground.snapshot, member):
                yield ~ground.home(member), self._keeps_off("its state", label, f": {reason}")
            barred = np.zeros_like(ground.online)
            for tie in self._ties.of(member):
                # `allowed_nodes` may only sum up the pins before it.
                if tie.pin and (~tie.nodes & ~barred).any():
                    barred |= ~tie.nodes
                    yield ~tie.nodes, self._keeps_off("a pin", label, f": {tie.reason}{relax_hint(tie.pin)}")
        heads = Counter(id(rule) for member in members for rule in ground.placement.rules_of(member.id))
        for rule in self._ties.rules_of(members):
            if not binds(rule):
                barred = self._barred_by(rule, members, heads[id(rule)])
                yield barred, self._keeps_off(f"rule {rule.name}", who, relax_hint(rule))
        yield from self._relations(who, members)

    def _relations(self, who: str, members: Sequence[Workload]) -> Iterator[tuple[Flags, Wording]]:
        placement = self._ground.placement
        for member in members:
            for rule in placement.rules_of(member.id):
                if rule.strict and not rule.is_plain:
                    barrier = Relation(placement.snapshot, rule, placement.node_of).barrier(member.id)
                    barred = np.array([bool(barrier(node.name)) for node in placement.snapshot.nodes])
                    yield barred, self._keeps_off(f"rule {rule.name}", who, relax_hint(rule))

    def _barred_by(self, rule: Rule, members: Sequence[Workload], arriving: int) -> Flags:
        ground = self._ground
        heads, domain = ground.heads(rule), ground.domains(rule.topology)
        elsewhere: Flags = domain != domain[ground.number[members[0].node]]
        if rule.kind == "together":
            return elsewhere & (arriving < len(rule.workloads))
        full: Flags = (heads + arriving > rule.max_per_domain)[domain]
        return elsewhere & full

    def _missing(self, members: Sequence[Workload]) -> Floats:
        """By dimension and node."""
        ground = self._ground
        missing = np.zeros((len(ground.dimensions), len(ground.online)))
        for row, dimension in zip(missing, ground.dimensions, strict=True):
            held = ground.sizes(members, dimension)
            arriving = held.sum() - held
            total, limit = ground.total(dimension) + arriving, ground.limit_on(dimension)
            row[:] = np.where((arriving > 0) & (total > limit * SLACK), total - limit, 0)
        return missing

    def _room_text(self, who: str, missing: Floats, nodes: Flags) -> str:
        if not nodes.any():
            return ""
        ground = self._ground
        most = missing[:, nodes].max(axis=1, keepdims=True)
        distance = np.where(nodes, (missing / np.where(most > 0, most, 1)).sum(axis=0), np.inf)
        by_need = defaultdict(list)
        for _ in range(min(NEAREST, int(nodes.sum()))):
            node = distance.argmin()
            distance[node] = np.inf
            amounts = zip(ground.dimensions, missing[:, node], strict=True)
            need = listed(str(Shortage(*dimension, amount)) for dimension, amount in amounts if amount)
            by_need[need].append(ground.snapshot.nodes[node].name)
        needs = (f"{need} on {listed(names, 'or')}" for need, names in by_need.items())
        return f"{who} needs {', or '.join(needs)}"
