"""A lopsided cluster to try trimtab on, until Ctrl-C."""

import contextlib
import signal
import sys
from pathlib import Path

from tests.platforms.kubernetes.bed import running_bed
from tests.platforms.kubernetes.bed.control_plane import PROGRAMS

GUIDE = """
A real control plane is running on loopback; the nodes and their metrics are stand-ins. In another terminal:

    export KUBECONFIG={kubeconfig}
    export PATH={programs}:{scripts}:$PATH
    kubectl top nodes
    trimtab plan
    trimtab apply
    trimtab drain node-2

Ctrl-C ends it and removes its files."""


def build_lopsided(bed):
    """Two nodes have just joined, and the others are nearly full of pods that use more than they request."""
    old = ["node-1", "node-2", "node-3"]
    role = "node-role.kubernetes.io/control-plane"
    bed.node("control", memory="8Gi", labels={role: ""}, taints=[f"{role}:NoSchedule"])
    bed.nodes(*old, "node-4", "node-5", overhead={"memory": "1Gi", "cpu": 0.2})
    bed.daemon_set("kube-system/logs", wait=False)
    bed.deployment("shop/web", on=old * 2, memory="512Mi", uses={"memory": "1200Mi"}, wait=False)
    bed.deployment("shop/api", on=old * 2, memory="256Mi", uses={"memory": "1600Mi", "cpu": 0.8}, wait=False)
    bed.deployment("shop/mail", on=old * 2, memory="1Gi", uses={"memory": "400Mi"}, wait=False)
    bed.stateful_set("shop/search", on=old, memory="2Gi", uses={"memory": "3Gi"}, wait=False)
    disk = bed.volume("shop/data", nodes=["node-1"])
    bed.stateful_set("shop/db", on=["node-1"], memory="2Gi", spec={"volumes": [disk]}, wait=False)
    bed.settle()
    for workload in ("shop/web", "shop/api", "shop/search"):
        bed.budget(workload, maxUnavailable=1)
    bed.kubelet.start_delay["*"], bed.metrics.lag = 1, 2


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), running_bed() as bed:
        build_lopsided(bed)
        scripts = Path(sys.executable).parent
        print(GUIDE.format(kubeconfig=bed.kubeconfig, programs=PROGRAMS, scripts=scripts), flush=True)
        signal.pause()
