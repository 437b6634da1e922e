"""Node groups under `run`, on a real control plane. Occopus is a stand-in, and nodes are named by address."""

import json
import shutil

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.platforms.kubernetes.bed import BOUND, NEVER, wait_until
from tests.support.occopus import occopus_stand_in
from trimtab.model.cause import Cause
from trimtab.model.kinds.scaling import Decided, NodeOutage, Shrink
from trimtab.text.say import say

A, B = "192.0.2.1", "192.0.2.2"


@pytest.fixture
def occopus(bed, rig):
    bed.nodes(A, B, labels={"micado.eu/node_type": "worker"})
    with occopus_stand_in(size=2) as occopus:
        scaling = {"policies": "policy.yaml", "interval": 0.3, "occopus": occopus.settings}
        rig.configure(top={"scaling": scaling | {"unreachable_timeout": 1}})
        bed.kubelet.age = 3600
        yield occopus


def want(rig, count):
    (rig.folder / "policy.yaml").write_text(policy_text(nodes=[group("worker", f"m_node_count = {count}")]))


def test_a_drain_that_is_killed_leaves_no_cordon_and_destroys_nothing_under_another_path(bed, rig, occopus):
    bed.deployment("web", on=[A, A, A, B, B])
    rig.configure(top=json.loads(rig.config.read_text()) | {"search": {"relax": ["replicas"]}})
    bed.kubelet.start_delay["web"] = NEVER
    want(rig, 1)
    with rig.process("run"):
        wait_until(lambda: bed.record.evictions())
    assert rig.cordoned() == [B]

    bed.kubelet.start_delay.clear()
    for pod in bed.pods("web"):
        if pod["status"]["phase"] != "Running":
            bed.api.delete("Pod", pod["metadata"]["name"])
    want(rig, 2)
    elsewhere = shutil.copy(bed.kubeconfig, rig.folder / "copied.kubeconfig")
    rig.config.write_text(rig.config.read_text().replace(str(bed.kubeconfig), str(elsewhere)))
    with rig.process("run") as process:
        wait_until(lambda: say(Cause(Shrink.REMOVAL_UNDONE, node=B, group="worker")) in rig.log)
        process.terminate()
        assert process.wait(BOUND) == 0
    assert (rig.cordoned(), rig.marks(), occopus.queue) == ([], [], [])


def test_a_budget_keeps_the_node_and_is_named_and_an_unreachable_node_loses_its_object(bed, rig, occopus):
    bed.deployment("web", on=[A, B])
    bed.budget("web", minAvailable=2)
    want(rig, 1)
    with rig.process("run"):
        opening = say(Cause(Decided.CANNOT_SCALE, group="nodes/worker", before=2, count=1))
        said = wait_until(lambda: rig.log.partition(opening)[2])
        assert "budget" in said.splitlines()[0].lower()
        assert (rig.cordoned(), bed.record.evictions(), occopus.queue) == ([], [], [])
        bed.api.patch(
            "Node", B, {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "status"
        )
        wait_until(lambda: say(Cause(NodeOutage.NODE_OBJECT_DELETED, node=B)) in rig.log)
    assert [node["metadata"]["name"] for node in bed.api.items("Node")] == [A]
