"""Persistent volumes whose data would be lost with a node's machine."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property

from trimtab.model.cause import MOST_LISTED, Cause
from trimtab.model.kinds.kubernetes import KubernetesNodeIs
from trimtab.platforms.kubernetes.reading.selectors import NodeTerm, Requirement
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, PersistentVolume

# Each CSI driver has topology keys of its own, such as topology.topolvm.io/node or topology.gke.io/zone.
AREA_KEY = re.compile(r"(zone|region|location)[^/]*$", re.IGNORECASE)
NODE_KEY = re.compile(r"(node|host)[^/]*$|^metadata\.name$", re.IGNORECASE)
MOST_REPLICAS = 3


class LocalData:
    """Tells which pods have data on their node."""

    def __init__(self, reading: KubernetesReading) -> None:
        self._reading = reading
        self._matching = cache(self._find_matching)
        self.by_node: dict[str, list[str]] = defaultdict(list)  # also of nodes that are no longer listed
        self._unplaced: list[str] = []
        users: dict[str, set[str]] = defaultdict(set)
        disposable = set()
        for pod in reading.placed:
            ephemeral = {f"{pod.name}-{name}" for name, kind in pod.spec.local_volumes if kind == "ephemeral"}
            for claim, volume in reading.volumes_of(pod):
                # A DaemonSet's hostPath is about its own node, as logs are, and is of no use without it.
                if claim in ephemeral or (pod.belongs_to_node and volume.node_terms is None):
                    disposable.add(volume.name)
                else:
                    users[volume.name].add(pod.node)
        for name, volume in sorted(reading.volumes.items()):
            if name in users or (volume.holds_data and name not in disposable):
                self._place(volume, users.get(name, ()))

    @cached_property
    def unknown(self) -> Cause | None:
        """Why any node may hold more."""
        if names := self._unplaced:
            return Cause(
                KubernetesNodeIs.VOLUMES_UNPLACED, volumes=names[:MOST_LISTED], volumes_count=len(names)
            )
        return self._reading.volumes_unread

    def _place(self, volume: PersistentVolume, used_on: Collection[str]) -> None:
        terms = [term for term in volume.node_terms or () if volume.local or any(self._per_node(term))]
        nodes = {name for term in terms for name in self._matching(term)}
        listed_now = len(nodes & self._reading.nodes.keys())
        if not volume.local and (listed_now > MOST_REPLICAS or 1 < listed_now == len(self._reading.nodes)):
            return  # that says who can reach it, not who holds it
        if volume.local and not volume.node_terms:
            nodes.update(used_on)
            if not nodes:
                self._unplaced.append(volume.label)
        for name in nodes:
            self.by_node[name].append(volume.label)

    def _find_matching(self, term: NodeTerm) -> list[str]:
        """A value that no node bears is the name of one that has gone."""
        nodes, counts = self._reading.nodes, self._label_counts
        named = [(each.key, value) for each in self._per_node(term) for value in each.values]
        matching = [name for name, node in nodes.items() if term.matches(name, node.labels)]
        return matching + [value for key, value in named if not counts[key, value]]

    def _per_node(self, term: NodeTerm) -> Iterator[Requirement]:
        """Those that single out nodes. A zone's volume outlives the zone's last node."""
        for each in (*term.labels.requirements, *term.fields.requirements):
            bearers = {self._label_counts[each.key, value] for value in each.values}
            is_name = NODE_KEY.search(each.key) and bearers <= {0, 1}
            singles_out = is_name or (bearers == {1} and not AREA_KEY.search(each.key))
            if each.operator == "In" and singles_out:
                yield each

    @cached_property
    def _label_counts(self) -> Counter[tuple[str, str]]:
        return Counter(label for node in self._reading.nodes.values() for label in node.labels.items())
