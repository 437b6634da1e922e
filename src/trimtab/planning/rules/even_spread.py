"""The passive rules `spread` and `apart`: no move makes a group's spread over domains less even."""

from collections import Counter
from collections.abc import Collection, Container, Iterator, Sequence
from math import ceil

from trimtab.model.cause import Cause
from trimtab.model.kinds.spread import Replicas
from trimtab.planning.rules.constraint import (
    Constraint,
    Displacement,
    Domains,
    DomainSlots,
    NodeOf,
    PackingTerm,
    names_of,
)


class EvenSpread(Constraint):
    """A member goes only to a domain that then has no more members than its own had.

    The members of a domain that goes may fill the others up to an even share.
    """

    may_lose_domains = True

    def breach(self, node_of: NodeOf) -> int:
        """The pairs that share a domain."""
        crowds = self.by_domain(self.rule.workloads, node_of).values()
        return sum(len(crowd) * (len(crowd) - 1) // 2 for crowd in crowds)

    def violation(self, node_of: NodeOf) -> Cause:
        return Cause(Replicas.CROWDS, rule=self.rule.name)

    def open_domains(self, movers: Sequence[str], node_of: NodeOf) -> Domains:
        present, own = self.by_domain(self.rule.workloads, node_of), self.domain(node_of(movers[0]))
        most = self._most(own, len(present[own]) - len(movers) + 1) - len(movers)
        if most < 0:
            return Domains([own], only=True)
        return Domains({domain for domain, there in present.items() if len(there) > most} - {own})

    def arrival_refusal(self, mover: str, target: str, now: NodeOf, later: NodeOf) -> Cause | None:
        """It holds in whatever order the moves under way end."""
        own, domain = self.domain(now(mover)), self.domain(target)
        if domain == own:
            return None
        others = (key for key in self.rule.workloads if key != mover)
        places = {key: {self.domain(now(key)), self.domain(later(key))} for key in others}
        there = [key for key, domains in places.items() if domain in domains]
        if not there or len(there) < self._most(own, 1 + sum(each == {own} for each in places.values())):
            return None
        return Cause(
            Replicas.WOULD_CROWD,
            self.rule.reason,
            rule=self.rule.name,
            workloads=names_of(self.snapshot, there),
            node=target if domain == target else None,
            domain=None if domain == target else domain,
        )

    def departure_refusal(self, movers: Container[str], before: NodeOf, after: NodeOf) -> None:
        """Each arrival is judged by the domain that it leaves."""

    def packing_terms(self, members: Displacement) -> Iterator[PackingTerm]:
        """The emptiest domains fill first, and each may keep those that it has."""
        counted = self.counted_nodes()
        usable = {node.domain(self.rule.topology) for node in members.targets if node.name in counted}
        counts = Counter(self.domain(each.node) for each in members.survivors)
        lost = Counter(self.domain(self.home(key)) for key in members.lost)
        level, empty = 1, len(usable - counts.keys())
        most = len(self.rule.workloads) - 1 if self.may_lose_domains else 1
        while level < most and len(members.lost) > level * empty + sum(
            max(level - count, 0) for domain, count in counts.items() if domain in usable
        ):
            level += 1
        slots = {domain: max(level - counts[domain], lost[domain]) for domain in counts | lost}
        yield DomainSlots(members.heads, level, slots)

    def counted_nodes(self) -> Collection[str]:
        """Those that its members could run on."""
        listed = self.rule.nodes
        return self.snapshot.node_by_name if listed is None else set(self.snapshot.node_set(listed))

    def usable_domains(self) -> set[str]:
        counted, topology = self.counted_nodes(), self.rule.topology
        nodes = (node for node in self.snapshot.nodes if node.state == "online" and node.name in counted)
        return {node.domain(topology) for node in nodes}

    def share(self, usable: set[str]) -> tuple[int, set[str]]:
        """The most members that a domain has in an even spread, but never all, and the domains that go."""
        nodes = [self.snapshot.node_by_name[self.home(key)] for key in self.rule.workloads]
        held = {node.domain(self.rule.topology) for node in nodes} - usable
        emptied = {node.domain(self.rule.topology) for node in nodes if node.state == "maintenance"}
        going = held & emptied if self.may_lose_domains else set()
        return min(ceil(len(nodes) / max(len(usable) + len(held - going), 1)), len(nodes) - 1), going

    def _most(self, source: str, heads: int) -> int:
        """How many a domain may hold once a member has come from one that had `heads`."""
        if not self.rule.strict:  # then it does not bind a drain
            return heads
        share, going = self.share(self.usable_domains())
        return share if source in going else heads


class PassiveAntiAffinity(EvenSpread):
    """An even spread whose members would rather be apart than let a domain go."""

    may_lose_domains = False
