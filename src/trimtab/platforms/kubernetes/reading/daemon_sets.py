"""Where each DaemonSet runs, told by its pods."""

from collections import defaultdict
from collections.abc import Iterator

from trimtab.model.snapshot import DaemonSet
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.reading.nodes import machines
from trimtab.platforms.kubernetes.reading.values import KubernetesReading, Pod


def daemon_sets(reading: KubernetesReading) -> Iterator[DaemonSet]:
    """Without those that only serve their own node, and say so."""
    members: dict[str, list[Pod]] = defaultdict(list)
    for pod in reading.pods.values():
        if pod.controller and pod.controller.kind == "DaemonSet" and _node_of(pod) in reading.nodes:
            members[f"{pod.namespace}/{pod.controller.name}"].append(pod)
    for name, pods in sorted(members.items()):
        if all(pod.annotations.get(marks.NODE_LOCAL) == "true" for pod in pods):
            continue
        nodes = tuple(sorted({_node_of(pod) for pod in pods}))
        ready = {pod.node for pod in pods if pod.ready and not pod.terminating}
        down = tuple(node for node in nodes if node not in ready or not reading.nodes[node].ready)
        yield DaemonSet(name=name, nodes=nodes, down=down)
    yield from _api_servers(reading)


def _api_servers(reading: KubernetesReading) -> Iterator[DaemonSet]:
    """Where etcd has nodes of its own, its quorum does not keep one up."""
    serving = {name: each for name, each in machines(reading) if "control-plane" in each.roles}
    if any("voter" not in each.roles for each in serving.values()):
        down = tuple(name for name, each in serving.items() if not each.ready)
        yield DaemonSet(name="kube-apiserver", nodes=tuple(serving), down=down)


def _node_of(pod: Pod) -> str:
    """Until it is scheduled, only its affinity names the node that the controller made it for."""
    fields = (each for term in pod.spec.node_terms or () for each in term.fields.requirements)
    return pod.node or next((each.values[0] for each in fields if each.is_equality), "")
