"""Which guests and nodes each rule means in one cluster."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from trimtab.model.selectors import POOL, GuestIndex, select_nodes
from trimtab.model.snapshot import Snapshot, Workload
from trimtab.model.user_rule import UserRule
from trimtab.planning.user_rules.tags import group_of

GROUP_KINDS = ("affinity", "anti-affinity")


@dataclass(frozen=True, slots=True)
class Selection:
    """A rule, with the guests and nodes that its selectors match."""

    rule: UserRule
    guests: list[Workload]
    possible: list[Workload]  # they may be meant too: their names are unknown, or their tags misspelt
    nodes: tuple[str, ...]
    unanswered: list[str]  # selectors that ask for what the snapshot has not recorded


def index_of(snapshot: Snapshot) -> GuestIndex:
    """Release 0.1.0 saved no pools, but the rules and pins that it made of them name their members."""
    pools = pools_as_saved(snapshot)
    return GuestIndex([replace(w, pool=pools[w.id]) if w.id in pools else w for w in snapshot.workloads])


def pools_as_saved(snapshot: Snapshot) -> dict[str, str]:
    """By guest, in a snapshot that has no tags and pools."""
    if any(each.tags is not None for each in snapshot.workloads):
        return {}
    names = [(key, rule.name) for rule in snapshot.rules for key in rule.workloads]
    names += [(each.id, pin.name) for each in snapshot.workloads for pin in each.pins]
    return {key: name.removeprefix(POOL) for key, name in names if name.startswith(POOL)}


def select(snapshot: Snapshot, rules: Iterable[UserRule], index: GuestIndex) -> list[Selection]:
    rules, order = list(rules), {key: place for place, key in enumerate(snapshot.workload_by_id)}
    misspelt: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for rule in rules:
        if rule.resembles and (group := group_of(rule.resembles)):
            misspelt[group] += [each for one in rule.guests for each in index.select(one)]

    def ordered(rule: UserRule, found: Iterable[Workload]) -> list[Workload]:
        """A template's tags are there for its clones, so it is in no group."""
        keys = {each.id for each in found if each.kind != "template" or rule.kind not in GROUP_KINDS}
        return [snapshot.workloads[place] for place in sorted(map(order.__getitem__, keys))]

    def selection(rule: UserRule) -> Selection:
        guests = ordered(rule, (each for one in rule.guests for each in index.select(one)))
        possible = [each for one in rule.guests for each in index.undecided(one)]
        if rule.source == "tag" and (group := group_of(rule.name)):
            possible += misspelt[group]
        members = {each.id for each in guests}
        return Selection(
            rule,
            guests,
            ordered(rule, (each for each in possible if each.id not in members)),
            tuple(sorted({name for one in rule.nodes for name in select_nodes(one, snapshot.node_by_name)})),
            [one for one in rule.guests if index.cannot_answer(one)],
        )

    return list(map(selection, rules))
