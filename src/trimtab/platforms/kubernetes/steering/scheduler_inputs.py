"""Sets out, from a reading, what the scheduler will weigh for a pod's replacement. Pure."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from trimtab.model.plan import Move
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.node_constraints import CORDON
from trimtab.platforms.kubernetes.reading.pod_index import PodIndex
from trimtab.platforms.kubernetes.reading.selectors import Labels, Taint
from trimtab.platforms.kubernetes.reading.specs import PodTerm, Spec
from trimtab.platforms.kubernetes.reading.values import KubernetesNode, KubernetesReading, Pod
from trimtab.platforms.kubernetes.steering.methods import SchedulerInput
from trimtab.platforms.kubernetes.steering.scheduler_scores import HOSTNAME, FeasibleNode, SoftSpread

OUR_TAINT = Taint(marks.STEERING_TAINT, "", "PreferNoSchedule")
PASSING_TAINTS = (OUR_TAINT.key, CORDON.key)
ASSUMED = {"cpu": 0.1, "memory": 200 * 2**20}  # for a pod that requests none
DEFAULT_SKEWS = {HOSTNAME: 3, "topology.kubernetes.io/zone": 5}

Affinities = Mapping[str, Counter[str]]  # weights, by a topology and its values
Like = tuple[str, int, Sequence[Pod]]  # a topology, a weight, and the pods that give it
Whereabouts = Mapping[str, str | None]  # by id, of pods that will not be where they are; None for gone


def keeps_its_name(pod: Pod) -> bool:
    """Its successor is then made only once it has gone."""
    return bool(pod.controller and pod.controller.kind == "StatefulSet")


def heeds_taints(spec: Spec) -> bool:
    return not spec.tolerates(OUR_TAINT)


class SchedulerInputs:
    """Gathers from a read what the scheduler's scores depend on."""

    def __init__(self, reading: KubernetesReading) -> None:
        self._reading = reading
        self._index = PodIndex(reading)
        self._requested: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._holders: dict[tuple[PodTerm, int], list[Pod]] = defaultdict(list)  # by a term and its weight
        for pod in reading.placed:
            for resource, amount in _demand(pod.spec).items():
                self._requested[pod.node][resource] += amount
            for like in (*_preferences(pod.spec), *((term, 1) for term in pod.spec.near)):
                self._holders[like].append(pod)

    def of(
        self, pod: Pod, barred: Collection[str] = (), *, stays: bool = False, after: Sequence[Move] = ()
    ) -> SchedulerInput:
        """`barred`: the nodes that a rule forbids. `stays`: the pod outlasts its successor's start.

        The pods of `after` draw or repel it from their targets.
        """
        moved = {move.workload: move.target for move in after}
        without = moved | {pod.id: None}
        spec = self._reading.replacement(pod)
        nodes = [node for node in self._reading.nodes.values() if spec.selects(node.name, node.labels)]
        likes = list(self._likes(pod))
        gone = self._candidates(pod, nodes, self._affinities(likes, without), barred, _demand(pod.spec))
        outlooks = [gone]
        if not keeps_its_name(pod):
            outlooks.append(self._while_it_lingers(pod, gone, self._affinities(likes, moved)))
        spreads = tuple(self._spreads(pod, moved if stays else without))
        hard = [each for each in spec.spreads if each.hard and each.honours_affinity]
        return SchedulerInput(
            outlooks=outlooks,
            spreads=spreads,
            heeds_taints=heeds_taints(spec),
            shortlist_within=[each.topology for each in hard if each.topology != HOSTNAME],
            bears_a_shortlist=all(each.min_domains <= 1 for each in hard),
        )

    def _candidates(
        self,
        pod: Pod,
        nodes: Sequence[KubernetesNode],
        affinities: Affinities,
        barred: Collection[str],
        freed: Mapping[str, float],
    ) -> list[FeasibleNode]:
        spec = self._reading.replacement(pod)
        demand, candidates = _demand(spec), []
        for node in nodes:
            held, less = self._requested[node.name], freed if node.name == pod.node else {}
            totals = {name: held[name] + amount - less.get(name, 0) for name, amount in demand.items()}
            shares = {name: totals[name] / (node.allocatable.get(name.lstrip("~")) or 1) for name in totals}
            fits = all(
                totals[name] <= node.allocatable.get(name, 0) * (1 + 1e-9)
                for name, amount in (*spec.request_items, ("pods", 1))
                if amount
            )
            taints = [t for t in node.taints if t.key not in PASSING_TAINTS and not spec.tolerates(t)]
            closed = any(t.is_hard for t in taints) or (node.unschedulable and not spec.tolerates(CORDON))
            liked = (term.weight for term in spec.preferred_nodes if term.matches(node.name, node.labels))
            candidates.append(
                FeasibleNode(
                    name=node.name,
                    labels=node.labels,
                    feasible=fits and not closed and node.name not in barred,
                    shares=tuple(shares[f"~{name}"] for name in ASSUMED),
                    exact_shares=tuple(shares[name] for name in ASSUMED if spec.request_items),
                    soft_taints=len(taints),
                    node_affinity=sum(liked),
                    pod_affinity=_company(node.labels, affinities),
                )
            )
        return candidates

    def _while_it_lingers(
        self, pod: Pod, gone: Sequence[FeasibleNode], affinities: Affinities
    ) -> list[FeasibleNode]:
        """It still holds room on its own node, and draws or repels. The same nodes are feasible."""

        def changed(one: FeasibleNode) -> FeasibleNode:
            if one.name == pod.node:
                [own] = self._candidates(pod, [self._reading.nodes[pod.node]], affinities, (), freed={})
                return own._replace(feasible=one.feasible)
            company = _company(one.labels, affinities)
            return one if company == one.pod_affinity else one._replace(pod_affinity=company)

        return list(map(changed, gone))

    def _likes(self, pod: Pod) -> Iterator[Like]:
        """What it likes of the others, and what they like of it."""
        for term, weight in _preferences(self._reading.replacement(pod)):
            yield term.topology, weight, self._index.matched(term)
        for (term, weight), holders in self._holders.items():
            if term.matches(pod.namespace, pod.labels, self._reading.namespaces):
                yield term.topology, weight, holders

    def _affinities(self, likes: Iterable[Like], whereabouts: Whereabouts) -> Affinities:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for topology, weight, pods in likes:
            for node, count in _by_node(pods, whereabouts).items():
                if (value := self._reading.nodes[node].labels.get(topology)) is not None:
                    found[topology][value] += weight * count
        return found

    def _spreads(self, pod: Pod, whereabouts: Whereabouts) -> Iterator[SoftSpread]:
        declared, owner = self._reading.replacement(pod).spreads, self._reading.owner_of(pod)
        wanted = [(each.topology, each.max_skew, each.selector) for each in declared if not each.hard]
        if not declared and owner and owner.kind != "Job":
            wanted = [(topology, skew, owner.selector) for topology, skew in DEFAULT_SKEWS.items()]
        for topology, skew, selector in wanted:
            selected = self._index.selected(selector, [pod.namespace]) if selector else []
            peers = _by_node((one for one in selected if not one.terminating), whereabouts)
            yield SoftSpread(topology=topology, max_skew=skew, peers=peers, declared=bool(declared))


def _preferences(spec: Spec) -> Iterator[tuple[PodTerm, int]]:
    yield from ((term, term.weight) for term in spec.preferred_near)
    yield from ((term, -term.weight) for term in spec.preferred_apart)


def _by_node(pods: Iterable[Pod], whereabouts: Whereabouts) -> Counter[str]:
    return Counter(node for pod in pods if (node := whereabouts.get(pod.id, pod.node)))


def _company(labels: Labels, affinities: Affinities) -> int:
    return sum(weights[labels[key]] for key, weights in affinities.items() if key in labels)


def _demand(spec: Spec) -> dict[str, float]:
    """Under `~NAME` is the amount that counts for how empty a node is."""
    requests = dict.fromkeys(ASSUMED, 0.0) | spec.requests | {"pods": 1}
    return requests | {f"~{name}": requests[name] or amount for name, amount in ASSUMED.items()}
