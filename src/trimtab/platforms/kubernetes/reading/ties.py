"""The nodes that a pod's replacement may take, by its selectors, its tolerations and its volumes."""

from collections.abc import Callable, Iterator
from functools import cache

from trimtab.model.snapshot import Pin
from trimtab.model.wording import listed
from trimtab.platforms.kubernetes.reading.node_sets import Names, NodeSets
from trimtab.platforms.kubernetes.reading.parsing import ZONE_LABELS
from trimtab.platforms.kubernetes.reading.selectors import NodeTerm, Selector, Taint, Toleration
from trimtab.platforms.kubernetes.reading.values import Node, Pod, Reading

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")  # follows the cordon, a moment later


def hard_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.is_hard and taint.key != CORDON.key]


def bears(tolerations: tuple[Toleration, ...], taint: Taint) -> bool:
    """For good: a pod that tolerates it only for a time would soon be evicted again."""
    matching = [each for each in tolerations if each.tolerates(taint)]
    return bool(matching) and not (taint.effect == "NoExecute" and any(each.expires for each in matching))


class Ties:
    """Each distinct selector or list of tolerations is held against the nodes once."""

    def __init__(self, reading: Reading, sets: NodeSets) -> None:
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
