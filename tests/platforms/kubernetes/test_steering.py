"""Where replacements land under the real scheduler, by each means of steering."""

import json
import socket
import time
from contextlib import nullcontext

import pytest

from tests.platforms.kubernetes.bed import NEVER, wait_until
from tests.platforms.kubernetes.moving_rig import TOLERANT, name_of, states
from tests.platforms.kubernetes.relay import ALWAYS, EVICTION, refusal
from tests.platforms.kubernetes.rows import ZONE, spread, term
from trimtab.model.cause import Cause
from trimtab.model.kinds.steering import Unsteerable
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.platform import KubernetesPlatform
from trimtab.platforms.kubernetes.steering import steerer
from trimtab.text.say import say


def steering_of(pod):
    return json.loads(pod["metadata"].get("annotations", {}).get("trimtab/steered", "null"))


def soft_taints(bed):
    nodes = map(name_of, bed.api.items("Node"))
    return {node: taint for node in nodes for taint in bed.taints(node) if taint["key"] == "trimtab/steering"}


def test_a_target_without_a_rival_needs_no_taint(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="ab")
    old = rig.pod("web")
    rig.act("drain", "a")
    assert bed.where("web") == ["b", "b"]
    assert not any("taints" in each.body["spec"] for each in rig.written("nodes"))
    events = rig.events()
    assert "from a to b, left to the scheduler" in events["Moving"]["message"]
    assert events["Moving"]["involvedObject"]["uid"] == old["metadata"]["uid"]
    assert events["Moved"]["involvedObject"]["uid"] in [pod["metadata"]["uid"] for pod in bed.pods("web")]


@pytest.mark.parametrize("webhook", [False, True])
def test_a_node_without_the_image_gets_its_pod_though_all_scores_are_against_it(bed, rig, webhook):
    bed.kubelet.image_size["web"] = 2 * 2**30
    bed.nodes("a", "b", "c", "new")
    bed.pod("idle", on="new", memory="15Gi", cpu=7, uses={"memory": "1Mi"}, wait=False)
    bed.deployment("web", on="aabc")
    with rig.webhook() if webhook else nullcontext():
        rig.move((rig.pod("web"), "new"))
    assert (bed.where("web"), rig.marks()) == (["a", "b", "c", "new"], [])


def test_the_webhook_outweighs_the_image_the_room_and_the_spread_together(bed, rig):
    """A preference for the target alone would lose to b."""
    bed.kubelet.image_size["web"] = 2 * 2**30
    bed.nodes("a", "b", "c")
    bed.pod("idle", on="c", memory="15Gi", cpu=7, uses={"memory": "1Mi"}, wait=False)
    bed.deployment("web", on="aaac", spec=spread(term("web", whenUnsatisfiable="ScheduleAnyway")))
    with rig.webhook(), KubernetesPlatform(rig.settings, time) as platform:
        platform.start(Move(workload=f"default/{name_of(rig.pod('web'))}", source="a", target="c"))
        wait_until(lambda: len(list(filter(None, bed.where("web")))) == 4)
    assert (bed.where("web"), rig.marks()) == (["a", "a", "c", "c"], [])


@pytest.mark.parametrize("kind", ["stateful_set", "deployment"])
def test_steering_lasts_while_the_old_pod_ends(bed, rig, relay, monkeypatch, kind):
    """The Deployment's replacement is made at once, but has to wait for the volume."""
    rig.lopsided()
    spec = {"volumes": [bed.volume("data", mode="ReadWriteOncePod")], "terminationGracePeriodSeconds": 600}
    getattr(bed, kind)("db", on="a", spec=spec)
    rig.configure(evict=["single-replicas"])
    assert say(Cause(Unsteerable.PLACED_LATE)) in rig.move((rig.pod("db"), "c"), expect=1)["verdict"]

    monkeypatch.setattr(steerer, "PLACING_SECONDS", 0)
    bed.kubelet.stop_delay["db"] = NEVER
    polls = r"GET /api/v1/namespaces/default/pods\?"
    relay.after(EVICTION, lambda: relay.before(polls, bed.kubelet.stop_delay.clear, skip=5))
    with rig.webhook():
        rig.move((rig.pod("db"), "c"))
    assert (bed.where("db"), rig.marks()) == (["c"], [])


def test_tolerations_that_admission_adds_open_a_tainted_pool(bed, rig):
    bed.nodes("a", "b", taints=["sandbox=yes:NoSchedule"])
    scheduling = {"tolerations": [{"key": "sandbox", "operator": "Exists"}]}
    bed.api.create("RuntimeClass", "sandbox", handler="sandbox", scheduling=scheduling)
    bed.deployment("web", on="aa", spec={"runtimeClassName": "sandbox"})
    rig.act("drain", "a")
    assert bed.where("web") == ["b", "b"]


def test_soft_taints_stand_on_the_rivals_and_leave_those_of_others(bed, rig, relay):
    rig.lopsided()
    theirs, seen = {"key": "theirs", "effect": "PreferNoSchedule"}, {}
    relay.before("PATCH /api/v1/nodes/a", lambda: bed.api.patch("Node", "a", {"spec": {"taints": [theirs]}}))
    relay.before(EVICTION, lambda: seen.update(soft_taints(bed)))
    rig.move((rig.pod("web"), "c"))
    assert bed.where("web") == ["a", "c"]
    assert {node: taint["effect"] for node, taint in seen.items()} == dict.fromkeys("ab", "PreferNoSchedule")
    assert [bed.taints(node) for node in "abc"] == [[theirs], [], []]


def test_a_pod_that_would_come_back_is_left_with_the_reason(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="aab", spec=TOLERANT, uses={"memory": "1500Mi"}, wait=False)
    bed.pod("idle", on="b", memory="12Gi", uses={"memory": "1Mi"}, wait=False)
    bed.pod("hog", on="a", uses={"memory": "2Gi"})
    assert rig.act("apply")["moves"] == []
    assert say(Cause(Unsteerable.TOLERATES_ALL_TAINTS)) in rig.run("why", name_of(rig.pod("web"))).stdout
    with rig.webhook():
        assert states(rig.act("apply")) == ["arrived"]
    assert bed.where("web") == ["a", "b", "b"]


def test_a_miss_is_reported_and_the_owner_rests(bed, rig, relay):
    rig.lopsided("ab")
    relay.before(
        EVICTION,
        lambda: (
            bed.api.patch("Node", "a", {"spec": {"taints": None}})
            and bed.api.patch("Node", "b", {"spec": {"taints": [{"key": "x", "effect": "PreferNoSchedule"}]}})
        ),
    )
    bed.pod("filler", on="b", memory="7Gi", cpu=7, uses={"memory": "1Mi"})
    report = rig.act("apply", expect=1)
    assert [(one["state"], one["node"]) for one in report["moves"]] == [("failed", "a")]
    assert rig.events()["MoveMissed"]["type"] == "Warning"

    bed.api.patch("Node", "b", {"spec": {"taints": None}})
    assert rig.act("apply")["moves"] == []
    assert "default/Deployment/web is in cooldown until" in rig.run("why", name_of(rig.pod("web"))).stdout
    assert len(bed.record.evictions()) == 1
    rig.act("drain", "a")
    assert bed.where("web") == ["b", "b"]


@pytest.mark.parametrize("status", [403, 422])
def test_where_taints_are_refused_balancing_says_so_and_a_drain_evicts_unsteered(bed, rig, relay, status):
    rig.lopsided()
    relay.at("PATCH /api/v1/nodes/.*taints", lambda _: refusal(status, "taints are fixed"), ALWAYS)
    verdict = rig.move((rig.pod("web"), "c"), expect=1)["verdict"]
    assert say(Cause(Unsteerable.TAINTS_REFUSED, "taints are fixed")).rstrip(".") in verdict
    assert bed.record.evictions() == []
    assert set(states(rig.act("drain", "a"))) == {"arrived"}
    assert "a" not in bed.where("web")


def test_a_login_that_may_not_patch_nodes_steers_by_the_webhook_and_drains_nothing(bed, rig, relay):
    rig.lopsided()
    relay.at("PATCH /api/v1/nodes", lambda _: refusal(403, "it cannot patch nodes"), ALWAYS)
    assert "a could not be cordoned" in rig.run("drain", "a", "--yes", expect=1).stderr
    assert bed.record.evictions() == []
    with rig.webhook():
        rig.move((rig.pod("web"), "c"))
    assert bed.where("web") == ["a", "c"]


def test_the_webhook_steers_one_pod_of_one_owner_and_sets_no_taint(bed, rig, relay):
    rig.lopsided()
    bed.stateful_set("db", on="aa")

    def others_come():
        pod = rig.pod("web")
        twin = {"metadata": {"name": "twin", "ownerReferences": pod["metadata"]["ownerReferences"]}}
        twin["spec"] = {"containers": [{"name": "main", "image": "none"}]}
        came.append(bed.api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", json=twin))
        bed.deployment("other", replicas=1)
        came.extend(bed.pods("other"))

    came = []
    relay.before(EVICTION, others_come)
    with rig.webhook():
        rig.move((rig.pod("web"), "c"), (rig.pod("db"), "b"))
        bed.api.patch("Deployment", "web", {"spec": {"replicas": 3}})
        wait_until(lambda: len(bed.pods("web")) == 3)
    assert list(map(steering_of, came)) == [None, None]
    steered = [
        (pod["spec"]["nodeName"], note["preferred"]) for pod in bed.pods() if (note := steering_of(pod))
    ]
    assert sorted(steered) == [("b", "b"), ("c", "c")]
    assert not any("spec" in each.body for each in rig.written("nodes"))
    assert rig.marks() == []


@pytest.mark.parametrize("hangs", [False, True])
def test_a_dead_webhook_lets_pods_in_and_taints_take_over(bed, rig, hangs):
    rig.lopsided()
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if hangs:
            dead.listen()
        rig.register_webhook(dead.getsockname()[1], timeoutSeconds=1)
        rig.move((rig.pod("web"), "c"))
    assert bed.where("web") == ["a", "c"]
    assert "soft taints" in rig.events()["Moving"]["message"]


def test_a_target_that_fills_up_leaves_no_steered_pod_pending(bed, rig, relay):
    rig.lopsided()
    relay.before(EVICTION, lambda: bed.pod("filler", on="c", memory="8Gi"))
    with rig.webhook():
        report = rig.move((rig.pod("web"), "c"), expect=1)
    assert report["moves"][0]["node"] in "ab"
    assert "" not in bed.where("web")


def test_among_more_than_100_nodes_only_the_webhook_steers(bed, rig):
    names = [f"n{index}" for index in range(130)]
    bed.nodes("a", *names[::2], labels={ZONE: "1"})
    bed.nodes(*names[1::2], labels={ZONE: "2"})
    bed.deployment("zoned", on=["a", "n2", "n1", "n3"], spec=spread(term("zoned", ZONE)), wait=False)
    anywhere = spread(term("wide", ZONE, maxSkew=2, minDomains=2))  # so that both zones are feasible
    bed.deployment("wide", on=["a", "n1"], spec=anywhere, wait=False)
    bed.deployment("web", on="aaa", uses={"memory": "1500Mi"})
    assert "more than 100 nodes" in rig.run("why", name_of(rig.pod("web"))).stdout
    with rig.webhook():
        assert "minDomains" in rig.move((rig.pod("wide"), "n2"), expect=1)["verdict"]
        rig.move(*zip(bed.pods("web"), ("n7", "n64", "n129"), strict=True))
        assert bed.where("web") == ["n129", "n64", "n7"]
        pod = rig.pod("web", "n7")
        shortlist = steering_of(pod)["shortlist"]
        assert 1 < len(shortlist) <= 20
        rig.move((pod, target := next(name for name in names if name not in [*shortlist, "n64", "n129"])))
        assert target in bed.where("web")

        rig.move((rig.pod("zoned"), "n2"))
        assert bed.where("zoned") == ["n1", "n2", "n2", "n3"]
