"""Rules as arrays: how badly each is violated, and what a move would change about that."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.rules.kinds import PASSIVE_KINDS, constraint_of, is_provable
from trimtab.planning.search.arrays import Flags, Floats, Ints, expand, ints, look_up, starts_of, sums

# A tally is what an entry brings to a domain, or a domain holds. It has one row for each of these.
HEADS, OTHERS, NEWCOMERS = range(3)


class Skews:
    """How far each spread rule's fullest domains are above its emptiest."""

    def __init__(self, rule: Ints, heads: Floats, domains: Ints, too_few: Flags, skew: Ints) -> None:
        """`rule` and `heads` are by counted domain that has any member; the others are by rule."""
        count = len(domains)
        empty = domains - np.bincount(rule, minlength=count)
        least = np.where((empty > 0) | too_few | (domains == 0), 0, np.inf)
        np.minimum.at(least, rule, heads)
        self._least, self._most = least, least + skew
        above = heads - self._most[rule]
        self.breach: Floats = np.bincount(rule, np.maximum(above, 0), count).astype(float)
        self._at_most, self._over = np.bincount(rule, above >= 0, count), np.bincount(rule, above > 0, count)
        self._lone_least = (empty + np.bincount(rule, heads == least[rule], count) == 1) & ~too_few

    def change(self, rule: Ints, source: Floats, target: Floats, heads: Floats) -> Floats:
        """In breach, given each domain's members now, or NaN if it is not counted. Exact for one head."""
        least = self._least[rule]
        falls = source - heads < least
        rises = (target == least) & self._lone_least[rule] & ~(source - heads <= least)
        most = self._most[rule] - falls + rises
        change: Floats = self._at_most[rule] * falls - self._over[rule] * rises
        for before, after in ((source, source - heads), (target, target + heads)):
            change = change + np.fmax(after - most, 0) - np.fmax(before - most, 0)
        return change


class Levels:
    """The form of an EvenSpread that must hold: domains fill up to an even share, and empty to one below it.

    That asks a little more than the rule does, and so the moves keep the rule in whatever order they come.
    """

    def __init__(self, share: Floats, keys: Ints, tally: Floats, going: Flags, nodes: int) -> None:
        """`share` is by rule, and 0 for other kinds. The rest is by cell at home. OTHERS are not bound."""
        rule = keys // nodes
        self._share, self._keys, self._nodes = share, keys, nodes
        self._room = np.maximum(share[rule] - tally[HEADS] - tally[OTHERS], 0)
        self._kept = np.clip(share[rule] - 1, 0, tally[HEADS]) * ~going
        self.kept: Floats = np.bincount(rule, self._kept, len(share)).astype(float)
        self.applies: Flags = share > 0

    def bounds(self, keys: Ints) -> Floats:
        """For each of these cells: how many may come, and how many must stay."""
        cell, found = look_up(self._keys, keys)
        room = np.where(found, self._room[cell], self._share[keys // self._nodes])
        return np.array([room, self._kept[cell] * found])

    @staticmethod
    def breach(tally: Floats, bounds: Floats) -> Floats:
        """What each cell adds to `kept`."""
        stayers = tally[HEADS] - tally[NEWCOMERS]
        added: Floats = np.maximum(tally[NEWCOMERS] - bounds[0], 0) - np.minimum(stayers, bounds[1])
        return added


@dataclass(frozen=True)
class DomainCounts:
    """One placement, by cell: each rule and domain that has any member."""

    keys: Ints
    tally: Floats
    entry_cell: Ints
    entry_domain: Ints
    on_leaving: Floats  # per entry: the change in breach if its unit leaves its domain
    breach: Floats  # per rule; the whole part is that of Constraint.breach
    skews: Skews | None


class RuleTable:
    """An entry is one unit's place in one rule. Entries are sorted by unit."""

    def __init__(
        self,
        snapshot: Snapshot,
        unit_of: Mapping[str, int],
        home: Ints,
        fixed: Container[str] = (),
        unbound: Container[str] = (),
    ) -> None:
        """Passive rules that are not strict only put a price on the moves of the `unbound` workloads."""
        forms = [
            (form, rule)
            for rule in snapshot.rules
            if _can_be_violated(rule, unit_of)
            and not (rule.passive and all(key in fixed for key in rule.members))
            for form in (_passive_forms(rule, unbound) if rule.passive else (rule,))
        ]
        rules = [form for form, _ in forms]
        entries = sorted(
            entry for number, rule in enumerate(rules) for entry in _entries(rule, number, unit_of)
        )
        self.unit, self.rule, self.heads, others = np.array(entries, dtype=np.intp).reshape(-1, 4).T.copy()
        self._tally = np.array([self.heads, others, np.zeros(len(entries))])
        self.count = len(rules)
        self.starts = starts_of(self.unit, len(home))
        self.has_rule: Flags = np.diff(self.starts) > 0

        kinds = np.array([rule.kind for rule in rules], dtype=str)
        self.together, self._near, self._spread = (kinds == kind for kind in ("together", "near", "spread"))
        self.plain = np.array([is_provable(rule) for rule in rules], dtype=bool)
        self._related = np.array([bool(rule.others) for _, rule in forms], dtype=bool) | ~(
            self.together | (kinds == "apart")
        )
        self._any_related = bool(self._related.any())
        self.passive = np.array([bool(rule.passive) for rule in rules], dtype=bool)
        self.has_active_rule: Flags = np.bincount(self.unit, ~self.passive[self.rule], len(home)) > 0
        self.weight: Floats = np.array([_weight(rule) for _, rule in forms], dtype=float)
        self.strict = np.array([rule.strict for rule in rules], dtype=bool)
        self.most = ints([rule.max_skew if rule.kind == "spread" else rule.max_per_domain for rule in rules])
        self._members = np.maximum(np.bincount(self.rule, self.heads, self.count), 1)

        self._by_rule, self._rule_starts = (
            self.unit[self.rule.argsort(kind="stable")],
            starts_of(self.rule, self.count),
        )
        attracted = (self.together | self._near)[self.rule]
        self._bond = np.full(len(home), -1)
        self._bond[self.unit[attracted]] = self.rule[attracted]
        self.bound: Flags = self._bond >= 0

        layouts = {(rule.topology, rule.nodes if rule.kind == "spread" else None): rule for rule in rules}
        numbers = {layout: number for number, layout in enumerate(layouts)}
        self.topology = ints(
            [numbers[rule.topology, rule.nodes if rule.kind == "spread" else None] for rule in rules]
        )
        tables = [_domain_numbers(snapshot, rule) for rule in layouts.values()]
        self._nodes = len(snapshot.nodes)
        self.domains = np.array([table for table, _ in tables], np.intp).reshape(len(tables), self._nodes)
        self._counted = ints([counted for _, counted in tables])[self.topology]
        self._too_few = self._counted < ints([rule.min_domains for rule in rules])
        self.home_domain = self.domains[self.topology[self.rule], home[self.unit]]
        even = {row: rule for row, (form, rule) in enumerate(forms) if _is_level(form, rule)}
        self.levels = self._find_levels(snapshot, even, home) if even else None
        # What each entry adds to the newcomers of a domain that is not its own.
        self._arriving = self.heads + others * self._related[self.rule]

        # Joining a domain against a strict rule is never allowed, so it must score worse than the start did.
        self._trespass = np.zeros(self.count)
        self.at_home: Floats = np.floor(self.census(home).breach)
        self._trespass = self.at_home * (self.strict & ~self.together)

    def census(self, where: Ints) -> DomainCounts:
        domain = self.domains[self.topology[self.rule], where[self.unit]]
        keys, cell = np.unique(self.rule * self._nodes + domain, return_inverse=True)
        brought = self._tally.copy()
        brought[NEWCOMERS] = (domain != self.home_domain) * self._arriving
        tally = np.array([sums(cell, row) for row in brought])
        rule = keys // self._nodes
        bounds = self.levels.bounds(keys) if self.levels else None
        share = self._share(rule, tally, bounds)
        bounds = None if bounds is None else bounds.take(cell, axis=1)
        on_leaving = self._share(self.rule, tally.take(cell, axis=1) - brought, bounds) - share[cell]
        breach, skews = np.bincount(rule, share, self.count) - self.together, None
        if self.levels:
            breach += self.levels.kept
        if self._any_related and self._spread.any():
            counted = self._spread[rule] & (keys % self._nodes < self._counted[rule])
            skews = Skews(rule[counted], tally[HEADS, counted], self._counted, self._too_few, self.most)
            breach += skews.breach
        return DomainCounts(keys, tally, cell, domain, on_leaving, breach, skews)

    def changes(self, census: DomainCounts, units: Ints, targets: Ints) -> tuple[Ints, Ints, Floats]:
        """For each entry of these units: the unit's position, the rule, and its change by that move alone."""
        position, entry = expand(self.starts, units)
        rule = self.rule[entry]
        domain = self.domains[self.topology[rule], targets[position]]
        cell, found = look_up(census.keys, keys := rule * self._nodes + domain)
        there, brought = census.tally.take(cell, axis=1) * found, self._tally.take(entry, axis=1)
        brought[NEWCOMERS] = (domain != self.home_domain[entry]) * self._arriving[entry]
        bounds = self.levels.bounds(keys) if self.levels else None
        change = census.on_leaving[entry] + self._share(rule, there + brought, bounds)
        change -= self._share(rule, there, bounds)
        if census.skews:
            counted = self._counted[rule]
            source = np.where(
                census.entry_domain[entry] < counted, census.tally[HEADS, census.entry_cell[entry]], np.nan
            )
            target = np.where(domain < counted, there[HEADS], np.nan)
            change += census.skews.change(rule, source, target, brought[HEADS]) * self._spread[rule]
        return position, rule, change * (domain != census.entry_domain[entry])

    def draw_partner(self, bound: Ints, rng: np.random.Generator) -> Ints:
        """For each of these units, a random member of a rule that draws it to others."""
        rules = self._bond[bound]
        partners: Ints = self._by_rule[rng.integers(self._rule_starts[rules], self._rule_starts[rules + 1])]
        return partners

    def _find_levels(self, snapshot: Snapshot, even: Mapping[int, Rule], home: Ints) -> Levels:
        keys, first, cell = np.unique(
            self.rule * self._nodes + self.home_domain, return_index=True, return_inverse=True
        )
        share, going = np.zeros(self.count), np.zeros(len(keys), dtype=bool)
        usable: dict[object, set[str]] = {}
        for row, rule in even.items():
            constraint = PASSIVE_KINDS[rule.kind](snapshot, rule)
            if (layout := (rule.topology, rule.nodes)) not in usable:
                usable[layout] = constraint.usable_domains()
            share[row], domains = constraint.share(usable[layout])
            for index in np.flatnonzero(self.rule[first] == row) if domains else ():
                going[index] = snapshot.nodes[home[self.unit[first[index]]]].domain(rule.topology) in domains
        return Levels(share, keys, np.array([sums(cell, row) for row in self._tally]), going, self._nodes)

    def _share(self, rule: Ints, tally: Floats, bounds: Floats | None) -> Floats:
        """What one cell adds to its rule's breach. That of a `spread` rule depends on its other cells."""
        heads, others, newcomers = tally
        surplus = np.maximum(heads - self.most[rule], 0)
        apart = np.where(self.strict[rule], surplus, surplus * (surplus + 1) / 2)
        if self._any_related:
            related = np.where(self._near[rule], heads * (others == 0), np.minimum(heads, others))
            apart = np.where(self._related[rule], related, apart)
        apart += self._trespass[rule] * (apart * newcomers > 0)
        if self.levels and bounds is not None:
            apart = np.where(self.levels.applies[rule], Levels.breach(tally, bounds), apart)
        # The fraction stays under a half, and draws a split group towards its largest part.
        part = heads / self._members[rule]
        share: Floats = np.where(self.together[rule], (heads > 0) + part * (1 - part) / 2, apart)
        return share


def _passive_forms(rule: Rule, unbound: Container[str]) -> Iterator[Rule]:
    """A strict one for the members that it binds and, if some must move, a soft one that guides them."""
    exempt = () if rule.strict else tuple(key for key in rule.members if key in unbound)
    if rule.others:
        yield replace(rule, strict=not exempt)
        return
    soft = replace(rule, kind="apart", strict=False, max_per_domain=1)
    if bound := tuple(key for key in rule.workloads if key not in exempt):
        yield replace(soft, strict=True, workloads=bound, others=exempt)
    if any(key in unbound for key in rule.workloads):
        yield soft


def _is_level(form: Rule, rule: Rule) -> bool:
    return bool(rule.passive) and form.strict and not rule.others


def _weight(rule: Rule) -> float:
    """A drain gives up a preference before a service's spread over zones, and that before its nodes."""
    return 1 if rule.inferred != "owner" else 2 if rule.topology else 4


def _can_be_violated(rule: Rule, unit_of: Mapping[str, int]) -> bool:
    if rule.kind == "together":
        return len({unit_of[member] for member in rule.members}) > 1
    return bool(rule.workloads) and (len(rule.members) > 1 or rule.kind == "near")


def _entries(rule: Rule, number: int, unit_of: Mapping[str, int]) -> list[tuple[int, int, int, int]]:
    heads, others = (Counter(unit_of[member] for member in side) for side in (rule.workloads, rule.others))
    return [(unit, number, heads[unit], others[unit]) for unit in heads | others]


def _domain_numbers(snapshot: Snapshot, rule: Rule) -> tuple[list[int], int]:
    """For each node, and how many there are. The nodes that the rule does not count share the next number."""
    counted = constraint_of(snapshot, rule).counted_nodes()
    names = {node.name: node.domain(rule.topology) for node in snapshot.nodes if node.name in counted}
    numbers = {domain: number for number, domain in enumerate(dict.fromkeys(names.values()))}
    return [numbers[names[name]] if name in names else len(numbers) for name in snapshot.node_by_name], len(
        numbers
    )
