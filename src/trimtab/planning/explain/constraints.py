"""The terms of a proof, as arrays: what is asked for, and what a plan may not give up to get it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.planning import Left, Proven
from trimtab.model.snapshot import Node, Pin, Rule, Workload
from trimtab.planning.node_arrays import NumberedNodes
from trimtab.planning.placement import Placement
from trimtab.planning.rules.capacity import Dimension, demand
from trimtab.planning.rules.constraint import MOST_NODES
from trimtab.planning.rules.kinds import binds_to_one_node, breach, is_provable, kind_of
from trimtab.planning.rules.mobility import why_fixed
from trimtab.planning.rules.node_affinity import pins_of, unmet_pin
from trimtab.planning.search.arrays import Flags, Floats, Ints, ints

MARGIN = 1 + 1e-8  # of a limit: no proof rests on rounding
T = TypeVar("T")


class ClusterArrays(NumberedNodes):
    """No move may be under way. An unknown amount counts as nothing, so that no proof rests on it."""

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement.snapshot)
        self.placement, nodes = placement, self.snapshot.nodes
        self.online, self.cordoned, self.draining = (
            np.array([node.state == state for node in nodes], dtype=bool)
            for state in ("online", "cordoned", "maintenance")
        )
        self._any_drain = bool(self.draining.any())
        self._heads: dict[int, Ints] = {}
        self._holds: dict[int, bool] = {}
        self.total = cache(self._total)
        self.fixed_total = cache(self._fixed_total)

    def first_names(self, nodes: Flags) -> list[str]:
        """As many as a cause names."""
        return [self.snapshot.nodes[number].name for number in np.flatnonzero(nodes)[:MOST_NODES]]

    def home(self, workload: Workload) -> Flags:
        home = np.zeros(len(self.online), dtype=bool)
        home[self.number[workload.node]] = True
        return home

    def why_fixed(self, workload: Workload) -> Reason | None:
        """Why every plan leaves it where it is. One that only a drain moves may have come by this plan."""
        source = self.snapshot.node_by_name[workload.node]
        reason = why_fixed(workload, source)
        return None if reason and self._any_drain and self._may_have_come(workload, source) else reason

    def reach(self, workload: Workload) -> Flags:
        """Where the states of nodes let any plan leave it. Another might not have taken it off a cordon."""
        source = self.snapshot.node_by_name[workload.node]
        reach: Flags = self.online | self.home(workload)
        return reach | self.cordoned if self._may_have_come(workload, source) else reach

    def heads(self, rule: Rule) -> Ints:
        """Its members in each domain."""
        if id(rule) not in self._heads:
            homes = [self.number[self.placement.node_of(member)] for member in rule.workloads]
            self._heads[id(rule)] = self.domains(rule.topology)[ints(homes)]
        return np.bincount(self._heads[id(rule)], minlength=len(self.online))

    def holds(self, rule: Rule) -> bool:
        if id(rule) not in self._holds:
            self._holds[id(rule)] = not breach(self.snapshot, rule, self.placement.node_of)
        return self._holds[id(rule)]

    def ceiling(self, dimension: Dimension) -> Floats:
        """The most that each node may hold: its limit, or what it holds already."""
        return np.maximum(self.limit_on(dimension), self.total(dimension)) * MARGIN

    def sizes(self, workloads: Iterable[Workload], dimension: Dimension) -> Floats:
        """What these hold on each node."""
        sums = np.zeros(len(self.online))
        for workload in workloads:
            sums[self.number[workload.node]] += size_of(workload, dimension)
        return sums

    def room_for(self, workloads: Iterable[Workload], dimension: Dimension) -> Floats:
        """What each node has for these, once all others that can move have left."""
        own = self.sizes(filter(self.why_fixed, workloads), dimension)
        return self.ceiling(dimension) - self.fixed_total(dimension) + own

    @cached_property
    def fixed(self) -> list[Workload]:
        return list(filter(self.why_fixed, self.snapshot.workloads))

    def _may_have_come(self, workload: Workload, source: Node) -> bool:
        return (
            workload.movable
            and source.state == "online"
            and not unmet_pin(self.snapshot, workload, source.name, strict=True)
        )

    def _total(self, dimension: Dimension) -> Floats:
        return np.array([self.placement.total(name, *dimension) for name in self.number], dtype=float)

    def _fixed_total(self, dimension: Dimension) -> Floats:
        return self.sizes(self.fixed, dimension) + self.overhead(dimension)


def size_of(workload: Workload, dimension: Dimension) -> float:
    return demand(workload, *dimension) or 0.0


@dataclass(frozen=True, slots=True)
class Departure:
    """A workload is to leave its node: for any other or, with `pin`, for one of these."""

    workload: Workload
    pin: Pin | None = None

    def targets(self, cluster: ClusterArrays) -> Flags:
        return cluster.among(self.pin.nodes) if self.pin else ~cluster.home(self.workload)


@dataclass(frozen=True, slots=True)
class Relief:
    """A node is to get within one of its limits."""

    node: int
    dimension: Dimension


Request = Departure | Relief | Rule


@dataclass(frozen=True, slots=True, eq=False)
class NodeConstraint:
    """One reason why a workload ends up on these nodes only."""

    workload: Workload
    nodes: Flags
    reason: Reason
    pin: Pin | None = None  # without one, it cannot move at all

    @property
    def cause(self) -> Cause:
        return Cause(
            Proven.CONFINED if self.pin else Left.CANNOT_MOVE, self.reason, workload=self.workload.named
        )


@dataclass(frozen=True, slots=True)
class Proof:
    """Why a request is impossible, with the constraints that the proof rests on."""

    reason: Reason
    constraints: Sequence[Rule | NodeConstraint] = ()
    lacks_room: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    """Workloads that must share a node, and the rules that say so."""

    members: Sequence[Workload]
    rules: Sequence[Rule]


class Constraints:
    """The rules and pins that a proof may rely on."""

    def __init__(self, cluster: ClusterArrays, *, soft: bool = False, relaxed: str | None = None) -> None:
        """Rules and pins that are not strict count only with `soft`; those named `relaxed` never do."""
        self.cluster, self._soft, self._relaxed = cluster, soft, relaxed
        self._bundles: dict[str, Bundle] = {}

    def of(self, workload: Workload) -> Iterator[NodeConstraint]:
        home = self.cluster.home(workload)
        if reason := self.cluster.why_fixed(workload):
            yield NodeConstraint(workload, home, reason)
        pins = pins_of(workload)
        if any(pin.name == self._relaxed for pin in workload.pins):
            pins = (pin for pin in workload.pins if pin.name != self._relaxed)
        for pin in pins:
            nodes = self.cluster.among(pin.nodes)
            is_kept = self._soft or (pin.passive and self.cluster.placement.is_bound(workload, pin))
            if pin.strict or (is_kept and (nodes & home).any()):
                yield NodeConstraint(workload, nodes | home, pin.reason, pin)

    def reach(self, workload: Workload) -> Flags:
        return nodes_left_by(self.cluster.reach(workload), self.of(workload))

    def rules_of(self, workloads: Iterable[Workload]) -> list[Rule]:
        """Those that hold, and the strict `apart` rules that may get no worse."""
        rules = {id(rule): rule for each in workloads for rule in self.cluster.placement.rules_of(each.id)}
        return [
            rule
            for rule in rules.values()
            if is_provable(rule)  # leaving a rule out can only lose a proof, never make a false one
            and rule.name != self._relaxed
            and (rule.strict or self._soft)
            and ((rule.strict and kind_of(rule).caps_domain) or self.cluster.holds(rule))
        ]

    def slots(self, rule: Rule) -> Ints:
        """The most members that an `apart` rule may have in each domain and be no worse."""
        return np.maximum(self.cluster.heads(rule), rule.max_per_domain)

    def members(self, rule: Rule) -> list[Workload]:
        return [self.cluster.snapshot.workload_by_id[key] for key in rule.workloads]

    def bundle(self, workload: Workload) -> Bundle:
        if workload.id not in self._bundles:
            bundle = self.linked([workload], binds_to_one_node)
            self._bundles |= {member.id: bundle for member in bundle.members}
        return self._bundles[workload.id]

    def linked(
        self, seeds: Sequence[Workload], follow: Callable[[Rule], bool], most: float = np.inf
    ) -> Bundle:
        """The seeds and all that such rules join to them, up to the first step past `most`."""
        members, rules, fresh = {each.id: each for each in seeds}, dict[int, Rule](), seeds
        while fresh and len(members) <= most:
            found = {
                id(rule): rule for rule in self.rules_of(fresh) if id(rule) not in rules and follow(rule)
            }
            met = {each.id: each for rule in found.values() for each in self.members(rule)}
            fresh = [each for key, each in met.items() if key not in members]
            rules |= found
            members |= met
        return Bundle(list(members.values()), list(rules.values()))


def nodes_left_by(nodes: Flags, confinements: Iterable[NodeConstraint]) -> Flags:
    for confinement in confinements:
        nodes = nodes & confinement.nodes
    return nodes


def minimal_subset(causes: Sequence[T], suffice: Callable[[list[T]], bool]) -> list[T]:
    """Leaves out causes, the last ones first, for as long as the rest suffice."""
    kept, step = list(causes), max(len(causes), 1)
    while step:
        for end in range(len(kept), 0, -step):
            if suffice(rest := kept[: max(end - step, 0)] + kept[end:]):
                kept = rest
        step //= 2
    return kept
