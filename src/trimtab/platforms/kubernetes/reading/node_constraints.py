"""The nodes that a pod's replacement may take, by its selectors, its tolerations and its volumes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from trimtab.model.cause import MOST_LISTED, Cause
from trimtab.model.kinds.kubernetes import PodPin
from trimtab.model.snapshot import Pin
from trimtab.platforms.kubernetes import marks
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
        self._pins: dict[tuple[Names, Cause, str | None], tuple[Pin, ...]] = {}
        self._unions: dict[frozenset[frozenset[str]], str | None] = {}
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

    def open_to_any(self, pins: Iterable[Iterable[Pin]]) -> str | None:
        """The name of the nodes that all the pins of at least one pod allow. None for every node."""
        key = frozenset(frozenset(str(pin.nodes) for pin in own) for own in pins)
        if key not in self._unions:
            each = (self.all.intersection(*(self.named[name] for name in names)) for names in key)
            nodes = frozenset[str]().union(*each)
            self._unions[key] = None if nodes == self.all else self.name(nodes)
        return self._unions[key]

    def pins(
        self,
        allowed: Names,
        reason: Cause,
        staying_on: str | None = None,
        *,
        passive: bool = False,
    ) -> tuple[Pin, ...]:
        """None if it would bar nothing. With `staying_on` it bars arrivals only, and asks for no repair."""
        key = (allowed, reason, None if staying_on in allowed else staying_on)
        if (pins := self._pins.get(key)) is None:
            nodes = allowed | {key[2]} if key[2] else allowed
            pin = Pin(nodes="", reason=reason, strict=not passive, passive=passive or None)
            pins = () if self._targets <= nodes else (replace(pin, nodes=self.name(nodes)),)
            self._pins[key] = pins
        return pins


def hard_taints(node: KubernetesNode) -> list[Taint]:
    return [taint for taint in node.taints if taint.is_hard and taint.key != CORDON.key]


def soft_taints(node: KubernetesNode) -> list[Taint]:
    return [taint for taint in node.taints if not taint.is_hard and taint.key != marks.STEERING_TAINT]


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
        self._by_selector = cache(self._find_by_selector)
        self._by_affinity = cache(self._find_by_affinity)
        self._matching: Callable[[tuple[NodeTerm, ...]], Names] = cache(
            lambda terms: sets.where(lambda node: any(term.matches(node.name, node.labels) for term in terms))
        )
        self._tolerated = cache(self._find_tolerated)
        self._in_zones = cache(self._find_in_zones)
        self._with_driver = cache(self._find_with_driver)

    def pins(self, pod: Pod) -> Iterator[Pin]:
        spec, pins = self._reading.replacement(pod), self._sets.pins
        if spec.node_selector.requirements:
            yield from self._by_selector(spec.node_selector)
        if spec.node_terms is not None:
            yield from self._by_affinity(spec.node_terms)
        if self._tainted:  # a NoSchedule taint is no request to leave
            yield from pins(*self._tolerated(spec.tolerations), pod.node)
        for claim, volume in self._reading.volumes_of(pod):
            if (terms := volume.node_terms) is not None:
                reason = Cause(
                    PodPin.VOLUME_AFFINITY,
                    claim=claim,
                    terms=map(str, terms[:MOST_LISTED]),
                    terms_count=len(terms),
                )
                yield from pins(self._matching(terms), reason, pod.node)
            for label, zones in volume.zones.items():
                reason = Cause(PodPin.VOLUME_ZONE, claim=claim, zones=zones)
                yield from pins(self._in_zones(label, zones), reason, pod.node)
            if nodes := self._with_driver(volume.driver):
                yield from pins(
                    nodes, Cause(PodPin.VOLUME_DRIVER, claim=claim, driver=volume.driver), pod.node
                )

    def _find_by_selector(self, selector: Selector) -> tuple[Pin, ...]:
        allowed = self._sets.where(lambda node: selector.matches(node.labels))
        return self._sets.pins(allowed, Cause(PodPin.NODE_SELECTOR, selector=str(selector)))

    def _find_by_affinity(self, terms: tuple[NodeTerm, ...]) -> tuple[Pin, ...]:
        reason = Cause(PodPin.NODE_AFFINITY, terms=map(str, terms[:MOST_LISTED]), terms_count=len(terms))
        return self._sets.pins(self._matching(terms), reason)

    def _find_tolerated(self, tolerations: tuple[Toleration, ...]) -> tuple[Names, Cause]:
        barred = {
            name: taint
            for name, taints in self._tainted.items()
            for taint in reversed(taints)
            if not bears(tolerations, taint)
        }
        found = list(dict.fromkeys(map(str, barred.values())))
        reason = Cause(PodPin.TAINT_NOT_TOLERATED, taints=found[:MOST_LISTED], taints_count=len(found))
        return self._sets.all.difference(barred), reason

    def _find_in_zones(self, label: str, zones: tuple[str, ...]) -> Names:
        return self._sets.where(
            lambda node: node.labels.get(label, node.labels.get(ZONE_LABELS[label])) in zones
        )

    def _find_with_driver(self, driver: str) -> Names:
        limits = self._reading.attachment_limits
        return self._sets.where(lambda node: driver in limits.get(node.name, ()))
