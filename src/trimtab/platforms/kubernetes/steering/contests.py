"""Sets out, from a reading, what the scheduler will weigh for a pod's replacement. Pure."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from trimtab.model.plan import Move
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.selectors import Selector, Taint
from trimtab.platforms.kubernetes.reading.specs import Spec
from trimtab.platforms.kubernetes.reading.values import Node, Pod, Reading
from trimtab.platforms.kubernetes.steering.scores import HOSTNAME, Candidate, SoftSpread
from trimtab.platforms.kubernetes.steering.tactics import Contest

OUR_TAINT = Taint(marks.STEERING_TAINT, "", "PreferNoSchedule")
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
ASSUMED = {"cpu": 0.1, "memory": 200 * 2**20}  # for a pod that requests none
DEFAULT_SKEWS = {HOSTNAME: 3, "topology.kubernetes.io/zone": 5}

Affinities = Mapping[str, Counter[str]]  # weights, by a topology and its values


def keeps_its_name(pod: Pod) -> bool:
    """Its successor is then made only once it has gone."""
    return bool(pod.controller and pod.controller.kind == "StatefulSet")


def heeds_taints(spec: Spec) -> bool:
    return not spec.tolerates(OUR_TAINT)


class Contests:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._bound = reading.placed
        self._requested: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for pod in self._bound:
            for resource, amount in _demand(pod.spec).items():
                self._requested[pod.node][resource] += amount

    def of(
        self, pod: Pod, barred: Collection[str] = (), *, stays: bool = False, after: Sequence[Move] = ()
    ) -> Contest:
        """`barred`: the nodes that a rule forbids. `stays`: the pod outlasts its successor's start.

        The pods of `after` draw or repel it from their targets.
        """
        moved = {move.workload: move.target for move in after}
        bound = [
            replace(one, node=moved[one.id]) if moved and one.id in moved else one for one in self._bound
        ]
        spec = self._reading.replacement(pod)
        nodes = [node for node in self._reading.nodes.values() if spec.selects(node.name, node.labels)]
        others = [other for other in bound if other is not pod]
        gone = self._candidates(pod, nodes, others, barred, freed=_demand(pod.spec))
        outlooks = [gone]
        if not keeps_its_name(pod):
            lingering = self._candidates(pod, nodes, bound, barred, freed={})
            outlooks.append(
                [replace(one, feasible=other.feasible) for one, other in zip(lingering, gone, strict=True)]
            )
        spreads = tuple(self._spreads(pod, bound if stays else others))
        hard = [each for each in spec.spreads if each.hard and each.honours_affinity]
        return Contest(
            outlooks=outlooks,
            spreads=spreads,
            heeds_taints=heeds_taints(spec),
            shortlist_within=[each.topology for each in hard if each.topology != HOSTNAME],
            bears_a_shortlist=all(each.min_domains <= 1 for each in hard),
        )

    def _candidates(
        self,
        pod: Pod,
        nodes: Sequence[Node],
        residents: Sequence[Pod],
        barred: Collection[str],
        freed: Mapping[str, float],
    ) -> list[Candidate]:
        spec = self._reading.replacement(pod)
        demand, affinities = _demand(spec), self._affinities(pod, residents)
        candidates = []
        for node in nodes:
            held, less = self._requested[node.name], freed if node.name == pod.node else {}
            totals = {name: held[name] + amount - less.get(name, 0) for name, amount in demand.items()}
            shares = {name: totals[name] / (node.allocatable.get(name.lstrip("~")) or 1) for name in totals}
            fits = all(
                totals[name] <= node.allocatable.get(name, 0) * (1 + 1e-9)
                for name, amount in (*spec.request_items, ("pods", 1))
                if amount
            )
            taints = [t for t in node.taints if t.key != marks.STEERING_TAINT and not spec.tolerates(t)]
            closed = any(t.is_hard for t in taints) or (node.unschedulable and not spec.tolerates(CORDON))
            liked = (term.weight for term in spec.preferred_nodes if term.matches(node.name, node.labels))
            candidates.append(
                Candidate(
                    name=node.name,
                    labels=node.labels,
                    feasible=fits and not closed and node.name not in barred,
                    shares=tuple(shares[f"~{name}"] for name in ASSUMED),
                    exact_shares=tuple(shares[name] for name in ASSUMED if spec.request_items),
                    soft_taints=len(taints),
                    node_affinity=sum(liked),
                    pod_affinity=sum(
                        weights[node.labels[key]] for key, weights in affinities.items() if key in node.labels
                    ),
                )
            )
        return candidates

    def _affinities(self, pod: Pod, residents: Sequence[Pod]) -> Affinities:
        """What it likes of the others, and what they like of it."""
        reading, spec = self._reading, self._reading.replacement(pod)
        found: dict[str, Counter[str]] = defaultdict(Counter)
        if not (spec.preferred_near or spec.preferred_apart):
            residents = [one for one in residents if _has_likes(one.spec)]
        for other in residents:
            terms = (
                (spec.preferred_near, 1, other),
                (spec.preferred_apart, -1, other),
                (other.spec.preferred_near, 1, pod),
                (other.spec.preferred_apart, -1, pod),
                (other.spec.near, 1, pod),
            )
            for term, sign, subject in ((term, sign, who) for some, sign, who in terms for term in some):
                value = reading.nodes[other.node].labels.get(term.topology)
                if value is not None and term.matches(subject.namespace, subject.labels, reading.namespaces):
                    found[term.topology][value] += sign * (term.weight or 1)
        return found

    def _spreads(self, pod: Pod, residents: Sequence[Pod]) -> Iterator[SoftSpread]:
        declared, owner = self._reading.replacement(pod).spreads, self._reading.owner_of(pod)
        wanted = [(each.topology, each.max_skew, each.selector) for each in declared if not each.hard]
        if not declared and owner and owner.kind != "Job":
            wanted = [(topology, skew, owner.selector) for topology, skew in DEFAULT_SKEWS.items()]
        for topology, skew, selector in wanted:
            peers = _peers(selector, pod.namespace, residents)
            yield SoftSpread(topology=topology, max_skew=skew, peers=peers, declared=bool(declared))


def _has_likes(spec: Spec) -> bool:
    return bool(spec.preferred_near or spec.preferred_apart or spec.near)


def _peers(selector: Selector | None, namespace: str, pods: Sequence[Pod]) -> Counter[str]:
    """By node."""
    if selector is None:
        return Counter()
    for each in selector.requirements:
        if each.is_equality:  # far quicker than matching all of them
            pods = [pod for pod in pods if pod.labels.get(each.key) == each.values[0]]
    nearby = (pod for pod in pods if pod.namespace == namespace and not pod.terminating)
    return Counter(pod.node for pod in nearby if selector.matches(pod.labels))


def _demand(spec: Spec) -> dict[str, float]:
    """Under `~NAME` is the amount that counts for how empty a node is."""
    requests = dict.fromkeys(ASSUMED, 0.0) | spec.requests | {"pods": 1}
    return requests | {f"~{name}": requests[name] or amount for name, amount in ASSUMED.items()}
