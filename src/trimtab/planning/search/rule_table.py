"""Rules as arrays: how badly each is broken, and what a move would change about that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.model.snapshot import Node, Rule
from trimtab.planning.rules import domain_of
from trimtab.planning.search.arrays import Floats, Ints, expand, ints, look_up, starts_of, sums


@dataclass(frozen=True)
class Census:
    """One placement's members and newcomers, for each rule and domain that has any."""

    keys: Ints
    heads: Floats
    newcomers: Floats
    on_leaving: Floats  # per seat: the change in breach if its unit leaves its domain
    seat_domain: Ints
    breach: Floats  # per rule; the whole part is that of rules.breach


class RuleTable:
    """A seat is one unit's place in one rule. Seats are sorted by unit."""

    def __init__(
        self, rules: Sequence[Rule], nodes: Sequence[Node], unit_of: Mapping[str, int], home: Ints
    ) -> None:
        heads = [Counter(unit_of[member] for member in rule.workloads) for rule in rules]
        kept = [(rule, units) for rule, units in zip(rules, heads, strict=True) if len(units) > 1]
        seats = sorted((unit, row, n) for row, (_, units) in enumerate(kept) for unit, n in units.items())
        self.unit, self.rule, self.heads = np.array(seats, dtype=np.intp).reshape(-1, 3).T.copy()
        self.starts = starts_of(self.unit, len(home))
        self.seated = np.diff(self.starts) > 0
        self.count = len(kept)
        self._by_rule, self._rule_starts = (
            self.unit[self.rule.argsort(kind="stable")],
            starts_of(self.rule, self.count),
        )
        self.together = np.array([rule.kind == "together" for rule, _ in kept], dtype=bool)
        self._bond = np.full(len(home), -1)
        self._bond[self.unit[self.together[self.rule]]] = self.rule[self.together[self.rule]]
        self.bound = self._bond >= 0
        self.strict = np.array([rule.strict for rule, _ in kept], dtype=bool)
        self.most = ints([rule.max_per_domain for rule, _ in kept])
        self.members = np.bincount(self.rule, self.heads, self.count)
        topologies = list(dict.fromkeys([None, *(rule.topology for rule, _ in kept)]))
        self.topology = ints([topologies.index(rule.topology) for rule, _ in kept])
        self.domains = np.array([_domain_numbers(nodes, topology) for topology in topologies], np.intp)
        self._nodes = len(nodes)
        self.home_domain = self.domains[self.topology[self.rule], home[self.unit]]
        # Joining a full domain is never allowed, so it must score worse than the rule did at the start.
        self._trespass = np.zeros(self.count)
        self.at_home: Floats = np.floor(self.census(home).breach)
        self._trespass = self.at_home * (self.strict & ~self.together)

    def census(self, where: Ints) -> Census:
        domain = self.domains[self.topology[self.rule], where[self.unit]]
        keys, cell = np.unique(self.rule * self._nodes + domain, return_inverse=True)
        new = domain != self.home_domain
        heads, newcomers = sums(cell, self.heads), sums(cell, new)
        rule = keys // self._nodes
        share = self._share(rule, heads, newcomers)
        on_leaving = self._share(self.rule, heads[cell] - self.heads, newcomers[cell] - new) - share[cell]
        breach = np.bincount(rule, share, self.count) - self.together
        return Census(keys, heads, newcomers, on_leaving, domain, breach)

    def changes(self, census: Census, units: Ints, targets: Ints) -> tuple[Ints, Ints, Floats]:
        """For each seat of these units: the unit's position, the rule, and its change by that move alone."""
        position, seat = expand(self.starts, units)
        rule = self.rule[seat]
        domain = self.domains[self.topology[rule], targets[position]]
        cell, found = look_up(census.keys, rule * self._nodes + domain)
        heads, newcomers = census.heads[cell] * found, census.newcomers[cell] * found
        joined = self._share(rule, heads + self.heads[seat], newcomers + (domain != self.home_domain[seat]))
        change = census.on_leaving[seat] + joined - self._share(rule, heads, newcomers)
        return position, rule, change * (domain != census.seat_domain[seat])

    def draw_partner(self, bound: Ints, rng: np.random.Generator) -> Ints:
        """For each of these units, a random member of a `together` rule of its own."""
        rules = self._bond[bound]
        partners: Ints = self._by_rule[rng.integers(self._rule_starts[rules], self._rule_starts[rules + 1])]
        return partners

    def _share(self, rule: Ints, heads: Floats, newcomers: Floats) -> Floats:
        """What one domain adds to its rule's breach."""
        surplus = np.maximum(heads - self.most[rule], 0)
        strictly = surplus + self._trespass[rule] * (surplus * newcomers > 0)
        apart = np.where(self.strict[rule], strictly, surplus * (surplus + 1) / 2)
        # The fraction stays under a half, and draws a split group towards its largest part.
        part = heads / self.members[rule]
        return np.where(self.together[rule], (heads > 0) + part * (1 - part) / 2, apart)


def _domain_numbers(nodes: Sequence[Node], topology: str | None) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(domain_of(node, topology), len(numbers)) for node in nodes]
