"""Soft signals, as passive pins and rules: no optional move makes one worse, and none calls for a move."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

from trimtab.model.cause import MOST_LISTED, Cause
from trimtab.model.kinds.spread import Preference
from trimtab.model.snapshot import Pin, Rule
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.node_constraints import Names, NodeSets, soft_taints
from trimtab.platforms.kubernetes.reading.pod_index import PodIndex
from trimtab.platforms.kubernetes.reading.selectors import NodeTerm, Toleration
from trimtab.platforms.kubernetes.reading.specs import PodTerm, Spread
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod

Pods = Sequence[Pod]


class Preferences:
    """What pods prefer of nodes and of each other. `avoided` nodes take only what a drain must place."""

    def __init__(self, reading: KubernetesReading, sets: NodeSets, avoided: Collection[str]) -> None:
        self.rules: list[Rule] = []
        self._reading, self._sets, self._index = reading, sets, PodIndex(reading)
        self._pins: dict[str, list[Pin]] = defaultdict(list)
        self._tainted = {name: found for name, node in reading.nodes.items() if (found := soft_taints(node))}
        self._by_terms, self._by_taints = cache(self._score_terms), cache(self._score_taints)
        why = Cause(Preference.NODES_AVOIDED, nodes=[*avoided][:MOST_LISTED], nodes_count=len(avoided))
        self._wanted = (sets.all.difference(avoided), why) if avoided else None
        near: dict[PodTerm, list[Pod]] = defaultdict(list)
        apart: dict[PodTerm, list[Pod]] = defaultdict(list)
        spread: dict[tuple[str, Spread], list[Pod]] = defaultdict(list)
        for pod in reading.placed:
            if pod.is_workload:
                spec = reading.replacement(pod)
                for term in spec.preferred_near:
                    near[term].append(pod)
                for term in spec.preferred_apart:
                    apart[term].append(pod)
                for each in spec.spreads:
                    if not each.hard:
                        spread[pod.namespace, each].append(pod)
        for term, holders in near.items():
            self._keep_near(term, holders)
        for term, holders in apart.items():
            self._keep_apart(term, holders)
        for (namespace, each), holders in spread.items():
            self._keep_spread(namespace, each, holders)

    def pins(self, pod: Pod) -> Iterator[Pin]:
        """A drain that cannot keep them all keeps the first."""
        spec = self._reading.replacement(pod)
        if self._wanted:
            yield from self._sets.pins(*self._wanted, pod.node, passive=True)
        if self._tainted:
            yield from self._by_taints(spec.tolerations)(pod.node)
        terms = spec.preferred_nodes
        if marks.STEERED in pod.annotations and not self._reading.owner_of(pod):  # our webhook's name a node
            terms = tuple(term for term in terms if term.labels.requirements)
        if terms:
            yield from self._by_terms(terms)(pod.node)
        yield from self._pins.get(pod.id, ())

    def _score_terms(self, terms: tuple[NodeTerm, ...]) -> Callable[[str], tuple[Pin, ...]]:
        scores = {
            name: sum(term.weight for term in terms if term.matches(name, node.labels))
            for name, node in self._reading.nodes.items()
        }
        why = Cause(Preference.PREFERS_NODES, terms=map(str, terms[:MOST_LISTED]), terms_count=len(terms))
        return self._no_worse(scores, why)

    def _score_taints(self, tolerations: tuple[Toleration, ...]) -> Callable[[str], tuple[Pin, ...]]:
        shunned = [
            (name, taint)
            for name, taints in self._tainted.items()
            for taint in taints
            if not any(each.tolerates(taint) for each in tolerations)
        ]
        counts, found = Counter(name for name, _ in shunned), [*{str(taint): None for _, taint in shunned}]
        why = Cause(Preference.SOFT_TAINT, taints=found[:MOST_LISTED], taints_count=len(found))
        return self._no_worse({name: -counts[name] for name in self._reading.nodes}, why)

    def _no_worse(self, scores: dict[str, int], reason: Cause) -> Callable[[str], tuple[Pin, ...]]:
        """By a pod's node: its pin to those that score at least as well."""

        @cache
        def at_least(score: int) -> tuple[Pin, ...]:
            nodes = frozenset(name for name in scores if scores[name] >= score)
            return self._sets.pins(nodes, reason, passive=True)

        return lambda node: at_least(scores[node])

    def _keep_near(self, term: PodTerm, holders: Pods) -> None:
        """A pod that has a partner goes only to another, and one partner stays for those who stay."""
        topology, partners = term.topology, defaultdict(list)
        for pod in self._index.matched(term):
            if not pod.terminating and (domain := self._domain(pod, topology)) is not None:
                partners[domain].append(pod)
        domains, ids = self._sets.domains(topology), {pod.id for pods in partners.values() for pod in pods}
        occupied: Names = frozenset().union(*(domains[domain] for domain in partners))
        why = Cause(Preference.PREFERS_NEAR, selector=str(term.selector), topology=topology)
        followed: dict[str, Pod] = {}
        for pod in holders:
            domain = self._domain(pod, topology)
            if domain is not None and len(partners.get(domain, ())) > (pod.id in ids):
                self._pin(pod, domains[domain] if pod.id in ids else occupied, why)
                followed |= {} if pod.id in ids else {domain: pod}
        for domain, follower in followed.items():
            anchor = min(partners[domain], key=lambda pod: (pod.is_workload, pod.id))
            why = Cause(Preference.PREFERRED_BY_OTHERS, owner=self._title(follower), topology=topology)
            self._pin(anchor, domains[domain], why)

    def _keep_apart(self, term: PodTerm, holders: Pods) -> None:
        matched, topology = [pod for pod in self._index.matched(term) if not pod.terminating], term.topology
        why = Cause(
            Preference.PREFERS_APART,
            owner=self._title(holders[0]),
            selector=str(term.selector),
            topology=topology,
        )
        if taken := self._sets.around((pod.node for pod in matched if not pod.is_workload), topology):
            free = self._sets.all - taken
            for pod in holders:
                if pod.node in free:
                    self._pin(pod, free, why)
        own, others = {pod.id for pod in holders}, {pod.id for pod in matched if pod.is_workload}
        if len(both := own & others) > 1:
            self._add(Rule(name="", kind="apart", workloads=tuple(sorted(both))), topology, why)
        for left, right in ((own, others - own), (own - others, both)):
            if left and right:
                rule = Rule(name="", kind="apart", workloads=(*sorted(left),), others=(*sorted(right),))
                self._add(rule, topology, why)

    def _keep_spread(self, namespace: str, spread: Spread, holders: Pods) -> None:
        if not (spread.selector and spread.selector.requirements):  # the scheduler then counts no pod
            return
        members = sorted(
            pod.id for pod in self._index.selected(spread.selector, [namespace]) if pod.is_workload
        )
        if len(members) > 1:
            why = Cause(Preference.PREFERS_SPREAD, owner=self._title(holders[0]), topology=spread.topology)
            self._add(Rule(name="", kind="spread", workloads=tuple(members)), spread.topology, why)

    def _domain(self, pod: Pod, topology: str) -> str | None:
        return self._reading.nodes[pod.node].labels.get(topology)

    def _title(self, pod: Pod) -> str:
        return self._reading.owner_id(pod) or pod.id

    def _pin(self, pod: Pod, nodes: Names, reason: Cause) -> None:
        self._pins[pod.id] += self._sets.pins(nodes, reason, passive=True)

    def _add(self, rule: Rule, topology: str, reason: Cause) -> None:
        if len(domains := self._sets.domains(topology)) > 1:
            name = f"{reason['owner']}:prefers-{rule.kind}:{topology.rpartition('/')[2]}"
            by = None if len(domains) == len(self._sets.all) else topology
            self.rules.append(
                replace(rule, name=name, reason=reason, topology=by, strict=False, passive=True)
            )
