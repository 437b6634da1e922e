"""A real Kubernetes control plane on loopback, with stand-ins for the kubelets and the metrics source.

`make test-kubernetes` installs the programs and runs the tests. A test asks for the `bed` fixture, which
gives it the `kubernetes` marker and an empty cluster. One control plane serves a whole pytest process; any
number of them can run side by side.

    def test_balancing(bed):
        bed.nodes("a", "b", memory="16Gi")
        bed.deployment("web", on=["a"] * 4, memory="256Mi", uses={"memory": "2Gi"})
        bed.budget("web", minAvailable=3)
        trimtab("apply", "--kubeconfig", bed.kubeconfig, "--yes")
        assert bed.where("web") == ["a", "a", "b", "b"]
        assert len(bed.record.evictions()) == 2
        assert bed.record.lowest_ready("web") == 3

Building (cluster.py) returns once the cluster has caught up. A workload's pods carry the label `app: NAME`,
and outside the default namespace it is called `NAMESPACE/NAME`. `on` places the first pods only: replacements
go through the real scheduler. `memory` and `cpu` are requests, `uses` is what the metrics say.

    bed.node("c", labels={"zone": "1"}, taints=["gpu=yes:NoSchedule"], overhead={"memory": "1Gi"})
    bed.stateful_set("shop/db", on=["a"], spec={"nodeSelector": {...}}, annotations={...})
    bed.daemon_set("logs"), bed.pod("stray", on="a"), bed.job("batch", on=["a"])
    bed.deployment("files", on=["a"], spec={"volumes": [bed.volume("data", nodes=["a"])]})

The stand-ins are as harsh as the real ones, in fractions of a second: a new pod pulls its image and has no
sample at first, an old one takes time to end, and a node's sample holds what its system uses of its reserve.

    bed.metrics_server(on="a"), to make it a pod that can be evicted
    bed.metrics   lag, first_sample, missing, down, absent, frozen_at; use(...)      (metrics.py)
    bed.kubelet   pull_delay, start_delay and stop_delay, NEVER to hold a pod        (kubelet.py)
    bed.record    evictions(), requests(), lowest_ready(...)                         (record.py)
    operators(bed), for Longhorn, Strimzi, local-path and their like                (operators.py)
    bed.api       get, items, create, patch and delete, for anything else            (api.py)
    bed.controllers_paused(), to hold open a moment in which they have not caught up
    bed.kubectl(...), bed.kubeconfig_of(service account), wait_until(...)

Outside pytest: `with running_bed() as bed`, or `make kubernetes-playground`.
"""

from tests.platforms.kubernetes.bed.cluster import Bed, running_bed
from tests.platforms.kubernetes.bed.kubelet import NEVER
from tests.platforms.kubernetes.bed.waiting import BOUND, wait_until

__all__ = ["BOUND", "NEVER", "Bed", "running_bed", "wait_until"]
