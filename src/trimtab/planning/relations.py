"""The rules that are more than a plain group: `apart` from others, `near` others, and `spread` evenly."""

from collections import Counter
from collections.abc import Callable, Iterable

from trimtab.model.cause import Cause, Named, Remedy
from trimtab.model.kinds.placement import Barred
from trimtab.model.kinds.problems import Wrong
from trimtab.model.snapshot import Rule, Snapshot

NodeOf = Callable[[str], str]


class Relation:
    """One such rule in one placement."""

    def __init__(self, snapshot: Snapshot, rule: Rule, node_of: NodeOf) -> None:
        self._snapshot, self._rule, self._node_of = snapshot, rule, node_of

    def breach(self) -> int:
        rule = self._rule
        if rule.kind == "spread":
            counts = self.counts(rule.workloads)
            most = self.least(counts) + rule.max_skew
            return sum(max(count - most, 0) for count in counts.values())
        own, others = self._heads(rule.workloads), self._heads(rule.others)
        if rule.kind == "near":
            return sum(count for domain, count in own.items() if not others[domain])
        return sum(min(count, others[domain]) for domain, count in own.items())

    def violation(self) -> Cause:
        rule = self._rule
        if rule.kind == "spread":
            counts = self.counts(rule.workloads)
            [(fullest, most)] = counts.most_common(1)
            return Cause(
                Wrong.MEMBERS_SKEWED,
                domain=fullest,
                most=most,
                least=self.least(counts),
                max_skew=rule.max_skew,
            )
        others, near = self._heads(rule.others), rule.kind == "near"
        strays = self._named(key for key in rule.workloads if bool(others[self._domain(key)]) != near)
        return Cause(
            Wrong.MEMBERS_NOT_NEAR if near else Wrong.MEMBERS_TOO_NEAR,
            workloads=strays,
            others=self._named(rule.others),
        )

    def barrier(self, workload_id: str) -> Callable[[str], bool]:
        """For any node: whether the rule forbids this member's arrival there."""
        rule, nodes = self._rule, self._snapshot.node_by_name
        if rule.kind == "spread":
            counts = self.counts(key for key in rule.workloads if key != workload_id)
            most = self.least(counts) + rule.max_skew
            barred = {domain for domain, count in counts.items() if count >= most}
        elif rule.kind == "near":
            barred = (
                set()
                if workload_id in rule.others
                else {node.domain(rule.topology) for node in nodes.values()}
            )
            barred -= self._heads(rule.others).keys()
        else:
            barred = set(self._heads(self._opposite(workload_id)))
        return lambda node: nodes[node].domain(rule.topology) in barred

    def objection(self, workload_id: str, node: str) -> Cause | None:
        if not self.barrier(workload_id)(node):
            return None
        rule = self._rule
        domain = self._snapshot.node_by_name[node].domain(rule.topology)
        remedies = [Remedy("search.relax", rule.name)] if rule.relaxable else []
        if rule.kind == "spread":
            return Cause(Barred.SKEW_FULL, rule=rule.name, domain=domain, remedies=remedies)
        return Cause(
            Barred.NOT_NEAR if rule.kind == "near" else Barred.ANTI_AFFINITY,
            rule=rule.name,
            workloads=self._named(self._opposite(workload_id)),
            domain=domain,
            remedies=remedies,
        )

    def counts(self, members: Iterable[str]) -> Counter[str]:
        """For each domain of a `spread` rule, the empty ones too."""
        nodes, counted = self._snapshot.node_by_name, counted_nodes(self._snapshot, self._rule)
        counts = Counter({nodes[name].domain(self._rule.topology): 0 for name in counted})
        counts.update(self._domain(key) for key in members if self._node_of(key) in counted)
        return counts

    def least(self, counts: Counter[str]) -> int:
        return min(counts.values()) if len(counts) >= self._rule.min_domains else 0

    def _heads(self, members: Iterable[str]) -> Counter[str]:
        return Counter(map(self._domain, members))

    def _domain(self, member: str) -> str:
        return self._snapshot.node_by_name[self._node_of(member)].domain(self._rule.topology)

    def _opposite(self, member: str) -> tuple[str, ...]:
        return self._rule.workloads if member in self._rule.others else self._rule.others

    def _named(self, members: Iterable[str]) -> list[Named]:
        return [self._snapshot.workload_by_id[key].named for key in members]


def counted_nodes(snapshot: Snapshot, rule: Rule) -> dict[str, None]:
    known = snapshot.node_by_name
    names = known if rule.nodes is None else snapshot.node_set(rule.nodes)
    return dict.fromkeys(name for name in names if name in known)
