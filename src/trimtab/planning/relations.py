"""The rules that are more than a plain group: `apart` from others, `near` others, and `spread` evenly."""

from collections import Counter
from collections.abc import Callable, Iterable

from trimtab.model.snapshot import Rule, Snapshot
from trimtab.model.wording import listed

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

    def breach_text(self) -> str:
        rule = self._rule
        if rule.kind == "spread":
            counts = self.counts(rule.workloads)
            [(fullest, most)] = counts.most_common(1)
            return f"{fullest} has {most} and the emptiest {self.least(counts)}; max_skew is {rule.max_skew}"
        others, near = self._heads(rule.others), rule.kind == "near"
        strays = self._labels(key for key in rule.workloads if bool(others[self._domain(key)]) != near)
        return f"{strays} should be {'near' if near else 'apart from'} {self._labels(rule.others, 'or')}"

    def barrier(self, workload_id: str) -> Callable[[str], str | None]:
        """For any node: what the rule has against this member's arrival there."""
        rule, nodes = self._rule, self._snapshot.node_by_name
        if rule.kind == "spread":
            counts = self.counts(key for key in rule.workloads if key != workload_id)
            most = self.least(counts) + rule.max_skew
            barred = {domain for domain, count in counts.items() if count >= most}
            text = "allows no more of its members in"
        elif rule.kind == "near":
            barred = (
                set()
                if workload_id in rule.others
                else {node.domain(rule.topology) for node in nodes.values()}
            )
            barred -= self._heads(rule.others).keys()
            text = f"keeps it near {self._labels(rule.others, 'or')}, and none is in"
        else:
            opposite = rule.workloads if workload_id in rule.others else rule.others
            barred, text = set(self._heads(opposite)), f"keeps it apart from {self._labels(opposite)}, in"

        def objection(node: str) -> str | None:
            domain = nodes[node].domain(rule.topology)
            return f"rule {rule.name} {text} {domain}" if domain in barred else None

        return objection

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

    def _labels(self, members: Iterable[str], joiner: str = "and") -> str:
        labels = (self._snapshot.workload_by_id[key].label for key in members)
        return listed(labels, joiner, most=3) or "others that do not exist"


def counted_nodes(snapshot: Snapshot, rule: Rule) -> dict[str, None]:
    known = snapshot.node_by_name
    names = known if rule.nodes is None else snapshot.node_set(rule.nodes)
    return dict.fromkeys(name for name in names if name in known)
