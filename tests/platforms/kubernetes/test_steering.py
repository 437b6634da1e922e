"""Where replacements land under the real scheduler, by each means of steering."""

import json
import socket
import time

import pytest

from tests.platforms.kubernetes.bed import wait_until
from tests.platforms.kubernetes.moving_rig import TOLERANT, name_of, states
from tests.platforms.kubernetes.relay import ALWAYS, EVICTION, refusal
from tests.platforms.kubernetes.rows import HOSTNAME, ZONE, expression, spread, term
from trimtab.model.cause import Cause
from trimtab.model.kinds.steering import Unsteerable
from trimtab.model.plan import Move
from trimtab.platforms.kubernetes.platform import KubernetesPlatform
from trimtab.platforms.kubernetes.reading.specs import PREFERRED
from trimtab.text.say import say


def steering_of(pod):
    return json.loads(pod["metadata"].get("annotations", {}).get("trimtab/steered", "null"))


def soft_taints(bed):
    nodes = map(name_of, bed.api.items("Node"))
    return {node: taint for node in nodes for taint in bed.taints(node) if taint["key"] == "trimtab/steering"}


def test_a_move_that_the_scheduler_would_make_needs_no_mark(bed, rig):
    bed.nodes("a", "b")
    bed.deployment("web", on="aa")
    rig.move((old := rig.pod("web"), "b"))
    assert bed.where("web") == ["a", "b"]
    assert rig.written("nodes") == []
    events = rig.events()
    assert "from a to b, left to the scheduler" in events["Moving"]["message"]
    assert events["Moving"]["involvedObject"]["uid"] == old["metadata"]["uid"]
    assert events["Moved"]["involvedObject"]["uid"] == rig.pod("web", "b")["metadata"]["uid"]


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


def test_a_login_that_may_not_taint_evicts_nothing_that_needs_taints(bed, rig, relay):
    rig.lopsided()
    bed.deployment("more", on="bc", memory="7Gi", cpu=7, uses={"memory": "1Mi"})
    relay.at("PATCH /api/v1/nodes", lambda _: refusal(403, "it cannot patch nodes"), ALWAYS)
    report = rig.move((rig.pod("web"), "c"), expect=1)
    assert say(Cause(Unsteerable.TAINTS_REFUSED)) in report["verdict"]
    assert "a could not be cordoned" in rig.run("drain", "a", "--yes", expect=1).stderr
    assert bed.record.evictions() == []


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
    assert rig.written("nodes") == rig.marks() == []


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
        rig.move(*zip(bed.pods("web"), ("n7", "n64", "n129"), strict=True))
        assert bed.where("web") == ["n129", "n64", "n7"]
        pod = rig.pod("web", "n7")
        shortlist = steering_of(pod)["shortlist"]
        assert 1 < len(shortlist) <= 20
        rig.move((pod, target := next(name for name in names if name not in [*shortlist, "n64", "n129"])))
        assert target in bed.where("web")

        rig.move((rig.pod("zoned"), "n2"))
        assert bed.where("zoned") == ["n1", "n2", "n2", "n3"]
        assert "minDomains" in rig.move((rig.pod("wide"), "n2"), expect=1)["verdict"]


def test_a_move_is_vetted_as_if_the_earlier_ones_of_its_owner_were_made(bed, rig):
    """It prefers a, and taints outweigh that only until a sibling on b repels it too."""
    bed.nodes("a", "b")
    terms = [{"weight": 100, "preference": expression(HOSTNAME, "In", "a")}]
    shy = [{"weight": 100, "podAffinityTerm": term("web", HOSTNAME)}]
    affinity = {"nodeAffinity": {PREFERRED: terms}, "podAntiAffinity": {PREFERRED: shy}}
    bed.deployment("web", on="aaa", spec={"affinity": affinity})
    moves = [Move(workload=f"default/{name_of(pod)}", source="a", target="b") for pod in bed.pods("web")]
    with KubernetesPlatform(rig.settings, time) as platform:
        assert platform.holds_against(moves[2:], ()) == []
        assert [hold.workload for hold in platform.holds_against(moves, ())] == [moves[2].workload]
