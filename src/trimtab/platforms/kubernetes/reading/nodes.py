"""Nodes: their state, and the room that the scheduler would find on them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.settings import NodeSettings
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.kubernetes import KubernetesNodeIs, NoEviction
from trimtab.model.kinds.platforms import Marked, Unmatched
from trimtab.model.names import match_node
from trimtab.model.snapshot import Machine, NodeState, Quorum, Role, Workload
from trimtab.model.wording import closest
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.node_constraints import bears, hard_taints
from trimtab.platforms.kubernetes.reading.protections import (
    DO_NOT_DISRUPT,
    NODE_OPT_OUTS,
    kept_volumes,
    matches_any,
    opt_outs,
    undisrupted_for,
    unmatched_label,
)
from trimtab.platforms.kubernetes.reading.values import KubernetesNode, KubernetesReading, Pod

MICROK8S = "node.kubernetes.io/microk8s-controlplane"
DQLITE_VOTERS = 3  # further servers are standbys or spares, and no Kubernetes object tells them apart
CONTROL_PLANE = (
    MICROK8S,
    *(f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "controlplane", "etcd")),
)
CONDITION_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")  # they come and go
WAS_DOWN = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")  # they outlast it by seconds
JOIN_SECONDS = 300
DOOMED = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
IGNORED = Cause(Marked.NODE_IGNORED)
DEDICATED = Cause(KubernetesNodeIs.CONTROL_PLANE_OFF)
PORT, ATTACHMENT = "port:", "volumes:"  # begin the names of resources that Kubernetes counts in other ways


def is_passing(taint_key: str) -> bool:
    """It tells of a condition, or Cilium or a CSI driver lifts it once that has started."""
    return taint_key.startswith(CONDITION_TAINTS) or taint_key.endswith("/agent-not-ready")


class States:
    """Decides each node's state, and why it is in maintenance."""

    def __init__(
        self, reading: KubernetesReading, settings: KubernetesSettings, listing: NodeSettings
    ) -> None:
        self._reading = reading
        self._settings = settings
        self._listing = listing
        self._listed = {match_node(written, reading.nodes) for written in listing.maintenance}
        specs = {
            id(spec): spec for pod in reading.placed if pod.is_workload for spec in [reading.replacement(pod)]
        }
        self._tolerations = {spec.tolerations for spec in specs.values()}
        self._held = {pod.node: why for pod in reading.placed if (why := self._why_holds_node(pod))}

    def of(self, node: KubernetesNode) -> tuple[NodeState, Reason]:
        if reason := next(self._left_out(node), None):
            return "offline", reason
        if not node.ready:
            is_closed = node.unschedulable or node.deleting or any(one.key in DOOMED for one in node.taints)
            return "offline", Cause(KubernetesNodeIs.NODE_NOT_READY, cordoned=is_closed or None)
        if reason := self.why_in_maintenance(node):
            return "maintenance", reason
        if self._is_dedicated(node):
            return "offline", DEDICATED
        if node.unschedulable:
            is_ours = marks.DRAIN in node.annotations
            return "cordoned", Cause(KubernetesNodeIs.SCALE_IN_CORDON) if is_ours else ""
        if node.deleting or any(taint.key in DOOMED for taint in node.taints):
            return "cordoned", Cause(KubernetesNodeIs.ABOUT_TO_BE_REMOVED)
        if was_down(node):
            return "cordoned", Cause(KubernetesNodeIs.NODE_NOT_READY)
        taints = hard_taints(node)
        if taints and not any(all(bears(each, taint) for taint in taints) for each in self._tolerations):
            return "cordoned", Cause(KubernetesNodeIs.TOLERATED_BY_NONE, taints=map(str, taints))
        return "online", ""

    def why_in_maintenance(self, node: KubernetesNode) -> Cause | None:
        if is_drained(node):
            return Cause(Marked.DRAINED_BY_COMMAND)
        return Cause(Marked.LISTED_FOR_MAINTENANCE) if node.name in self._listed else None

    def keep(self, node: KubernetesNode) -> Cause | None:
        """What asks for it not to be removed."""
        for key in NODE_OPT_OUTS:
            if node.annotations.get(key, "").lower() == "true":
                return Cause(NoEviction.ANNOTATED, annotation=key)
        why = self._held.get(node.name) or next(self._left_out(node), None)
        return why or (
            Cause(KubernetesNodeIs.CONTROL_PLANE)
            if any(key in node.labels for key in CONTROL_PLANE)
            else None
        )

    def _why_holds_node(self, pod: Pod) -> Cause | None:
        """On a node that works, a workload holds it by not moving. On a lost one it would be written off."""
        if not pod.belongs_to_node and self._reading.nodes[pod.node].ready:
            return None
        if undisrupted_for(pod, self._reading.at) > 0:  # as in Karpenter
            why: Cause | None = Cause(NoEviction.ANNOTATED, annotation=DO_NOT_DISRUPT)
        elif pod.belongs_to_node:
            return None
        else:
            why = next(chain(opt_outs(pod, self._reading.at), self._host_paths(pod)), None)
        return why and Cause(KubernetesNodeIs.KEPT_FOR_POD, why, workload=pod.named)

    def _host_paths(self, pod: Pod) -> Iterator[Cause]:
        for name, kind in kept_volumes(pod, self._settings):
            if kind == "hostPath":
                yield Cause(KubernetesNodeIs.HOST_PATH_DATA, volume=name)

    def warnings(self) -> Iterator[Cause]:
        names = self._reading.nodes
        unknown = [("maintenance", name) for name in self._listing.maintenance if not match_node(name, names)]
        unknown += [
            ("ignore", pattern)
            for pattern in self._listing.ignore
            if not any(matches_any(name, [pattern]) for name in names)
        ]
        for key, written in unknown:
            yield Cause(
                Unmatched.UNMATCHED_NODE,
                setting=f"nodes.{key}",
                name=written,
                closest=closest(written, names),
            )

    def _is_dedicated(self, node: KubernetesNode) -> bool:
        """To the control plane. The few pods that tolerate its taint would only ever look like imbalance."""
        if self._settings.control_plane or not any(key in node.labels for key in CONTROL_PLANE):
            return False
        return any(not taint.key.startswith(CONDITION_TAINTS) for taint in hard_taints(node))

    def _left_out(self, node: KubernetesNode) -> Iterator[Cause]:
        """Such nodes stay in the snapshot, as they and their pods count for affinity and spread."""
        if matches_any(node.name, self._listing.ignore):
            yield IGNORED
        if key := unmatched_label(node.labels, self._settings.node_labels):
            yield Cause(NoEviction.LABEL_NOT_MATCHED, label=key, setting="kubernetes.node_labels")


def machines(reading: KubernetesReading) -> Iterator[tuple[str, Machine]]:
    """Unless some are labelled as MicroK8s's or etcd's, every control-plane node is taken to vote."""
    *serving, etcd = CONTROL_PLANE
    voting = next(([key] for key in (MICROK8S, etcd) if _is_used(reading, key)), serving)
    marked: dict[Role, list[str]] = {"control-plane": serving, "voter": voting}
    for name, node in reading.nodes.items():
        roles = tuple(role for role, keys in marked.items() if any(key in node.labels for key in keys))
        yield name, Machine(provider_id=node.provider_id, uuid=node.uuid, roles=roles, ready=node.ready)


def quorums(reading: KubernetesReading) -> tuple[Quorum, ...]:
    """That of etcd or dqlite. A managed control plane has none to keep, and nor has a lone server."""
    ready = {name: machine.ready for name, machine in machines(reading) if "voter" in machine.roles}
    down = tuple(name for name in ready if not ready[name])
    quorum = Quorum(name="quorum", nodes=tuple(ready), down=down)
    if _is_used(reading, MICROK8S) and len(ready) >= DQLITE_VOTERS:  # of two, neither may go in any case
        hidden = Cause(KubernetesNodeIs.VOTERS_HIDDEN, voters=DQLITE_VOTERS)
        quorum = replace(quorum, voters=DQLITE_VOTERS, unread=hidden if len(ready) > DQLITE_VOTERS else None)
    return (quorum,) if len(ready) > 1 else ()


def _is_used(reading: KubernetesReading, label: str) -> bool:
    return any(label in node.labels for node in reading.nodes.values())


def needs(reading: KubernetesReading, pod: Pod) -> dict[str, float]:
    """All that the scheduler counts against a node."""
    spec = reading.replacement(pod) if pod.is_workload else pod.spec
    found = {**spec.requests, "pods": 1.0} | {f"{PORT}{port}": 1.0 for port in spec.host_ports}
    for _, volume in reading.volumes_of(pod):
        if volume.driver:
            found[ATTACHMENT + volume.driver] = found.get(ATTACHMENT + volume.driver, 0) + 1
    return found


def request_limits(reading: KubernetesReading, workloads: Sequence[Workload]) -> dict[str, dict[str, float]]:
    """By node: what is allocatable, less what pods hold that are no workloads."""
    held: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in reading.pods.values():
        if not (pod.node and pod.is_workload):
            held[pod.node or pod.nominated_node].update(needs(reading, pod))
    taken: dict[str, Counter[str]] = defaultdict(Counter)
    for workload in workloads:
        taken[workload.node].update(workload.assigned)
    wanted = dict.fromkeys(("memory", "cpu", "pods", *sorted(set().union(*taken.values()))))
    # Never below what is there: Kubernetes evicts nothing for that, and so neither do we.
    return {
        name: {
            resource: max(most - held[name][resource], taken[name][resource])
            for resource in wanted
            if (most := _most(node, resource, reading.attachment_limits.get(name, {}))) is not None
        }
        for name, node in reading.nodes.items()
    }


def _most(node: KubernetesNode, resource: str, attachments: Mapping[str, int | None]) -> float | None:
    if resource.startswith(ATTACHMENT):
        return attachments.get(resource.removeprefix(ATTACHMENT))
    return 1 if resource.startswith(PORT) else node.allocatable.get(resource, 0)


def is_drained(node: KubernetesNode) -> bool:
    """By `trimtab drain`, as opposed to a scale-in or somebody's own cordon."""
    mark = node.annotations.get(marks.DRAIN) if node.unschedulable else None
    return mark is not None and not mark.endswith(marks.SCALE_IN)


def was_down(node: KubernetesNode) -> bool:
    """The taint outlasts the outage by some seconds."""
    return any(taint.key in WAS_DOWN for taint in hard_taints(node))


def is_joining(node: KubernetesNode, now: float) -> bool:
    """A node that has just registered is not ready for a while, which is no outage."""
    return not node.ready and now - node.created < JOIN_SECONDS
