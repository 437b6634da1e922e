"""The terms of a proof: what is asked for, and what a plan has met and may not give up to get it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from trimtab.model.snapshot import Pin, Rule, Workload
from trimtab.planning.explaining.ground import Ground
from trimtab.planning.rules import Dimension, pins_of
from trimtab.planning.search.arrays import Flags, Ints

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Departure:
    """A workload is to leave its node: for any other or, with `pin`, for one of these."""

    workload: Workload
    pin: Pin | None = None

    def targets(self, ground: Ground) -> Flags:
        return ground.among(self.pin.nodes) if self.pin else ~ground.home(self.workload)


@dataclass(frozen=True, slots=True)
class Relief:
    node: int
    dimension: Dimension


Request = Departure | Relief | Rule


@dataclass(frozen=True, slots=True, eq=False)
class Tie:
    """One reason why a workload ends up on these nodes only."""

    workload: Workload
    nodes: Flags
    reason: str
    pin: Pin | None = None  # without one, it cannot move at all

    def __str__(self) -> str:
        label = self.workload.label
        return f"the pin of {label} ({self.reason})" if self.pin else f"{label} staying put ({self.reason})"


@dataclass(frozen=True, slots=True)
class Proof:
    text: str
    causes: Sequence[Rule | Tie] = ()
    lacks_room: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    """Workloads that must share a node, and the rules that say so."""

    members: Sequence[Workload]
    rules: Sequence[Rule]


class Ties:
    def __init__(self, ground: Ground, *, loose: bool = False, relaxed: str | None = None) -> None:
        """Rules and pins that are not strict count only with `loose`; those named `relaxed` never do."""
        self.ground, self._loose, self._relaxed = ground, loose, relaxed
        self._bundles: dict[str, Bundle] = {}

    def of(self, workload: Workload) -> Iterator[Tie]:
        home = self.ground.home(workload)
        if reason := self.ground.why_fixed(workload):
            yield Tie(workload, home, reason)
        pins = pins_of(workload)
        if any(pin.name == self._relaxed for pin in workload.pins):
            pins = (pin for pin in workload.pins if pin.name != self._relaxed)
        for pin in pins:
            nodes = self.ground.among(pin.nodes)
            if pin.strict or (self._loose and (nodes & home).any()):
                yield Tie(workload, nodes | home, pin.reason, pin)

    def reach(self, workload: Workload) -> Flags:
        return narrowed(self.ground.reach(workload), self.of(workload))

    def rules_of(self, workloads: Iterable[Workload]) -> list[Rule]:
        """Those that hold, and the strict `apart` rules that may get no worse."""
        rules = {id(rule): rule for each in workloads for rule in self.ground.placement.rules_of(each.id)}
        return [
            rule
            for rule in rules.values()
            if rule.is_plain  # leaving a rule out can only lose a proof, never make a false one
            and rule.name != self._relaxed
            and (rule.strict or self._loose)
            and ((rule.strict and rule.kind == "apart") or self.ground.holds(rule))
        ]

    def seats(self, rule: Rule) -> Ints:
        """The most members that an `apart` rule may have in each domain and be no worse."""
        return np.maximum(self.ground.heads(rule), rule.max_per_domain)

    def members(self, rule: Rule) -> list[Workload]:
        return [self.ground.snapshot.workload_by_id[key] for key in rule.workloads]

    def bundle(self, workload: Workload) -> Bundle:
        if workload.id not in self._bundles:
            bundle = self.linked([workload], binds)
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


def binds(rule: Rule) -> bool:
    return rule.binds_to_one_node


def narrowed(nodes: Flags, ties: Iterable[Tie]) -> Flags:
    for tie in ties:
        nodes = nodes & tie.nodes
    return nodes


def needed(causes: Sequence[T], suffice: Callable[[list[T]], bool]) -> list[T]:
    """Leaves out causes, the last ones first, for as long as the rest suffice."""
    kept, step = list(causes), max(len(causes), 1)
    while step:
        for end in range(len(kept), 0, -step):
            if suffice(rest := kept[: max(end - step, 0)] + kept[end:]):
                kept = rest
        step //= 2
    return kept
