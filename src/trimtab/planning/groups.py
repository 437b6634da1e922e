"""Joins overlapping groups, as chains of `together` rules need."""

from collections import defaultdict
from collections.abc import Iterable, Sequence


def linked(groups: Iterable[Sequence[str]]) -> list[list[str]]:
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
