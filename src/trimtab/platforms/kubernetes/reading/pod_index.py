"""Finds the pods that a selector or a term matches, without trying every one."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from trimtab.platforms.kubernetes.reading.selectors import Selector
from trimtab.platforms.kubernetes.reading.specs import PodTerm
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod


class PodIndex:
    """Of the pods that are on a node."""

    def __init__(self, reading: KubernetesReading) -> None:
        self._pods, self._namespaces = reading.placed, reading.namespaces

    def matched(self, term: PodTerm) -> list[Pod]:
        known = self._by_namespace if term.namespace_selector else term.namespaces
        namespaces = [name for name in known if term.covers(name, self._namespaces)]
        return self.selected(term.selector, namespaces) if term.selector else []

    def selected(self, selector: Selector, namespaces: Iterable[str]) -> list[Pod]:
        found: list[Pod] = []
        for namespace in dict.fromkeys(namespaces):
            shortlists = [
                [self._by_label.get((namespace, each.key, value), []) for value in dict.fromkeys(each.values)]
                for each in selector.requirements
                if each.operator == "In"
            ] or [[self._by_namespace.get(namespace, [])]]
            shortest = min(shortlists, key=lambda lists: sum(map(len, lists)))
            found += [pod for pods in shortest for pod in pods if selector.matches(pod.labels)]
        return found

    @cached_property
    def _by_namespace(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for pod in self._pods:
            found[pod.namespace].append(pod)
        return found

    @cached_property
    def _by_label(self) -> dict[tuple[str, str, str], list[Pod]]:
        found = defaultdict(list)
        for pod in self._pods:
            for key, value in pod.labels.items():
                found[pod.namespace, key, value].append(pod)
        return found
