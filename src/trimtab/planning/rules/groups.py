"""Who moves together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trimtab.model.snapshot import Rule, Snapshot
from trimtab.planning.rules.constraint import NodeOf
from trimtab.planning.rules.kinds import binds_to_one_node, constraint_of


def move_groups(
    snapshot: Snapshot, rules: Iterable[Rule], targets: Mapping[str, str], singles: Iterable[str] = ()
) -> list[list[str]]:
    """Of the workloads with these targets, those that the rules join into one step, also through others.

    Each of `singles` is in a group, if only its own, and they set the order.
    """
    joined = (group for rule in rules for group in constraint_of(snapshot, rule).companions(targets))
    return _merge_overlaps([*([key] for key in singles), *joined])


def resident_groups(snapshot: Snapshot, node_of: NodeOf, *, with_soft: bool) -> list[list[str]]:
    """The workloads that share a node, and could only leave it together."""
    rules = [rule for rule in snapshot.rules if binds_to_one_node(rule) and (rule.strict or with_soft)]
    parts = (part for rule in rules for part in constraint_of(snapshot, rule).intact_parts(node_of))
    return move_groups(snapshot, parts, {key: node_of(key) for rule in rules for key in rule.members})


def _merge_overlaps(groups: Iterable[Sequence[str]]) -> list[list[str]]:
    """Groups that share a member, directly or through others, become one."""
    leaders: dict[str, str] = {}

    def leader_of(member: str) -> str:
        while (leader := leaders.setdefault(member, member)) != member:
            leaders[member] = leaders[leader]
            member = leader
        return member

    for group in groups:
        for member in group:
            leaders[leader_of(member)] = leader_of(group[0])
    joined = defaultdict(list)
    for member in list(leaders):
        joined[leader_of(member)].append(member)
    return list(joined.values())
