"""What shell scripts do: cordon all nodes but the emptiest, delete the fullest one's biggest pod, repeat.

It is given every advantage that needs no planner: metrics without lag, a wait for each replacement, and the
sense to pass over a pod so big that moving it would not narrow the gap between those two nodes, or one of a
service that has ignored the cordons before.
"""

from kubernetes_cases import Case, gap

from tests.platforms.kubernetes.bed import Bed, wait_until
from tests.platforms.kubernetes.bed.pods import is_ready, name_of, workload_of

MOST_DELETIONS = 50


def cordon_and_delete(bed: Bed, case: Case, tolerance: float) -> int:
    """Returns how many pods it deleted."""
    size = {each.name: each.use * 2**20 for each in case.services}
    astray = set()
    for deletions in range(MOST_DELETIONS):
        used = {node: amounts["memory"] for node, amounts in bed.metrics.node_use().items()}
        emptiest, *_, fullest = sorted(used, key=used.get)
        pods = [
            pod
            for pod in bed.pods()
            if pod["spec"]["nodeName"] == fullest and size[workload_of(pod)] < used[fullest] - used[emptiest]
            if workload_of(pod) not in astray
        ]
        if gap(bed) <= tolerance or not pods:
            return deletions
        others = [node for node in case.nodes if node != emptiest]
        bed.kubectl("cordon", *others)
        biggest = max(pods, key=lambda pod: size[workload_of(pod)])
        if _replace(bed, biggest) != emptiest:
            astray.add(workload_of(biggest))
        bed.kubectl("uncordon", *others)
    return MOST_DELETIONS


def _replace(bed: Bed, pod: dict) -> str:
    """Returns the node of the replacement."""
    workload = workload_of(pod)
    replicas = len(bed.pods(workload))
    bed.kubectl("delete", "pod", name_of(pod))
    wait_until(lambda: sum(map(is_ready, bed.pods(workload))) == replicas, f"a new pod of {workload}")
    return bed.record.arrivals()[workload][-1]
