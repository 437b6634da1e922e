"""The nodes that a pod's replacement may take, by its selectors, its tolerations and its volumes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache

from trimtab.model.snapshot import Pin
from trimtab.model.wording import listed
from trimtab.platforms.kubernetes.reading.parser import ZONE_LABELS
from trimtab.platforms.kubernetes.reading.selectors import NodeTerm, Selector, Taint, Toleration
from trimtab.platforms.kubernetes.reading.values import KubernetesNode, KubernetesReading, Pod

Names = frozenset[str]
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")  # follows the cordon, a moment later


class NodeSets:
    """The sets of nodes that selectors, taints and volumes allow."""

    def __init__(self, nodes: Mapping[str, KubernetesNode], targets: Collection[str]) -> None:
        self.all: Names = frozenset(nodes)
        self.named: dict[str, tuple[str, ...]] = {}
        self._nodes = nodes
        self._targets = frozenset(targets)
        self._names: dict[Names, str] = {}
        self._pins: dict[tuple[Names, str, str | None], tuple[Pin, ...]] = {}
        self._labelled: dict[str, Names] = {}
        self._domains: dict[str, dict[str, Names]] = {}

    def where(self, holds: Callable[[KubernetesNode], bool]) -> Names:
        return frozenset(name for name, node in self._nodes.items() if holds(node))

    def domains(self, topology: str) -> Mapping[str, Names]:
        """By the label's value. A node without the label is in none."""
        if topology not in self._domains:
            found = defaultdict(set)
            for name, node in self._nodes.items():
                if topology in node.labels:
                    found[node.labels[topology]].add(name)
            self._domains[topology] = {value: frozenset(names) for value, names in found.items()}
        return self._domains[topology]

    def labelled(self, topology: str) -> Names:
        if topology not in self._labelled:
            self._labelled[topology] = self.where(lambda node: topology in node.labels)
        return self._labelled[topology]

    def around(self, nodes: Iterable[str], topology: str) -> Names:
        """All that share a domain with one of these."""
        domains = self.domains(topology)
        values = {self._nodes[name].labels.get(topology) for name in nodes}
        return frozenset().union(*(domains[value] for value in values if value is not None))

    def name(self, nodes: Names) -> str:
        if nodes not in self._names:
            name = self._names[nodes] = f"nodes-{len(self._names) + 1}"
            self.named[name] = tuple(sorted(nodes))
        return self._names[nodes]

    def pins(self, allowed: Names, reason: str, staying_on: str | None = None) -> tuple[Pin, ...]:
        """None if it would bar nothing. With `staying_on` it bars arrivals only, and asks for no repair."""
        key = (allowed, reason, None if staying_on in allowed else staying_on)
        if key not in self._pins:
            nodes = allowed | {key[2]} if key[2] else allowed
            self._pins[key] = () if self._targets <= nodes else (Pin(nodes=self.name(nodes), reason=reason),)
        return self._pins[key]


def hard_taints(node: KubernetesNode) -> list[Taint]:
    return [taint for taint in node.taints if taint.is_hard and taint.key != CORDON.key]


def bears(tolerations: tuple[Toleration, ...], taint: Taint) -> bool:
    """For good: a pod that tolerates it only for a time would soon be evicted again."""
    matching = [each for each in tolerations if each.tolerates(taint)]
    return bool(matching) and not (taint.effect == "NoExecute" and any(each.expires for each in matching))


class NodeConstraints:
    """Each distinct selector or list of tolerations is held against the nodes once."""

    def __init__(self, reading: KubernetesReading, sets: NodeSets) -> None:
        self._reading = reading
        self._sets = sets
        self._tainted = {
            name: taints for name, node in reading.nodes.items() if (taints := hard_taints(node))
        }
        self._labelled: Callable[[Selector], Names] = cache(
            lambda selector: sets.where(lambda node: selector.matches(node.labels))
        )
        self._matching: Callable[[tuple[NodeTerm, ...]], Names] = cache(
            lambda terms: sets.where(lambda node: any(term.matches(node.name, node.labels) for term in terms))
        )
        self._tolerated = cache(self._find_tolerated)
        self._in_zones = cache(self._find_in_zones)
        self._with_driver = cache(self._find_with_driver)

    def pins(self, pod: Pod) -> Iterator[Pin]:
        spec, pins = self._reading.replacement(pod), self._sets.pins
        if spec.node_selector.requirements:
            yield from pins(
                self._labelled(spec.node_selector), f"its nodeSelector asks for {spec.node_selector}"
            )
        if spec.node_terms is not None:
            wanted = listed(map(str, spec.node_terms), "or", most=3)
            yield from pins(self._matching(spec.node_terms), f"its node affinity asks for {wanted}")
        if self._tainted:  # a NoSchedule taint is no request to leave
            yield from pins(*self._tolerated(spec.tolerations), pod.node)
        for claim, volume in self._reading.volumes_of(pod):
            if volume.node_terms is not None:
                places = listed(map(str, volume.node_terms), "or", most=3)
                yield from pins(
                    self._matching(volume.node_terms), f"its volume {claim} needs {places}", pod.node
                )
            for label, zones in volume.zones.items():
                reason = f"its volume {claim} is in {listed(zones)}"
                yield from pins(self._in_zones(label, zones), reason, pod.node)
            if nodes := self._with_driver(volume.driver):
                yield from pins(nodes, f"its volume {claim} needs the driver {volume.driver}", pod.node)

    def _find_tolerated(self, tolerations: tuple[Toleration, ...]) -> tuple[Names, str]:
        barred = {
            name: taint
            for name, taints in self._tainted.items()
            for taint in reversed(taints)
            if not bears(tolerations, taint)
        }
        taints = listed(dict.fromkeys(map(str, barred.values())), "or", most=3)
        return self._sets.all.difference(barred), f"it does not tolerate the taint {taints}"

    def _find_in_zones(self, label: str, zones: tuple[str, ...]) -> Names:
        return self._sets.where(
            lambda node: node.labels.get(label, node.labels.get(ZONE_LABELS[label])) in zones
        )

    def _find_with_driver(self, driver: str) -> Names:
        limits = self._reading.attachment_limits
        return self._sets.where(lambda node: driver in limits.get(node.name, ()))
