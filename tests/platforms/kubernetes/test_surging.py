"""`--surge`: a lone replica's replacement starts first."""

import json

from tests.platforms.kubernetes.bed import NEVER
from tests.platforms.kubernetes.moving_rig import name_of, states
from tests.platforms.kubernetes.relay import ALWAYS, refusal
from tests.support.causes import kinds
from trimtab.model.cause import Cause
from trimtab.model.kinds.kubernetes import EvictionWaits, NoSurge
from trimtab.text.say import say

MARKING = r"PATCH \S+/pods/lone[\w-]+ "  # a dry run has a query


def replicas(bed):
    return bed.api.get("Deployment", "lone")["spec"]["replicas"]


def test_a_lone_replica_under_a_strict_budget_is_drained_without_a_gap(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    bed.budget("lone", minAvailable=1)
    bed.kubelet.start_delay["lone"] = 0.5
    assert states(rig.act("drain", "a", "--surge")) == ["arrived"]
    assert (bed.where("lone"), replicas(bed), bed.record.lowest_ready("lone")) == (["b"], 1, 1)
    assert rig.marks() == ["trimtab/drain"]
    assert sorted(rig.events()) == ["DrainStarted", "Drained", "Moved", "Moving"]


def test_only_a_surge_moves_a_lone_replica_for_balance(bed, rig):
    bed.nodes("a", "b")
    bed.pod("hog", on="a", uses={"memory": "2Gi"}, wait=False)
    bed.pod("idle", on="b", memory="8Gi", uses={"memory": "1Mi"}, wait=False)
    bed.deployment("lone", on="a", uses={"memory": "2Gi"})
    assert rig.act("apply")["moves"] == []
    assert states(rig.act("apply", "--surge")) == ["arrived"]
    assert (bed.where("lone"), bed.record.lowest_ready("lone"), rig.marks()) == (["b"], 1, [])


def test_the_old_pod_stays_if_the_new_one_is_never_ready(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a", spec={"terminationGracePeriodSeconds": 0})
    old, bed.kubelet.start_delay["lone"] = rig.pod("lone"), NEVER
    rig.configure(surge=True, moving={"ready_timeout": 1})
    assert states(rig.move((old, "b"), expect=1)) == ["failed"]
    rig.settle("lone", 1)
    assert [pod["metadata"]["uid"] for pod in bed.pods("lone")] == [old["metadata"]["uid"]]
    assert (replicas(bed), rig.marks()) == (1, [])


def test_a_budget_that_needs_both_pods_keeps_the_old_one(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a", spec={"terminationGracePeriodSeconds": 0})
    bed.budget("lone", minAvailable="100%")
    rig.configure(surge=True, moving={"ready_timeout": 1})
    relay.after(r"PATCH \S+/deployments/lone", lambda: rig.settle("lone", 2))
    assert (
        say(Cause(EvictionWaits.PDB_EXHAUSTED, pdbs=["default/lone"]))
        in rig.move((rig.pod("lone"), "b"), expect=1)["verdict"]
    )
    rig.settle("lone", 1)
    assert (bed.where("lone"), replicas(bed), rig.marks()) == (["a"], 1, [])


def test_a_surge_given_up_takes_the_new_pod_though_the_controller_prefers_the_old(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a", spec={"terminationGracePeriodSeconds": 0})
    bed.budget("lone", minAvailable="100%")
    old = rig.make_cheap(rig.pod("lone"))
    rig.configure(surge=True, moving={"ready_timeout": 1})
    relay.after(r"PATCH \S+/deployments/lone", lambda: rig.settle("lone", 2))
    assert states(rig.move((old, "b"), expect=1)) == ["failed"]
    rig.settle("lone", 1)
    assert [pod["metadata"] for pod in bed.pods("lone")] == [old["metadata"]]


def test_a_new_pod_that_outlives_a_surge_given_up_keeps_no_mark(bed, rig, relay):
    """The old pod fails at the last moment, and the controller takes that one whatever the costs."""
    bed.nodes("a", "b")
    bed.deployment("lone", on="a", spec={"terminationGracePeriodSeconds": 0})
    bed.budget("lone", minAvailable="100%")
    old, down = rig.pod("lone"), {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    rig.configure(surge=True, moving={"ready_timeout": 1})
    relay.after(r"PATCH \S+/deployments/lone", lambda: rig.settle("lone", 2))
    relay.before(MARKING, lambda: bed.api.patch("Pod", name_of(old), down, "status"))
    rig.move((old, "b"), expect=1)
    rig.settle("lone", 1)
    assert (bed.where("lone"), rig.marks()) == (["b"], [])


def test_no_surge_begins_where_no_pod_may_be_marked(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    relay.at(r"PATCH \S+/pods/", lambda _: refusal(403, "no annotations here"), ALWAYS)
    assert "no annotations here" in rig.move((rig.pod("lone"), "b"), flags=["--surge"], expect=1)["verdict"]
    assert (bed.api.get("Deployment", "lone")["metadata"]["generation"], rig.marks()) == (1, [])


def test_the_count_comes_down_though_marks_are_refused_half_way(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a", spec={"terminationGracePeriodSeconds": 0})
    relay.at(MARKING, lambda _: refusal(403, "no annotations here"), ALWAYS)
    assert states(rig.move((rig.pod("lone"), "b"), flags=["--surge"], expect=1)) == ["failed"]
    rig.settle("lone", 1)
    assert (replicas(bed), rig.marks()) == (1, [])


def test_a_scale_down_that_fails_once_is_made_at_the_next_look(bed, rig, relay):
    bed.nodes("a", "b")
    bed.deployment("lone", on="a")
    failure = relay.at(r'PATCH \S+/deployments/lone .*"replicas": 1', lambda _: refusal(429, "too many"))
    assert states(rig.move((rig.pod("lone"), "b"), flags=["--surge"])) == ["arrived"]
    assert (failure.met, bed.where("lone"), rig.marks()) == (1, ["b"], [])


def test_what_must_not_be_scaled_stays_with_the_reason(bed, rig):
    bed.nodes("a", "b")
    bed.stateful_set("db", on="a", wait=False)
    bed.deployment("recreated", on="a", owner_spec={"strategy": {"type": "Recreate"}}, wait=False)
    capped = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
    bed.deployment("single", on="a", owner_spec=capped, wait=False)
    bed.deployment("disk", on="a", spec={"volumes": [bed.volume("data")]}, wait=False)
    for name in ("scaled", "synced", "paused"):
        bed.deployment(name, on="a", wait=name == "paused")
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"}
    bed.api.create("HorizontalPodAutoscaler", "scaled", spec={"scaleTargetRef": target, "maxReplicas": 1})
    bed.api.patch(
        "Deployment", "synced", {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "x"}}}
    )
    bed.api.patch("Deployment", "paused", {"spec": {"paused": True}})
    plan = json.loads(rig.run("plan", "--drain", "a", "--surge", "--json", expect=1).stdout)
    stay = sorted(
        (one for one in plan["unresolved"] if one["purpose"] == "drain"), key=lambda one: one["workload"]
    )
    assert [kinds(one["cause"])[-1] for one in stay] == [
        NoSurge.NOT_A_DEPLOYMENT,
        NoSurge.SINGLE_NODE_VOLUME,
        NoSurge.DEPLOYMENT_CHANGING,
        NoSurge.RECREATE_STRATEGY,
        NoSurge.HPA_SETS_REPLICAS,
        NoSurge.MAX_SURGE_ZERO,
        NoSurge.GITOPS_MANAGED,
    ]
