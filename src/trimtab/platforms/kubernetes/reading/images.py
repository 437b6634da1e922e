"""The operating systems and architectures that a pod's image is known to run on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from trimtab.model.cause import Cause
from trimtab.model.kinds.spread import ImagePin
from trimtab.model.snapshot import ARCHITECTURE, Pin
from trimtab.platforms.kubernetes.reading.node_constraints import NodeSets
from trimtab.platforms.kubernetes.reading.specs import Spec
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"


class ImagePlatforms:
    """The scheduler does not look at images, so a pod is kept to what it, a sibling or its spec shows."""

    def __init__(self, reading: KubernetesReading, sets: NodeSets) -> None:
        self._reading, self._sets = reading, sets
        self._mixed = [label for label in (OS, ARCH) if len(sets.domains(label)) > 1]
        self._pins = cache(self._find_pins)
        self._shown: dict[tuple[str, str], set[str]] = defaultdict(set)  # by controller and label
        for pod in reading.placed if self._mixed else ():
            labels = reading.nodes[pod.node].labels
            for label in self._mixed if pod.controller and pod.ready else ():
                self._shown[_family(pod), label].update(filter(None, [labels.get(label)]))

    def pins(self, pod: Pod) -> Iterator[Pin]:
        for label in self._mixed:
            spec = self._reading.replacement(pod)
            if label == OS and spec.os:
                values = {spec.os}
            else:
                values = self._shown.get((_family(pod), label), set()) | set(_named(spec, label))
                values.update(filter(None, [self._reading.nodes[pod.node].labels.get(label)]))
            if values:
                yield from self._pins(label, frozenset(values), pod.node)

    def _find_pins(self, label: str, values: frozenset[str], node: str) -> tuple[Pin, ...]:
        others = (nodes for value, nodes in self._sets.domains(label).items() if value not in values)
        allowed = self._sets.all.difference(*others)
        if label == OS:
            reason, name = Cause(ImagePin.SAME_OS, values=sorted(values)), ""
        else:
            reason, name = Cause(ImagePin.SAME_ARCHITECTURE, values=sorted(values)), ARCHITECTURE
        return tuple(replace(pin, guessed=True, name=name) for pin in self._sets.pins(allowed, reason, node))


def _family(pod: Pod) -> str:
    """Those of one ReplicaSet have one image. Those of one Deployment need not."""
    return pod.controller.uid if pod.controller else pod.uid


def _named(spec: Spec, label: str) -> Iterator[str]:
    terms = (*(spec.node_terms or ()), *spec.preferred_nodes)
    for selector in (spec.node_selector, *(term.labels for term in terms)):
        for each in selector.requirements:
            if each.key in (label, f"beta.{label}") and each.operator == "In":
                yield from each.values
    yield from (each.value for each in spec.tolerations if each.key == label and each.value)
