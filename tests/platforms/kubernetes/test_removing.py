"""The gate and the ceilings on a real control plane: drain, consolidation and the loop's scale-in."""

import time
from contextlib import contextmanager

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.relay import ALWAYS, refusal
from tests.platforms.kubernetes.test_scaling_clients import WORKER, node_names, set_ready
from tests.support.causes import has, kinds
from tests.support.occopus import occopus_stand_in
from trimtab.app.autoscaler import open_scaler
from trimtab.model.kinds.kubernetes import EvictionRisk, KubernetesNodeIs, NoEviction
from trimtab.model.kinds.planning import Barred
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.scaling import ShrinkObstacle
from trimtab.text.say import say

A, B, C = NODES = "192.0.2.1", "192.0.2.2", "192.0.2.3"
SERVER = {"node-role.kubernetes.io/control-plane": "true"}
LOCAL = {"local": {"path": "/data"}}
NO_SCALE_DOWN, DO_NOT_DISRUPT = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)


@pytest.fixture
def occopus():
    """It does at once what it is asked."""

    def answer(request):
        reply = occopus.answer(request)
        occopus.work()
        return reply

    with occopus_stand_in() as occopus:
        occopus.server.answer = answer
        yield occopus


def machines(occopus):
    return [one["resource_address"] for one in occopus.instances.values()]


@pytest.fixture
def scaling(bed, rig, occopus):
    @contextmanager
    def scaling(count, top=None, **kubernetes):
        text = policy_text(nodes=[group("worker", f"m_node_count = {count}")])
        (rig.folder / "policy.yaml").write_text(text)
        section = {"policies": "policy.yaml", "occopus": occopus.settings, "unreachable_timeout": 0.01}
        rig.configure(top={"scaling": section} | (top or {}), **kubernetes)
        with open_scaler(rig.settings, lambda _: None, beside_daemon=False) as policy_api:
            yield policy_api.scaler

    bed.kubelet.age = 3600
    return scaling


@pytest.fixture
def shrink(scaling):
    def shrink(count, **settings):
        """Returns what the decision says."""
        with scaling(count, **settings) as scaler:
            scaler.tick()
            wait_until(lambda: scaler.overview().latest[0].result != "started", "the change", seconds=120)
            return scaler.overview().latest[0].detail

    return shrink


def annotate(bed, node, key):
    bed.api.patch("Node", node, {"metadata": {"annotations": {key: "true"}}})


def test_scale_in_destroys_no_voter(bed, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER | SERVER)
    assert has(shrink(1, control_plane=True), Gate.VOTER)
    assert machines(occopus) == [A, B, C]


def test_a_pause_from_another_machine_holds_a_scale_in(bed, rig, occopus, scaling):
    bed.nodes(*NODES, labels=WORKER)
    with scaling(3) as scaler:
        scaler.tick()
    rig.configure(top={"state_dir": str(rig.folder / "laptop")})
    rig.run("policy", "pause", "worker")
    with scaling(1) as scaler:
        scaler.tick()
        assert (scaler.overview().latest[0].result, machines(occopus)) == ("held", [A, B, C])


def test_scale_in_keeps_the_node_of_a_volume_that_no_pod_uses(bed, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER)
    bed.volume("data-db-0", nodes=[A], source=LOCAL)
    assert has(shrink(1), Gate.DATA, nodes=[A], volumes=["default-data-db-0 (default/data-db-0)"])
    assert machines(occopus) == node_names(bed) == [A]


def test_scale_in_keeps_annotated_nodes(bed, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER)
    annotate(bed, A, NO_SCALE_DOWN), annotate(bed, B, DO_NOT_DISRUPT)
    detail = shrink(1)
    assert machines(occopus) == [A, B]
    assert has(detail, NoEviction.ANNOTATED, annotation=NO_SCALE_DOWN)
    assert has(detail, ShrinkObstacle.OBSTACLES_ALIKE, nodes=[B])


def test_consolidation_keeps_an_annotated_node(bed, rig):
    bed.nodes("a", "b")
    annotate(bed, "a", NO_SCALE_DOWN)
    bed.deployment("web", on="bb")
    assert rig.act("apply", "--consolidate", "--relax", "replicas")["moves"]
    assert bed.where("web") == ["a", "a"]


def test_saving_evicts_no_lone_replica_job_or_young_pod(bed, rig, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER)
    bed.deployment("login", on=[A], wait=False)
    bed.job("backup", on=[B])
    bed.kubelet.age = 0
    bed.deployment("young", on=[C, C])
    detail = shrink(2)
    assert (machines(occopus), bed.record.evictions()) == ([A, B, C], [])
    assert {EvictionRisk.SINGLE_REPLICA, EvictionRisk.JOB_LOSES_WORK, EvictionRisk.POD_TOO_YOUNG} <= set(
        kinds(detail)
    )
    rig.act("apply", "--consolidate")  # whoever runs a command does not wait for pods to age
    assert (bed.where("login"), bed.where("backup"), bed.record.lowest_ready("login")) == ([A], [B], 1)


def test_scale_in_evicts_each_pod_once_and_keeps_its_service_up(bed, rig, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER)
    bed.daemon_set("logs", wait=False)
    bed.deployment("login", on=[C], memory="6Gi", wait=False)
    bed.node("spare")  # of no group, so that each service keeps two nodes
    bed.deployment("api", on=[A, A], wait=False)
    bed.deployment("web", on=[A, B])
    bed.kubelet.start_delay["*"] = 0.3
    assert has(shrink(1), "nodes-removed", nodes=[B, A])
    assert (machines(occopus), len(bed.record.evictions()), rig.marks()) == ([C], 4, [])
    assert bed.record.lowest_ready("web") == bed.record.lowest_ready("api") == 1


def test_pods_that_use_more_than_they_request_overfill_no_node(bed, rig, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER)
    bed.deployment("web", on=NODES * 2, memory="512Mi", uses={"memory": "6Gi"})
    assert has(shrink(2), Barred.NO_ROOM, resource="memory")
    assert "memory" in rig.act("drain", A, expect=1)["unresolved"][0]["reason"]
    rig.act("drain", A, "--mode", "assigned", expect=1)
    assert (machines(occopus), bed.record.evictions(), rig.cordoned()) == ([A, B, C], [], [])


def test_the_last_voter_to_spare_is_drained_only_if_that_is_accepted(bed, rig):
    bed.nodes("s1", "s2", "s3", labels=SERVER, taints=["node-role.kubernetes.io/control-plane:NoSchedule"])
    bed.node("a")
    set_ready(bed, "s3", "False")
    assert "Without s1 the cluster would lose quorum" in rig.act("drain", "s1", expect=1)["verdict"]
    assert rig.cordoned() == []
    rig.act("drain", "s1", "--relax", "quorum")


def test_protections_outlive_the_node_object(bed, occopus, scaling, shrink):
    ignoring = {"nodes": {"ignore": A}}
    bed.nodes(*NODES, labels=WORKER)
    bed.volume("data", nodes=[A], source=LOCAL)
    set_ready(bed, A, "Unknown")
    with scaling(3, ignoring) as scaler:
        scaler.tick(), time.sleep(0.02), scaler.tick()
    assert node_names(bed) == [A, B, C]
    bed.api.delete("Node", A)
    detail = shrink(1, top=ignoring)
    assert machines(occopus) == [A, C]
    assert "default-data" in say(detail) and "nodes.ignore" in say(detail)


def test_a_login_that_may_not_list_volumes_can_drain_but_not_shrink(bed, rig, relay, occopus, shrink):
    bed.nodes(*NODES, labels=WORKER)
    relay.at("GET /api/v1/persistentvolumes", lambda _: refusal(403, "it cannot list them"), ALWAYS)
    assert has(shrink(2), KubernetesNodeIs.VOLUMES_UNREAD)
    assert machines(occopus) == [A, B, C]
    rig.act("drain", A)
