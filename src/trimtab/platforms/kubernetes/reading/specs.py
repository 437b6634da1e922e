"""What a pod, or a template of one, asks of the scheduler."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from trimtab.platforms.kubernetes.reading.quantities import all_units, amounts
from trimtab.platforms.kubernetes.reading.selectors import (
    EVERYTHING,
    Labels,
    NodeTerm,
    Requirement,
    Selector,
    Taint,
    Toleration,
    equal_to,
    node_term_of,
    node_terms_of,
    selector_of,
)

Row = Mapping[str, Any]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_SCHEDULER = "default-scheduler"


@dataclass(frozen=True, slots=True, kw_only=True)
class PodTerm:
    """Of pod affinity or anti-affinity. `matchLabelKeys` are part of the selector already."""

    selector: Selector | None  # None matches nothing
    topology: str
    namespaces: tuple[str, ...]  # the pod's own, if the term names none
    namespace_selector: Selector | None = None
    weight: int = 0  # of a preference

    def matches(self, namespace: str, labels: Labels, namespaces: Mapping[str, Labels]) -> bool:
        if self.selector is None or not self.selector.matches(labels):
            return False
        return self.covers(namespace, namespaces)

    def covers(self, namespace: str, namespaces: Mapping[str, Labels]) -> bool:
        chosen = self.namespace_selector
        return namespace in self.namespaces or bool(chosen and chosen.matches(namespaces.get(namespace, {})))


@dataclass(frozen=True, slots=True, kw_only=True)
class Spread:
    """A pod's topology spread constraint."""

    selector: Selector | None  # as for a PodTerm, within the pod's namespace
    topology: str
    max_skew: int
    hard: bool
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Spec:
    """What a pod's spec says about where it may run."""

    request_items: tuple[tuple[str, float], ...] = ()
    node_selector: Selector = EVERYTHING
    node_terms: tuple[NodeTerm, ...] | None = None  # required; any one will do
    preferred_nodes: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    near: tuple[PodTerm, ...] = ()
    apart: tuple[PodTerm, ...] = ()
    preferred_near: tuple[PodTerm, ...] = ()
    preferred_apart: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    host_ports: tuple[str, ...] = ()  # such as TCP/80
    local_volumes: tuple[tuple[str, str], ...] = ()  # name and kind
    os: str = ""
    scheduler: str = DEFAULT_SCHEDULER
    unknown_fit: str = ""  # what it asks for that we cannot judge

    @property
    def requests(self) -> dict[str, float]:
        """Effective, in cores and bytes."""
        return dict(self.request_items)

    def tolerates(self, taint: Taint) -> bool:
        return any(each.tolerates(taint) for each in self.tolerations)

    def selects(self, name: str, labels: Labels) -> bool:
        """Whether a node passes nodeSelector and required node affinity."""
        terms = self.node_terms
        return self.node_selector.matches(labels) and (
            terms is None or any(term.matches(name, labels) for term in terms)
        )


def spec_of(spec: Row, namespace: str, labels: Labels, status: Row | None = None) -> Spec:
    affinity = spec.get("affinity") or {}
    of_nodes, near, apart = (
        affinity.get(key) or {} for key in ("nodeAffinity", "podAffinity", "podAntiAffinity")
    )
    return Spec(
        request_items=tuple(sorted(amounts(_effective_request(spec, status or {})).items())),
        node_selector=equal_to(spec.get("nodeSelector")),
        node_terms=node_terms_of(of_nodes.get(REQUIRED)),
        preferred_nodes=tuple(
            node_term_of(row.get("preference") or {}, row["weight"]) for row in of_nodes.get(PREFERRED) or ()
        ),
        tolerations=tuple(map(_toleration, spec.get("tolerations") or ())),
        near=tuple(_term(row, namespace, labels) for row in near.get(REQUIRED) or ()),
        apart=tuple(_term(row, namespace, labels) for row in apart.get(REQUIRED) or ()),
        preferred_near=_preferences(near, namespace, labels),
        preferred_apart=_preferences(apart, namespace, labels),
        spreads=tuple(_spread(row, labels) for row in spec.get("topologySpreadConstraints") or ()),
        host_ports=tuple(sorted(set(_host_ports(spec)))),
        local_volumes=tuple(_local_volumes(spec.get("volumes") or ())),
        os=(spec.get("os") or {}).get("name") or "",
        scheduler=spec.get("schedulerName") or DEFAULT_SCHEDULER,
        unknown_fit=next((key for key in ("resourceClaims", "schedulingGates") if spec.get(key)), ""),
    )


def _effective_request(spec: Row, status: Row) -> Counter[str]:
    # In a resize, the node holds the larger of the old and the new request.
    held = {
        row["name"]: _requests(row) | Counter(all_units(row.get("allocatedResources")))
        for key in ("containerStatuses", "initContainerStatuses")
        for row in status.get(key) or ()
        if "resources" in row or "allocatedResources" in row
    }

    def request(container: Row) -> Counter[str]:
        asked = _requests(container)
        return asked | held[container["name"]] if container.get("name") in held else asked

    total: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if _is_sidecar(container):
            total += request(container)
        else:
            peak |= total + request(container)
    for container in spec.get("containers") or ():
        total += request(container)
    total |= peak
    whole = spec.get("resources") or {}
    return Counter({**all_units(whole.get("limits")), **total, **all_units(whole.get("requests"))}) + Counter(
        all_units(spec.get("overhead"))
    )


def _requests(container: Row) -> Counter[str]:
    """A lone limit becomes the request; a template does not show that yet."""
    resources = container.get("resources") or {}
    return Counter(all_units({**(resources.get("limits") or {}), **(resources.get("requests") or {})}))


def _is_sidecar(container: Row) -> bool:
    return container.get("restartPolicy") == "Always"


def _host_ports(spec: Row) -> Iterator[str]:
    for container in (
        *(spec.get("containers") or ()),
        *filter(_is_sidecar, spec.get("initContainers") or ()),
    ):
        for row in container.get("ports") or ():
            if port := row.get("hostPort") or (spec.get("hostNetwork") and row.get("containerPort")):
                yield f"{row.get('protocol') or 'TCP'}/{port}"


def _local_volumes(volumes: Iterable[Row]) -> Iterator[tuple[str, str]]:
    for volume in volumes:
        if "hostPath" in volume:
            yield volume["name"], "hostPath"
        elif "emptyDir" in volume and (volume["emptyDir"] or {}).get("medium") != "Memory":
            yield volume["name"], "emptyDir"
        elif "ephemeral" in volume:
            yield volume["name"], "ephemeral"


def _toleration(row: Row) -> Toleration:
    key, value, effect = (row.get(name) or "" for name in ("key", "value", "effect"))
    expires = row.get("tolerationSeconds") is not None
    return Toleration(key, row.get("operator") or "Equal", value, effect, expires)


def _pod_selector(row: Row, labels: Labels) -> Selector | None:
    selector = selector_of(row.get("labelSelector"))
    return selector and selector.plus(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in row.get(field) or ()
        if key in labels
    )


def _term(row: Row, namespace: str, labels: Labels) -> PodTerm:
    chosen = selector_of(row.get("namespaceSelector"))
    return PodTerm(
        selector=_pod_selector(row, labels),
        topology=row["topologyKey"],
        namespaces=tuple(row.get("namespaces") or (() if chosen else (namespace,))),
        namespace_selector=chosen,
    )


def _preferences(affinity: Row, namespace: str, labels: Labels) -> tuple[PodTerm, ...]:
    return tuple(
        replace(_term(row["podAffinityTerm"], namespace, labels), weight=row["weight"])
        for row in affinity.get(PREFERRED) or ()
    )


def _spread(row: Row, labels: Labels) -> Spread:
    return Spread(
        selector=_pod_selector(row, labels),
        topology=row["topologyKey"],
        max_skew=row["maxSkew"],
        hard=row.get("whenUnsatisfiable") != "ScheduleAnyway",
        min_domains=row.get("minDomains") or 1,
        honours_affinity=row.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=row.get("nodeTaintsPolicy") == "Honor",
    )
